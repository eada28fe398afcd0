package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// appPods picks the pods of addPods, which have no controller, and leaves the stand-in's pod alone.
const appPods = " --force --pod-selector app"

// bareSite has nodes with neither kube-vip nor VIPs.
func bareSite(t *testing.T) *site {
	t.Parallel()
	return newSite(t, common.Bed)
}

// ownedPod runs a pod on n3 that has a controller of the given kind, or none.
func (s *site) ownedPod(name, kind string, edits ...func(*corev1.Pod)) *corev1.Pod {
	s.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name, Labels: pairs("app", name)},
		Spec:       corev1.PodSpec{NodeName: s.name("n3"), Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	if kind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: kind, Name: name, UID: "1", Controller: ptr.To(true)},
		}
	}
	for _, edit := range edits {
		edit(pod)
	}
	s.Must(s.RunPod(s.Context(), pod, true))
	return pod
}

func (s *site) podState(name string) string {
	s.Helper()
	pod, err := s.Clientset.CoreV1().Pods(s.namespace).Get(s.Context(), name, metav1.GetOptions{})
	s.Must(client.IgnoreNotFound(err))
	switch {
	case apierrors.IsNotFound(err):
		return "gone"
	case pod.DeletionTimestamp != nil:
		return "terminating"
	}
	return "running"
}

func (s *site) podsAre(state string, names ...string) {
	s.Helper()
	for _, name := range names {
		s.Must(bedtest.Equal("pod "+name, s.podState(name), state))
	}
}

// stopWhenEvicted does the kubelet's part.
func (s *site) stopWhenEvicted(names ...string) {
	s.Helper()
	for _, name := range names {
		s.Eventually(func() error { return bedtest.Equal("pod "+name, s.podState(name), "terminating") })
		s.Must(s.DeletePod(s.Context(), s.namespace, name))
	}
}

func (s *site) nodeIs(short string, cordoned bool, mark string) {
	s.Helper()
	node, err := s.Clientset.CoreV1().Nodes().Get(s.Context(), s.name(short), metav1.GetOptions{})
	s.Must(err)
	got := fmt.Sprint(node.Spec.Unschedulable, " ", node.Annotations["kubeVipBalanceEvacuate"])
	s.Must(bedtest.Equal("cordon and mark of "+short, got, fmt.Sprint(cordoned, " ", mark)))
}

// budget guards an app. No controller runs, so allow writes the status that one would.
func (s *site) budget(name, app string) (allow func(int32)) {
	s.Helper()
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: pairs("app", app)}},
	}
	s.Must(s.Client.Create(s.Context(), budget))
	allow = func(disruptions int32) {
		budget.Status = policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: budget.Generation, DisruptionsAllowed: disruptions, DesiredHealthy: 1,
			CurrentHealthy: 1 + disruptions, ExpectedPods: 2,
		}
		s.Must(s.Client.Status().Update(s.Context(), budget))
	}
	allow(0)
	return allow
}

func TestDrainEvictsOnlyAfterTheVIPHasMovedAndUncordonBringsItBack(t *testing.T) {
	s := sharedSite(t)
	s.web("kubeVipBalanceFailback", "immediate")
	for _, dryRun := range []string{"--dry-run", "--dry-run=server"} {
		s.run("drain n3 "+dryRun+appPods, 0, "/web moves to n2", "/web-n3 is evicted", "Nothing was changed")
		s.nodeIs("n3", false, "")
		s.podsAre("running", "web-n3")
	}

	interrupted := s.start("drain n3" + appPods)
	interrupted.soonSays("is moving to n2")
	s.Must(interrupted.cmd.Process.Signal(os.Interrupt))
	interrupted.ends(1, "interrupted while waiting for: the VIP of", "Run it again")
	s.podsAre("running", "web-n3")

	drain := s.start("drain n3" + appPods)
	s.Eventually(func() error { return bedtest.Equal("pod", s.podState("web-n3"), "terminating") })
	s.Must(s.isOn("web", "n2")())
	s.stopWhenEvicted("web-n3")
	drain.ends(0, "already cordoned", "has been announced by n2", "Drained n3")
	s.nodeIs("n3", true, "drain")
	s.Must(bedtest.Equal("failovers", len(s.notes("web", "Failover")), 0))

	s.addPods("web", "n3")
	s.run("uncordon n3", 0, "is uncordoned")
	s.run("uncordon n3", 0, "already uncordoned")
	s.nodeIs("n3", false, "")
	s.settlesOn("web", "n3")
	s.tookPath("web", "n3 n2 n3")
}

