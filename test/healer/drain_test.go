package healer

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const draining = "Draining marked cordoned"

func inDefault(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": name}}
}

func ownedBy(kind string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: kind, Name: pod.Name, UID: "owner", Controller: new(true)},
		}
	}
}

var emptyDir = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}

// mounting makes a ReplicaSet's pod that writes to a volume, and ends soon after its eviction.
func mounting(source corev1.VolumeSource) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		ownedBy("ReplicaSet")(pod)
		pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
}

// addPod runs a pod on w1. No kubelet ends it, so once evicted it stays terminating.
func (s *site) addPod(name string, edit func(*corev1.Pod)) {
	pod := &corev1.Pod{
		ObjectMeta: inDefault(name),
		Spec:       corev1.PodSpec{NodeName: "w1", Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	edit(pod)
	s.Must(cluster.RunPod(s.ctx, pod, true))
}

// podsAre compares the pods' names, with a dash after those that are terminating.
func (s *site) podsAre(want string) func() error {
	return func() error {
		pods, err := cluster.Clientset.CoreV1().Pods("default").List(s.ctx, metav1.ListOptions{})
		s.Must(err)
		var names []string
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp != nil {
				pod.Name += "-"
			}
			names = append(names, pod.Name)
		}
		return bedtest.Equal("the list of pods", strings.Join(names, " "), want)
	}
}

func (s *site) protect(pod string) *policyv1.PodDisruptionBudget {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: inDefault(pod), Spec: policyv1.PodDisruptionBudgetSpec{
		MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: inDefault(pod).Labels},
	}}
	s.create(budget)
	budget.Status = policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, CurrentHealthy: 1, DesiredHealthy: 1, ExpectedPods: 1,
	}
	s.Must(cluster.Client.Status().Update(s.ctx, budget))
	return budget
}

func daemonSet(name string) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: inDefault(name), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: inDefault(name).Labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: inDefault(name),
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		},
	}}
}

func TestDrainEvictsOnlyWhatWillBeReplaced(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.create(daemonSet("agent"))
	s.addPod("agent", ownedBy("DaemonSet"))
	s.addPod("bare", func(*corev1.Pod) {})
	s.addPod("dead", func(pod *corev1.Pod) {
		ownedBy("ReplicaSet")(pod)
		pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	})
	s.addPod("mirror", func(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })
	s.addPod("web", ownedBy("ReplicaSet"))
	s.sicken("w1")
	s.start(byTemplate)
	s.Eventually(s.podsAre("agent bare dead- mirror web-"))
	s.stays(s.is("w1", draining))

	s.Must(cluster.DeletePod(s.ctx, "default", "web"))
	s.becomes("w1", underRepair)
	s.getsEvent("w1", "Warning DrainIncomplete", "Pods left: default/bare (nothing would replace it)")
}

func TestABudgetHoldsTheRepairOfANodeThatAnswersAndOfNoOther(t *testing.T) {
	s := newSite(t, "w1", "w2", "w3", "w4", "w5")
	s.addPod("guarded", ownedBy("ReplicaSet"))
	s.protect("guarded")
	s.sicken("w1")
	s.start(byTemplate + "drain-timeout: 1s")
	s.getsEvent("w1", "Warning RepairBlocked", "disruption budget default/guarded")

	// The limit is one node, and this one has given up its place.
	s.sicken("w2")
	s.becomes("w2", underRepair)
	s.Must(s.is("w1", draining)())
	s.cure("w2")

	s.silence("w1")
	s.becomes("w1", underRepair)
	s.getsEvent("w1", "Warning DrainIncomplete", "default/guarded (not evicted")
	s.Must(s.podsAre("guarded")())
}

func TestABudgetAlsoHoldsForPodsThatAreNotEvicted(t *testing.T) {
	s := newSite(t, "c1", "c2", "c3")
	s.addPod("guarded", func(pod *corev1.Pod) { pod.Spec.NodeName = "c1" })
	s.protect("guarded")
	s.sicken("c1")
	healer := s.start(byTemplate)
	s.Eventually(s.isBlockedBy("c1", "disruption budget default/guarded"))

	healer.Kill()
	s.start(byTemplate + "safety: {override-disruption-budgets: true}")
	s.becomes("c1", "Repairing marked remediated")
}

func TestEmptyDirDataStaysUnlessTheConfigSaysOtherwise(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addPod("scratch", mounting(emptyDir))
	s.sicken("w1")
	healer := s.start(byTemplate)
	s.getsEvent("w1", "Warning RepairBlocked", "default/scratch")
	s.stays(s.podsAre("scratch"))

	healer.Kill()
	s.start(byTemplate + "safety: {delete-emptydir-data: true}")
	s.Eventually(s.podsAre("scratch-"))
}

func TestAnEphemeralVolumeCountsAsAnEmptyDir(t *testing.T) {
	s := newSite(t, "w1", "w2")
	claim := corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
	}
	s.addPod("scratch", mounting(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
		VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim},
	}}))
	s.sicken("w1")
	s.start(byTemplate)
	s.Eventually(s.isBlockedBy("w1", "default/scratch"))
	s.Must(s.podsAre("scratch")())
}

func TestASilentNodeIsRebootedWithItsEmptyDirData(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addPod("scratch", mounting(emptyDir))
	s.silence("w1")
	s.sicken("w1")
	s.start(byTemplate + "drain-timeout: 1s")
	s.becomes("w1", underRepair)
	s.Must(s.podsAre("scratch")())
	s.getsEvent("w1", "Warning DrainIncomplete", "default/scratch (an eviction would delete its data)")
}

