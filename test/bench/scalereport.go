package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// churnCost is the processor time of the endpoint changes alone. Less than the floor is lost in the noise of two
// windows, and a ratio to it would mean nothing.
func (f scaleFigures) churnCost() time.Duration {
	const floor = 50 * time.Millisecond
	return max(f.churnCPU-f.idleCPU, floor)
}

func printScale(out io.Writer, fewerNodes, fewerServices, large scaleFigures, sharers int) error {
	var cpu strings.Builder
	fmt.Fprintf(&cpu, "CPU in %v, ms\tat rest\twith %d endpoint changes\n", cpuWindow, churnChanges)
	for _, f := range []scaleFigures{fewerNodes, fewerServices, large} {
		fmt.Fprintf(&cpu, "%d nodes, %d Services\t%d\t%d\n",
			f.nodeCount, f.groupSize, f.idleCPU.Milliseconds(), f.churnCPU.Milliseconds())
	}

	var figures strings.Builder
	row := func(name string, value any) { fmt.Fprintf(&figures, "%s\t%v\n", name, value) }
	timed := func(name string, t times) { row(name, fmt.Sprintf("%v of %d", t, len(t))) }
	besideSharers := fmt.Sprintf("beside %d Services on one address", sharers)
	row("Medians, with the worst in brackets", fmt.Sprintf("%d nodes, %d Services", large.nodeCount, large.groupSize))
	row("Peak memory (private), webhook and balancer, MiB", large.memory)
	timed("Service created in the group, ms", large.groupCreate)
	timed("  a plain one, ms", large.plainCreate)
	timed("Another namespace's endpoint fails, to Lease written, ms", large.idle)
	timed("  while the group's endpoints change, ms", large.besideChurn)
	timed("  "+besideSharers+", ms", large.besideSharers)
	row("CPU for one unrelated Node label, without spread, ms",
		fmt.Sprintf("%.1f", (large.labelCPU-large.unspreadCPU).Seconds()*1000/labelChanges))

	var v verdicts
	v.check("Peak memory of a container, MiB", large.memory.most(), 128)
	v.check("Creation in the group over a plain one", large.groupCreate.median()/large.plainCreate.median(), 3)
	v.check(fmt.Sprintf("Failures among %d creations at once", createsAtOnce), float64(large.failedCreates), 0)
	v.check("Failover while endpoints change, over idle", large.besideChurn.median()/large.idle.median(), 3)
	v.check("Failover "+besideSharers+", over idle", large.besideSharers.median()/large.idle.median(), 3)
	cost := large.churnCost().Seconds()
	v.check("Ten times the nodes: CPU for the endpoint changes", cost/fewerNodes.churnCost().Seconds(), 12)
	v.check("Ten times the Services: CPU for the endpoint changes", cost/fewerServices.churnCost().Seconds(), 12)
	v.check(fmt.Sprintf("CPU with %d unrelated Node label changes, over rest", labelChanges),
		large.labelCPU.Seconds()/large.unspreadCPU.Seconds(), 2)
	return errors.Join(printTable(out, cpu.String()), printTable(out, figures.String()), v.print(out))
}
