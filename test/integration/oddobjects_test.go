package integration

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// oddSite has the VIPs "web", which nothing may harm, and "odd", whose assignment the test spoils.
type oddSite struct {
	*agentSite
	values  oddValues
	schemas map[string]apiextensionsv1.JSONSchemaProps
}

// The objects are stored as 0.2.0 would have let them in, which includes all that the CRDs accept now.
func TestWhateverTheCRDsAcceptIsReadAndHarmsNoOtherVIP(t *testing.T) {
	ctx := t.Context()
	s := &oddSite{agentSite: newAgentSite(t, ownBed(t), allNodes...)}
	schemas, err := bed.Schemas()
	s.Must(err, s.DropValidationRules(ctx))
	balancer := s.product(s.StartBalancer(ctx))
	s.agentWeb()
	// Its history would be empty if n3 happened to win the first election.
	s.annotate("web", priority, s.name("n2"))
	s.announcedBy(v1alpha1.Agent, "web", "n2")
	s.annotate("web", priority, s.name("n3, n2, n1"))
	s.addPods("odd", allNodes...)
	s.addService(bed.ServiceSpec{Name: "odd", Priority: "n3, n2, n1"})
	web := s.announcedBy(v1alpha1.Agent, "web", "n3")
	s.announcedBy(v1alpha1.Agent, "odd", "n3")
	s.schemas, s.values = schemas, oddValues{rand.New(rand.NewPCG(1, 1)), []string{
		s.name("n1"), s.name("n2"), s.name("n3"), s.vips["web"], s.namespace, web.Spec.Links[0].Addresses[0], "eth0",
	}}
	changesOfWeb := len(s.segment.History(s.vips["web"]))

	t.Log("New objects, while the balancer and the agents watch.")
	const objects = 40
	for i := range objects {
		s.addOddPolicy(fmt.Sprint("odd-", i))
		s.addOddAssignment(fmt.Sprint("198.19.0.", i+1), i%4 > 0)
	}
	s.Must(s.RestoreValidationRules(ctx))
	s.Eventually(s.hasJudgedEveryPolicy)
	s.Eventually(s.hasOnlyTwoAssignments)

	t.Log("An odd status in the assignment of a working VIP is repaired, or can at least be written back.")
	for range objects {
		s.untilAccepted(func() error {
			return s.patchOdd("status", s.values.of(schemas["VIPAssignment"].Properties["status"]))
		})
		s.Eventually(s.canWriteOddBack)
	}

	t.Log("Each part starts on objects that nothing has repaired, and names them.")
	s.run("history -A", 0, "web")
	s.Must(bedtest.Equal("changes of web", len(s.segment.History(s.vips["web"])), changesOfWeb))
	s.Must(balancer.Stop(), s.patchOdd("status", map[string]any{"totalOnNoNode": "soon"}),
		s.patchOdd("spec", map[string]any{
			"epoch": math.MaxInt64, "manualMove": map[string]any{"node": s.name("n3"), "until": "2999-01-01T00:00:00Z"},
		}))
	for _, line := range []string{"status -A", "explain web -n " + s.namespace, "history -A", "doctor"} {
		s.reports(line, "VIPAssignment "+s.vips["odd"]+" has a fault", "status.totalOnNoNode")
	}
	s.logsTheFault(s.product(s.StartWebhook(ctx)))
	s.logsTheFault(s.startConsulSync())
	// The balancer comes last, since it repairs the fault.
	s.Must(balancer.Restart(ctx))
	s.logsTheFault(balancer)
	s.Eventually(s.canWriteOddBack)
	odd := s.announcedBy(v1alpha1.Agent, "odd", "n3")
	s.Must(bedtest.Equal("the move's end", odd.Spec.ManualMove.Until.UTC().Format(time.DateOnly), "2999-01-01"))

	t.Log("Both VIPs still fail over, one of them from the largest epoch.")
	for _, service := range []string{"web", "odd"} {
		s.setReady(service+"-n3", false)
		s.announcedBy(v1alpha1.Agent, service, "n2")
	}
}

