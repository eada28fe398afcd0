package integration

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestPlanLeavesOutWhatHappensWhileItRuns(t *testing.T) {
	s := sharedSite(t)
	s.web()
	s.addService(bed.ServiceSpec{Name: "other", App: "web", Priority: "n1"})
	s.settlesOn("other", "n1")

	// plan reads the stored Service between its two looks at the cluster.
	optOut := sync.OnceFunc(func() {
		s.optOut("other")
		s.Throughout(time.Second, s.isOn("other", "n1"))
	})
	config := *s.Config
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/services/web") {
				optOut()
			}
			return next.RoundTrip(request)
		})
	})
	live, err := inspect.Follow(t.Context(), &config, "")
	s.Must(err)
	plan, err := live.Plan(t.Context(), []client.Object{s.object(bed.ServiceSpec{VIP: s.vips["web"], Priority: "n2"})})
	s.Must(err)
	var changed []string
	for _, change := range plan.Changes {
		if change.Namespace == s.namespace {
			changed = append(changed, change.Service)
		}
	}
	s.Must(bedtest.Differs([]string{"web"}, changed))
}
