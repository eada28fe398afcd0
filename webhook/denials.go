package webhook

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// vacancy is one time that a Lease is free. It leaves out the resourceVersion, so that a change to the metadata
// alone cannot restart the gate's time limit.
type vacancy struct {
	service types.UID
	holder  string
	renewed int64
}

func vacancyOf(view snapshot.View, lease *snapshot.Lease) vacancy {
	v := vacancy{service: view.Services[0].UID, holder: lease.Holder()}
	if renewed := lease.Object.Spec.RenewTime; renewed != nil {
		v.renewed = renewed.UnixMicro()
	}
	return v
}

type denial struct {
	vacancy
	at time.Time
}

// denials remembers, for each Lease, when its latest vacancy first saw a claim denied.
type denials struct {
	clock clock.PassiveClock
	mu    sync.Mutex
	first *cache.LRUExpireCache
}

func newDenials(clock clock.PassiveClock) *denials {
	const leases = 1 << 16
	return &denials{clock: clock, first: cache.NewLRUExpireCacheWithClock(leases, clock)}
}

// outlasted reports whether a window has passed since the first denial, which is now if there has been none.
func (d *denials) outlasted(lease snapshot.Key, v vacancy, window time.Duration, dryRun bool) bool {
	// A claimant tries again within a window. After this many without a holder it has left, and the next starts anew.
	const remembered = 12
	d.mu.Lock()
	defer d.mu.Unlock()
	if first, found := d.first.Get(lease); found && first.(denial).vacancy == v {
		return d.clock.Since(first.(denial).at) >= window
	}
	if !dryRun {
		d.first.Add(lease, denial{v, d.clock.Now()}, remembered*window)
	}
	return false
}

// forgetCreation drops a denial to create a Lease, which says nothing about the next Lease of that name.
func (d *denials) forgetCreation(lease snapshot.Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if first, found := d.first.Get(lease); found && first.(denial).renewed == 0 && first.(denial).holder == "" {
		d.first.Remove(lease)
	}
}
