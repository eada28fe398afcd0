package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const (
	priority = "kubeVipBalancePriority"
	failback = "kubeVipBalanceFailback"
	spread   = "kubeVipBalanceSpread"
	vipHost  = "kube-vip.io/vipHost"
)

type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

// try creates a Service in a dry run, and returns the warnings.
func (s *site) try(service *corev1.Service) (string, error) {
	var heard warnings
	config := rest.CopyConfig(s.Config)
	config.WarningHandlerWithContext = &heard
	c, err := client.New(config, client.Options{Mapper: s.Client.RESTMapper()})
	s.Must(err)
	err = c.Create(s.Context(), service, client.DryRunAll)
	return s.short(heard...), err
}

// defaults waits until the webhook, which learns of new objects a moment after they are written, picks node.
func (s *site) defaults(spec bed.ServiceSpec, node string) {
	s.Helper()
	spec.Name = "trial"
	s.Eventually(func() error {
		service := s.object(spec)
		if _, err := s.try(service); err != nil {
			return err
		}
		return bedtest.Equal("vipHost", s.short(service.Annotations[vipHost]), node)
	})
}

func manyNodes(count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("x", i)
	}
	return strings.Join(names, ",")
}

func TestAcceptedForms(t *testing.T) {
	s := sharedSite(t)
	s.Must(s.nodes["n2"].Update(t.Context(), func(n *corev1.Node) { n.Labels["example.com/"+s.namespace] = "Edge" }))
	s.defaults(bed.ServiceSpec{Priority: "example.com/" + s.namespace + "=Edge"}, "n2")
	s.defaults(bed.ServiceSpec{Priority: "n3"}, "n3")

	for _, annotations := range []map[string]string{
		{priority: "n2"}, {priority: "n2,n1"}, {priority: "n2, n1"}, {priority: " n2 ,\tn1 "}, {priority: "n2,\r\nn1\n"},
		{priority: "n2, n1,"}, {priority: "n2, n1 , "}, {priority: "\ufeffn2,\u00a0n1"},
		{priority: "N2-" + strings.ToUpper(s.namespace)},
		{priority: "n2, *"}, {priority: "n2, *,"}, {priority: "example.com/" + s.namespace + " = Edge, n1"},
		{priority: "n2, empty="},
		{priority: "unknown, n2"}, {priority: "n2," + manyNodes(255)},
		{priority: "n2", failback: "immediate"}, {priority: "n2", failback: " Manual "}, {priority: "n2", failback: "1m30s"},
		{priority: "n2", failback: "30 S"}, {priority: "n2", failback: "0"}, {priority: "n2", spread: " Ingress.v1 "},
		{priority: "n2", "kubeVipBalanceIP": "true"}, {priority: "n2", "example.com/kube-vip-balancer-note": "theirs"},
	} {
		typed := s.name(annotations[priority])
		service := s.object(bed.ServiceSpec{Annotations: annotations})
		service.Annotations[priority] = typed
		_, err := s.try(service)
		if err != nil || service.Annotations[vipHost] != s.name("n2") || service.Annotations[priority] != typed {
			t.Errorf("%q: stored as %q, %v", annotations, service.Annotations, err)
		}
	}
}

