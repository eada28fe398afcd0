package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Scope selects what a status covers.
type Scope struct {
	// Namespace is empty for all of them.
	Namespace string
	// Watch gives times of day in place of ages, which would change every row every second.
	Watch bool
}

// Covers reports whether a View has a Service in scope.
func (s Scope) Covers(view snapshot.View) bool { return slices.ContainsFunc(ServicesOf(view), s.has) }

func (s Scope) has(service *snapshot.Service) bool {
	return s.Namespace == "" || service.Key.Namespace == s.Namespace
}

// Status has a line for each Service.
type Status struct {
	Services []VIP `json:"services"`
	// Notes concern the whole cluster.
	Notes []string `json:"notes"`

	scope Scope
}

// VIP is where a Service's VIP stands.
type VIP struct {
	Namespace string   `json:"namespace"`
	Service   string   `json:"service"`
	Addresses []string `json:"addresses"`
	Holder    string   `json:"holder"`
	Preferred string   `json:"preferred"`
	State     State    `json:"state"`
	LastMove  *Move    `json:"lastMove,omitempty"`
	Notes     []string `json:"notes"`
}

// Move is the balancer's latest move of a VIP.
type Move struct {
	Kind   record.Kind      `json:"kind"`
	Reason placement.Reason `json:"reason"`
	From   string           `json:"from"`
	To     string           `json:"to"`
	At     time.Time        `json:"at"`
}

// Status reports on the Services in scope as they stand now.
func (l *Live) Status(scope Scope) Status {
	problem, now := l.BalancerProblem(), time.Now()
	status := Status{Services: []VIP{}, Notes: clusterNotes(problem), scope: scope}
	for _, view := range l.Views() {
		for _, service := range ServicesOf(view) {
			if !scope.has(service) {
				continue
			}
			outlook := outlookOf(view, service, problem, now)
			vip := describe(view, service, outlook, now)
			if !slices.Contains([]State{Placed, Moving, Returning, Unmanaged}, vip.State) {
				vip.Notes = append(vip.Notes, "the VIP "+outlook.next)
			}
			status.Services = append(status.Services, vip)
		}
	}
	slices.SortFunc(status.Services, func(a, b VIP) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Service, b.Service))
	})
	return status
}

func clusterNotes(balancerProblem string) []string {
	if balancerProblem == "" {
		return []string{}
	}
	return []string{"No VIP will be moved: " + balancerProblem + "."}
}

func describe(view snapshot.View, service *snapshot.Service, outlook outlook, now time.Time) VIP {
	vip := VIP{
		Namespace: service.Key.Namespace, Service: service.Key.Name, Addresses: append([]string{}, service.Addresses...),
		Holder: Holder(view, now), State: outlook.state, Notes: []string{},
	}
	if !slices.Contains(view.Services, service) {
		return vip
	}
	vip.Preferred = view.Group.Decision.Preferred
	for _, note := range view.Group.Unmatched {
		vip.Notes = append(vip.Notes, placement.PriorityKey+": "+note)
	}
	if view.Lease != nil && view.Lease.Record.Move.Kind != "" {
		move := view.Lease.Record.Move
		vip.LastMove = &Move{Kind: move.Kind, Reason: move.Reason, From: move.From, To: move.To, At: move.Started.UTC().Truncate(time.Second)}
	}
	return vip
}

// Table implements report.Report.
func (s Status) Table() report.Table {
	table := report.Table{Header: []string{"NAMESPACE", "SERVICE", "VIP", "HOLDER", "PREFERRED", "STATE", "LAST MOVE"}, KeyColumns: 2}
	notes := report.Notes{}
	for _, vip := range s.Services {
		table.Rows = append(table.Rows, []string{
			vip.Namespace, vip.Service, strings.Join(vip.Addresses, ","), vip.Holder, vip.Preferred, string(vip.State), vip.LastMove.text(s.scope.Watch),
		})
		for _, note := range vip.Notes {
			notes[note] = append(notes[note], vip.Namespace+"/"+vip.Service)
		}
	}
	table.Below = append(notes.Lines(), s.Notes...)
	switch {
	case len(s.Services) > 0:
	case s.scope.Namespace == "":
		table.Above = []string{"No Service has a VIP from kube-vip."}
	default:
		table.Above = []string{fmt.Sprintf("No Service in namespace %s has a VIP from kube-vip. Try -A.", s.scope.Namespace)}
	}
	return table
}

func (m *Move) text(timeOfDay bool) string {
	if m == nil {
		return ""
	}
	when := duration.HumanDuration(max(time.Since(m.At), 0)) + " ago"
	if timeOfDay {
		when = m.At.Local().Format(time.Stamp)
	}
	return fmt.Sprintf("%s from %s (%s), %s", m.Kind, m.From, m.Reason, when)
}
