package bed

import (
	"os/exec"
	"syscall"
)

// startTiedToParent gives the child its own process group, so that Ctrl-C leaves the order of shutdown to us.
func startTiedToParent(command *exec.Cmd) (release func(), err error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return func() {}, command.Start()
}
