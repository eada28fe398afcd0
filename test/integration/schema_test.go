package integration

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

func rawObject(kind, name string, fields map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	object.SetName(name)
	return object
}

// rawPolicy keeps the empty lists and the nulls, which the Go types would leave out.
func (s *site) rawPolicy(name, spec string) *unstructured.Unstructured {
	s.Helper()
	var fields map[string]any
	s.Must(yaml.Unmarshal([]byte("spec: "+spec), &fields))
	return rawObject("VIPPolicy", name, fields)
}

const (
	someLabel = `{matchLabels: {a: b}}`
	// noVIP keeps a hard rule from being refused for what it would do to other tests' VIPs.
	noVIP = `match: {addresses: [203.0.113.1]}`
)

// policiesByCure has specs under words of their cure. The valid ones are under "".
var policiesByCure = map[string][]string{
	"leave it out": {
		`{match: {addresses: []}}`, `{match: {addresses: null}}`, `{match: {}}`, `{match: null}`,
		`{match: {addresses: null, serviceSelector: ` + someLabel + `}}`,
		`{match: {addresses: [10.0.0.1], namespaceSelector: null}}`,
		`{match: {addresses: [10.0.0.1], serviceSelector: null}}`,
		`{match: {namespaceSelector: {}}}`, `{match: {namespaceSelector: {matchLabels: null}}}`,
		`{match: {serviceSelector: {matchLabels: {}, matchExpressions: []}}}`,
		`{allowedNodes: null}`, `{allowedNodes: {matchLabels: {}}}`,
	},
	"is empty: write": {`{match: {serviceSelector: {matchLabels: {a: null}}}}`},
	"the operator Exists": {
		`{match: {serviceSelector: {matchExpressions: [{key: a, operator: NotIn, values: [""]}]}}}`,
		`{match: {namespaceSelector: {matchExpressions: [{key: a, operator: NotIn, values: [""]}]}}}`,
		`{allowedNodes: {matchLabels: {a: b, vlan: ""}}}`,
		`{allowedNodes: {matchExpressions: [{key: a, operator: In, values: [""]}]}}`,
	},
	"": {
		`{}`, `{` + noVIP + `, allowedNodes: {matchLabels: {node-role.kubernetes.io/control-plane: ""}}}`,
		`{` + noVIP + `, allowedNodes: {matchLabels: {a: b}, matchExpressions: []}}`,
		`{match: {serviceSelector: {matchLabels: {a: ""}}}, priority: "", failback: null}`,
		`{weight: 1, priority: a, failback: 1s, spread: a, allowedNodes: ` + someLabel + `, match: {addresses: ` +
			`[10.0.0.1], serviceSelector: ` + someLabel + `, namespaceSelector: ` + someLabel + `}}`,
	},
}

func hasVerdict(what string, err error, cure string) error {
	if cure == "" && err == nil || cure != "" && apierrors.IsInvalid(err) && strings.Contains(err.Error(), cure) {
		return nil
	}
	return errors.Join(fmt.Errorf("%s: want the cure %q", what, cure), err)
}

func (s *site) refusesBlanks() {
	s.Helper()
	for cure, specs := range policiesByCure {
		for _, spec := range specs {
			err := s.Client.Create(s.Context(), s.rawPolicy("trial", spec), client.DryRunAll)
			if err := hasVerdict(spec, err, cure); err != nil {
				s.Error(err)
			}
		}
	}
}

func TestTheWebhookAndLintRefuseBlanksInAPolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t, common.Bed)
	s.refusesBlanks()
	for cure, specs := range policiesByCure {
		status := 1
		if cure == "" {
			status = 0
		}
		for _, spec := range specs {
			s.runOnFile("lint", s.rawPolicy("trial", spec), status, cure)
		}
	}
}

func TestAHardRuleThatWouldLeaveAVIPNoNodeIsRefused(t *testing.T) {
	s := sharedSite(t)
	mistyped := s.ownPolicy("vlan", "allowedNodes: {matchLabels: {stie: "+s.namespace+"}}")
	s.Must(s.Client.Create(t.Context(), mistyped.DeepCopy(), client.DryRunAll))
	s.web()
	s.addPolicy("first", "allowedNodes: {matchLabels: {kubernetes.io/hostname: n3}}")
	disjoint := s.ownPolicy("second", "allowedNodes: {matchLabels: {kubernetes.io/hostname: n2}}")
	for _, policy := range []*v1alpha1.VIPPolicy{mistyped, disjoint} {
		s.Eventually(func() error {
			err := s.Client.Create(t.Context(), policy.DeepCopy(), client.DryRunAll)
			return hasVerdict(policy.Name, err, "the VIP of "+s.namespace+"/web, so it would go down")
		})
	}
	edited := s.ownPolicy("first", "allowedNodes: {matchLabels: {kubernetes.io/hostname: n2}}")
	s.Must(s.Client.Patch(t.Context(), edited, client.Merge, client.DryRunAll))
}

