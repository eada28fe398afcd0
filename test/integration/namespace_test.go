package integration

import (
	"os"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// The bed runs no controller to gather these into the roles that they are named for.
var builtInRoles = map[string][]string{
	"view":  {"system:aggregate-to-view"},
	"edit":  {"system:aggregate-to-view", "system:aggregate-to-edit"},
	"admin": {"system:aggregate-to-view", "system:aggregate-to-edit", "system:aggregate-to-admin"},
}

// as returns the flags of a user who has a built-in role in the site's namespace, and no other right.
func (s *site) as(role string) string {
	s.Helper()
	for _, part := range builtInRoles[role] {
		s.bind(role, rbacv1.RoleRef{Kind: "ClusterRole", Name: part})
	}
	return " -n " + s.namespace + " --as " + role
}

func (s *site) bind(user string, role rbacv1.RoleRef) {
	s.Helper()
	s.Must(s.Client.Create(s.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, GenerateName: user},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}, RoleRef: role,
	}))
}

func (c *command) omits(phrases ...string) {
	c.site.Helper()
	for _, phrase := range phrases {
		c.site.Must(bedtest.Equal(phrase+" in "+c.text(), strings.Contains(c.text(), phrase), false))
	}
}

func TestANamespacesUsersSeeTheirOwnVIPs(t *testing.T) {
	s := sharedSite(t)
	admin, edit, view := s.as("admin"), s.as("edit"), s.as("view")
	s.web(failback, "manual")
	all := func(command string, phrases ...string) {
		t.Helper()
		for _, user := range []string{admin, edit, view} {
			s.reports(command+user, phrases...)
		}
	}
	all("status", "web "+s.vips["web"]+" n3 n3 Placed", "kubectl -n "+s.namespace+" events --for service/NAME")
	s.run("status"+admin, 0, "not Nodes, kube-vip's pods or the balancer").omits("No VIP will be moved", "KubeVip")
	s.run("status"+view, 0, "not its Leases, Nodes,")
	watch := s.start("status --watch" + admin)
	watch.soonSays("n3 n3 Placed")

	s.failPod("web", "n3")
	s.settlesOn("web", "n2")
	all("status", "n2 n2 Fallback", "n3 is passed over: the Service has no ready pod there")
	watch.soonSays("n2 n2 Fallback Failover from n3 (NoReadyEndpoint)")
	s.run("explain web"+admin, 0, "Holder: n2", "1 n2 Chosen", "n3 NoReadyEndpoint", "--for service/web").omits("Next:")
	s.run("explain "+s.namespace+"/web --as admin", 0, "Holder: n2")

	s.setReady("web-n3", true)
	all("status", "n2 - Unknown", "is on n2 and not on n3")
	s.run("explain web"+view, 0, "is on n2 and not on n3").omits("Chosen")
	s.run("failback web -n "+s.namespace, 0)
	watch.soonSays("n3 Moving")
	s.Must(watch.cmd.Process.Signal(os.Interrupt))
	watch.ends(0)

	for _, node := range allNodes {
		s.setReady("web-"+node, false)
	}
	s.reports("status"+admin, "- - Unheld", "has no ready pod")
	s.reports("status"+view, "- - Unknown", "has no ready pod")

	watch = s.start("status --watch" + view)
	watch.soonSays("Unknown")
	s.Must(s.Clientset.CoreV1().Services(s.namespace).Delete(t.Context(), "web", metav1.DeleteOptions{}))
	watch.soonSays("web (gone)", "has a VIP from kube-vip.")
	s.Must(watch.cmd.Process.Signal(os.Interrupt))
	watch.ends(0).omits("Try -A")
}

func TestANamespacesUsersAreToldWhatCannotBeKnown(t *testing.T) {
	s := sharedSite(t)
	admin := s.as("admin")
	s.addPods("web", "n1")
	for name, priority := range map[string]string{"label": "site=" + s.namespace, "named": "n1, site=x", "plain": ""} {
		s.addService(bed.ServiceSpec{Name: name, App: "web", Priority: priority})
	}
	s.addService(bed.ServiceSpec{Name: "spread", App: "web", Priority: "*", Annotations: pairs(spread, "edge")})
	s.addService(bed.ServiceSpec{Name: "tcp", App: "web", Priority: "n1"})
	s.addService(bed.ServiceSpec{Name: "udp", App: "web", VIP: s.vips["tcp"]})
	s.addService(bed.ServiceSpec{Name: "class", App: "web", Priority: "n1", Class: "example.com/other"})
	row := func(name, rest string) string { return name + " " + s.vips[name] + " " + rest }
	s.reports("status"+admin, row("label", "n1 - Unknown"), "labels are hidden", row("named", "n1 n1 Placed"),
		row("spread", "n1 - Unknown"), row("plain", "n1 - Unmanaged"), row("tcp", "n1 n1 Placed"),
		row("udp", "n1 n1 Placed"), row("class", "- - Unknown"))

	s.Must(s.Client.Create(t.Context(), &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "services"},
		Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"list", "watch"}},
		},
	}))
	s.bind("few", rbacv1.RoleRef{Kind: "Role", Name: "services"})
	s.reports("status --as few -n "+s.namespace, row("named", "n1 n1 Placed"), "not its Pods, Leases, EndpointSlices,")

	s.run("status -A"+admin, 2, "at the cluster scope")
	s.run("status --by-node"+admin, 2, "at the cluster scope")
	s.run("explain named --without-node n1"+admin, 2, "at the cluster scope")
	s.run("drain n1"+admin, 2, "at the cluster scope")
	s.run("status --as admin -n kube-public", 2, `cannot list resource "services"`, `in the namespace "kube-public"`)
}

var namespacesWithAgents = scenarios{
	"a namespace's administrator under a global election": func(s *scenario) {
		admin := s.as("admin")
		s.kubeVip(stock)
		s.addWeb()
		s.answeredBy("web", "n3")
		s.reports("status"+admin, "n3 n3 Placed")
		s.setReady("web-n3", false)
		s.answeredBy("web", "n2")
		s.reports("status"+admin, "n2 n2 Fallback")
	},
	"a namespace's administrator with a shared address": func(s *scenario) {
		admin := s.as("admin")
		s.kubeVip(bed.KubeVIPSpec{})
		s.addWeb()
		s.answeredBy("web", "n3")
		s.addUDP()
		s.hasStatus("xdns")
		s.setReady("web-n3", false)
		s.answeredBy("web", "n2")
		s.reports("status"+admin, "xdns "+s.vips["web"]+" n2 n2 Fallback", "web "+s.vips["web"]+" n2 n2 Fallback")
	},
}

func TestCordonReadsNothingButNodes(t *testing.T) {
	s := sharedSite(t)
	user := metav1.ObjectMeta{Name: "nodes-only-" + s.namespace}
	s.Must(
		s.Client.Create(s.Context(), &rbacv1.ClusterRole{ObjectMeta: user, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get", "list", "watch", "patch"}},
		}}),
		s.Client.Create(s.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: user, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user.Name}},
		}),
	)
	s.reports("cordon n3 --as "+user.Name, "n3 is cordoned")
	s.run("uncordon n3 --as "+user.Name, 0, "is uncordoned")
}
