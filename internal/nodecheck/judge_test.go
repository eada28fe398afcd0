package nodecheck

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

var gateway = netip.MustParseAddr("192.0.2.1")

// agent reads "RESULT [idle] [late] [other-gateway] NODE=RESULT[/NAMESPACE]…". The first word is its network's result.
func agent(text string) Agent {
	words := strings.Fields(text)
	own := record.NetworkCheck{
		Network: record.Network{Interface: "eth0", Subnet: netip.MustParsePrefix("192.0.2.0/24")}, Gateway: gateway,
		Result: record.CheckResult(words[0]), Idle: slices.Contains(words, "idle"),
	}
	if slices.Contains(words, "other-gateway") {
		own.Gateway = gateway.Next()
	}
	a := Agent{OnTime: !slices.Contains(words, "late"), Checks: record.Checks{Networks: []record.NetworkCheck{own}}}
	for _, word := range words {
		if node, result, isResult := strings.Cut(word, "="); isResult {
			result, namespace, _ := strings.Cut(result, "/")
			a.Nodes = append(a.Nodes, record.NodeCheck{Node: node, Result: record.CheckResult(result), Namespace: namespace})
		}
	}
	return a
}

// A moment has the reports of a, b and c, which stand for so long.
type moment struct {
	reports string
	lasts   time.Duration
}

func play(moments []moment, apiTroubleUntil time.Duration) (found []string) {
	var judge Judge
	start := time.Unix(1000, 0)
	facts := Facts{Now: start}
	for _, m := range moments {
		facts.Agents = map[string]Agent{}
		for i, report := range strings.Split(m.reports, ";") {
			facts.Agents[string(rune('a'+i))] = agent(report)
		}
		// It is called only when it asks to be, as the balancer does.
		for end := facts.Now.Add(m.lasts); facts.Now.Before(end); {
			facts.APITroubleAt = start.Add(min(apiTroubleUntil, facts.Now.Sub(start)))
			var again time.Time
			facts.Standing, again = judge.Findings(facts)
			facts.Now = slices.MinFunc([]time.Time{cmp.Or(again, end), end}, time.Time.Compare)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(facts.Standing)) {
		for _, failed := range facts.Standing[node] {
			found = append(found, strings.TrimSpace(node+" "+string(failed.Reason)+" "+failed.Namespace))
		}
	}
	return found
}

func TestFindings(t *testing.T) {
	const long, short = 5 * time.Second, 500 * time.Millisecond
	lostGateway := moment{"Fails; Passes", long}
	lostRules := moment{"Passes b=Passes; Passes a=Fails", long}
	for name, test := range map[string]struct {
		moments []moment
		want    string
	}{
		"a node loses its gateway":      {[]moment{lostGateway}, "a NetworkUnreachable"},
		"and has only begun to miss it": {[]moment{{"Missed; Passes", long}}, ""},
		"all lose it":                   {[]moment{{"Fails; Fails; Missed", long}}, ""},
		"and one report comes late":     {[]moment{{"Fails; Passes", short}, {"Fails; Missed", long}}, ""},
		"and it comes back":             {[]moment{{"Fails; Fails", long}, {"Fails; Unsteady", long}}, ""},
		"the witness may be dead":       {[]moment{{"Fails; Passes late", long}}, ""},
		"and then reports": {
			[]moment{{"Fails; Passes late", long}, {"Fails; Passes", short}}, "a NetworkUnreachable"},
		"the witness asks seldom":       {[]moment{{"Fails; Passes idle", long}}, ""},
		"and so does the node":          {[]moment{{"Fails idle; Passes idle", 2 * long}}, "a NetworkUnreachable"},
		"the witness has yet to ask":    {[]moment{{"Fails idle; Passes idle", long}, {"Fails idle; Fails idle", long}}, ""},
		"the node has yet to ask again": {[]moment{{"Fails idle; Fails", 2 * long}, {"Fails idle; Passes", long}}, ""},
		"it asks another gateway":       {[]moment{{"Fails; Passes other-gateway", long}}, ""},
		"a finding outlasts its witness": {
			[]moment{lostGateway, {"Fails; Fails", long}}, "a NetworkUnreachable"},
		"and a restart of the agent": {[]moment{lostGateway, {"Unproven; Passes", long}}, "a NetworkUnreachable"},
		"and one answer":             {[]moment{lostGateway, {"Unsteady; Passes", long}}, "a NetworkUnreachable"},
		"until the node passes":      {[]moment{lostGateway, {"Passes; Passes", short}}, ""},

		"a node serves nothing":  {[]moment{lostRules}, "a NotServing"},
		"in one namespace":       {[]moment{{"Passes b=Passes; Passes a=Fails/x", long}}, "a NotServing x"},
		"in two":                 {[]moment{{"Passes b=Passes; Passes a=Fails/x; Passes a=Fails/y", long}}, "a NotServing"},
		"and then in more":       {[]moment{{"Passes b=Passes; Passes a=Fails/x", long}, lostRules}, "a NotServing"},
		"no node does":           {[]moment{{"Passes b=Fails; Passes a=Fails", long}}, ""},
		"one of them has begun":  {[]moment{{"Passes b=Unsteady; Passes a=Fails", long}}, ""},
		"a third node is served": {[]moment{{"Passes b=Passes; Passes a=Fails; Passes a=Unsteady", long}}, ""},
		"or was, and has died": {
			[]moment{{"Passes b=Passes; Passes a=Fails; Passes late a=Passes", long}}, "a NotServing"},
		"the check has never worked": {[]moment{{"Passes b=Passes; Passes a=Unproven", long}}, ""},
		"the node itself is silent":  {[]moment{{"Passes late b=Passes; Passes a=Fails", long}}, ""},
		"the reporter restarts":      {[]moment{lostRules, {"Passes b=Passes; Passes a=Unproven", long}}, "a NotServing"},
		"the node serves again":      {[]moment{lostRules, {"Passes b=Passes; Passes a=Unsteady", short}}, ""},
		"nobody checks it any more":  {[]moment{lostRules, {"Passes; Passes", short}}, ""},
	} {
		if got := strings.Join(play(test.moments, 0), ", "); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestNothingIsFoundWhileReportsMayBeHeldUp(t *testing.T) {
	moments := []moment{{"Fails; Passes", 5 * time.Second}}
	if found := play(moments, 4500*time.Millisecond); found != nil {
		t.Errorf("found %v half a second after trouble with the API server", found)
	}
	if found := play(moments, 3*time.Second); found == nil {
		t.Error("found nothing two seconds after it")
	}
}
