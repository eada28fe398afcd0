package balancer

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

type moveMetrics struct {
	moves       *prometheus.CounterVec
	duration    *prometheus.HistogramVec
	gaps        *prometheus.HistogramVec
	withdrawals prometheus.Counter
}

func newMoveMetrics() *moveMetrics {
	return &moveMetrics{
		moves: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kube_vip_balancer_moves_total",
			Help: "Moves begun, by kind and by why the VIP left its node.",
		}, []string{"kind", "reason"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "kube_vip_balancer_move_duration_seconds",
			Help:    "Time from the first write of a move until its target announced the VIP, or renewed the Lease.",
			Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 8, 12, 16, 30},
		}, []string{"kind"}),
		gaps: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "kube_vip_balancer_vip_unheld_duration_seconds",
			Help:    "Each time that the Service's VIP was on no node, counted when that ends.",
			Buckets: []float64{0.25, 1, 2.5, 5, 15, 60, 300},
		}, []string{"namespace", "service"}),
		withdrawals: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "kube_vip_balancer_pods_withdrawn_total",
			Help: "Pods of dead nodes that were marked as not ready.",
		}),
	}
}

// observeGap takes in a write that has landed.
func (m *moveMetrics) observeGap(before, after *v1alpha1.VIPAssignment) {
	for service := range sets.New(before.Spec.Services...).Delete(after.Spec.Services...) {
		m.gaps.DeleteLabelValues(service.Namespace, service.Name)
	}
	if gap := after.Status.TotalOnNoNode.Duration - before.Status.TotalOnNoNode.Duration; gap > 0 {
		for _, service := range after.Spec.Services {
			m.gaps.WithLabelValues(service.Namespace, service.Name).Observe(gap.Seconds())
		}
	}
}

var (
	leaderDesc = prometheus.NewDesc("kube_vip_balancer_leader",
		"1 on the active balancer, which alone reports the other gauges.", nil, nil)
	vipsDesc = prometheus.NewDesc("kube_vip_balancer_vips",
		"Managed Leases that a node holds.", []string{"node"}, nil)
	silentDesc = prometheus.NewDesc("kube_vip_balancer_node_benched",
		"1 while a node that fell silent is passed over.", []string{"node"}, nil)
	preferredDesc = prometheus.NewDesc("kube_vip_balancer_vip_on_preferred_node",
		"1 if the Service's VIP is on the best able node.", []string{"namespace", "service"}, nil)
	unheldDesc = prometheus.NewDesc("kube_vip_balancer_vip_unheld",
		"1 if no node has the Service's VIP.", []string{"namespace", "service"}, nil)

	unheldTimeDesc = prometheus.NewDesc("kube_vip_balancer_vip_unheld_seconds_total",
		"Time that the Service's VIP has been on no node since it was first on one.", []string{"namespace", "service"}, nil)
	notServedDesc = prometheus.NewDesc("kube_vip_balancer_vip_not_served",
		"1 if a node has the Service's VIP, and is known not to serve it.", []string{"namespace", "service"}, nil)
	notServedTimeDesc = prometheus.NewDesc("kube_vip_balancer_vip_not_served_seconds_total",
		"Time that the Service's VIP has been on a node that did not serve it.", []string{"namespace", "service"}, nil)
	conflictDesc = prometheus.NewDesc("kube_vip_balancer_vip_address_conflict",
		"1 if another host has the Service's VIP, or two Services have one port on it.",
		[]string{"namespace", "service"}, nil)
	failedCheckDesc = prometheus.NewDesc("kube_vip_balancer_node_check_failing",
		"1 while the node fails the network check or the service check, which other nodes pass.",
		[]string{"node", "check"}, nil)
	barredDesc = prometheus.NewDesc("kube_vip_balancer_vip_no_allowed_node",
		"1 if only hard rules leave the Service's VIP without a node.", []string{"namespace", "service"}, nil)
	byAgentDesc = prometheus.NewDesc("kube_vip_balancer_vip_announced_by_agent",
		"1 if an agent announces the Service's VIP.", []string{"namespace", "service"}, nil)
	unheardDesc = prometheus.NewDesc("kube_vip_balancer_vip_holder_unheard",
		"1 if the standby has never heard the holder, and would not take over.", []string{"namespace", "service"}, nil)
	rivalDesc = prometheus.NewDesc("kube_vip_balancer_vip_two_announcers",
		"1 if another host keeps announcing the Service's VIP.", []string{"namespace", "service"}, nil)
	agentUpDesc = prometheus.NewDesc("kube_vip_balancer_agent_up",
		"1 if the agent reports, on a node that runs kube-vip.", []string{"node"}, nil)
	cannotFenceDesc = prometheus.NewDesc("kube_vip_balancer_agent_cannot_fence",
		"1 if the node's agent cannot keep it silent about a VIP.", []string{"node"}, nil)
	linkDownDesc = prometheus.NewDesc("kube_vip_balancer_node_link_down",
		"1 while the node's agent finds kube-vip's interface down or missing.", []string{"node"}, nil)
)