func TestClusterAutoscalerIsKeptFromADrainedNode(t *testing.T) {
	const key = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	s := newSite(t, "w1", "w2", "w3", "w4")
	annotations := func() string { return s.node("w1").Annotations[key] + "," + s.node("w2").Annotations[key] }
	s.edit("w2", func(node *corev1.Node) { node.Annotations[key] = "true" })
	s.sicken("w1", "w2")
	s.start(byTemplate + "safety: {max-treated: 50%}")
	s.becomes("w1", underRepair)
	s.becomes("w2", underRepair)
	s.Must(bedtest.Equal("the annotations under repair", annotations(), "true,true"))

	s.cure("w1", "w2")
	s.edit("w1", func(node *corev1.Node) { delete(node.Annotations, recordKey) })
	s.becomes("w1", "")
	s.becomes("w2", "")
	s.Must(bedtest.Equal("the annotations afterwards", annotations(), ",true"))
}

func TestClusterAutoscalerIsKeptFromANodeWhoseRecordDoesNotChange(t *testing.T) {
	const key = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	s := newSite(t, "w1", "w2")
	isProtected := func(want string) func() error {
		return func() error { return bedtest.Equal(key, s.node("w1").Annotations[key], want) }
	}
	s.sicken("w1")
	healer := s.start(byTemplate)
	s.getsEvent("w1", "Normal RepairRequested", "Attempt 1")
	s.Eventually(func() error {
		isStored := strings.Contains(s.node("w1").Annotations[recordKey], `"requested"`)
		return bedtest.Equal("whether the request is in the record", isStored, true)
	})
	healer.Kill()
	// This is how 0.2.0 leaves a node under repair.
	s.edit("w1", func(node *corev1.Node) {
		delete(node.Annotations, key)
		delete(node.Annotations, "kube-vip-balancer.io/healer-disabled-scale-down")
	})

	dryRun := s.start(byTemplate + "dry-run: true")
	s.stays(isProtected(""))
	dryRun.Kill()
	s.start(byTemplate)
	s.Eventually(isProtected("true"))
}

func TestRecoveryStopsTheDrain(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addPod("guarded", ownedBy("ReplicaSet"))
	s.addPod("web", ownedBy("ReplicaSet"))
	budget := s.protect("guarded")
	s.sicken("w1")
	s.start(byTemplate)
	s.Eventually(s.podsAre("guarded web-"))
	s.cure("w1")
	s.becomes("w1", "")
	s.Must(cluster.Client.Delete(s.ctx, budget))
	s.stays(s.podsAre("guarded web-"))
}

// addVIP writes a Service and its Lease, at kube-vip's default timings. There is no balancer, and so no assignment.
func (s *site) addVIP(holder string) *coordinationv1.Lease {
	s.create(bed.ServiceSpec{Namespace: "default", Name: "web", VIP: "192.0.2.10", Priority: "*"}.Object())
	lease := &coordinationv1.Lease{
		ObjectMeta: inDefault("kubevip-web"),
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NowMicro()),
		},
	}
	lease.Annotations = map[string]string{record.Key: record.Record{}.Encode()}
	s.create(lease)
	return lease
}

func TestEvictionWaitsForTheVIPsAndTheirClients(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addPod("web", ownedBy("ReplicaSet"))
	lease := s.addVIP("W1.example.com")
	lastRenewal := lease.Spec.RenewTime.Time
	s.sicken("w1")
	s.start(byTemplate)
	s.becomes("w1", draining)
	s.stays(s.podsAre("web"))

	now := metav1.NewMicroTime(time.Now().Truncate(time.Microsecond))
	lease.Annotations[record.Key] = record.Record{
		Move: record.Move{
			Kind: record.Handover, Reason: "NodeEvacuating", From: "w1", To: "w2",
			Started: now, Stamp: now,
		},
	}.Encode()
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = new(record.Placeholder("w2")), &now
	s.Must(cluster.Client.Update(s.ctx, lease))
	s.Must(bed.Throughout(s.ctx, 2*time.Second, s.podsAre("web")))

	lease.Spec.HolderIdentity, lease.Spec.RenewTime, lease.Spec.AcquireTime = new("w2"), new(metav1.NowMicro()), &now
	s.Must(cluster.Client.Update(s.ctx, lease))
	s.Eventually(s.podsAre("web-"))
	if waited := time.Since(lastRenewal); waited < 15*time.Second {
		t.Errorf("the pod was evicted %s after the last renewal, before the old holder's deadline and a tick", waited)
	}
}

func TestVIPThatCannotLeaveDoesNotBlockTheRepair(t *testing.T) {
	s := newSite(t, "w1", "w2")
	s.addVIP("w1")
	s.sicken("w1")
	var listings atomic.Int32
	s.start(byTemplate+"evacuation-timeout: 3s", s.through(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if r.URL.Path == "/apis/coordination.k8s.io/v1/leases" {
			listings.Add(1)
		}
		api.ServeHTTP(w, r)
	}))
	s.becomes("w1", underRepair)
	if listings.Load() > 2 {
		t.Errorf("the Leases were asked for %d times, where one list and one watch would do", listings.Load())
	}
	s.getsEvent("w1", "Warning VIPsRemain", "default/web, which is still on w1")
}