func TestDrainRefusesToStrandAVIP(t *testing.T) {
	s := sharedSite(t)
	s.addPods("web", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2"})
	s.settlesOn("web", "n3")
	s.run("drain n3"+appPods, 1, "has nowhere to go", "(NoReadyEndpoint)", "--allow-stranded-vips", "Nothing was changed")
	s.nodeIs("n3", false, "")

	drain := s.start("drain n3 --allow-stranded-vips" + appPods)
	s.stopWhenEvicted("web-n3")
	drain.ends(0)
}

func TestDrainOfSeveralNodesMovesAVIPOnceAndCanStopThere(t *testing.T) {
	s := sharedSite(t)
	s.web()
	s.addPods("solo", "n3")
	s.addService(bed.ServiceSpec{Name: "plain", App: "solo"})
	s.Eventually(s.isOn("plain", "n3"))
	s.run("drain --vips-only -l site="+s.namespace, 1, "--allow-stranded-vips")
	s.run("drain node/n3 n2 --vips-only", 0, "/web moves to n1", "/plain stays: it has no kubeVipBalancePriority",
		"No pod was evicted")
	s.Must(s.isOn("web", "n1")())
	s.tookPath("web", "n3 n1")
	s.podsAre("running", "web-n3", "web-n2")
	s.run("drain n1 --vips-only", 1, "has nowhere to go: n3 (NodeEvacuating), n2 (NodeEvacuating)")
}

func TestDrainAppliesKubectlsRulesToPods(t *testing.T) {
	s := bareSite(t)
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: pairs("app", "agent")}, Spec: s.ownedPod("agent", "DaemonSet").Spec,
	}
	s.Must(s.Client.Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "agent"},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}))
	s.ownedPod("mirror", "", func(pod *corev1.Pod) { pod.Annotations = pairs(corev1.MirrorPodAnnotationKey, "hash") })
	s.ownedPod("ownerless", "")
	s.ownedPod("owned", "ReplicaSet")
	s.ownedPod("scratch", "ReplicaSet", func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		}
	})
	finished := s.ownedPod("finished", "")
	s.Must(s.Client.Status().Patch(t.Context(), finished,
		client.RawPatch(client.Merge.Type(), []byte(`{"status":{"phase":"Succeeded"}}`))))

	refusal := s.run("drain n3", 1, "--ignore-daemonsets", "--force", "/ownerless", "--delete-emptydir-data",
		"Nothing was changed").text()
	s.Must(bedtest.Equal("the finished pod among the obstacles",
		strings.Contains(refusal[strings.Index(refusal, "Error:"):], "finished"), false))
	s.nodeIs("n3", false, "")
	s.podsAre("running", "owned", "finished")

	drain := s.start("drain n3 --ignore-daemonsets --force --delete-emptydir-data --grace-period=7")
	drain.soonSays("/owned is terminating")
	owned, err := s.Clientset.CoreV1().Pods(s.namespace).Get(t.Context(), "owned", metav1.GetOptions{})
	s.Must(err)
	s.Must(bedtest.Equal("grace period", *owned.DeletionGracePeriodSeconds, 7))
	s.stopWhenEvicted("ownerless", "owned", "scratch")
	drain.ends(0)
	s.podsAre("gone", "finished")
	s.podsAre("running", "agent", "mirror")
}

func TestDrainNamesTheBudgetInItsWayAndTimesOut(t *testing.T) {
	s := bareSite(t)
	s.ownedPod("db", "StatefulSet")
	s.ownedPod("other", "ReplicaSet")
	allow := s.budget("quorum", "db")
	s.run("drain n3 --timeout 8s", 1, "when disruption budget quorum allows", "timed out after 8s",
		"/db, which has to wait: disruption budget quorum needs 1 healthy pods")
	s.podsAre("running", "db")
	s.stopWhenEvicted("other")

	drain := s.start("drain n3")
	drain.soonSays("has to wait: disruption budget quorum")
	allow(1)
	s.stopWhenEvicted("db")
	// A pod of the same name is another pod.
	s.ownedPod("db", "StatefulSet", func(pod *corev1.Pod) { pod.Spec.NodeName = s.name("n2") })
	drain.ends(0)
	s.podsAre("running", "db")
}

func TestDrainRefusesAPodUnderTwoBudgets(t *testing.T) {
	s := bareSite(t)
	s.ownedPod("db", "StatefulSet")
	s.budget("one", "db")
	s.budget("two", "db")
	s.run("drain n3", 1, "budgets one and two both select it", "--disable-eviction")
	s.nodeIs("n3", false, "")
	drain := s.start("drain n3 --disable-eviction")
	s.stopWhenEvicted("db")
	drain.ends(0, "/db is deleted")
}

func TestDrainDoesNotHangOnAnUnreachableNode(t *testing.T) {
	s := bareSite(t)
	s.ownedPod("app", "ReplicaSet")
	s.Must(s.nodes["n3"].UpdateStatus(t.Context(), func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	}))
	s.run("drain n3 --grace-period=1", 1, "its node is unreachable", "--skip-wait-for-delete-timeout")
	s.run("drain n3 --skip-wait-for-delete-timeout=1", 0, "Drained n3")
	s.podsAre("terminating", "app")
}

