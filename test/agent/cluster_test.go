package agent

import (
	"context"
	"fmt"
	"net/netip"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const namespace, account = bed.ProductNamespace + "-agent", "kube-vip-balancer-agent"

// cluster is a control plane on which the test plays the balancer.
type cluster struct {
	bedtest.T
	*bed.Bed
	// agentConfig has the rights that the manifest gives.
	agentConfig *rest.Config
}

func newCluster(tb testing.TB, options bed.Options) *cluster {
	c := &cluster{T: bedtest.T{TB: tb}, Bed: bedtest.Start(tb, options)}
	var err error
	c.agentConfig, err = c.SignIn(tb.Context(), namespace, account)
	c.Must(err, c.Client.Create(tb.Context(), lease(record.HeartbeatLease)))
	return c
}

func lease(name string) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// beat renews the balancer's heartbeat until it is stopped.
func (c *cluster) beat() (stop func()) {
	ctx, stop := context.WithCancel(c.Context())
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		now := metav1.NowMicro().Format(metav1.RFC3339Micro)
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"renewTime": %q}}`, now))
		// It fails only while a test has the API server away.
		_ = c.Client.Patch(ctx, lease(record.HeartbeatLease), patch)
	}, record.HeartbeatPeriod)
	return stop
}

func (c *cluster) reportIs(node string, holds func(record.Report) bool) func() error {
	return func() error {
		got := lease(node)
		if err := c.Client.Get(c.Context(), client.ObjectKeyFromObject(got), got); err != nil {
			return err
		}
		if !holds(record.ReadReport(got)) {
			return fmt.Errorf("the report is %.500s", got.Annotations[record.ReportKey])
		}
		return nil
	}
}

func assignment(ip netip.Addr, holder, standby string) *v1alpha1.VIPAssignment {
	return &v1alpha1.VIPAssignment{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.AssignmentName(ip)},
		Spec: v1alpha1.VIPAssignmentSpec{
			Addresses: []string{ip.String()}, Holder: holder, Standby: standby, Epoch: 1, AnnouncedBy: v1alpha1.Agent,
			Services: []v1alpha1.ServiceReference{{Namespace: "shop", Name: "web", UID: "uid"}},
			Links:    []v1alpha1.NodeLink{{Node: holder, Interface: "eth0", Addresses: []string{}}},
		},
	}
}
