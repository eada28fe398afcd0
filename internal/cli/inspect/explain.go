package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// Explanation says why a Service's VIP is where it is.
type Explanation struct {
	VIP
	Priority string `json:"priority"`
	// Settings are the values that place the VIP, each with its source.
	Settings []Setting `json:"settings"`
	// WithoutNodes are supposed to have failed.
	WithoutNodes []string `json:"withoutNodes,omitempty"`
	Ranking      []Rank   `json:"ranking"`
	// Next is empty for a user who may read only the Service's namespace.
	Next string `json:"next"`
}

// Setting is one value of a VIP's policy.
type Setting struct {
	// Name is Priority, Failback, Spread or Require.
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

func settingsOf(group *snapshot.Group) []Setting {
	var settings []Setting
	add := func(name, value string, from placement.Source) {
		settings = append(settings, Setting{name, value, cmp.Or(string(from), "default")})
	}
	policy := group.Lead.Policy
	add("Priority", policy.Priority.String(), policy.PriorityFrom)
	add("Failback", policy.Failback.String(), policy.FailbackFrom)
	if policy.Spread != "" {
		add("Spread", policy.Spread, policy.SpreadFrom)
	}
	for _, rule := range group.Rules {
		add("Require", rule.Text, rule.From)
	}
	return settings
}

// Rank is one node's standing.
type Rank struct {
	Node   string           `json:"node"`
	Able   bool             `json:"able"`
	Reason placement.Reason `json:"reason"`
	Detail string           `json:"detail"`
}

// Explain ranks the nodes for a Service, as they are or as they would be if the nodes in without failed.
func (l *Live) Explain(ctx context.Context, key snapshot.Key, without []string) (Explanation, error) {
	failed, err := l.ResolveNodes(without)
	if err != nil {
		return Explanation{}, err
	}
	view, service, err := l.find(ctx, key)
	if err != nil {
		return Explanation{}, err
	}
	cluster := l.Snapshot
	if len(failed) > 0 {
		var found bool
		fail := func(node *placement.Node) { node.Ready = node.Ready && !slices.Contains(failed, node.Name) }
		cluster = l.Suppose(fail)
		view, service, found = viewOf(cluster, key)
		if !found {
			return Explanation{}, fmt.Errorf("the Service %s has just been deleted", key)
		}
	}
	describe, _ := l.describer(cluster)
	vip := describe(view, service)
	explanation := Explanation{VIP: vip, WithoutNodes: failed, Settings: []Setting{}, Ranking: []Rank{},
		Next: vip.Step.Reason}
	explanation.Notes = append(explanation.Notes, l.BlindSpots()...)
	if l.confined != nil {
		explanation.Next = ""
		explanation.Notes = append(explanation.Notes, "the VIP "+vip.Step.Reason, l.confined.note(key.Name))
	}
	if !vip.Managed {
		return explanation, nil
	}
	view = LeadOf(cluster, view)
	explanation.Priority, explanation.Settings = view.Group.Lead.Policy.Priority.String(), settingsOf(view.Group)
	if l.confined != nil {
		// A hidden VIPPolicy may set what the Service does not.
		explanation.Settings = slices.DeleteFunc(explanation.Settings, func(s Setting) bool { return s.Source == "default" })
	}
	if lead := view.Group.Lead; lead.Key != key {
		name := strings.TrimPrefix(lead.Key.String(), key.Namespace+"/")
		explanation.Notes = append(explanation.Notes, "it shares its VIP with Service "+name+", whose priority applies")
	}
	for _, verdict := range view.Group.Decision.Ranking() {
		if l.confined != nil && !l.confined.vouchesFor(vip, verdict) {
			continue
		}
		rank := Rank{verdict.Node, verdict.Able, verdict.Reason, move.Meaning(view, verdict)}
		link, _ := view.Link(verdict.Node)
		if verdict.Reason == placement.LinkDown {
			rank.Detail = strings.Replace(rank.Detail, "interface", "interface "+cmp.Or(link.Name, view.Group.Lead.Interface), 1)
		}
		if slices.Contains(failed, verdict.Node) {
			rank.Detail = "supposed to have failed"
		}
		explanation.Ranking = append(explanation.Ranking, rank)
	}
	return explanation, nil
}

// ResolveNodes turns names as people type them, which may be short or start with "node/", into the Nodes' own.
func (l *Live) ResolveNodes(names []string) ([]string, error) {
	nodes := l.Topology().Nodes
	var resolved []string
	for _, typed := range names {
		name := strings.ToLower(strings.TrimSpace(typed))
		if kind, rest, cut := strings.Cut(name, "/"); cut && slices.Contains([]string{"no", "node", "nodes"}, kind) {
			name = rest
		}
		if name == "" {
			return nil, errors.New("a node's name is empty")
		}
		node := nodes.Resolve(name)
		if node == "" {
			return nil, errors.New(nodes.WhyUnmatched(placement.Priority{{Node: name}})[0])
		}
		resolved = append(resolved, node)
	}
	slices.Sort(resolved)
	return slices.Compact(resolved), nil
}

// Table implements report.Report.
func (e Explanation) Table() report.Table {
	table := report.Table{Header: []string{"RANK", "NODE", "REASON", "DETAIL"}}
	field := func(name, value string) {
		table.Above = append(table.Above, fmt.Sprintf("%-11s%s", name+":", cmp.Or(value, "-")))
	}
	field("Service", e.Namespace+"/"+e.Service)
	field("VIP", strings.Join(e.Addresses, ", "))
	for _, setting := range e.Settings {
		field(setting.Name, fmt.Sprintf("%s (%s)", setting.Value, setting.Source))
	}
	field("Holder", e.Holder)
	field("Standby", e.Standby)
	field("Announcer", string(e.AnnouncedBy))
	field("Served", e.servedText())
	field("Last move", e.LastMove.text(false))
	for i, rank := range e.Ranking {
		place := ""
		if rank.Able {
			place = strconv.Itoa(i + 1)
		}
		table.Rows = append(table.Rows, []string{place, rank.Node, string(rank.Reason), rank.Detail})
	}
	for _, note := range e.Notes {
		table.Below = append(table.Below, "Note: "+note)
	}
	if e.Next == "" {
		return table
	}
	lead := "Next:"
	if len(e.WithoutNodes) > 0 {
		lead = "If " + strings.Join(e.WithoutNodes, " and ") + " failed:"
	}
	table.Below = append(table.Below, lead+" the VIP "+notice.Sentence(e.Next))
	return table
}
