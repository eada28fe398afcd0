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
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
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
	// Unmanaged counts the Services that neither an annotation nor a VIPPolicy has placed.
	Unmanaged int `json:"unmanaged"`
	// Notes concern the whole cluster.
	Notes []string `json:"notes"`

	scope    Scope
	confined bool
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

	// AnnouncedBy is empty while no node has the VIP, or if the user may not see who announces it.
	AnnouncedBy v1alpha1.Announcer `json:"announcedBy"`
	// WhyKubeVip says why no agent announces a VIP that the balancer places.
	WhyKubeVip string `json:"whyKubeVip,omitempty"`
	Standby    string `json:"standby"`
	// Served is null if no check can tell whether clients are served.
	Served *bool `json:"served"`
	// ManualMove is the one that is in force.
	ManualMove *v1alpha1.ManualMove `json:"manualMove,omitempty"`

	// The rest is what the row was made from.
	View    snapshot.View `json:"-"`
	Step    move.Step     `json:"-"`
	Managed bool          `json:"-"`
	// unlisted is set if no listed node can take it.
	unlisted bool
}

// Key names the Service.
func (v VIP) Key() snapshot.Key { return snapshot.Key{Namespace: v.Namespace, Name: v.Service} }

// Move is the latest move of a VIP.
type Move struct {
	Kind   record.Kind      `json:"kind"`
	Reason placement.Reason `json:"reason"`
	From   string           `json:"from"`
	To     string           `json:"to"`
	At     time.Time        `json:"at"`
	// Recovered is set on a failback.
	Recovered bool `json:"recovered,omitempty"`
}

// Status reports on the Services in scope as they stand now.
func (l *Live) Status(scope Scope) Status {
	describe, notes := l.describer(l.Snapshot)
	status := Status{Services: []VIP{}, Notes: notes, scope: scope, confined: l.confined != nil}
	add := func(view snapshot.View, service *snapshot.Service) {
		if !scope.has(service) {
			return
		}
		vip := describe(view, service)
		if !slices.Contains([]move.State{move.Placed, move.Moved, move.Moving, move.Returning, move.Unmanaged}, vip.State) {
			vip.Notes = append(vip.Notes, "the VIP "+vip.Step.Reason)
		}
		status.Services = append(status.Services, vip)
		if vip.State == move.Unmanaged {
			status.Unmanaged++
		}
	}
	for _, view := range l.Views() {
		for _, service := range view.All() {
			add(view, service)
		}
	}
	for _, left := range l.Leftovers() {
		if !left.Service.OptedIn() {
			add(l.View(left.Service.Lease), left.Service)
		}
	}
	slices.SortFunc(status.Services, func(a, b VIP) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Service, b.Service))
	})
	return status
}

// describer returns how to describe a VIP by what the user may read, and the notes that hold for all VIPs.
func (l *Live) describer(cluster *snapshot.Snapshot) (func(snapshot.View, *snapshot.Service) VIP, []string) {
	if l.confined != nil {
		return l.confined.describe, []string{l.confined.note("")}
	}
	o := l.outlook(cluster)
	return o.describe, append(clusterNotes(o.problem), l.BlindSpots()...)
}

func newVIP(view snapshot.View, service *snapshot.Service) VIP {
	return VIP{
		Namespace: service.Namespace, Service: service.Name, Addresses: append([]string{}, service.Addresses...),
		Notes: []string{}, View: view, Managed: slices.Contains(view.Services, service),
	}
}

func clusterNotes(balancerProblem string) []string {
	if balancerProblem == "" {
		return []string{}
	}
	return []string{"No VIP will be moved: " + balancerProblem + "."}
}

func (o outlook) describe(view snapshot.View, service *snapshot.Service) VIP {
	at, step := Locate(view), o.next(view, service)
	if left, found := leftoverOf(o.cluster, service); found {
		step = move.Step{State: move.LeftAlone, Reason: left.Problem + ". " + left.Cure}
		at.Holder = left.Node
		if left.Fenced {
			at.Holder = ""
		}
	}
	vip := newVIP(view, service)
	vip.Holder, vip.State, vip.Step = at.Holder, step.State, step
	if at.Holder != "" {
		vip.AnnouncedBy = v1alpha1.KubeVip
	}
	if !vip.Managed {
		return vip
	}
	group := LeadOf(o.cluster, view).Group
	vip.Served = isServed(view, at.Holder)
	vip.Preferred, vip.ManualMove = group.Decision.Preferred, group.ManualMove
	if vip.ManualMove != nil {
		vip.Notes = append(vip.Notes, fmt.Sprintf("the VIP was %s. To end that, run: %s",
			move.DescribeManualMove(vip.ManualMove), UndoCommand(service.Key)))
	}
	vip.unlisted = vip.Preferred != "" && !group.Decision.Of(vip.Preferred).Listed && group.ManualMove == nil
	for _, note := range view.Topology.Nodes.WhyUnmatched(view.Group.Lead.Policy.Priority) {
		vip.Notes = append(vip.Notes, move.PrioritySetting(view.Group.Lead.Policy)+": "+note)
	}
	if view.Assignment != nil {
		vip.Standby = view.Assignment.Spec.Standby
	}
	switch {
	case at.ByAgent:
		vip.AnnouncedBy = v1alpha1.Agent
	case at.Holder != "":
		// Where no node has an agent, that is doctor's to say, once.
		vip.WhyKubeVip = WhyKubeVip(view, at.Holder)
		if view.Topology.HasAgents() {
			vip.Notes = append(vip.Notes, "kube-vip announces the VIP: "+vip.WhyKubeVip)
		}
	}
	vip.Notes, vip.LastMove = append(vip.Notes, warnings(step)...), lastMove(view)
	return vip
}

