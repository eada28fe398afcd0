package consul

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/syncs"
)

// replica is a sync with a path of its own to Consul.
type replica struct {
	*syncs.Sync
	// cut drops every request, and readOnly those that write.
	cut, readOnly atomic.Bool
}

func (s *site) startReplica() *replica {
	r := &replica{}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.consul.Address})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	path := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		writes := bytes.Contains(body, []byte(`"Service"`))
		if r.cut.Load() || r.readOnly.Load() && writes {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, request)
	}))
	s.Cleanup(path.Close)
	r.Sync = s.consul.SyncWith([]string{"CONSUL_HTTP_ADDR=" + path.URL}, "--leader-elect").Run()
	// A kill would leave the Lease to run out before the next test could have it.
	s.Cleanup(func() { s.Must(r.Stop()) })
	return r
}

// newPair does not run in parallel with other tests, because all elected syncs have the same Lease.
func newPair(t *testing.T) (s *site, leader, standby *replica) {
	s = &site{Site: syncs.NewSite(t)}
	s.consul = s.StartConsul()
	s.StartPod(s.Pod("web", keys{"SERVICE_8080_NAME": "web"}), "192.0.2.1")
	leader = s.startReplica()
	s.expect("web", "192.0.2.1:8080 passing")
	return s, leader, s.startReplica()
}

func TestALeaderThatCannotReachConsulHandsOverToAStandbyThatCan(t *testing.T) {
	s, leader, standby := newPair(t)
	leader.cut.Store(true)
	s.RemovePod("web")
	s.expect("web")
	s.MetricBecomes(standby.Product, 1, "sync_connected")

	// The former leader is a standby now, without a restart.
	leader.cut.Store(false)
	s.Must(standby.Stop())
	s.settle()
}

func TestALeaderWhoseWritesAloneAreLostHandsOverToo(t *testing.T) {
	s, leader, _ := newPair(t)
	leader.readOnly.Store(true)
	s.RemovePod("web")
	s.expect("web")
}

func TestAnOutageForAllReplicasRestartsNoneAndLosesNothing(t *testing.T) {
	s, leader, standby := newPair(t)
	leader.cut.Store(true)
	standby.cut.Store(true)
	s.RemovePod("web")
	s.StartPod(s.Pod("new", keys{"SERVICE_8080_NAME": "web"}), "192.0.2.2")
	standby.AwaitLog("Cannot take over")
	s.Eventually(func() error {
		if s.Metric(leader.Product, "sync_failures_total") < 5 {
			return errors.New("the leader has not tried five times")
		}
		return nil
	})
	s.Must(
		bedtest.Equal("the standby's attempts as leader", s.Metric(standby.Product, "sync_failures_total"), 0),
		leader.Probe(s.Context(), "/readyz"), standby.Probe(s.Context(), "/readyz"),
	)

	standby.cut.Store(false)
	s.expect("web", "192.0.2.2:8080 passing")
}

func TestAStandbyWithoutTheRightToTheNodeDoesNotOfferToTakeOver(t *testing.T) {
	for name, nodeExists := range map[string]bool{"to create it": false, "to read it": true} {
		t.Run(name, func(t *testing.T) {
			s := &site{Site: syncs.NewSite(t)}
			s.consul = s.StartConsul(fmt.Sprintf(
				`primary_datacenter="dc1" acl { enabled=true default_policy="deny" tokens { master=%q } }`, syncs.AdminToken))
			if nodeExists {
				s.register(syncs.ConsulNode, "web-1", "web", "192.0.2.50", nil)
			}
			leader := s.startReplica()
			leader.AwaitLog("Out of step")
			standby := s.startReplica()
			standby.AwaitLog("Cannot take over")
			s.Must(bedtest.Equal("the standby's attempts as leader", s.Metric(standby.Product, "sync_failures_total"), 0))
		})
	}
}

func TestAStandbyTakesOverToCreateTheNode(t *testing.T) {
	s, leader, standby := newPair(t)
	leader.cut.Store(true)
	_, err := s.consul.Client.Catalog().Deregister(&api.CatalogDeregistration{Node: syncs.ConsulNode}, nil)
	s.Must(err)
	s.MetricBecomes(standby.Product, 1, "sync_connected")
	s.expect("web", "192.0.2.1:8080 passing")
}
