package kafka

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

func TestAPodIsCreatedOnceUpdatedAndDeleted(t *testing.T) {
	s := newSite(t)
	sync := s.kafka.Sync().Run()
	// A namesake in another namespace has a key of its own.
	other := syncs.NewSite(t)
	other.StartPod(other.Pod("web", nil), "192.0.2.200")
	pod := s.Pod("web", nil)
	pod.Spec.NodeName = ""
	s.Create(pod)
	history := []string{"created"}
	s.podHistory("web", history...)
	for _, addresses := range [][]string{{"192.0.2.1"}, {"192.0.2.2", "2001:db8::2"}, {"192.0.2.1"}} {
		s.SetAddresses("web", addresses...)
		history = append(history, "updated "+strings.Join(addresses, " "))
		s.podHistory("web", history...)
	}
	s.Must(s.SetPodReady(s.Context(), s.Namespace, "web", false))
	other.RemovePod("web")
	s.settle(sync)
	s.RemovePod("web")

	ids := map[string]bool{}
	for i, r := range s.podHistory("web", append(history, "deleted 192.0.2.1")...) {
		ids[r.Header("ce_id")] = true
		if r.Sequence != i+1 || r.UID != string(pod.UID) || len(ids) != i+1 {
			t.Errorf("record %d has sequence %d, UID %s and id %s", i, r.Sequence, r.UID, r.Header("ce_id"))
		}
	}
}

func controlledBy(apiVersion, kind string, owner client.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "ConfigMap", Name: "no-controller", UID: "1"},
		{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: ptr.To(true)},
	}
}

// addWorkloads creates a pod with each kind of controller, named after it.
func (s *site) addWorkloads() (*appsv1.Deployment, *appsv1.ReplicaSet) {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels}, Spec: s.Pod("", nil).Spec,
	}
	jobSpec := batchv1.JobSpec{Template: *template.DeepCopy()}
	jobSpec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	deployment := &appsv1.Deployment{
		ObjectMeta: s.Meta("web"), Spec: appsv1.DeploymentSpec{Selector: selector, Template: template},
	}
	cron := &batchv1.CronJob{
		ObjectMeta: s.Meta("nightly"),
		Spec:       batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: jobSpec}},
	}
	s.Create(deployment, cron)

	custom := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "db", UID: "2"}}
	replicas := &appsv1.ReplicaSet{
		ObjectMeta: s.Meta("web-1"), Spec: appsv1.ReplicaSetSpec{Selector: selector, Template: template},
	}
	job := &batchv1.Job{ObjectMeta: s.Meta("nightly-1"), Spec: jobSpec}
	set := &appsv1.StatefulSet{
		ObjectMeta: s.Meta("db-set"), Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template},
	}
	replicas.OwnerReferences = controlledBy("apps/v1", "Deployment", deployment)
	job.OwnerReferences = controlledBy("batch/v1", "CronJob", cron)
	set.OwnerReferences = controlledBy("example.com/v1", "Database", custom)
	s.Create(replicas, job, set)
	for name, owners := range map[string][]metav1.OwnerReference{
		"deployment": controlledBy("apps/v1", "ReplicaSet", replicas),
		"cronjob":    controlledBy("batch/v1", "Job", job),
		"custom":     controlledBy("example.com/v1", "Database", custom),
		"operated":   controlledBy("apps/v1", "StatefulSet", set),
		"orphan":     controlledBy("apps/v1", "ReplicaSet", custom),
		"bare":       nil,
	} {
		pod := s.Pod(name, nil)
		pod.OwnerReferences = owners
		s.Create(pod)
	}
	return deployment, replicas
}

func (s *site) controllerHistory(pod string, want ...string) {
	s.Helper()
	line := func(r syncs.Record) string { return r.Status + " " + r.Controller.Kind + "/" + r.Controller.Name }
	s.history(syncs.PodTopic, pod, line, want)
}