func (s *oddSite) logsTheFault(part *bed.Product) {
	s.Helper()
	s.Eventually(func() error {
		return bedtest.Equal(part.LogPath+" names the fault", strings.Contains(part.Logs(), `\"soon\" cannot be read`), true)
	})
}

// startConsulSync stands for the companions, which all read the cluster through the snapshot. Its Consul refuses all.
func (s *oddSite) startConsulSync() *bed.Product {
	consul := httptest.NewServer(http.NotFoundHandler())
	s.Cleanup(consul.Close)
	installed, err := s.InstallCompanion(s.Context(), "consul-sync")
	s.Must(err)
	sync := s.product(installed.New([]string{"CONSUL_HTTP_ADDR=" + consul.URL}))
	s.Must(sync.Start())
	return sync
}

func (s *oddSite) untilAccepted(write func() error) {
	s.Helper()
	const attempts = 200
	err := write()
	for i := 1; i < attempts && (apierrors.IsInvalid(err) || apierrors.IsConflict(err)); i++ {
		err = write()
	}
	s.Must(err)
}

// addOddPolicy adds one that, if it is valid, matches no VIP. A valid policy may move those that it matches.
func (s *oddSite) addOddPolicy(name string) {
	s.Helper()
	schema := s.schemas["VIPPolicy"]
	var policy *unstructured.Unstructured
	s.untilAccepted(func() error {
		policy = rawObject("VIPPolicy", name, map[string]any{"spec": s.values.of(schema.Properties["spec"])})
		addresses := oneOf(s.values.Rand, [][]any{{}, {"203.0.113.0/24"}, {oneOf(s.values.Rand, oddTexts)}})
		s.Must(unstructured.SetNestedSlice(policy.Object, addresses, "spec", "match", "addresses"))
		return s.Client.Create(s.Context(), policy)
	})
	s.untilAccepted(func() error {
		status := rawObject("VIPPolicy", name, map[string]any{"status": s.values.of(schema.Properties["status"])})
		return s.Client.Status().Patch(s.Context(), status, client.Merge)
	})
}

func (s *oddSite) addOddAssignment(name string, isNamedAfterItsAddress bool) {
	s.Helper()
	s.untilAccepted(func() error {
		fields := s.values.object(s.schemas["VIPAssignment"])
		spec := fields["spec"].(map[string]any)
		if isNamedAfterItsAddress {
			spec["addresses"] = append([]any{name}, spec["addresses"].([]any)...)
		}
		spec["announcedBy"] = oneOf(s.values.Rand, []any{"Agent", spec["announcedBy"]})
		return s.Client.Create(s.Context(), rawObject("VIPAssignment", name, fields))
	})
}

func (s *oddSite) patchOdd(field string, value any) error {
	patch := rawObject("VIPAssignment", s.vips["odd"], map[string]any{field: value})
	return s.Client.Patch(s.Context(), patch, client.Merge)
}

func (s *oddSite) canWriteOddBack() error {
	odd, err := s.Assignment(s.Context(), s.vips["odd"])
	if err != nil || len(odd.Faults) > 0 {
		return errors.Join(err, fmt.Errorf("faults: %v", odd.Faults))
	}
	return s.Client.Update(s.Context(), odd, client.DryRunAll)
}

func (s *oddSite) hasJudgedEveryPolicy() error {
	var list v1alpha1.VIPPolicyList
	s.Must(s.Client.List(s.Context(), &list))
	for _, policy := range list.Items {
		valid := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionValid)
		if valid == nil || valid.Reason != "Parsed" && valid.Reason != "Invalid" || policy.Status.Services != 0 {
			return fmt.Errorf("the status of %s is %+v", policy.Name, policy.Status)
		}
	}
	return nil
}

func (s *oddSite) hasOnlyTwoAssignments() error {
	var list v1alpha1.VIPAssignmentList
	s.Must(s.Client.List(s.Context(), &list))
	if len(list.Items) != 2 {
		return fmt.Errorf("%d assignments are left, the last being %+v", len(list.Items), list.Items[len(list.Items)-1])
	}
	return nil
}
