package link

import (
	"errors"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent"
	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

// BenchmarkEnforce goes back and forth between two plans for 1,000 addresses.
func BenchmarkEnforce(b *testing.B) {
	for _, family := range []*family{ipv4, ipv6} {
		vips := (&lan{family: family}).vips(1000)
		one := answering(vips[0])
		one.Fence = vips[1:]
		kept := forwarding(one, vips[0], (&lan{family: family}).address(2))
		for _, c := range []struct {
			name  string
			other decide.Plan
		}{{"none", fencing(vips...)}, {"one", one}, {"one-kept", kept}, {"all", answering(vips...)}} {
			b.Run(family.name+"/"+c.name, func(b *testing.B) {
				a, plans := newLAN(b, family).add(1).start(), []decide.Plan{c.other, fencing(vips...)}
				a.enforce(plans[1])
				a.freeze()
				before := usedCPU(b)
				a.must(func() (err error) {
					for i := 0; b.Loop(); i++ {
						err = errors.Join(err, a.Enforce(plans[i%2]))
					}
					return err
				})
				b.ReportMetric(float64(usedCPU(b)-before)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}

// BenchmarkAtRest holds every other one of 1,000 addresses, and hears another node's kube-vip announce all the rest
// twice between two renewals. The figure includes the sender and the bridge.
func BenchmarkAtRest(b *testing.B) {
	for _, family := range []*family{ipv4, ipv6} {
		b.Run(family.name, func(b *testing.B) {
			l := newLAN(b, family)
			a, kubeVip, plan := l.add(1).start(), l.add(2).tap("eth0"), decide.Plan{}
			for pair := range slices.Chunk(l.vips(1000), 2) {
				plan.Answer, plan.Fence = append(plan.Answer, onEth0(pair[0])), append(plan.Fence, pair[1])
			}
			a.enforce(plan)
			a.freeze()
			before := usedCPU(b)
			for b.Loop() {
				for range 2 {
					time.Sleep(agent.RenewInterval / 2)
					for _, ip := range plan.Fence {
						kubeVip.announce(ip, false)
					}
				}
				a.enforce(plan)
			}
			b.ReportMetric(1000*(usedCPU(b)-before).Seconds()/b.Elapsed().Seconds(), "millicores")
		})
	}
}

func usedCPU(b *testing.B) time.Duration {
	var usage unix.Rusage
	must(b, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
