package snapshot

import (
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

// followed has the last version of each VIPAssignment that the agents follow. They go on with one that is deleted for
// record.AgentGrace, so for that long the balancer does too, and puts it back.
type followed struct {
	mu     sync.Mutex
	byName map[string]*lastVersion
}

type lastVersion struct {
	stored *v1alpha1.VIPAssignment
	// unstored is a copy without what the API server adds, and missedAt when that was first needed.
	unstored *v1alpha1.VIPAssignment
	missedAt time.Time
}

func (f *followed) update(name string, after *v1alpha1.VIPAssignment, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case after == nil:
		f.forgetExpired(now)
		f.noteMissing(name, now)
	case agentHolder(after) == "":
		delete(f.byName, name)
	default:
		f.byName[name] = &lastVersion{stored: after}
	}
}

func (f *followed) forgetExpired(now time.Time) {
	for name, last := range f.byName {
		if last.unstored != nil && now.Sub(last.missedAt) >= record.AgentGrace {
			delete(f.byName, name)
		}
	}
}

func (f *followed) noteMissing(name string, now time.Time) *lastVersion {
	last := f.byName[name]
	if last != nil && last.unstored == nil {
		last.unstored, last.missedAt = last.stored.DeepCopy(), now
		last.unstored.ObjectMeta = metav1.ObjectMeta{Name: name}
	}
	return last
}

// deleted is for a name that the cache lacks. The cache can be ahead of its handlers.
func (f *followed) deleted(name string, now time.Time) *v1alpha1.VIPAssignment {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := f.noteMissing(name, now); last != nil && now.Sub(last.missedAt) < record.AgentGrace {
		return last.unstored
	}
	return nil
}

// Assignment returns a stored VIPAssignment, or nil. To a balancer it also returns one that has just been deleted under
// the agents, without a resourceVersion.
func (s *Snapshot) Assignment(name string) *v1alpha1.VIPAssignment {
	stored := s.assignments.Get(Key{Name: name})
	if stored == nil && s.ownState != nil {
		return s.followed.deleted(name, s.clock.Now())
	}
	return stored
}
