package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/kubevip"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// KubeVip describes the kube-vip pods that have the same version and settings.
type KubeVip struct {
	Settings
	Nodes []string `json:"nodes"`
}

// Settings are what the balancer reads or infers about a kube-vip.
type Settings struct {
	Version string `json:"version"`
	// Election is on, off, on demand, or unknown if a file or a ConfigMap may set it.
	Election             string  `json:"perServiceElection"`
	LeaseSeconds         float64 `json:"leaseSeconds"`
	RenewDeadlineSeconds float64 `json:"renewDeadlineSeconds"`
	RetryPeriodSeconds   float64 `json:"retryPeriodSeconds"`
	ARPTickSeconds       float64 `json:"arpTickSeconds"`
	Mode                 string  `json:"mode"`
	// DaemonSet is empty for any other pod.
	DaemonSet string `json:"daemonSet"`
}

func (e *examination) describeKubeVip() []KubeVip {
	seen, elects := map[snapshot.Key]kubevip.Timings{}, sets.New[snapshot.Key]()
	for _, view := range e.views {
		if at := inspect.Locate(view); view.Lease != nil && (at.ByLease || at.ByAgent && !view.HasGlobalElection()) {
			seen[view.Topology.Fleet.On(view.Lease.Node(view.Topology)).Pod] = view.Lease.Seen
		}
	}
	for topology := range e.fleets() {
		for _, pod := range topology.Fleet.Pods() {
			if pod.Election == kubevip.PerService {
				elects.Insert(pod.Pod)
			}
		}
	}
	flags := e.topology.State.Settings
	override := kubevip.Timings{RenewDeadline: flags.RenewDeadline.Duration, RetryPeriod: flags.RetryPeriod.Duration}
	described := []KubeVip{}
	for _, pod := range e.topology.Fleet.Pods() {
		shown, holds := seen[pod.Pod]
		timings := kubevip.InferTimings(override, pod, shown)
		settings := Settings{
			Version: cmp.Or(pod.Version, "unknown"), Election: "on", ARPTickSeconds: pod.ARPTick().Seconds(),
			LeaseSeconds: timings.Duration.Seconds(), RenewDeadlineSeconds: timings.RenewDeadline.Seconds(),
			RetryPeriodSeconds: timings.RetryPeriod.Seconds(), Mode: cmp.Or(string(pod.Mode), "unknown"),
			DaemonSet: pod.DaemonSet,
		}
		switch {
		case pod.Election != "" && pod.Election != kubevip.PerService && elects.Has(pod.Pod):
			settings.Election = "on demand"
		case pod.Election == kubevip.Global || pod.Election == kubevip.NoElection:
			settings.Election = "off"
		case pod.Election == "" && !holds:
			settings.Election = "unknown"
		}
		i := slices.IndexFunc(described, func(k KubeVip) bool { return k.Settings == settings })
		if i < 0 {
			i, described = len(described), append(described, KubeVip{Settings: settings})
		}
		described[i].Nodes = append(described[i].Nodes, pod.Node)
	}
	return described
}

func (e *examination) checkKubeVip() {
	pods := e.topology.Fleet.Pods()
	held := func(view snapshot.View) bool { return inspect.Locate(view).Holder != "" }
	if len(pods) == 0 && !slices.ContainsFunc(e.views, held) {
		e.fault("KubeVipNotFound", "the cluster",
			"no pod runs a container named kube-vip that serves Services, and no Service's Lease is being renewed",
			"install kube-vip with svc_enable=true")
	}
	for _, pod := range pods {
		name := "Pod " + pod.Pod.String()
		if !pod.Running {
			e.warn("KubeVipNotRunning", name, "kube-vip is not running, so its node can hold no VIP",
				"to see why, "+describePod(pod))
		}
		if note := fmt.Sprintf("kube-vip %s is later than %s, the latest that is known, and is taken to behave like it.",
			pod.Version, kubevip.LatestKnown); pod.IsLaterThanKnown() && !slices.Contains(e.notes, note) {
			e.notes = append(e.notes, note)
		}
		if fault := pod.KnownFault(); fault != "" {
			e.warn("KubeVipFault", name, fmt.Sprintf("kube-vip %s %s", pod.Version, fault),
				"upgrade kube-vip to v1.2.2 or later")
		}
	}
}

func describePod(pod kubevip.Instance) string {
	return fmt.Sprintf("run: kubectl -n %s describe pod %s", pod.Pod.Namespace, pod.Pod.Name)
}

// checkLoad looks for a kube-vip whose own client would hold its renewals back.
func (e *examination) checkLoad() {
	const requestsPerSecond = 100
	held := map[snapshot.Key][]snapshot.View{}
	for _, view := range e.views {
		if lease := view.Lease; lease != nil && lease.Phase == snapshot.Held && !view.Topology.Fleet.Only(kubevip.Global) {
			pod := view.Topology.Fleet.On(lease.Node(view.Topology)).Pod
			held[pod] = append(held[pod], view)
		}
	}
	for _, pod := range e.topology.Fleet.Pods() {
		views := held[pod.Pod]
		if len(views) == 0 {
			continue
		}
		timings := views[0].Timings(pod.Node)
		most := max(int(requestsPerSecond*timings.RetryPeriod.Seconds()), 1)
		if len(views) <= most {
			continue
		}
		longer := func(name string, d time.Duration) string {
			return fmt.Sprintf("%s=%d", name, int(d.Seconds())*(len(views)/most+1))
		}
		e.warn("TooManyLeases", "Pod "+pod.Pod.String(),
			fmt.Sprintf("it holds %d Leases, and at its timings can renew about %d", len(views), most),
			"spread the VIPs over more nodes, or lengthen the timings. For the latter, "+pod.HowToSet(
				longer("vip_leaseduration", timings.Duration), longer("vip_renewdeadline", timings.RenewDeadline),
				longer("vip_retryperiod", timings.RetryPeriod)))
	}
}

// nodeNamePatch is for a DaemonSet, since kubectl set env cannot refer to a field.
const nodeNamePatch = `{"spec":{"template":{"spec":{"containers":[{"name":"kube-vip","env":[` +
	`{"name":"vip_nodename","value":null,"valueFrom":{"fieldRef":{"fieldPath":"spec.nodeName"}}}]}]}}}}`

func (e *examination) checkIdentities() {
	for _, view := range e.views {
		leases := []*snapshot.Lease{view.Leader}
		if !view.Topology.Fleet.Only(kubevip.Global) {
			leases = append(leases, view.Lease)
		}
		for _, lease := range leases {
			if lease == nil || lease.Phase != snapshot.Held || e.topology.NodeOf(lease.Holder()) != "" {
				continue
			}
			cure := "set vip_nodename from spec.nodeName in kube-vip's environment"
			if pod := view.Topology.Fleet.Like(""); pod.DaemonSet != "" {
				cure += fmt.Sprintf("; run: kubectl -n %s patch daemonset %s -p '%s'", pod.Pod.Namespace, pod.DaemonSet,
					nodeNamePatch)
			}
			e.fault("UnknownIdentity", "Lease "+lease.Object.Namespace+"/"+lease.Object.Name,
				fmt.Sprintf("the holder %q matches no Node, so the VIP cannot be placed", lease.Holder()), cure)
		}
	}
}
