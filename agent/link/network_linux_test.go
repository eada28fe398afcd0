package link

import (
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kube-vip-balancer/kube-vip-balancer/agent"
	"github.com/kube-vip-balancer/kube-vip-balancer/agent/decide"
)

// BenchmarkEnforce goes back and forth between two plans for 1,000 addresses. The agent announces after the first
// call of Enforce for each.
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
				var first, all time.Duration
				a.must(func() (err error) {
					for i := 0; b.Loop(); i++ {
						before := usedCPU(b)
						err = errors.Join(err, a.Enforce(plans[i%2]))
						first += usedCPU(b) - before
						err = errors.Join(err, a.enforceInFull(plans[i%2]))
						all += usedCPU(b) - before
					}
					return err
				})
				b.ReportMetric(float64(first)/float64(b.N), "cpu-ns-to-announce/op")
				b.ReportMetric(float64(all)/float64(b.N), "cpu-ns/op")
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
			a, kubeVip := l.add(1).start(), l.add(2).tap("eth0")
			var held, fenced []netip.Addr
			for pair := range slices.Chunk(l.vips(1000), 2) {
				held = append(held, pair[0])
				fenced = append(fenced, pair[1])
			}
			plan := answering(held...)
			plan.Fence = fenced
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