func TestCordonIsIdempotentAndDrainTakesOverAMark(t *testing.T) {
	s := bareSite(t)
	s.run("cordon n3 --dry-run", 0, "would be cordoned")
	s.nodeIs("n3", false, "")
	s.run("cordon n3", 0, "n3 is cordoned")
	s.run("cordon n3", 0, "already cordoned")
	s.nodeIs("n3", true, "")
	s.run("cordon n3x", 2, `did you mean "n3"`)
	for _, before := range []string{"ticket 42", "healer: Endpoint"} {
		s.Must(s.nodes["n3"].Update(t.Context(), func(node *corev1.Node) {
			node.Annotations = pairs("kubeVipBalanceEvacuate", before)
		}))
		s.run("drain n3", 0, "There is nothing to move", `had the evacuation mark "`+before)
		s.nodeIs("n3", true, "drain")
	}
}

func TestDrainSaysWhenNoBalancerWouldMoveAVIP(t *testing.T) {
	s := ownSite(t)
	s.startKubeVips(bed.KubeVIPSpec{}, "n1", "n2", "n3")
	s.product(s.StartWebhook(t.Context()))
	s.addPods("web", "n2", "n3")
	s.addService(bed.ServiceSpec{Priority: "n3, n2"})
	s.Eventually(func() error { return bedtest.Equal("holders", len(s.segment.Holders(s.vips["web"])), 1) })
	holder := s.short(s.segment.Holders(s.vips["web"])...)
	s.run("drain --vips-only "+holder, 1, "no balancer is running", "Nothing was changed")
	s.run("status -A", 0, "No VIP will be moved: no balancer is running")

	dryRun := s.product(s.StartBalancer(t.Context(), "--leader-elect", "--dry-run"))
	s.reports("status -A", "the balancer runs with --dry-run")
	s.run("drain --vips-only "+holder, 1, "the balancer runs with --dry-run")
	s.Must(dryRun.Stop())

	// Without an election a balancer leaves no sign of its death.
	unelected := s.product(s.StartBalancer(t.Context()))
	s.settlesOn("web", "n3")
	unelected.Kill()
	s.run("drain --vips-only n3", 1, "no balancer has made a move")
}

func TestDrainRefusesToActOnVIPsThatItCannotSee(t *testing.T) {
	s := sharedSite(t)
	s.addPolicy("all", `{priority: "*"}`)
	s.addPods("web", "n3")
	s.addService(bed.ServiceSpec{})
	s.settlesOn("web", "n3")
	s.reports("drain n3 --dry-run"+appPods, "has nowhere to go")

	// Such a role may do all that kubectl drain needs, but it predates the VIPPolicies.
	user := metav1.ObjectMeta{Name: "drainer-" + s.namespace}
	groups := []string{"", "apps", "policy", "discovery.k8s.io", "coordination.k8s.io"}
	s.Must(
		s.Client.Create(s.Context(), &rbacv1.ClusterRole{ObjectMeta: user, Rules: []rbacv1.PolicyRule{
			{APIGroups: groups, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch", "patch", "create"}},
		}}),
		s.Client.Create(s.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: user, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user.Name}},
		}),
	)
	drain := "drain n3 --timeout 5s --as " + user.Name + appPods
	s.reports(drain+" --dry-run", "You may not list")
	s.run(drain, 1, "--allow-stranded-vips", "Nothing was changed")
	s.nodeIs("n3", false, "")
	s.podsAre("running", "web-n3")
	s.run(drain+" --dry-run --allow-stranded-vips", 0, "/web-n3 is evicted")
}

func TestAFaultyAssignmentDoesNotStopADrain(t *testing.T) {
	const vip = "198.19.0.1"
	s := ownSite(t)
	s.Must(s.DropValidationRules(t.Context()))
	s.Eventually(func() error {
		return s.Client.Create(t.Context(), rawObject("VIPAssignment", vip, map[string]any{
			"spec": map[string]any{
				"addresses": []any{vip}, "announcedBy": "Agent", "epoch": int64(1),
				"services": []any{map[string]any{"namespace": s.namespace, "name": "web", "uid": "1"}},
			},
			"status": map[string]any{"totalOnNoNode": "soon"},
		}))
	})
	s.run("drain n3", 0, "VIPAssignment "+vip+" has a fault", "Drained n3")
}

// Kubernetes takes a blank selector, as a script makes of two unset variables, for every node.
func TestABlankSelectorSelectsNoNode(t *testing.T) {
	s := bareSite(t)
	for _, command := range []string{"cordon", "uncordon", "drain"} {
		s.start(command+" --dry-run --selector", " ").ends(2, "name the nodes")
	}
}

func TestTheRecipeForKubectlDrainDoesNotTakeAFailedReadForAnEmptyNode(t *testing.T) {
	// This kubectl logs its verbs, and its first "get" fails.
	const kubectl = `kubectl() { echo "$1" >>verbs; [ "$1" != get ] || [ "$(grep -c get verbs)" -gt 1 ]; }`
	s := bareSite(t)
	recipe, _, _ := strings.Cut(s.recipe("## With kubectl drain"), "# maintenance")
	shell := exec.CommandContext(t.Context(), "sh", "-c", kubectl+"\n"+recipe+"cat verbs")
	shell.Dir = t.TempDir()
	verbs, err := shell.Output()
	s.Must(err, bedtest.Differs([]string{"label", "get", "get", "drain"}, strings.Fields(string(verbs))))
}
