package healer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const (
	replacing         = "safety: {replace-servers: true}\n"
	replacingAnything = "safety: {replace-servers: true, delete-local-volumes: true}\n"
	replacingTwo      = "safety: {replace-servers: true, max-treated: 50%}\n"
	noDelay           = "rebuild-delay-after-reboot: 0s\n"

	replacement = `{"node_count":3,"nodegroup":"edge","nodes_to_remove":["` + serverID + `"]}`
	quotaFault  = "Quota exceeded for instances"
	gaveUp      = "GaveUp marked cordoned"
)

// sickenAfterReboots makes nodes due for their third attempt.
func (s *site) sickenAfterReboots(names ...string) {
	s.sicken(names...)
	for _, name := range names {
		s.edit(name, func(node *corev1.Node) {
			node.Annotations[recordKey] = `{"v":1,"phase":"Evacuating","attempts":2,"failed":true}`
		})
	}
}

func (s *site) setServer(name, id string) {
	s.edit(name, func(node *corev1.Node) { node.Spec.ProviderID = "openstack:///" + id })
}

// addVolume adds a PersistentVolume that no pod uses.
func (s *site) addVolume(spec string) {
	volume := s.parse("{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, " +
		"spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], " + spec + "}}")
	s.Must(cluster.Client.Create(s.ctx, volume))
	s.Cleanup(func() {
		s.patch(volume, `{"metadata":{"finalizers":null}}`)
		s.Must(client.IgnoreNotFound(cluster.Client.Delete(s.ctx, volume)))
	})
}

func pinnedTo(key, values string) string {
	return fmt.Sprintf("nodeAffinity: {required: {nodeSelectorTerms: "+
		"[{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}", key, values)
}

func TestNoServerIsReplacedUnlessTheConfigAsks(t *testing.T) {
	for safety, reboots := range map[string]string{"{}": "SOFT HARD", "{max-attempts: 3}": "SOFT HARD HARD"} {
		t.Run(safety, func(t *testing.T) {
			s := newSite(t, "w1", "w2")
			cloud := s.newCloud()
			s.sicken("w1")
			s.start(whenBroken + cloud.config(byTrust) + noDelay + "safety: " + safety)
			s.becomes("w1", gaveUp)
			s.Must(cloud.resizesAre()(), cloud.rebootsAre(reboots)())
		})
	}
}

func TestNoServerIsReplacedInTheControlPlaneOrAfterRebootsThatHelped(t *testing.T) {
	s := newSite(t, "c1", "c2", "c3", "w1")
	cloud := s.newCloud()
	s.setServer("c1", secondServerID)
	s.sickenAfterReboots("c1")
	s.edit("w1", func(node *corev1.Node) { node.Annotations[recordKey] = `{"v":1,"phase":"Evacuating","attempts":2}` })
	s.sicken("w1")
	s.start(whenBroken + cloud.config(byTrust) + replacingTwo)
	s.Eventually(cloud.rebootsAre("HARD HARD"))
	s.Must(cloud.resizesAre()())
}

func TestNoServerIsReplacedWithALocalVolume(t *testing.T) {
	const (
		csi      = "csi: {driver: example.com, volumeHandle: data}, "
		hostname = "kubernetes.io/hostname"
		zone     = "topology.cinder.csi.openstack.org/zone"
		byName   = "nodeAffinity: {required: {nodeSelectorTerms: " +
			"[{matchFields: [{key: metadata.name, operator: In, values: [w1]}]}]}}"
	)
	for name, test := range map[string]struct {
		volume  string
		isLocal bool
	}{
		"local":               {"local: {path: /data}, " + pinnedTo(hostname, "w1"), true},
		"local to a zone":     {"local: {path: /data}, " + pinnedTo(zone, "a"), true},
		"hostPath, anywhere":  {"hostPath: {path: /data}", true},
		"CSI on the node":     {csi + pinnedTo("topology.topolvm.io/node", "w1"), true},
		"CSI on two nodes":    {csi + pinnedTo(hostname, "w1, w2"), true},
		"CSI by name":         {csi + byName, true},
		"local to another":    {"local: {path: /data}, " + pinnedTo(hostname, "w2"), false},
		"CSI in its own zone": {csi + pinnedTo(zone, "a"), false},
		"NFS":                 {"nfs: {server: nfs.example, path: /data}", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "w1", "w2")
			cloud := s.newCloud()
			s.edit("w1", func(node *corev1.Node) { node.Labels[zone], node.Labels["topology.topolvm.io/node"] = "a", "w1" })
			s.addVolume(test.volume)
			s.sickenAfterReboots("w1")
			s.start(whenBroken + cloud.config(byTrust) + replacing)
			if !test.isLocal {
				s.Eventually(cloud.resizesAre(replacement))
				return
			}
			s.Eventually(s.isBlockedBy("w1", "PersistentVolume data"))
			s.Must(cloud.resizesAre()(), s.is("w1", onlyMarked)())
		})
	}
}