// refusedForms has a key, a value and words of the webhook's message.
var refusedForms = [][3]string{
	{priority, "", "the list is empty: name at least one node"},
	{priority, " , ", "the list is empty"},
	{priority, "a,,b", "entry 2: it is empty: remove the extra comma"},
	{priority, ",a", "entry 1: it is empty"},
	{priority, "a,,", "entry 2: it is empty"},
	{priority, "a, b, A", `entry 3: "a" repeats entry 1: remove one`},
	{priority, "z=a, z = a", `"z=a" repeats entry 1`},
	{priority, "a, node_1", `entry 2: "node_1" is not a valid node name`},
	{priority, "a, node-*", `"node-*" is not a valid node name`},
	{priority, strings.Repeat("a", 254), "is not a valid node name"},
	{priority, "100%s\x1b[0m", `"100%s\x1b[0m" is not a valid node name`},
	{priority, "a b", `"a b" holds more than one entry: separate entries with commas`},
	{priority, "a;b", `"a;b" holds more than one entry`},
	{priority, "a\nb", `"a\nb" holds more than one entry`},
	{priority, "a，b", "separate entries with commas"},
	{priority, `["a", "b"]`, "JSON or YAML list syntax: write plain text with commas"},
	{priority, "- a\n- b\n", "JSON or YAML list syntax"},
	{priority, `"a, b"`, "quotation marks inside the value: remove them"},
	{priority, "*, a", `entry 1: "*" stands for all other nodes: move it to the end`},
	{priority, "zone==a", "not a valid label=value"},
	{priority, "zone!=a", "not a valid label=value"},
	{priority, "=a", "not a valid label=value"},
	{priority, manyNodes(257), "257 entries and the limit is 256"},
	{priority, "a" + strings.Repeat(" ", 16<<10), "the limit is 16 KiB"},
	{failback, "never", `"never" is not valid: write "immediate", "manual", or a delay`},
	{failback, "30", "a delay with its unit"},
	{failback, "1 5s", "a delay with its unit"},
	{failback, "-5s", "is not valid"},
	{failback, "", "is not valid"},
	{spread, " ", "the group name is empty"},
	{spread, "a, b", "is not a group name"},
	{"kubevipbalancepriority", "a", "spell it kubeVipBalancePriority"},
	{"KubeVIPBalancePriority", "a", "spell it kubeVipBalancePriority"},
	{"kubeVipBalancerPriority", "a", "spell it kubeVipBalancePriority"},
	{"kube-vip-balance-priority", "a", "spell it kubeVipBalancePriority"},
	{"kube-vip.io/kubeVipBalancePriority", "a", "spell it kubeVipBalancePriority"},
	{"kubeVipBalanceFallback", "manual", "spell it kubeVipBalanceFailback"},
}

func TestRefusedForms(t *testing.T) {
	s := sharedSite(t)
	for _, test := range refusedForms {
		key, value, message := test[0], test[1], test[2]
		_, err := s.try(s.object(bed.ServiceSpec{Annotations: pairs(key, value)}))
		if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), message) || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%.40q: got %v, want %q", key, value, err, message)
		}
	}
}

func TestAllFaultsAreNamedAtOnce(t *testing.T) {
	s := sharedSite(t)
	_, err := s.try(s.object(bed.ServiceSpec{Annotations: pairs(priority, "a_, b, b", failback, "soon", spread, "")}))
	for _, fault := range []string{"entry 1", "entry 3", failback, spread} {
		if !strings.Contains(fmt.Sprint(err), fault) {
			t.Errorf("%q is missing from %v", fault, err)
		}
	}
}

func makeClusterIP(service *corev1.Service) {
	service.Spec = corev1.ServiceSpec{Ports: service.Spec.Ports}
}

func TestWhatDependsOnTheClusterOnlyWarns(t *testing.T) {
	s := sharedSite(t)
	s.addService(bed.ServiceSpec{Name: "first", Priority: "n1"})
	clusterIP := s.object(bed.ServiceSpec{Priority: "n1"})
	makeClusterIP(clusterIP)
	for want, service := range map[string]*corev1.Service{
		`there is no node "nn1": did you mean "n1"?`: s.object(bed.ServiceSpec{Priority: "nn1"}),
		`no node has the label "no=such"`:            s.object(bed.ServiceSpec{Priority: "no=such"}),
		"Service first shares this VIP and has a different priority": s.object(bed.ServiceSpec{
			Priority: "n2", VIP: s.vips["first"],
		}),
		"kubeVipBalanceFailback has no effect without kubeVipBalance": s.object(bed.ServiceSpec{
			Annotations: pairs(failback, "manual"),
		}),
		"unless the Service's type is LoadBalancer": clusterIP,
	} {
		s.Eventually(func() error {
			heard, err := s.try(service.DeepCopy())
			s.Must(err)
			return bedtest.Equal(fmt.Sprintf("%q in %q", want, heard), strings.Contains(heard, want), true)
		})
	}
}

