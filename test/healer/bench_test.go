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
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// BenchmarkRound gives each of 1,000 nodes an HTTPS endpoint on a loopback address of its own, which needs Linux.
// The healer has its default timings.
func BenchmarkRound(b *testing.B) {
	const nodes, interval = 1000, time.Minute
	for _, silent := range []int{0, nodes / 10, nodes} {
		b.Run(fmt.Sprint("silent=", silent), func(b *testing.B) {
			s := newSite(b)
			port := s.addProbedNodes(nodes, silent)
			healer := s.newHealer(fmt.Sprintf("check-delay-after-add: 0s\nhealthcheck: {worker: [{type: NodeCondition}, {type: Endpoint, params: {port: %d}}]}", port))
			started := time.Now()
			s.must(healer.Restart(s.ctx))
			var round time.Duration
			s.must(bed.Until(s.ctx, 2*interval, func() error {
				metrics, err := healer.Metrics(s.ctx)
				s.must(err)
				rounds := metrics["kube_vip_balancer_healer_round_duration_seconds"].GetMetric()[0].GetHistogram()
				round = time.Duration(rounds.GetSampleSum() * float64(time.Second))
				return equal("the number of rounds", rounds.GetSampleCount(), 1)
			}))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(round.Seconds(), "s/round")
			b.ReportMetric(round.Seconds()/interval.Seconds(), "round/interval")
			if silent > 0 && silent < nodes {
				s.must(bed.Until(s.ctx, 2*interval, func() error {
					return equal("the number of marks", s.metric(healer, "events_total", "reason", "Evacuating"), float64(silent))
				}))
				b.ReportMetric(time.Since(started).Seconds(), "s-until-all-marked")
			}
			b.ReportMetric(s.peakMiB(healer), "peak-MiB")
		})
	}
}

func (s *site) addProbedNodes(count, silent int) (port uint16) {
	free, err := bed.FreeAddress("127.0.0.1")
	s.must(err)
	port = netip.MustParseAddrPort(free).Port()
	server := httptest.NewTLSServer(nil)
	server.Close() // Only its certificate is wanted.
	answering := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ErrorLog: log.New(io.Discard, "", 0)}
	s.Cleanup(func() { s.must(cluster.Client.DeleteAllOf(s.ctx, &corev1.Node{})) })

	errs := make([]error, count)
	workqueue.ParallelizeUntil(s.ctx, 8, count, func(i int) {
		address := netip.AddrFrom4([4]byte{127, 6, byte(i / 250), byte(i%250 + 1)})
		listener, err := net.Listen("tcp", netip.AddrPortFrom(address, port).String())
		if errs[i] = err; err != nil {
			return
		}
		s.Cleanup(func() { _ = listener.Close() })
		// The silent nodes are spread evenly. They accept a connection and never speak.
		if i*silent%count >= silent {
			go func() { _ = answering.Serve(tls.NewListener(listener, server.TLS)) }()
		}
		errs[i] = cluster.Client.Create(s.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}, Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.String()}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}})
	})
	s.must(errors.Join(errs...))
	return port
}

func (s *site) peakMiB(healer *bed.Product) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", healer.PID()))
	s.must(err)
	kiB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	s.must(err)
	return kiB / 1024
}