func TestALocalVolumeHoldsBackNoRebootAndIsDeletedOnlyByConsent(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	s.addVolume("local: {path: /data}, " + pinnedTo("kubernetes.io/hostname", "w1"))
	s.silence("w1")
	s.sicken("w1")
	healer := s.start(whenBroken + cloud.config(byTrust) + noDelay + replacing)
	s.Eventually(s.isBlockedBy("w1", "safety.delete-local-volumes"))
	s.Must(cloud.rebootsAre("SOFT HARD")(), cloud.resizesAre()())

	healer.Kill()
	s.start(whenBroken + cloud.config(byTrust) + noDelay + replacingAnything)
	s.Eventually(cloud.resizesAre(replacement))
}

func TestAVolumeThatAppearsDuringTheDrainStopsTheReplacement(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	s.addPod("web", ownedBy("ReplicaSet"))
	s.sickenAfterReboots("w1")
	s.start(whenBroken + cloud.config(byTrust) + replacing)
	s.Eventually(s.podsAre("web-"))
	s.addVolume("hostPath: {path: /data}")
	s.Must(cluster.DeletePod(s.ctx, "default", "web"))
	s.Eventually(s.isBlockedBy("w1", "PersistentVolume data"))
	s.Must(cloud.resizesAre()())
}

var hostPath = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}

func TestTheHostPathOfAnEvictedPodIsRemembered(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	s.addPod("db", mounting(hostPath))
	s.sicken("w1")
	healer := s.start(whenBroken + cloud.config(byTrust) + replacing)
	s.Eventually(s.podsAre("db-"))
	s.Must(cluster.DeletePod(s.ctx, "default", "db"))
	s.getsEvent("w1", "Normal RepairRequested", "soft reboot")

	healer.Kill()
	s.start(whenBroken + cloud.config(byTrust) + noDelay + replacing)
	s.Eventually(s.isBlockedBy("w1", "pod default/db has had a hostPath volume"))
	s.Must(cloud.resizesAre()())
}

func TestStartingOverDoesNotForgetTheHostPathOfAnEvictedPod(t *testing.T) {
	const noteKey = "kube-vip-balancer.io/healer-host-path-pod"
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	s.addPod("db", mounting(hostPath))
	s.sicken("w1")
	s.start(whenBroken + cloud.config(byTrust) + noDelay + replacing)
	s.Eventually(s.podsAre("db-"))
	s.Must(cluster.DeletePod(s.ctx, "default", "db"))
	s.Eventually(s.isBlockedBy("w1", "pod default/db"))

	s.edit("w1", func(node *corev1.Node) { delete(node.Annotations, recordKey) })
	s.Eventually(cloud.rebootsAre("SOFT HARD SOFT HARD"))
	s.Eventually(s.isBlockedBy("w1", "pod default/db"))
	s.Must(s.isBlockedBy("w1", noteKey)(), cloud.resizesAre()())

	s.edit("w1", func(node *corev1.Node) { delete(node.Annotations, noteKey) })
	s.Eventually(cloud.resizesAre(replacement))
}

func TestAHealthReportThatHangsCostsNoReplacement(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	cloud.patchesHang.Store(true)
	s.sickenAfterReboots("w1")
	s.start(whenBroken + cloud.config(byTrust) + replacing)
	s.Eventually(func() (err error) {
		cloud.change(func(c *cloudState) { err = bedtest.Equal("the server's marks", len(c.metadata[serverID]), 1) })
		return err
	})
	// A marked server is never asked for again, so its request must not wait for a report to time out.
	const lessThanARequestsTimeout = 20 * time.Second
	s.Must(bed.Until(s.ctx, lessThanARequestsTimeout, cloud.resizesAre(replacement)))
}