// Describe implements prometheus.Collector.
func (b *Balancer) Describe(descs chan<- *prometheus.Desc) {
	b.metrics.moves.Describe(descs)
	b.metrics.duration.Describe(descs)
	b.metrics.gaps.Describe(descs)
	b.metrics.withdrawals.Describe(descs)
	for _, desc := range []*prometheus.Desc{
		leaderDesc, vipsDesc, silentDesc, preferredDesc, unheldDesc, unheldTimeDesc, barredDesc,
		byAgentDesc, unheardDesc, rivalDesc, agentUpDesc, cannotFenceDesc, linkDownDesc,
		notServedDesc, notServedTimeDesc, conflictDesc, failedCheckDesc,
	} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector. The gauges are read off the cluster, so none outlives its Service.
func (b *Balancer) Collect(metrics chan<- prometheus.Metric) {
	b.metrics.moves.Collect(metrics)
	b.metrics.duration.Collect(metrics)
	b.metrics.gaps.Collect(metrics)
	b.metrics.withdrawals.Collect(metrics)
	flag := func(desc *prometheus.Desc, set bool, labels ...string) {
		value := 0.0
		if set {
			value = 1
		}
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	leading := b.leading()
	flag(leaderDesc, leading)
	if !leading {
		return
	}

	held, reported := map[string]int{}, map[snapshot.Key]bool{}
	for _, view := range b.Snapshot.Views() {
		if view.Group == nil {
			for _, service := range view.All() {
				if !reported[service.Key] && b.Snapshot.FencesLeftAlone(service, b.locate(view).Holder) {
					reported[service.Key] = true
					flag(barredDesc, true, service.Namespace, service.Name)
				}
			}
			continue
		}
		holder, unheard, rival := b.locate(view).Holder, false, false
		held[holder]++
		// The end of a gap is stored a moment after it, and a counter must not go back.
		unheldTime := assignment.TimeOnNoNode(view.History(), b.Clock.Now().Add(-overdue))
		notServedTime := assignment.TimeNotServed(view.History(), b.Clock.Now().Add(-overdue))
		notServed := assignment.OutageOn(view, holder, b.Clock.Now()).Reason != ""
		conflict := view.ConflictingHost() != "" || view.Group.PortConflict.Address.IsValid()
		barred := view.Group.Decision.IsBarred()
		for _, report := range view.Reports {
			unheard, rival = unheard || report.HolderUnheard, rival || report.Rival != ""
		}
		for _, service := range view.Services {
			// A Service that changes its Lease during a scrape could otherwise appear twice.
			if !reported[service.Key] {
				reported[service.Key] = true
				preferred := holder != "" && holder == view.Group.Decision.Preferred
				flag(preferredDesc, preferred, service.Namespace, service.Name)
				flag(unheldDesc, holder == "", service.Namespace, service.Name)
				flag(barredDesc, barred, service.Namespace, service.Name)
				metrics <- prometheus.MustNewConstMetric(unheldTimeDesc, prometheus.CounterValue, unheldTime.Seconds(),
					service.Namespace, service.Name)
				flag(notServedDesc, notServed, service.Namespace, service.Name)
				metrics <- prometheus.MustNewConstMetric(notServedTimeDesc, prometheus.CounterValue, notServedTime.Seconds(),
					service.Namespace, service.Name)
				flag(conflictDesc, conflict, service.Namespace, service.Name)
				flag(byAgentDesc, view.ByAgent, service.Namespace, service.Name)
				flag(unheardDesc, unheard, service.Namespace, service.Name)
				flag(rivalDesc, rival, service.Namespace, service.Name)
			}
		}
	}
	topology := b.Snapshot.Topology()
	for node := range topology.Nodes.All() {
		metrics <- prometheus.MustNewConstMetric(vipsDesc, prometheus.GaugeValue, float64(held[node.Name]), node.Name)
		flag(silentDesc, node.Silent, node.Name)
		// A node that is down, or that runs no kube-vip, holds no VIP.
		agent := topology.Agent(node.Name)
		if !b.options.NoAgents && node.Ready && !node.KubeVipAbsent {
			flag(agentUpDesc, agent != nil, node.Name)
			flag(cannotFenceDesc, agent != nil && agent.CannotFence != "", node.Name)
			flag(linkDownDesc, node.DownLinks.Has(""), node.Name)
			flag(failedCheckDesc, topology.State.Fails(node.Name, placement.NetworkUnreachable), node.Name, "network")
			flag(failedCheckDesc, topology.State.Fails(node.Name, placement.NotServing), node.Name, "service")
		}
	}
}
