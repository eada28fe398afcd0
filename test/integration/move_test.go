package integration

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func movesByHand(spec bed.KubeVIPSpec) func(*scenario) {
	return func(s *scenario) {
		s.kubeVip(spec)
		s.addWeb(failback, "1s")
		s.reports("status"+s.in, "n3 n3 Placed")
		s.hasStatus("web")
		s.Eventually(func() error { _, err := s.Assignment(s.Context(), s.vips["web"]); return err })
		s.start("move web n1"+s.in, "--reason", "switch \x1b[2Jupgrade").ends(0, "has moved from n3 to n1", "--undo")
		s.Must(s.isOn("web", "n1")())
		s.run("status"+s.in, 0, "n1 n1 Moved", `moved to n1 by hand, until that is undone ("switch \x1b[2Jupgrade")`)
		s.reports("doctor", "The VIP of "+s.namespace+"/web was moved to n1 by hand")
		s.run("failback web"+s.in, 1, "kubectl vip move web"+s.in+" --undo")

		s.failPod("web", "n1")
		s.Eventually(s.isOn("web", "n3"))
		s.run("move web n1"+s.in, 1, "no ready pod there")
		s.setReady("web-n1", true)
		s.reports("status"+s.in, "n1 n1 Moved Handover from n3 (n1 recovered)")
		s.run("move web --undo"+s.in, 0, "has moved from n1 to n3", "has ended")
		s.run("move web --undo"+s.in, 0, "no manual move to undo")
		s.reports("history web"+s.in, "Handover n3 n1", `moved by hand: "switch`, "Failover n1 n3", "NoReadyEndpoint",
			"n1 recovered", "n3 comes earlier in the priority")
	}
}

var movesWithoutAgents = scenarios{"a manual move fails over, and is undone": movesByHand(bed.KubeVIPSpec{})}

var movesWithAgents = scenarios{
	"a manual move fails over, and is undone":           movesByHand(bed.KubeVIPSpec{}),
	"a manual move on a stock kube-vip fails over, too": movesByHand(stock),
	"a manual move ends by itself, even under a manual failback": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.agentWeb(failback, "manual")
		var result struct{ From, To string }
		s.run("move web n2 --for 5s -o json"+s.in, 0).decode(&result)
		s.Must(bedtest.Equal("the result", result.From+" "+result.To, "n3 n2"))
		s.Eventually(func() error {
			a, err := s.Assignment(s.Context(), s.vips["web"])
			return errors.Join(err, s.isOn("web", "n3")(), bedtest.Equal("the stored move", a.Spec.ManualMove, nil))
		})
		s.tookPath("web", "n3 n2 n3")
		for _, line := range []string{"move web", "move web n2 --undo", "move web n2 --for 2", "move web n2 --for 0s",
			"move web nowhere", "move none n2", "history web --since yesterday", "plan"} {
			s.run(line+s.in, 2)
		}
	},
	"history has a death and a failback, and nothing of an earlier Service": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.agentWeb(failback, "1s")
		s.Must(s.nodes["n3"].Die())
		s.answeredBy("web", "n2")
		s.Must(s.nodes["n3"].Revive(s.Context()))
		s.startKubeVips(bed.KubeVIPSpec{}, "n3")
		s.startAgents(bed.AgentSpec{}, "n3")
		s.answeredBy("web", "n3")
		var history struct {
			Entries []struct {
				Kind, From, To, Cause string
				SecondsOnNoNode       float64
				At                    string
			}
		}
		s.run("history --since 1d -o json"+s.in, 0).decode(&history)
		var got []string
		for _, e := range history.Entries {
			got = append(got, fmt.Sprintln(e.Kind, e.From, e.To, e.SecondsOnNoNode > 0, e.Cause))
		}
		s.Must(bedtest.Differs([]string{
			"Takeover n3 n2 true n3: NodeSilent, the node has fallen silent\n", "Handover n2 n3 false n3 recovered\n",
		}, got))

		s.run("move web n1"+s.in, 0)
		s.run("history web -o json"+s.in, 0).decode(&history)
		earlier := history.Entries
		s.deleteService("web")
		// The bed has no garbage collector.
		s.Must(s.Client.DeleteAllOf(s.Context(), &discoveryv1.EndpointSlice{}, client.InNamespace(s.namespace)))
		s.addService(bed.ServiceSpec{VIP: s.vips["web"], Priority: "n3"})
		s.answeredBy("web", "n3")
		// The later Service may have moves of its own, since its VIP starts wherever kube-vip's Lease is.
		history.Entries = nil
		s.run("history web -o json"+s.in, 0).decode(&history)
		for _, e := range history.Entries {
			if slices.Contains(earlier, e) {
				s.Errorf("an entry of the earlier Service: %+v", e)
			}
		}
	},
	"the recipe for kubectl drain moves the VIPs first": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.agentWeb(failback, "1s")
		before, after, _ := strings.Cut(s.recipe("## With kubectl drain"), "# maintenance\n")
		wait, drain, _ := strings.Cut(before, "kubectl drain")
		s.paste("run: " + wait)
		s.Must(s.isOn("web", "n2")(),
			bedtest.Equal("the last announcer", s.short(s.segment.LastAnnouncer(s.vips["web"])), "n2"))
		// No kubelet here would end the pods.
		s.paste("run: kubectl drain" + strings.TrimRight(drain, "\n") + " --force --dry-run=server")
		s.paste("run: " + after)
		s.answeredBy("web", "n3")
	},
	"the labels of the recipe for kured move the VIPs away and back": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.agentWeb(failback, "1s")
		// kured splits each label at "=", and patches it into the Node.
		for _, step := range [][2]string{{"pre", "n2"}, {"post", "n3"}} {
			label := regexp.MustCompile(`--` + step[0] + `-reboot-node-labels=(\S+)=(\S+)`).
				FindStringSubmatch(s.recipe("## With kured"))
			s.Must(s.nodes["n3"].Update(s.Context(), func(node *corev1.Node) { node.Labels[label[1]] = label[2] }))
			s.answeredBy("web", step[1])
		}
		s.Must(s.nodes["n3"].Update(s.Context(), func(node *corev1.Node) { node.Labels["kubeVipBalanceEvacuate"] = "kured" }))
		s.reports("status --by-node", "NodeEvacuating (kured)")
		s.run("uncordon n3", 0, "open to VIPs")
		s.answeredBy("web", "n3")
	},
}

// recipe returns the first block of code under a heading of the page on draining, for the node n3.
func (s *site) recipe(heading string) string {
	s.Helper()
	page, err := os.ReadFile("../../docs/drain.md")
	s.Must(err)
	block := regexp.MustCompile("(?s)" + heading + "\n.*?```\\w*\n(.*?)```").FindSubmatch(page)
	s.Must(bedtest.Equal("there is a recipe under "+heading, block != nil, true))
	return strings.ReplaceAll(string(block[1]), "node-6", s.name("n3"))
}

func TestHelpListsACommandsOwnFlagsFirst(t *testing.T) {
	text := sharedSite(t).run("status --help", 0).text()
	own, connection, _ := strings.Cut(text, "Flags for reaching the cluster")
	if !strings.Contains(own, "--watch") || strings.Contains(own, "--token") || !strings.Contains(connection, "--token") {
		t.Error(text)
	}
}
