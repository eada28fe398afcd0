package integration

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

const require = "kubeVipBalanceRequire"

// policy returns one whose spec is written in YAML, with the site's short node names.
func (s *site) policy(name, spec string) *v1alpha1.VIPPolicy {
	s.Helper()
	policy := &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: name + s.suffix}}
	policy.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("VIPPolicy"))
	s.Must(yaml.UnmarshalStrict([]byte(s.name(spec)), &policy.Spec))
	return policy
}

// ownPolicy matches the site's namespace, and the one that otherNamespace adds.
func (s *site) ownPolicy(name, spec string) *v1alpha1.VIPPolicy {
	s.Helper()
	policy := s.policy(name, spec)
	policy.Spec.Match.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{s.namespace, "z-" + s.namespace},
	}}}
	return policy
}

func (s *site) addPolicy(name, spec string) *v1alpha1.VIPPolicy {
	s.Helper()
	policy := s.ownPolicy(name, spec)
	s.Must(s.Client.Create(s.Context(), policy))
	return policy
}

func (s *site) fileOf(object any) string {
	text, err := yaml.Marshal(object)
	s.Must(err)
	return s.File(string(text))
}

// runOnFile keeps the file's path from being taken for a node's name.
func (s *site) runOnFile(line string, object any, status int, phrases ...string) *command {
	s.Helper()
	return s.start(line, s.fileOf(object)).ends(status, phrases...)
}

func (s *site) policyCounts(policy *v1alpha1.VIPPolicy, want string) {
	s.Helper()
	s.Eventually(func() error {
		err := s.Client.Get(s.Context(), client.ObjectKeyFromObject(policy), policy)
		got := fmt.Sprint(policy.Status.Services, " Services, ", policy.Status.WithoutNode, " without a node")
		return errors.Join(err, bedtest.Equal("the policy's status", got, want))
	})
}

// unplacedOn starts Services without annotations, whose VIPs kube-vip puts on one node.
func (s *scenario) unplacedOn(spec bed.KubeVIPSpec, node string, services ...string) {
	s.Helper()
	s.kubeVip(spec, node)
	s.addPods("web", allNodes...)
	for _, name := range services {
		s.addService(bed.ServiceSpec{Name: name, App: "web"})
		s.Eventually(s.isOn(name, node))
		s.hasStatus(name)
	}
	s.kubeVip(spec, slices.DeleteFunc(slices.Clone(allNodes), func(other string) bool { return other == node })...)
}

const onlyN2AndN3 = `allowedNodes: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2, n3]}]}`

func spreadsAsPlanned(spec bed.KubeVIPSpec) func(*scenario) {
	return func(s *scenario) {
		services := []string{"a", "b", "c", "d", "e", "f"}
		s.unplacedOn(spec, "n1", services...)
		s.reports("status"+s.in, "left to kube-vip: 6.")
		policy := s.ownPolicy("even", "{spread: "+s.namespace+"}")
		var plan struct {
			Changes []struct{ Service, Outcome, To string }
		}
		s.runOnFile("plan -o json -f", policy, 0).decode(&plan)
		s.Must(bedtest.Equal("changes", len(plan.Changes), 6), s.Client.Create(s.Context(), policy))
		var holders []string
		for _, change := range plan.Changes {
			s.Eventually(s.isOn(change.Service, change.To))
			holders = append(holders, change.To+" "+change.Outcome)
		}
		slices.Sort(holders)
		s.Must(bedtest.Equal("the plan", strings.Join(holders, ", "),
			"n1 Adopted, n1 Adopted, n2 Moves, n2 Moves, n3 Moves, n3 Moves"))
		for _, change := range plan.Changes {
			s.Must(bedtest.Equal("the path of "+change.Service, s.short(s.segment.Path(s.vips[change.Service])...),
				strings.TrimSuffix("n1 "+change.To, " n1")))
		}
		s.policyCounts(policy, "6 Services, 0 without a node")
		s.run("explain a"+s.in, 0, "Priority: * (default)", "(VIPPolicy even)")
	}
}

