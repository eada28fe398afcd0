package bed

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has used since it started.
type Usage struct {
	CPU time.Duration
	// PeakMiB is the peak resident size. PrivateMiB leaves out the mapped pages of the binary, which containers share
	// and the kernel can drop.
	PeakMiB, PrivateMiB float64
	// AnonymousMiB is what its heap and stacks have resident now.
	AnonymousMiB float64
}

// Usage needs Linux, and a process that is running.
func (p *Process) Usage() (Usage, error) {
	process, err := procfs.NewProc(p.PID())
	if err != nil {
		return Usage{}, fmt.Errorf("find %s: %w", p.name(), err)
	}
	status, err := process.NewStatus()
	if err != nil {
		return Usage{}, fmt.Errorf("read the memory of %s: %w", p.name(), err)
	}
	stat, err := process.Stat()
	if err != nil {
		return Usage{}, fmt.Errorf("read the processor time of %s: %w", p.name(), err)
	}
	const mebibyte = 1 << 20
	return Usage{
		CPU:          time.Duration(stat.CPUTime() * float64(time.Second)),
		PeakMiB:      float64(status.VmHWM) / mebibyte,
		PrivateMiB:   float64(status.VmHWM-status.RssFile) / mebibyte,
		AnonymousMiB: float64(status.RssAnon) / mebibyte,
	}, nil
}