func TestTheDefaulterJudgesNodesAndKeepsAGivenValue(t *testing.T) {
	s := sharedSite(t)
	s.defaults(bed.ServiceSpec{Priority: "n3, n2"}, "n3")
	s.defaults(bed.ServiceSpec{Priority: "n3, n2", Annotations: pairs(vipHost, "mine")}, "mine")
	s.defaults(bed.ServiceSpec{Priority: "n3, n2", Annotations: pairs("kube-vip.io/ignore", "true")}, "")
	s.Must(s.nodes["n3"].SetReady(t.Context(), false))
	s.defaults(bed.ServiceSpec{Priority: "n3, n2"}, "n2")
}

func TestAStoppedWebhookBlocksNoValidWrite(t *testing.T) {
	s := ownSite(t)
	ctx := t.Context()
	s.addService(bed.ServiceSpec{Name: "old", Priority: "a b"})
	webhook := s.product(s.StartWebhook(ctx))
	// A fault from before the install does not stand in the way of another change.
	s.annotate("old", failback, "manual")
	spoil := func(svc *corev1.Service) { svc.Annotations[priority] = "a;b" }
	if err := s.UpdateService(ctx, s.namespace, "old", spoil); !apierrors.IsInvalid(err) {
		t.Errorf("a new fault in an update: %v", err)
	}
	web := s.object(bed.ServiceSpec{Priority: "n3"})
	web.Finalizers = []string{"example.com/hold"}
	s.Must(s.Client.Create(ctx, web))
	s.Must(webhook.Stop())

	s.addService(bed.ServiceSpec{Name: "new", Priority: "n3"})
	s.annotate("new", priority, "n2, n1")
	s.annotate("old", failback, "30s")
	s.Eventually(func() error {
		_, err := s.try(s.object(bed.ServiceSpec{Name: "bad", Priority: "a b"}))
		return bedtest.Equal("refused", bed.RefusedByPolicy(err), true)
	})
	if err := s.UpdateService(ctx, s.namespace, "old", spoil); !apierrors.IsInvalid(err) {
		t.Errorf("a new fault in an update, without a webhook: %v", err)
	}
	t.Run("the policy judges as the webhook does", func(t *testing.T) { checkAnnotationPolicy(t, s) })
	s.addService(bed.ServiceSpec{Name: "plain"})
	own := bed.ServiceSpec{Namespace: bed.ProductNamespace, Name: "own", Priority: "a"}.Object()
	s.Must(s.Client.Create(ctx, own))

	// kube-vip creates the Lease, and writes vipHost and the status.
	s.addPods("web", "n1")
	s.startKubeVips(bed.KubeVIPSpec{}, "n1")
	s.Eventually(func() error {
		s.Must(s.Client.Get(ctx, client.ObjectKeyFromObject(web), web))
		return bedtest.Equal("vipHost and status",
			fmt.Sprint(s.short(web.Annotations[vipHost]), " ", len(web.Status.LoadBalancer.Ingress)), "n1 1")
	})
	s.annotate("web", "kube-vip.io/loadbalancerIPs", "198.19.0.1")
	s.Must(s.UpdateService(ctx, s.namespace, "old", func(svc *corev1.Service) { delete(svc.Annotations, priority) }))
	s.Must(s.Client.Delete(ctx, web))
	s.Must(s.UpdateService(ctx, s.namespace, "web", func(svc *corev1.Service) {
		svc.Finalizers, svc.Annotations[priority] = nil, ";"
	}))
	s.Must(bedtest.Equal("deleted", apierrors.IsNotFound(s.Client.Get(ctx, client.ObjectKeyFromObject(web), web)), true))
}
