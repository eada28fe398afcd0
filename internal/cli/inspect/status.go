package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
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
func (s Scope) Covers(view snapshot.View) bool { return slices.ContainsFunc(view.All(), s.has) }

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
	Namespace string     `json:"namespace"`
	Service   string     `json:"service"`
	Addresses []string   `json:"addresses"`
	Holder    string     `json:"holder"`
	Preferred string     `json:"preferred"`
	State     move.State `json:"state"`
	LastMove  *Move      `json:"lastMove,omitempty"`
	Notes     []string   `json:"notes"`

	// AnnouncedBy is empty while no node has the VIP.
	AnnouncedBy v1alpha1.Announcer `json:"announcedBy"`
	// WhyKubeVip says why no agent announces a VIP that the balancer places.
	WhyKubeVip string `json:"whyKubeVip,omitempty"`
	Standby    string `json:"standby"`
}

// Move is the latest move of a VIP.
type Move struct {
	Kind   record.Kind      `json:"kind"`
	Reason placement.Reason `json:"reason"`
	From   string           `json:"from"`
	To     string           `json:"to"`
	At     time.Time        `json:"at"`
}

// Status reports on the Services in scope as they stand now.
func (l *Live) Status(scope Scope) Status {
	problem := l.BalancerProblem()
	status := Status{Services: []VIP{}, Notes: clusterNotes(problem), scope: scope}
	for _, view := range l.Views() {
		for _, service := range view.All() {
			if !scope.has(service) {
				continue
			}
			step := next(view, service, problem)
			vip := describe(view, service, step)
			if !slices.Contains([]move.State{move.Placed, move.Moving, move.Returning, move.Unmanaged}, vip.State) {
				vip.Notes = append(vip.Notes, "the VIP "+step.Reason)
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

func describe(view snapshot.View, service *snapshot.Service, step move.Step) VIP {
	at := Locate(view)
	vip := VIP{
		Namespace: service.Namespace, Service: service.Name, Addresses: append([]string{}, service.Addresses...),
		Holder: at.Holder, State: step.State, Notes: []string{},
	}
	if at.Holder != "" {
		vip.AnnouncedBy = v1alpha1.KubeVip
	}
	if !slices.Contains(view.Services, service) {
		return vip
	}
	vip.Preferred = view.Group.Decision.Preferred
	for _, note := range view.Topology.Nodes.WhyUnmatched(view.Group.Lead.Policy.Priority) {
		vip.Notes = append(vip.Notes, placement.PriorityKey+": "+note)
	}
	if view.Assignment != nil {
		vip.Standby = view.Assignment.Spec.Standby
	}
	switch {
	case at.ByAgent:
		vip.AnnouncedBy = v1alpha1.Agent
	case at.Holder != "":
		// Where no node has an agent, that is doctor's to say, once.
		if vip.WhyKubeVip = WhyKubeVip(view, at.Holder); view.Topology.HasAgents() {
			vip.Notes = append(vip.Notes, "kube-vip announces the VIP: "+vip.WhyKubeVip)
		}
	}
	vip.Notes, vip.LastMove = append(vip.Notes, agentNotes(step)...), lastMove(view)
	return vip
}

// lastMove goes by the VIPAssignment where the Lease has only followed the agents.
func lastMove(view snapshot.View) *Move {
	var recorded record.Move
	if view.Lease != nil {
		recorded = view.Lease.Record.Move
	}
	switch followed := view.ByAgent || recorded.Kind == record.Follow; {
	case !followed && recorded.Kind != "":
		started := recorded.Started.UTC().Truncate(time.Second)
		return &Move{recorded.Kind, recorded.Reason, recorded.From, recorded.To, started}
	case followed && view.Assignment != nil && len(view.Assignment.Status.Moves) > 0:
		last := view.Assignment.Status.Moves[0]
		return &Move{record.Kind(last.Kind), placement.Reason(last.Reason), last.From, last.To, last.Time.UTC()}
	}
	return nil
}

// Table implements report.Report.
func (s Status) Table() report.Table {
	table := report.Table{
		Header: []string{
			"NAMESPACE", "SERVICE", "VIP", "HOLDER", "PREFERRED", "STATE", "LAST MOVE", "ANNOUNCER", "STANDBY",
		},
		KeyColumns: 2,
	}
	notes := report.Notes{}
	for _, vip := range s.Services {
		table.Rows = append(table.Rows, []string{
			vip.Namespace, vip.Service, strings.Join(vip.Addresses, ","), vip.Holder, vip.Preferred,
			string(vip.State), vip.LastMove.text(s.scope.Watch), string(vip.AnnouncedBy), vip.Standby,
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
		table.Above = []string{"No Service in namespace " + s.scope.Namespace + " has a VIP from kube-vip. Try -A."}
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
	if m.Reason == "" {
		return fmt.Sprintf("%s from %s, %s", m.Kind, m.From, when)
	}
	return fmt.Sprintf("%s from %s (%s), %s", m.Kind, m.From, m.Reason, when)
}
