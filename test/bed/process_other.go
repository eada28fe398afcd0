//go:build !linux

package bed

import (
	"os/exec"
	"strconv"
	"syscall"
)

// startTiedToParent makes up for the lack of a parent-death signal: a shell waits on a pipe that only this
// process holds open, and kills the child when the pipe closes.
func startTiedToParent(command *exec.Cmd) (release func(), err error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return nil, err
	}
	guard := exec.Command("/bin/sh", "-c", `read -r line; kill -9 "$0"`, strconv.Itoa(command.Process.Pid))
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		end(command)
		return nil, err
	}
	return func() { end(guard) }, nil
}

func end(command *exec.Cmd) {
	_ = command.Process.Kill()
	_ = command.Wait()
}