func keepsOffForbiddenNodes(spec bed.KubeVIPSpec) func(*scenario) {
	return func(s *scenario) {
		s.unplacedOn(spec, "n1", "web")
		s.runOnFile("plan -f", s.ownPolicy("none", "allowedNodes: {matchLabels: {vlan: none}}"), 1, "LosesNode n1 -")
		policy := s.addPolicy("vlan", "priority: n1, n3, n2\nfailback: 1s\n"+onlyN2AndN3)
		s.Eventually(s.isOn("web", "n3"))
		if s.agents["n1"] != nil {
			a := s.awaitAnnouncer(v1alpha1.Agent, "web", "n3")
			s.Must(bedtest.Equal("the time on no node", a.Status.TotalOnNoNode.Duration, 0))
		}
		s.reports("explain web"+s.in, "Holder: n3", "n1 NotAllowed the hard rule", "(VIPPolicy vlan) forbids it")
		s.run("drain n2 n3 --vips-only", 1, "has nowhere to go", "NotAllowed", "Nothing was changed")
		s.run("move web n1"+s.in, 1, "forbids it", "Nothing was changed")

		holders := s.watchHolders("web")
		s.setReady("web-n2", false)
		s.setReady("web-n3", false)
		s.getsEvent("web", "NoAllowedNode", "stays down")
		s.MetricBecomes(s.balancer, 1, "vip_no_allowed_node", "namespace", s.namespace)
		s.Eventually(s.isOn("web", ""))
		holdersWhileDown := s.watchHolders("web")
		s.policyCounts(policy, "1 Services, 1 without a node")
		// The balancer counts the time from when it learns of the gap, which is later than the wire shows it.
		s.reports("history web"+s.in, "Gap", "so far")
		s.Throughout(calm, s.isOn("web", ""))
		s.Must(bedtest.Equal("holders", holdersWhileDown(), "[]"))
		s.setReady("web-n2", true)
		s.Eventually(s.isOn("web", "n2"))
		s.Must(bedtest.Equal("n1 among "+holders(), strings.Contains(holders(), "n1"), false))
		s.MetricBecomes(s.balancer, 0, "vip_no_allowed_node", "namespace", s.namespace)
		s.Eventually(func() error {
			down := s.Metric(s.balancer, "vip_unheld_seconds_total", "namespace", s.namespace)
			return bedtest.Equal(fmt.Sprint("the time on no node, ", down, ", covers the wait"), down >= calm.Seconds(), true)
		})
		s.Eventually(func() error {
			return bedtest.Equal("gaps in the histogram", s.LacksMetric(s.balancer, "vip_unheld_duration_seconds",
				"namespace", s.namespace)() != nil, true)
		})
	}
}

