package check

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/healer/decide"
)

// With every probe of 1,000 nodes timing out after 5 s, a round still takes only 20 s.
const parallelProbes = 256

type target struct {
	node     types.UID
	endpoint *endpoint
}

// history is the latest probe of a target, and how many in a row have failed.
type history struct {
	status   decide.Status
	detail   string
	failures int
	since    time.Time
}

func (h history) after(status decide.Status, detail string, at time.Time) history {
	next := history{status: status, detail: detail}
	if status == decide.Failing {
		next.failures, next.since = h.failures+1, h.since
		if h.failures == 0 {
			next.since = at
		}
	}
	return next
}

func (h history) result(e *endpoint, threshold int) decide.Result {
	result := decide.Result{Check: e.name, Status: h.status, Since: h.since,
		UnhealthyDuration: e.UnhealthyDuration, Detail: h.detail}
	if h.status == decide.Failing && h.failures < threshold {
		result.Status = decide.Suspect
	}
	return result
}

// Confirming reports whether the next Probe may confirm a failure. It should then be of all nodes: a fault
// that began since the last one may have struck every node.
func (c *Checker) Confirming() bool {
	for _, h := range c.latest() {
		if h.failures > 0 && h.failures == c.threshold-1 {
			return true
		}
	}
	return false
}

// Probe probes all nodes, or only those that are new, failing or being healed. Its results appear all at
// once, so that no failure is judged before the other nodes have answered. One call runs at a time.
func (c *Checker) Probe(ctx context.Context, nodes []corev1.Node, all bool) {
	type job struct {
		target
		object *corev1.Node
		history
	}
	var jobs []job
	before, after, now := c.latest(), map[target]history{}, time.Now()
	for i := range nodes {
		node := &nodes[i]
		for _, endpoint := range c.suiteOf(node, now).endpoints {
			t := target{node.UID, endpoint}
			if h, known := before[t]; all || !known || h.failures > 0 || isHealing(node) {
				jobs = append(jobs, job{t, node, h})
			} else {
				after[t] = h
			}
		}
	}
	workqueue.ParallelizeUntil(ctx, parallelProbes, len(jobs), func(i int) {
		j := &jobs[i]
		status, detail := j.endpoint.probe(ctx, j.object)
		j.history = j.after(status, detail, time.Now())
	})
	if ctx.Err() != nil {
		return
	}
	for _, j := range jobs {
		after[j.target] = j.history
	}
	c.probed.Store(&after)
}

func (c *Checker) latest() map[target]history { return ptr.Deref(c.probed.Load(), nil) }
