package doctor

import (
	"fmt"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/balancer/move"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

// checkFailedNodes reports the balancer's findings from the network check and the service check.
func (e *examination) checkFailedNodes() {
	for node, failedChecks := range e.topology.State.FailedChecks {
		for _, failed := range failedChecks {
			if failed.Reason == placement.NetworkUnreachable {
				e.reportUnreachable(node, failed.Network)
			} else {
				e.reportNotServing(node, failed.Namespace)
			}
		}
	}
}

func (e *examination) reportUnreachable(node string, network record.Network) {
	problem := fmt.Sprintf("it does not reach the network %s on %s, although other nodes do, so it is passed over",
		network.Subnet, network.Interface)
	e.fault(string(placement.NetworkUnreachable), "Node "+node, problem,
		"check the cable, the switch port and its VLAN; on the node, see: ip neighbour")
}

func (e *examination) reportNotServing(node, namespace string) {
	problem := "Services accept no connection there, although they do on another node, so it is passed over"
	cure := "restart the node's service proxy, such as kube-proxy, and look for a firewall rule that drops or " +
		"flushes what it sets up"
	if namespace != "" {
		problem = fmt.Sprintf("the Services of namespace %s accept no connection there, although they do on another "+
			"node, so it is passed over for that namespace", namespace)
		cure = "look at their pods on that node; if those work, " + cure
	}
	e.fault(string(placement.NotServing), "Node "+node, problem, cure)
}

// checkServed reports the VIPs that clients cannot use, or cannot rely on.
func (e *examination) checkServed() {
	for _, vip := range e.vips {
		for _, n := range vip.Step.Notices {
			// Each note is a problem, which a second sentence may follow.
			problem, more, _ := strings.Cut(strings.TrimSuffix(n.Note, "."), ". ")
			switch n.Reason {
			case move.ReasonNotServed:
				e.fault("NotServed", nameOf(vip.Key()), problem,
					"look at the Service's pods and at the node; to see what each node lacks, run: kubectl vip explain SERVICE")
			case move.ReasonAddressConflict:
				e.fault("AddressConflict", nameOf(vip.Key()), problem, more)
			case move.ReasonCheckUnanswered:
				e.warn("CheckUnanswered", nameOf(vip.Key()), problem,
					"try the VIP as a client would; if that works, let the nodes' addresses through to the pods")
			}
		}
	}
}
