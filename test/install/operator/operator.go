// Package operator does and checks what someone who installs the product would, for both suites of this module.
package operator

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// The names that the chart gives.
const (
	Name               = "kube-vip-balancer"
	AgentName          = "kube-vip-balancer-agent"
	ServingCertificate = "kube-vip-balancer-webhook"
	CACertificate      = "kube-vip-balancer-ca"
)

// patience only ends a test that would hang: a busy machine must not reach it.
const patience = 3 * time.Minute

// Eventually waits until check passes.
func Eventually(t *testing.T, check func() error) {
	t.Helper()
	require.NoError(t, bed.Until(t.Context(), patience, check))
}

// StartBed returns a control plane without the product. If the test fails its logs are kept.
func StartBed(t *testing.T, options bed.Options) *bed.Bed {
	t.Helper()
	options.NoManifest = true
	return bedtest.Start(t, options)
}

// Setting returns a variable that the make targets set.
func Setting(t *testing.T, name string) string {
	t.Helper()
	value := os.Getenv(name)
	require.NotEmpty(t, value, "%s is not set: run this through make", name)
	return value
}

// Path returns the absolute path of a file in the repository.
func Path(t *testing.T, name string) string {
	t.Helper()
	return filepath.Join(Setting(t, "REPOSITORY"), name)
}

// Try runs a program and returns its standard output. The error quotes both outputs.
func Try(ctx context.Context, program string, args ...string) (string, error) {
	var complaints strings.Builder
	command := exec.CommandContext(ctx, program, args...)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", command, err, output, &complaints)
	}
	return string(output), err
}

// Run is Try for a program that must succeed.
func Run(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := Try(t.Context(), program, args...)
	require.NoError(t, err)
	return output
}

// Helm runs the pinned Helm against a bed.
func Helm(t *testing.T, b *bed.Bed, args ...string) string {
	t.Helper()
	t.Setenv("KUBECACHEDIR", filepath.Join(b.Dir, "discovery"))
	return Run(t, Setting(t, "HELM"), append(args, "--kubeconfig="+b.Kubeconfig)...)
}
