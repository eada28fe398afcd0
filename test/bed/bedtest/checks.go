package bedtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	// Patience only ends a test that would hang: a busy machine must not reach it.
	Patience = 90 * time.Second
	// requireVariable makes a missing program a failure.
	requireVariable = "KUBE_VIP_BALANCER_REQUIRE_PROGRAMS"
)

// T adds to a test the checks that every suite needs.
type T struct{ testing.TB }

// Must ends the test on an error.
func (t T) Must(errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for check to pass.
func (t T) Eventually(check func() error) {
	t.Helper()
	until := bed.UntilWithBackOff
	if runsBenchmarks() {
		until = bed.Until
	}
	t.Must(until(t.Context(), Patience, check))
}

// Throughout wants check to pass for the whole window.
func (t T) Throughout(window time.Duration, check func() error) {
	t.Helper()
	t.Must(bed.Throughout(t.Context(), window, check))
}

// File writes a temporary file.
func (t T) File(content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	t.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Equal returns an error that names what differs.
func Equal[V comparable](what string, got, want V) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// Differs returns an error that shows how got differs from want. Empty is the same as nil.
func Differs[V any](want, got V) error {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("-want +got:\n%s", diff[:min(len(diff), 4000)])
	}
	return nil
}

// Program returns the path of a program that Go cannot build, or leaves the test out.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	switch {
	case err == nil:
	case os.Getenv(requireVariable) == "1":
		t.Fatalf("%s is not on PATH, and %s=1", name, requireVariable)
	default:
		t.Skipf("left out, because %s is not on PATH", name)
	}
	return path
}