func TestHostPathsThatHoldNoDataStopNoReplacement(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	s.create(daemonSet("agent"))
	s.addPod("agent", func(pod *corev1.Pod) {
		mounting(hostPath)(pod)
		ownedBy("DaemonSet")(pod)
	})
	s.addPod("reader", func(pod *corev1.Pod) {
		mounting(hostPath)(pod)
		pod.Spec.Containers[0].VolumeMounts[0].ReadOnly = true
	})
	s.sickenAfterReboots("w1")
	s.start(whenBroken + cloud.config(byTrust) + replacing + "drain-timeout: 1s")
	s.Eventually(cloud.resizesAre(replacement))
}

func TestASilentNodeIsNotReplacedWithItsEmptyDirData(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	s.addPod("scratch", mounting(emptyDir))
	s.silence("w1")
	s.sickenAfterReboots("w1")
	s.start(whenBroken + cloud.config(byTrust) + replacing)
	s.Eventually(s.isBlockedBy("w1", "default/scratch"))
	s.Must(cloud.resizesAre()())
}

func TestAServerInErrorIsReplaced(t *testing.T) {
	s := newSite(t, "w1", "w2")
	cloud := s.newCloud()
	cloud.change(func(c *cloudState) { c.serverStatus = "ERROR" })
	s.sickenAfterReboots("w1")
	s.start(whenBroken + cloud.config(byTrust) + replacing)
	s.Eventually(cloud.resizesAre(replacement))
}

func TestServersAreReplacedOneAtATime(t *testing.T) {
	s := newSite(t, "w1", "w2", "w3", "w4", "w5")
	cloud := s.newCloud()
	s.setServer("w2", secondServerID)
	s.sickenAfterReboots("w1", "w2")
	healer := s.start(whenBroken + cloud.config(byTrust) + replacingTwo)
	s.getsEvent("w1", "Normal RepairRequested", "replacement")
	s.stays(cloud.resizesAre(replacement))

	healer.Kill()
	s.Must(s.nodes["w1"].Remove(s.ctx), healer.Restart(s.ctx))
	s.MetricBecomes(healer, 1, "healer_node_held", "node", "w2", "reason", "ReplacementBusy")
	s.addNode("w6")
	s.Eventually(cloud.resizesAre(replacement, strings.Replace(replacement, serverID, secondServerID, 1)))
}

func TestAFailedReplacementShowsItsReasonAndStopsOnlyReplacements(t *testing.T) {
	s := newSite(t, "w1", "w2", "w3", "w4")
	cloud := s.newCloud()
	s.setServer("w2", secondServerID)
	s.sickenAfterReboots("w1")
	healer := s.start(whenBroken + cloud.config(byTrust) + replacingTwo)
	s.Eventually(cloud.resizesAre(replacement))
	cloud.change(func(c *cloudState) {
		c.clusterStatus, c.faults = "UPDATE_FAILED", map[string]string{"edge": quotaFault}
	})
	s.getsEvent("w1", "Warning RepairFailed", quotaFault)
	s.Eventually(func() error {
		logged := strings.Contains(healer.Logs(), "no health can be reported while")
		return bedtest.Equal("whether the failed cluster is logged", logged, true)
	})
	s.cure("w1")
	s.becomes("w1", "")
	cloud.change(func(c *cloudState) { s.Must(namesNoNode(c.reasons), bedtest.Equal("health", c.health, "UNHEALTHY")) })

	healer.Kill()
	s.sicken("w2")
	s.start(whenBroken + cloud.config(byTrust) + noDelay + replacingTwo)
	s.Eventually(s.isBlockedBy("w2", quotaFault))
	s.Must(cloud.rebootsAre("SOFT HARD")(), cloud.resizesAre(replacement)())
}

func namesNoNode[V any](reasons map[string]V) error {
	_, named := reasons["w1"]
	return bedtest.Equal("whether the health names w1", named, false)
}