var vipPoliciesWithAgents = scenarios{
	"a policy spreads as plan says":                       spreadsAsPlanned(bed.KubeVIPSpec{}),
	"a policy spreads a stock kube-vip as plan says":      spreadsAsPlanned(stock),
	"a hard rule keeps a VIP off a node":                  keepsOffForbiddenNodes(bed.KubeVIPSpec{}),
	"a hard rule keeps a VIP off a stock kube-vip's node": keepsOffForbiddenNodes(stock),
	"a policy spreads across namespaces, and its deletion moves nothing": func(s *scenario) {
		class := "class-" + s.namespace
		s.kubeVip(ofClass(class))
		other, policy := s.otherNamespace(), s.addPolicy("even", "{failback: immediate, spread: "+s.namespace+"}")
		for _, in := range []*site{s.site, other} {
			in.addPods("web", "n1", "n2")
			in.addService(bed.ServiceSpec{Name: in.namespace, App: "web", Class: class})
		}
		holders := func() string {
			return s.short(slices.Concat(s.segment.Holders(s.vips[s.namespace]), s.segment.Holders(s.vips[other.namespace]))...)
		}
		s.Eventually(func() error {
			one, oneErr := s.LeaseHolder(s.Context(), s.namespace, s.namespace)
			two, twoErr := s.LeaseHolder(s.Context(), other.namespace, other.namespace)
			return errors.Join(oneErr, twoErr, bedtest.Equal("holders", holders(), s.short(one, two)),
				bedtest.Equal("one node has both", one == two, false))
		})
		before := holders()
		s.Must(s.Client.Delete(s.Context(), policy))
		s.reports("status"+s.in, "Unmanaged")
		s.Throughout(calm, func() error { return bedtest.Equal("holders", holders(), before) })
	},
	"a Service narrows a policy, and is fenced even if it is left alone": func(s *scenario) {
		s.unplacedOn(bed.KubeVIPSpec{}, "n1", "web")
		s.addPolicy("vlan", "priority: n3\n"+onlyN2AndN3)
		s.annotate("web", require, s.name("kubernetes.io/hostname != n3"))
		s.announcedBy(v1alpha1.Agent, "web", "n2")
		s.edit("web", func(service *corev1.Service) {
			service.Spec.ExternalTrafficPolicy, service.Spec.HealthCheckNodePort = corev1.ServiceExternalTrafficPolicyCluster, 0
			service.Annotations["kube-vip.io/leaseName"] = "elsewhere/lease"
		})
		s.Eventually(func() error {
			a, err := s.Assignment(s.Context(), s.vips["web"])
			return errors.Join(err, bedtest.Equal("it is kube-vip's", a.Spec.AnnouncedBy, v1alpha1.KubeVip),
				bedtest.Equal("n1 is fenced", a.Spec.AllowedNodes.Excludes(s.name("n1")), true))
		})
	},
	"a node that becomes allowed takes a VIP that had none": func(s *scenario) {
		s.unplacedOn(bed.KubeVIPSpec{}, "n1", "web")
		s.annotate("web", require, s.name("kubernetes.io/hostname = n2"))
		s.announcedBy(v1alpha1.Agent, "web", "n2")
		s.setReady("web-n2", false)
		s.Eventually(s.isOn("web", ""))
		s.annotate("web", require, s.name("kubernetes.io/hostname in (n2, n3)"))
		s.announcedBy(v1alpha1.Agent, "web", "n3")
	},
	// A kube-vip that loses its pod while its claim is on the way holds the Lease without knowing, and never releases it.
	"no agent answers for a VIP without pods whose Lease was not released": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.agentWeb()
		s.kubeVips["n3"].Kill()
		s.Must(s.segment.Interface(s.name("n3")).Remove(netip.MustParseAddr(s.vips["web"])))
		for _, node := range allNodes {
			s.setReady("web-"+node, false)
		}
		s.Eventually(s.isOn("web", ""))
		s.Throughout(calm, s.isOn("web", ""))
	},
	"a rule fences a stock leader although no agent can move the VIP": func(s *scenario) {
		s.unplacedOn(stock, "n1", "web")
		s.annotate("web", "kube-vip.io/serviceInterface", "auto")
		s.addPolicy("vlan", onlyN2AndN3)
		s.Eventually(s.isOn("web", ""))
	},
	"plan and the metrics tell of a left-alone VIP that a rule fences": func(s *scenario) {
		s.unplacedOn(bed.KubeVIPSpec{}, "n1", "web")
		var addresses []string
		for range snapshot.MaxAddresses {
			addresses = append(addresses, newAddress())
		}
		s.annotate("web", "kube-vip.io/loadbalancerIPs", strings.Join(append(addresses, s.vips["web"]), ","))
		s.runOnFile("plan -f", s.ownPolicy("vlan", onlyN2AndN3), 1, "LosesNode n1 -")
		s.addPolicy("vlan", onlyN2AndN3)
		s.MetricBecomes(s.balancer, 1, "vip_no_allowed_node", "namespace", s.namespace)
	},
}

var vipPoliciesWithoutAgents = scenarios{
	"a policy spreads as plan says":         spreadsAsPlanned(bed.KubeVIPSpec{}),
	"the gate alone keeps a VIP off a node": keepsOffForbiddenNodes(bed.KubeVIPSpec{}),
	"a policy is refused in an annotation's words": func(s *scenario) {
		s.Eventually(func() error {
			err := s.Client.Create(s.Context(), s.policy("bad", `{priority: "a b", failback: "30"}`), client.DryRunAll)
			for _, want := range []string{"spec.priority", "separate entries with commas", "a delay with its unit"} {
				if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), want) {
					return fmt.Errorf("got %w, want %q", err, want)
				}
			}
			return nil
		})
		s.runOnFile("plan -f", s.policy("bad", `{priority: "a b"}`), 1, "separate entries with commas")
	},
	"plan lays a Service's manifest over the stored one": func(s *scenario) {
		s.kubeVip(bed.KubeVIPSpec{})
		s.web()
		edited := s.object(bed.ServiceSpec{VIP: s.vips["web"], Priority: "n2"})
		edited.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Service"))
		s.runOnFile("plan -f", edited, 0, "web "+s.vips["web"]+" Moves n3 n2", "Would move: 1.")

		// What an earlier apply has set goes with it, and what was set by hand stays.
		bare := edited.DeepCopy()
		delete(bare.Annotations, "kubeVipBalancePriority")
		s.runOnFile("plan -f", bare, 0, "Would move: 0.")
		s.annotate("web", corev1.LastAppliedConfigAnnotation, `{"metadata":{"annotations":{"kubeVipBalancePriority":""}}}`)
		s.runOnFile("plan -f", bare, 0, "Abandoned")

		edited.Name, edited.Annotations["kube-vip.io/loadbalancerIPs"] = "new", newAddress()
		s.runOnFile("plan -f", edited, 0, "Created - n2", "Would move: 0.")
		s.Must(s.isOn("web", "n3")())
	},
}
