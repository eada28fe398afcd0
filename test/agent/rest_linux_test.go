package agent

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mdlayher/arp"
	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	assignments             = 1000
	mostMiB, mostMillicores = 40, 20
	// settling lets the first announcements pass, and the memory of the listing return.
	settling, window = 20 * time.Second, 40 * time.Second
	announceInterval = 3 * time.Second

	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, users: ["system:serviceaccount:` + namespace + ":" + account + `"]}]`
)

// BenchmarkRest runs the agent's binary on one of three nodes. It holds a third of the VIPs and stands by for the rest.
func BenchmarkRest(b *testing.B) {
	binary := os.Getenv("KUBE_VIP_BALANCER_AGENT_BIN")
	if binary == "" {
		b.Skip("run make bench-agent")
	}
	l := newLAN(b, 4)
	t := l.T
	c := newCluster(b, bed.Options{Audit: true, APIServerFlags: []string{"--audit-policy-file=" + t.File(auditPolicy)}})
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range assignments {
		creating.Go(func() error { return c.Client.Create(b.Context(), atRest(i)) })
	}
	kubeconfig := filepath.Join(c.Dir, "agent.kubeconfig")
	health, healthErr := bed.FreeAddress("127.0.0.1")
	metrics, metricsErr := bed.FreeAddress("127.0.0.1")
	t.Must(creating.Wait(), bed.WriteKubeconfig(kubeconfig, c.agentConfig), healthErr, metricsErr)
	c.beat()
	l.announceHeldBy(2)
	l.announceHeldBy(3)
	process := c.NewProcess("agent", binary, "--kubeconfig", kubeconfig, "--node-name", "n1",
		"--health-probe-bind-address", health, "--metrics-bind-address", metrics)
	t.Must(process.Start(), bed.Sleep(b.Context(), settling))

	before, beforeErr := process.Usage()
	start, resident := time.Now(), 0.0
	proc, err := procfs.NewProc(process.PID())
	t.Must(beforeErr, err)
	for time.Since(start) < window {
		// The kubelet and Prometheus call at about this rate.
		t.Must(get(health, "/readyz", ""), get(metrics, "/metrics", fmt.Sprint("fenced_addresses ", assignments*2/3)),
			bed.Sleep(b.Context(), 10*time.Second))
		status, err := proc.NewStatus()
		t.Must(err)
		resident = max(resident, float64(status.VmRSS)/(1<<20))
	}
	after, afterErr := process.Usage()
	elapsed := time.Since(start)
	requests, err := c.ProductRequests(start)
	t.Must(afterErr, err)
	// A standby reports a holder that it has not heard.
	t.Must(c.reportIs("n1", func(r record.Report) bool { return r.CannotFence == "" && len(r.VIPs) == 0 })())
	others := slices.DeleteFunc(slices.Clone(requests), func(r bed.Request) bool {
		return r.Verb == "watch" || r.Verb == "patch" && r.Resource == "leases" && r.Name == "n1"
	})

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(after.PeakMiB, "MiB-at-peak")
	check := func(unit string, measured, most float64) {
		b.ReportMetric(measured, unit)
		if measured > most {
			b.Errorf("MISSED: %.1f %s, of at most %.1f", measured, unit, most)
		} else {
			b.Logf("met: %.1f %s, of at most %.1f", measured, unit, most)
		}
	}
	check("MiB-resident", resident, mostMiB)
	check("millicores", 1000*(after.CPU-before.CPU).Seconds()/elapsed.Seconds(), mostMillicores)
	check("requests", float64(len(requests)), float64(elapsed/record.HeartbeatPeriod+1))
	check("requests-but-watch-and-heartbeat", float64(len(others)), 0)
	t.Must(process.Stop())
}

// announceHeldBy announces the VIPs of a host as its agent would, all on one beat, until the benchmark ends.
func (l *lan) announceHeldBy(host int) {
	var client *arp.Client
	l.on(host, func() error {
		eth0, err := net.InterfaceByName("eth0")
		if err == nil {
			client, err = arp.Dial(eth0)
		}
		return err
	})
	everybody := net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	var announcing errgroup.Group
	announcing.Go(func() error {
		for bed.Sleep(l.Context(), announceInterval) == nil {
			for i := host - 1; i < assignments; i += 3 {
				packet, err := arp.NewPacket(arp.OperationRequest, client.HardwareAddr(), vipAtRest(i), everybody, vipAtRest(i))
				if err == nil {
					err = client.WriteTo(packet, everybody)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
	l.Cleanup(func() { l.Must(announcing.Wait(), client.Close()) })
}

func vipAtRest(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, 18, byte(1 + i/250), byte(1 + i%250)})
}

// get fails unless the page has a text.
func get(address, path, want string) error {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return err
	}
	page, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(string(page), want)) {
		err = fmt.Errorf("%s: %s, want %q in %s", path, response.Status, want, page)
	}
	return errors.Join(err, response.Body.Close())
}

// atRest returns a VIPAssignment that is Ready, and has as many moves as it can keep.
func atRest(i int) *v1alpha1.VIPAssignment {
	holder, standby := fmt.Sprint("n", 1+i%3), "n1"
	if holder == standby {
		standby = "n2"
	}
	a := assignment(vipAtRest(i), holder, standby)
	a.Spec.Witnesses, a.Spec.Links = []string{ipv4Of(4).String()}, nil
	for host := 1; host <= 3; host++ {
		a.Spec.Links = append(a.Spec.Links, v1alpha1.NodeLink{
			Node: fmt.Sprint("n", host), Interface: "eth0", MAC: macOf(host),
			Addresses: []string{ipv4Of(host).String(), ipv6Of(host).String()},
		})
	}
	a.Status.Conditions = []metav1.Condition{
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Settled", LastTransitionTime: metav1.Now()},
	}
	move := v1alpha1.Move{Time: metav1.Now(), From: standby, To: holder, Kind: "Failover", Reason: "NoReadyEndpoint"}
	a.Status.Moves = slices.Repeat([]v1alpha1.Move{move}, v1alpha1.MaxMoves)
	return a
}
