package consul

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// checker runs the pods' checks.
type checker struct {
	// changed is called when one of a pod's checks has a new result.
	changed func(pod observe.Key)

	mu      sync.Mutex
	running map[observe.Key]map[check]*runningCheck
	count   int
}

type runningCheck struct {
	stop   context.CancelFunc
	result health
}

// result returns a check's latest result, or the zero health if it has not run yet.
func (c *checker) result(pod observe.Key, wanted check) health {
	c.mu.Lock()
	defer c.mu.Unlock()
	return ptr.Deref(c.running[pod][wanted], runningCheck{}).result
}

// setChecks runs just these checks for a pod, until ctx ends.
func (c *checker) setChecks(ctx context.Context, pod observe.Key, wanted map[check]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for known, r := range c.running[pod] {
		if !wanted[known] {
			r.stop()
			delete(c.running[pod], known)
			c.count--
		}
	}
	if len(wanted) == 0 {
		delete(c.running, pod)
	} else if c.running[pod] == nil {
		c.running[pod] = map[check]*runningCheck{}
	}
	for added := range wanted {
		if c.running[pod][added] == nil {
			ctx, stop := context.WithCancel(ctx)
			r := &runningCheck{stop: stop}
			c.running[pod][added] = r
			c.count++
			// The more checks there are, the wider they spread, so that a start does not run them all at once.
			delay := rand.N(min(time.Duration(c.count)*time.Millisecond, added.interval))
			run := func(ctx context.Context) { c.run(ctx, pod, added, r) }
			time.AfterFunc(delay, func() { wait.UntilWithContext(ctx, run, added.interval) })
		}
	}
}

func (c *checker) run(ctx context.Context, pod observe.Key, k check, r *runningCheck) {
	result := k.run(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil && r.result != result {
		r.result = result
		c.changed(pod)
	}
}
