package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

type times []time.Duration

func (t *times) add(do func() error) error {
	started := time.Now()
	err := do()
	*t = append(*t, time.Since(started))
	return err
}

// ms returns a quantile in milliseconds.
func (t times) ms(quantile float64) float64 {
	return slices.Sorted(slices.Values(t))[int(quantile*float64(len(t)-1)+0.5)].Seconds() * 1000
}

func (t times) median() float64 { return t.ms(0.5) }

func (t times) String() string { return fmt.Sprintf("%.1f (%.1f)", t.median(), t.ms(0.99)) }

func (f figures) rows() [][2]string {
	rows := [][2]string{
		{"Medians, with the 99th percentile in brackets", fmt.Sprint(f.services, " Services")},
		{"Endpoint fails, to Lease written, ms", f.single.product.String()},
		{"  a bare Lease write, ms", f.single.bare.String()},
		{
			"  writes; overtaken by a renewal; failovers",
			fmt.Sprintf("%.0f; %.0f; %d", f.single.writes, f.single.conflicts, len(f.single.product)),
		},
		{"Node fails, to all Leases written, ms", f.mass.product.String()},
		{"  a bare client's same writes, ms", f.mass.bare.String()},
		{"Service created with a priority, ms", f.admission.annotated.String()},
		{"  without, ms", f.admission.plain.String()},
		{
			"CPU at rest, webhook and balancer, millicores",
			fmt.Sprintf("%.0f, %.0f", 1000*f.rest.webhookCPU, 1000*f.rest.balancerCPU),
		},
		{"Peak memory (private), webhook and balancer, MiB", f.memory.String()},
	}
	if peer := f.peerFigures; f.peer != "" {
		rows = append(rows, [][2]string{
			{"Peer: pod fails, to Lease written, ms", peer.single.String()},
			{"  times the product's", fmt.Sprintf("%.0f", peer.single.median()/f.single.product.median())},
			{
				"Peer: a node's pods fail, Leases written",
				fmt.Sprintf("%d of %d in %.0f s", peer.moved, f.services-1-peerSamples, peer.took.Seconds()),
			},
			{"Peer: peak memory, MiB", peer.memory.String()},
		}...)
	}
	return rows
}

func printFigures(out io.Writer, small, large figures) error {
	var table strings.Builder
	for i, row := range small.rows() {
		fmt.Fprintf(&table, "%s\t%s\t%s\n", row[0], row[1], large.rows()[i][1])
	}
	if large.unrelatedPods > 0 {
		fmt.Fprintf(&table, "Peak memory with %d unrelated pods\t\t%v\n", large.unrelatedPods, large.crowded)
	}
	return printTable(out, table.String())
}

// verdicts is a table of targets.
type verdicts struct{ rows strings.Builder }

func (v *verdicts) check(name string, measured, most float64) {
	verdict := "MISSED"
	if measured <= most {
		verdict = "holds"
	}
	fmt.Fprintf(&v.rows, "%s\t%.2f\t%g\t%s\n", name, measured, most, verdict)
}

func (v *verdicts) print(out io.Writer) error {
	return printTable(out, "Target\tmeasured\tat most\t\n"+v.rows.String())
}

func printVerdicts(out io.Writer, small, large figures) error {
	var v verdicts
	for _, f := range []figures{small, large} {
		at := fmt.Sprintf("%d Services: ", f.services)
		v.check(at+"median failover over a median bare write", f.single.product.median()/f.single.bare.median(), 3)
		v.check(at+"99th percentile over a median bare write", f.single.product.ms(0.99)/f.single.bare.median(), 10)
		v.check(at+"writes for each failover", f.single.writes/float64(len(f.single.product)), 1)
		v.check(at+"creation with a priority over one without", f.admission.annotated.median()/f.admission.plain.median(), 2)
		v.check(at+"webhook calls for plain Services", f.admission.plainCalls, 0)
		v.check(at+"requests at rest", f.rest.requests, 0)
		v.check(at+"placement runs at rest", f.rest.reconciles, 0)
	}
	v.check("A node's VIPs rewritten, s", large.mass.product.median()/1000, 5)
	v.check("The same over a bare client", large.mass.product.median()/large.mass.bare.median(), 1.5)
	v.check("Peak memory, MiB", large.memory.most(), 64)
	if large.unrelatedPods > 0 {
		v.check("Peak memory among unrelated pods, MiB", large.crowded.most(), 150)
	}
	v.check("Ten times the Services: time for a node's VIPs", large.mass.product.median()/small.mass.product.median(), 12)
	v.check("Ten times the Services: memory", large.memory.most()/small.memory.most(), 12)
	return v.print(out)
}

func printTable(out io.Writer, rows string) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, "\n"+rows); err != nil {
		return err
	}
	return table.Flush()
}