func isServed(view snapshot.View, holder string) *bool {
	switch {
	case holder == "" || assignment.OutageOn(view, holder, time.Now()).Reason != "":
		return new(false)
	case view.Outcome(holder) == record.Accepted:
		return new(true)
	}
	return nil
}

func (v VIP) servedText() string {
	switch {
	case v.Served == nil:
		return ""
	case *v.Served:
		return "yes"
	}
	return "no"
}

// warnings returns what the balancer's Events say about a VIP, beyond its state.
func warnings(step move.Step) (notes []string) {
	for _, n := range step.Notices {
		saidByState := strings.Contains(n.Note, step.Reason) || strings.HasPrefix(n.Note, "The VIP stays on")
		if !saidByState && slices.Contains([]string{
			"AddressLeftBehind", "CannotFence", "FailedPickup", "HolderUnheard", "KubeVipFault", "SharedAddress",
			"TwoAnnouncers", "InvalidAnnotation", move.ReasonCheckUnanswered, move.ReasonNotServed, move.ReasonAddressConflict,
		}, n.Reason) {
			notes = append(notes, n.Note)
		}
	}
	return notes
}

// lastMove goes by the VIPAssignment where the Lease has only followed the agents, or is not in use.
func lastMove(view snapshot.View) *Move {
	var recorded record.Move
	if view.Lease != nil {
		recorded = view.Lease.Record.Move
	}
	switch followed := view.ByAgent || view.HasGlobalElection() || recorded.Kind == record.Follow; {
	case !followed && recorded.Kind != "":
		started := recorded.Started.UTC().Truncate(time.Second)
		return &Move{recorded.Kind, recorded.Reason, recorded.From, recorded.To, started, recorded.Recovered}
	case followed && len(view.History().Moves) > 0:
		return new(storedMove(view.History().Moves[0]))
	}
	return nil
}

func storedMove(m v1alpha1.Move) Move {
	return Move{record.Kind(m.Kind), placement.Reason(m.Reason), m.From, m.To, m.Time.UTC(), m.Recovered}
}

func (m Move) recorded() record.Move {
	return record.Move{Kind: m.Kind, Reason: m.Reason, From: m.From, To: m.To, Recovered: m.Recovered}
}

// UnmanagedNote counts the Services whose VIPs nobody places.
func UnmanagedNote(count int) string {
	return fmt.Sprintf("Services that no annotation or VIPPolicy places, and that are left to kube-vip: %d.", count)
}

// Table implements report.Report.
func (s Status) Table() report.Table {
	table := report.Table{
		Header: []string{
			"NAMESPACE", "SERVICE", "VIP", "HOLDER", "PREFERRED", "STATE", "LAST MOVE", "ANNOUNCER", "STANDBY", "SERVED",
		},
		KeyColumns: 2,
	}
	notes := report.Notes{}
	for _, vip := range s.Services {
		if vip.unlisted {
			vip.Preferred = "" // a note says why
		}
		table.Rows = append(table.Rows, []string{
			vip.Namespace, vip.Service, strings.Join(vip.Addresses, ","), vip.Holder, vip.Preferred,
			string(vip.State), vip.LastMove.text(s.scope.Watch), string(vip.AnnouncedBy), vip.Standby, vip.servedText(),
		})
		for _, note := range vip.Notes {
			notes[note] = append(notes[note], vip.Namespace+"/"+vip.Service)
		}
	}
	table.Below = append(notes.Lines(), s.Notes...)
	if s.Unmanaged > 0 && !s.confined {
		table.Below = append(table.Below, UnmanagedNote(s.Unmanaged))
	}
	switch {
	case len(s.Services) > 0:
	case s.scope.Namespace == "":
		table.Above = []string{"No Service has a VIP from kube-vip."}
	case s.confined:
		table.Above = []string{"No Service in namespace " + s.scope.Namespace + " has a VIP from kube-vip."}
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
	return fmt.Sprintf("%s from %s (%s), %s", m.Kind, m.From, m.recorded().Cause(), when)
}
