package healer

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// BenchmarkRound gives each of 1,000 nodes an HTTPS endpoint on a loopback address of its own, which needs Linux.
// The healer has its default timings.
func BenchmarkRound(b *testing.B) {
	const nodes, interval = 1000, time.Minute
	for _, silent := range []int{0, nodes / 10, nodes} {
		b.Run(fmt.Sprint("silent=", silent), func(b *testing.B) {
			s := newSite(b)
			port := s.addProbedNodes(nodes, silent)
			healer := s.newHealer(fmt.Sprintf("check-delay-after-add: 0s\n"+
				"healthcheck: {worker: [{type: NodeCondition}, {type: Endpoint, params: {port: %d}}]}", port))
			started := time.Now()
			s.Must(healer.Restart(s.ctx))
			var round time.Duration
			s.Must(bed.Until(s.ctx, 2*interval, func() error {
				metrics, err := healer.Metrics(s.ctx)
				s.Must(err)
				rounds := metrics["kube_vip_balancer_healer_round_duration_seconds"].GetMetric()[0].GetHistogram()
				round = time.Duration(rounds.GetSampleSum() * float64(time.Second))
				return bedtest.Equal("the number of rounds", rounds.GetSampleCount(), 1)
			}))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(round.Seconds(), "s/round")
			b.ReportMetric(round.Seconds()/interval.Seconds(), "round/interval")
			if silent > 0 && silent < nodes {
				allMarked := s.MetricIs(healer, float64(silent), "healer_events_total", "reason", "Evacuating")
				s.Must(bed.Until(s.ctx, 2*interval, allMarked))
				b.ReportMetric(time.Since(started).Seconds(), "s-until-all-marked")
			}
			usage, err := healer.Usage()
			s.Must(err)
			b.ReportMetric(usage.PeakMiB, "peak-MiB")
		})
	}
}

func (s *site) addProbedNodes(count, silent int) (port uint16) {
	free, err := bed.FreeAddress("127.0.0.1")
	s.Must(err)
	port = netip.MustParseAddrPort(free).Port()
	server := httptest.NewTLSServer(nil)
	server.Close() // Only its certificate is wanted.
	answering := &http.Server{
		Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ErrorLog: log.New(io.Discard, "", 0),
	}
	s.Cleanup(func() { s.Must(cluster.Client.DeleteAllOf(s.ctx, &corev1.Node{})) })

	errs := make([]error, count)
	workqueue.ParallelizeUntil(s.ctx, 8, count, func(i int) {
		address := netip.AddrFrom4([4]byte{127, 6, byte(i / 250), byte(i%250 + 1)})
		listener, err := net.Listen("tcp", netip.AddrPortFrom(address, port).String())
		errs[i] = err
		if err != nil {
			return
		}
		s.Cleanup(func() { _ = listener.Close() })
		// The silent nodes are spread evenly. They accept a connection and never speak.
		if i*silent%count >= silent {
			go func() { _ = answering.Serve(tls.NewListener(listener, server.TLS)) }()
		}
		meta := metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}
		errs[i] = cluster.Client.Create(s.ctx, &corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.String()}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}})
	})
	s.Must(errors.Join(errs...))
	return port
}
