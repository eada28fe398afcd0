//go:build linux && cluster

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
)

// dirVariable passes the run's folder to the inner process. Its cgroups have the folder's name.
const dirVariable = "KUBE_VIP_BALANCER_CLUSTER_DIR"

func TestMain(m *testing.M) {
	inner := os.Getenv(dirVariable) != "" && os.Getpid() == 1
	step := supervise
	if inner {
		step = mountPrivately
	}
	if err := step(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e-cluster:", err)
		os.Exit(1)
	}
	if inner {
		m.Run()
	}
}

func supervise() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP,
		syscall.SIGQUIT, syscall.SIGPIPE)
	defer stop()
	dir, err := os.MkdirTemp("", "kube-vip-balancer-cluster-")
	if err != nil {
		return err
	}
	scratch := filepath.Join(dir, "scratch")
	if err := os.Mkdir(scratch, 0o755); err != nil {
		return err
	}
	inner := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	inner.Env = append(os.Environ(), dirVariable+"="+dir, "TMPDIR="+scratch)
	inner.Stdout, inner.Stderr = os.Stdout, os.Stderr
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		// Go then makes every mount private, so that none reaches the host.
		Unshareflags: syscall.CLONE_NEWNS,
		Setpgid:      true,
		Pdeathsig:    syscall.SIGKILL,
	}
	runErr := inner.Run()
	cleanErr := errors.Join(removeCgroups(filepath.Base(dir)), os.RemoveAll(scratch))
	if runErr != nil && ctx.Err() == nil {
		return errors.Join(fmt.Errorf("%w; logs are in %s", runErr, dir), cleanErr)
	}
	return errors.Join(context.Cause(ctx), cleanErr, os.RemoveAll(dir))
}

func mountPrivately() error {
	return errors.Join(
		syscall.Mount("proc", "/proc", "proc", 0, ""),
		// The names of network namespaces, and locks, go here.
		syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""),
	)
}
