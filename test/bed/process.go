package bed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// Generous, because several beds may start at once on a small machine.
	startTimeout = 3 * time.Minute
	stopTimeout  = 45 * time.Second
)

// A Process is a child that dies with this one. It can be started again after it has ended.
type Process struct {
	Path string
	Args []string
	// Env defaults to this process's environment.
	Env []string
	// LogPath takes the output of every run.
	LogPath string
	// BeforeStart runs on the thread that starts the child, which is then discarded.
	// The child inherits what it changes there, such as the network namespace.
	BeforeStart func() error

	mu      sync.Mutex
	current *run
}

type run struct {
	process *os.Process
	ended   chan struct{}
	err     error
}

// Start runs the program. envtest is not used for this because its children survive a test that panics or times out.
func (p *Process) Start() error {
	if p.Running() {
		return fmt.Errorf("%s is already running", p.name())
	}
	log, err := os.OpenFile(p.LogPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return fmt.Errorf("open the log of %s: %w", p.name(), err)
	}
	defer func() { _ = log.Close() }()
	command := exec.Command(p.Path, p.Args...)
	command.Env, command.Stdout, command.Stderr = p.Env, log, log

	r := &run{ended: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, so keep the thread for the child's life.
		runtime.LockOSThread()
		defer close(r.ended)
		if p.BeforeStart != nil {
			if err := p.BeforeStart(); err != nil {
				started <- err
				return
			}
		}
		release, err := startTiedToParent(command)
		started <- err
		if err == nil {
			r.err = command.Wait()
			release()
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.name(), err)
	}
	r.process = command.Process
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = r
	return nil
}

// Running reports whether it has been started and has not ended.
func (p *Process) Running() bool {
	r := p.latest()
	if r == nil {
		return false
	}
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

// PID is the process ID of the latest run, or 0.
func (p *Process) PID() int {
	if r := p.latest(); r != nil {
		return r.process.Pid
	}
	return 0
}

// Signal does nothing to a process that is not running.
func (p *Process) Signal(signal os.Signal) {
	if r := p.latest(); r != nil {
		_ = r.process.Signal(signal)
	}
}

// Wait returns the exit error of the latest run, once it has ended.
func (p *Process) Wait(ctx context.Context) error {
	r := p.latest()
	if r == nil {
		return nil
	}
	select {
	case <-r.ended:
		return r.err
	case <-ctx.Done():
		return fmt.Errorf("%s is still running: %w", p.name(), ctx.Err())
	}
}

// Stop sends SIGTERM and returns the exit error. It kills a process that ignores the signal.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	defer p.Kill()
	return p.Wait(ctx)
}

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	_ = p.Wait(context.Background())
}

// Logs returns the output of every run so far.
func (p *Process) Logs() string {
	logs, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(logs)
}

// WaitUntil polls ready, and gives up as soon as the process ends. Its error quotes the end of the log.
func (p *Process) WaitUntil(ctx context.Context, ready func() error) error {
	err := Until(ctx, startTimeout, func() error {
		if !p.Running() {
			return nil
		}
		return ready()
	})
	if err == nil && !p.Running() {
		err = errors.Join(errors.New("it has ended"), p.Wait(ctx))
	}
	if err != nil {
		lines := strings.Split(p.Logs(), "\n")
		return fmt.Errorf("wait for %s: %w\n%s", p.name(), err, strings.Join(lines[max(0, len(lines)-20):], "\n"))
	}
	return nil
}

func (p *Process) latest() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

func (p *Process) name() string {
	return strings.TrimSuffix(filepath.Base(p.LogPath), ".log")
}

// NewProcess returns a process, not yet started, that logs into the bed's folder and ends with the bed.
func (b *Bed) NewProcess(name, path string, args ...string) *Process {
	p := &Process{Path: path, Args: args, LogPath: filepath.Join(b.Dir, name+".log")}
	b.onStop(p.Kill)
	return p
}
