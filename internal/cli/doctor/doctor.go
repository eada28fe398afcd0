// Package doctor looks for what keeps a cluster's VIPs from being placed, and names the cure.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// Diagnosis is the result of an examination.
type Diagnosis struct {
	KubeVip  []KubeVip `json:"kubeVip"`
	Findings []Finding `json:"findings"`
	// Skipped names the checks that could not be made, and why.
	Skipped []string `json:"skipped"`
}

// Finding is one problem, with every object that has it.
type Finding struct {
	Check    string          `json:"check"`
	Severity report.Severity `json:"severity"`
	Objects  []string        `json:"objects"`
	Problem  string          `json:"problem"`
	Cure     string          `json:"cure"`
}

type problem struct {
	check      string
	severity   report.Severity
	text, cure string
}

type examination struct {
	*inspect.Live
	views    []snapshot.View
	topology *snapshot.Topology
	found    map[problem][]string
	skipped  []string
}

// Examine runs every check, and writes nothing. The webhook is tried with a dry run in namespace.
func Examine(ctx context.Context, live *inspect.Live, namespace string) (Diagnosis, error) {
	if err := live.Settle(ctx, func(snapshot.View) bool { return true }); err != nil {
		return Diagnosis{}, err
	}
	e := &examination{Live: live, views: live.Views(), topology: live.Topology(), found: map[problem][]string{},
		skipped: []string{}}
	e.checkKubeVip()
	e.checkIdentities()
	e.checkServices()
	e.checkSharedAddresses()
	e.checkMarks()
	e.checkBalancer()
	e.checkAgents()
	e.attempt("WatcherRunning", e.checkWatcher(ctx))
	e.attempt("Webhook", e.checkWebhookConfigurations(ctx, namespace))
	e.attempt("Certificate", e.checkCertificates(ctx))

	diagnosis := Diagnosis{KubeVip: e.describeKubeVip(), Findings: []Finding{}, Skipped: e.skipped}
	for p, objects := range e.found {
		slices.Sort(objects)
		diagnosis.Findings = append(diagnosis.Findings,
			Finding{Check: p.check, Severity: p.severity, Objects: slices.Compact(objects), Problem: p.text, Cure: p.cure})
	}
	slices.SortFunc(diagnosis.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), strings.Compare(a.Check, b.Check),
			strings.Compare(a.Problem, b.Problem))
	})
	return diagnosis, ctx.Err()
}

func (e *examination) fault(check, object, text, cure string) {
	p := problem{check: check, severity: report.Error, text: text, cure: cure}
	e.found[p] = append(e.found[p], object)
}

func (e *examination) warn(check, object, text, cure string) {
	p := problem{check: check, severity: report.Warning, text: text, cure: cure}
	e.found[p] = append(e.found[p], object)
}

func (e *examination) attempt(check string, err error) {
	if err != nil {
		e.skipped = append(e.skipped, fmt.Sprintf("%s: %v", check, err))
	}
}

// Table implements report.Report.
func (d Diagnosis) Table() report.Table {
	table := report.Table{Header: []string{"KUBE-VIP", "PER-SERVICE ELECTION", "LEASE/DEADLINE/RETRY", "ARP TICK",
		"NODES"}}
	for _, k := range d.KubeVip {
		table.Rows = append(table.Rows, []string{
			k.Version, k.Election, fmt.Sprintf("%g/%g/%g s", k.LeaseSeconds, k.RenewDeadlineSeconds, k.RetryPeriodSeconds),
			fmt.Sprintf("%g s", k.ARPTickSeconds), notice.Few(k.Nodes),
		})
	}
	for _, f := range d.Findings {
		table.Below = append(table.Below,
			fmt.Sprintf("%s %s: %s", f.Severity, f.Check, notice.Few(f.Objects)), "  Problem: "+f.Problem, "  Cure: "+f.Cure, "")
	}
	for _, skipped := range d.Skipped {
		table.Below = append(table.Below, "Not checked: "+skipped)
	}
	table.Below = append(table.Below, fmt.Sprintf("Findings: %d.", len(d.Findings)))
	return table
}
