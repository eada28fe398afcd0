package integration

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func TestStatusFollowsAFailoverAndFailbackReleasesTheReturn(t *testing.T) {
	s := sharedSite(t)
	s.web("kubeVipBalanceFailback", "manual")
	in, vip := " -n "+s.namespace, s.vips["web"]
	s.run("failback web"+in, 0, "stays on n3")
	watch := s.start("status --watch" + in)
	watch.soonSays("NAMESPACE SERVICE VIP HOLDER PREFERRED STATE LAST MOVE", "web "+vip+" n3 n3 Placed")

	s.failPod("web", "n3")
	watch.soonSays("n2 n2 Fallback Failover from n3 (NoReadyEndpoint)",
		"while n3 is passed over: the Service has no ready pod there")
	s.settlesOn("web", "n2")
	s.setReady("web-n3", true)
	watch.soonSays("n2 n3 FailbackHeld", "run: kubectl vip failback web")

	s.run("failback "+s.namespace+"/web", 0, "has moved from n2 to n3")
	s.settlesOn("web", "n3")
	s.tookPath("web", "n3 n2 n3")

	var status struct {
		Services []struct {
			Holder, State string
			LastMove      struct{ Kind string }
		}
	}
	s.run("status -o json"+in, 0).decode(&status)
	got := status.Services[0]
	s.Must(bedtest.Equal("status", got.Holder+" "+got.State+" "+got.LastMove.Kind, "n3 Placed Handover"))
	s.run("status -o yaml -A", 0, "namespace: "+s.namespace)

	s.Must(s.Clientset.CoreV1().Services(s.namespace).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	watch.soonSays("web (gone)")
	s.Must(watch.cmd.Process.Signal(os.Interrupt))
	s.Must(bedtest.Equal("headers", strings.Count(watch.ends(0).text(), "NAMESPACE"), 1))
}

func TestExplainRanksNodesAndCountsDownAReturn(t *testing.T) {
	s := sharedSite(t)
	s.web("kubeVipBalanceFailback", "5m")
	in := " -n " + s.namespace
	s.run("explain svc/web"+in, 0, "1 n3 Chosen", "2 n2 LowerPriority it comes later in the priority",
		"3 n1 LowerPriority", "Next: the VIP stays on n3.")
	s.run("explain web --without-node n3"+in, 0, "1 n2 Chosen", "n3 NodeNotReady supposed to have failed",
		"If n3 failed: the VIP fails over from n3 to n2")
	s.run("explain web --without-node n3,n2,n1"+in, 0, "no node is able")
	s.run("explain web --without-node n3x"+in, 2, `did you mean "n3"`)
	s.run("explain wbe"+in, 2, `has no Service "wbe"`)
	s.Must(s.isOn("web", "n3")())

	s.setReady("web-n3", false)
	s.settlesOn("web", "n2")
	s.setReady("web-n3", true)
	countdown := regexp.MustCompile(`returns to n3 in (\d+) s`)
	s.Eventually(func() error {
		seconds, text := 0, s.run("explain web"+in, 0).text()
		if match := countdown.FindStringSubmatch(text); match != nil {
			seconds, _ = strconv.Atoi(match[1])
		}
		return bedtest.Equal("a countdown that has begun in "+text, seconds > 200 && seconds < 299, true)
	})
}

func TestReportsNameWhoEvacuatesANodeAndKeepThatText(t *testing.T) {
	s := sharedSite(t)
	s.web()
	s.Must(s.nodes["n3"].Update(t.Context(), func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "kubeVipBalanceEvacuate", "healer: 100%s\x1b[2J\nsick")
	}))
	s.settlesOn("web", "n2")
	s.run("status --by-node -n "+s.namespace, 0, "n2 1 1 Ready", `n3 0 0 NodeEvacuating (healer: 100%s\x1b[2J\nsick)`)
	s.run("explain web -n "+s.namespace, 0,
		`n3 NodeEvacuating the node is marked for evacuation (healer: 100%s\x1b[2J\nsick)`)
}

func TestStatusNamesATypoAndWhatIsNotPlaced(t *testing.T) {
	s := sharedSite(t)
	s.addPods("web", "n1", "n2")
	s.addService(bed.ServiceSpec{Priority: "n2x, n1"})
	s.addService(bed.ServiceSpec{Name: "plain", App: "web"})
	s.addService(bed.ServiceSpec{
		Name: "ignored", App: "web", Priority: "n1", Annotations: pairs("kube-vip.io/ignore", "true"),
	})
	s.addService(bed.ServiceSpec{Name: "podless", Priority: "n1"})
	s.settlesOn("web", "n1")
	s.reports("status -n "+s.namespace, `there is no node "n2x": did you mean "n2"?`, "Unmanaged", "LeftAlone",
		"has the annotation kube-vip.io/ignore",
		"podless: the VIP cannot be placed until the Service has a ready pod")
	s.run("failback plain -n "+s.namespace, 1, "has no kubeVipBalancePriority")
	s.run("status -n kube-public", 0, "Try -A")
}

func TestCommandsThatCannotRunSayWhy(t *testing.T) {
	s := sharedSite(t)
	closed, err := bed.FreeAddress("127.0.0.1")
	s.Must(err)
	s.run("status --server https://"+closed, 2, "reaching the cluster", "connection refused")
	s.run("status --context nowhere", 2, `"nowhere" does not exist`)
	s.run("status --as nobody", 2, `User "nobody" cannot`)
	s.run("status -o xml", 2, "use table, json or yaml")
	s.run("explain", 2, "name one Service")
	s.run("drain", 2, "name the nodes")
	s.run("stauts", 2, "Did you mean this? status")
	s.run("__complete drain n", 0, "n1", "n3")
}