func TestEveryPodIsAnnouncedWithItsTopController(t *testing.T) {
	s := newSite(t)
	deployment, replicas := s.addWorkloads()
	sync := s.kafka.Sync().Run()
	for pod, controller := range map[string]string{
		"deployment": "Deployment/web", "cronjob": "CronJob/nightly", "custom": "Database/db",
		"operated": "Database/db", "orphan": "ReplicaSet/db", "bare": "/",
	} {
		s.controllerHistory(pod, "created "+controller)
	}
	s.Must(s.Client.Patch(s.Context(), deployment,
		client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"xos_slice_name":"shop"}}}`))))
	s.controllerHistory("deployment", "created Deployment/web", "updated Deployment/shop")

	s.Must(s.Client.Delete(s.Context(), deployment), s.Client.Delete(s.Context(), replicas))
	s.settle(sync)
	s.RemovePod("deployment")
	s.controllerHistory("deployment", "created Deployment/web", "updated Deployment/shop", "deleted Deployment/shop")
}

func (s *site) inventory(flags ...string) string {
	s.Helper()
	path, err := bed.ProductBinary()
	s.Must(err)
	args := append([]string{"inventory", "--kubeconfig=" + s.Kubeconfig}, flags...)
	output, err := exec.CommandContext(s.Context(), path, args...).CombinedOutput()
	if err != nil {
		s.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestInventoryPrintsTheRecordsThatAreSent(t *testing.T) {
	s := newSite(t)
	s.Must(bedtest.Differs("[]\n", s.inventory("-n", s.Namespace, "-o", "json")))
	s.addWorkloads()
	s.SetAddresses("deployment", "192.0.2.1")
	s.kafka.Sync().Run()

	var own, all []map[string]any
	s.Must(json.Unmarshal([]byte(s.inventory("-n", s.Namespace, "-o", "json")), &own))
	s.Must(json.Unmarshal([]byte(s.inventory("-A", "-o", "json")), &all))
	all = slices.DeleteFunc(all, func(r map[string]any) bool { return r["namespace"] != s.Namespace })
	s.Must(bedtest.Differs(6, len(own)), bedtest.Differs(own, all))
	s.Eventually(func() error {
		var sent []map[string]any
		records := s.kafka.Records(syncs.PodTopic)
		for _, printed := range own {
			for _, r := range records[printed["name"].(string)] {
				sent = append(sent, nil)
				s.Must(json.Unmarshal(r.Message.Value, &sent[len(sent)-1]))
			}
		}
		return bedtest.Differs(own, sent)
	})
	table := strings.Join(strings.Fields(s.inventory("-n", s.Namespace)), " ")
	if !strings.Contains(table, s.Namespace+" deployment worker 192.0.2.1 Deployment/web - app:1") {
		t.Errorf("the table is: %s", table)
	}
}

func TestKcatReadsTheRecordsAndTheirHeaders(t *testing.T) {
	kcat := bedtest.Program(t, "kcat")
	s := newSite(t)
	pod := s.Pod("web", nil)
	pod.Spec.ServiceAccountName, pod.Spec.Containers[0].Image = "shop", "registry.example.com:5000/shop/web"
	s.StartPod(pod, "192.0.2.1", "2001:db8::1")
	s.addVIP("web", "192.0.2.80", "nowhere")
	s.settle(s.kafka.Sync("--cluster-name= Edge").Run())

	read := func(topic string) string {
		output, err := exec.CommandContext(s.Context(), kcat,
			"-C", "-b", s.kafka.Address, "-t", topic, "-e", "-q", "-f", `%k %h %s\n`).Output()
		s.Must(err)
		lines := slices.DeleteFunc(strings.Split(string(output), "\n"), func(line string) bool {
			return !strings.HasPrefix(line, s.Namespace+"/web ")
		})
		return strings.Join(lines, "\n")
	}
	s.Must(bedtest.Differs(fmt.Sprintf(`%[1]s/web content-type=application/json,ce_specversion=1.0,ce_id=%[2]s-created,`+
		`ce_source=/kube-vip-balancer/edge,ce_type=io.kube-vip-balancer.pod.created,ce_subject=%[1]s/web `+
		`{"version":1,"status":"created","producer":"k8s-sync","namespace":"%[1]s","name":"web","uid":"%[2]s",`+
		`"sequence":1,"labels":{},`+
		`"netinterfaces":[{"name":"primary","addresses":["192.0.2.1","2001:db8::1"]}],`+
		`"node":"worker","serviceAccount":"shop",`+
		`"images":[{"container":"app","image":"registry.example.com:5000/shop/web",`+
		`"name":"registry.example.com:5000/shop/web"}]}`,
		s.Namespace, pod.UID), read(syncs.PodTopic)))
	got := read(syncs.VIPTopic)
	if !strings.Contains(got, "ce_type=io.kube-vip-balancer.vip.unheld,") ||
		!strings.Contains(got, `"addresses":["192.0.2.80"]`) {
		t.Errorf("the VIP's record is %s", got)
	}
}