// An agent knows few nodes' addresses, so the holder would announce that of any other.
func TestOnlyTheBalancerMayAddAnAddressToAnAssignment(t *testing.T) {
	s := sharedSite(t)
	s.web()
	balancer, err := client.New(s.ProductConfig, client.Options{Scheme: s.Client.Scheme()})
	s.Must(err)
	addAddress := func(as client.Client) error {
		a, err := s.Assignment(t.Context(), s.vips["web"])
		if err != nil {
			return err
		}
		a.Spec.Addresses = append(a.Spec.Addresses, "203.0.113.1")
		return as.Update(t.Context(), a, client.DryRunAll)
	}
	s.Eventually(func() error { return addAddress(balancer) })
	s.Eventually(func() error {
		err := addAddress(s.Client)
		return bedtest.Equal(fmt.Sprint("a policy refuses another's edit: ", err), bed.RefusedByPolicy(err), true)
	})
}

// No webhook and no admission policy is at work here.
func TestTheCRDsRefuseByThemselvesAndWhatIsStoredDoesNoHarm(t *testing.T) {
	s, ctx := ownSite(t), t.Context()
	t.Run("blanks in a policy", func(t *testing.T) { s.forTest(t).refusesBlanks() })
	t.Run("an assignment under another name", func(t *testing.T) { s.forTest(t).refusesCopies() })
	t.Run("a server-side apply can drop a field", func(t *testing.T) { s.forTest(t).appliesWithFewerFields() })

	s.Must(s.DropValidationRules(ctx))
	const mistyped = "allowedNodes: {matchLabels: {vlna: '20'}}"
	stored := map[string]string{
		"list": "{match: {addresses: []}, " + mistyped + "}", "null": "{match: {addresses: null}, failback: 1s}",
		"selector": "{match: {namespaceSelector: {matchLabels: {}}}, failback: manual}",
		"value":    "{" + noVIP + ", allowedNodes: {matchLabels: {site: ''}}}",
	}
	for name, spec := range stored {
		s.Must(s.Client.Create(ctx, s.rawPolicy(name, spec)))
	}
	// No Service has its address, so the balancer would keep it for a while to fence that.
	copied := assignmentNamed("copy", "198.19.0.1")
	copied.Spec.Holder, copied.Spec.AnnouncedBy = s.name("n1"), v1alpha1.Agent
	meta.SetStatusCondition(&copied.Status.Conditions, metav1.Condition{Type: "Ready", Status: "True", Reason: "Any"})
	s.Must(s.Client.Create(ctx, copied), s.RestoreValidationRules(ctx))
	s.run("status -A", 0, "VIPAssignment copy has a fault")

	s.product(s.StartBalancer(ctx))
	for name := range stored {
		s.Eventually(func() error {
			var policy v1alpha1.VIPPolicy
			s.Must(s.Client.Get(ctx, client.ObjectKey{Name: name}, &policy))
			isInvalid := meta.IsStatusConditionFalse(policy.Status.Conditions, v1alpha1.ConditionValid)
			return bedtest.Equal(name+" is marked as invalid", isInvalid, true)
		})
	}
	s.startKubeVips(bed.KubeVIPSpec{}, allNodes...)
	s.web()
	s.reports("doctor", "VIPPolicy list", "it matches no Service until it is corrected: spec.match.addresses")
	s.Eventually(s.hasNoAssignment("copy"))
}

func (s *site) forTest(t *testing.T) *site {
	inner := *s
	inner.T = bedtest.T{TB: t}
	return &inner
}

// appliesWithFewerFields guards against the API server's leaving a blank behind, which the rules would refuse.
func (s *site) appliesWithFewerFields() {
	for _, spec := range []string{
		`{match: {addresses: [10.0.0.1], serviceSelector: ` + someLabel + `}, allowedNodes: ` + someLabel + `}`,
		`{match: {addresses: [10.0.0.1]}}`, `{weight: 1}`,
	} {
		configuration := client.ApplyConfigurationFromUnstructured(s.rawPolicy("applied", spec))
		s.Must(s.Client.Apply(s.Context(), configuration, client.FieldOwner("test")))
	}
	s.Must(s.Client.Delete(s.Context(), s.rawPolicy("applied", "{}")))
}

func (s *site) hasNoAssignment(name string) func() error {
	return func() error {
		_, err := s.Assignment(s.Context(), name)
		return bedtest.Equal("VIPAssignment "+name+" is gone", apierrors.IsNotFound(err), true)
	}
}

func assignmentNamed(name, address string) *v1alpha1.VIPAssignment {
	return &v1alpha1.VIPAssignment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.VIPAssignmentSpec{Addresses: []string{address}, Services: []v1alpha1.ServiceReference{}},
	}
}

func (s *site) refusesCopies() {
	for _, address := range []string{"192.0.2.1", "2001:db8::1", "fd00::", "::1", "fd00:0:a0:0:b00:c:0:d000"} {
		ip := netip.MustParseAddr(address)
		name, cure := v1alpha1.AssignmentName(ip), "must be the first of spec.addresses"
		for name, cure := range map[string]string{
			name: "", name + "-0": cure, "copy": cure, v1alpha1.AssignmentName(ip.Next()): cure,
		} {
			err := s.Client.Create(s.Context(), assignmentNamed(name, address), client.DryRunAll)
			s.Must(hasVerdict(address+" as "+name, err, cure))
		}
	}
}
