package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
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
	// Election is on, off, or unknown if a file or a ConfigMap may set it.
	Election             string  `json:"perServiceElection"`
	LeaseSeconds         float64 `json:"leaseSeconds"`
	RenewDeadlineSeconds float64 `json:"renewDeadlineSeconds"`
	RetryPeriodSeconds   float64 `json:"retryPeriodSeconds"`
	ARPTickSeconds       float64 `json:"arpTickSeconds"`
}

func (e *examination) describeKubeVip() []KubeVip {
	seen := map[string]kubevip.Timings{}
	for _, view := range e.views {
		if holder := inspect.Locate(view).Holder; holder != "" && view.Lease != nil {
			seen[holder] = view.Lease.Seen
		}
	}
	described := []KubeVip{}
	for _, pod := range e.topology.Fleet.Pods() {
		shown, holds := seen[pod.Node]
		timings := e.topology.Timings(pod.Node, shown)
		settings := Settings{
			Version: cmp.Or(pod.Version, "unknown"), Election: "on", ARPTickSeconds: pod.ARPTick().Seconds(),
			LeaseSeconds: timings.Duration.Seconds(), RenewDeadlineSeconds: timings.RenewDeadline.Seconds(),
			RetryPeriodSeconds: timings.RetryPeriod.Seconds(),
		}
		switch {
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
			"install kube-vip with svc_enable=true and svc_election=true")
	}
	for _, pod := range pods {
		name := "Pod " + pod.Pod.String()
		if !pod.Running {
			e.warn("KubeVipNotRunning", name, "kube-vip is not running, so its node can hold no VIP",
				"look at the pod's Events and log")
		}
		if pod.Election == kubevip.Global && !e.topology.HasAgents() {
			e.fault("ElectionOff", name,
				"kube-vip runs without per-Service election, so one node holds every VIP and none can be placed",
				move.ElectionCure(e.topology.Fleet))
		}
		if fault := pod.KnownFault(); fault != "" {
			e.warn("KubeVipFault", name, fmt.Sprintf("kube-vip %s %s", pod.Version, fault),
				"upgrade kube-vip to v1.2.2 or later")
		}
	}
}

func (e *examination) checkIdentities() {
	for _, view := range e.views {
		if lease := view.Lease; lease != nil && lease.Phase == snapshot.Held && e.topology.NodeOf(lease.Holder()) == "" {
			e.fault("UnknownIdentity", "Lease "+view.Key.String(),
				fmt.Sprintf("the holder %q matches no Node, so the VIP cannot be placed", lease.Holder()),
				"set vip_nodename from spec.nodeName in kube-vip's environment")
		}
	}
}
