package webhook

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

// leaseVersion stands for one vacancy of a Lease. It leaves out the resourceVersion, so that a change to the
// metadata alone cannot restart the gate's time limit.
type leaseVersion struct {
	lease   snapshot.Key
	service types.UID
	holder  string
	renewed int64
}

func versionOf(view snapshot.View, lease *snapshot.Lease) leaseVersion {
	version := leaseVersion{lease: view.Key, service: view.Services[0].Object.UID, holder: lease.Holder()}
	if renewed := lease.Object.Spec.RenewTime; renewed != nil {
		version.renewed = renewed.UnixMicro()
	}
	return version
}

// denials remembers when each vacancy first saw a claim denied.
type denials struct {
	clock clock.PassiveClock
	mu    sync.Mutex
	first *cache.LRUExpireCache
}

func newDenials(clock clock.PassiveClock) *denials {
	const vacancies = 1 << 16
	return &denials{clock: clock, first: cache.NewLRUExpireCacheWithClock(vacancies, clock)}
}

// age returns the time since the first denial, which is now if there has been none.
func (d *denials) age(version leaseVersion, dryRun bool) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if first, found := d.first.Get(version); found {
		return d.clock.Since(first.(time.Time))
	}
	if !dryRun {
		d.first.Add(version, d.clock.Now(), time.Hour)
	}
	return 0
}

func (d *denials) forget(version leaseVersion) { d.first.Remove(version) }
