package check

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/record"
)

const (
	// peerInterval passes between two probes of a node, however many VIPs it has.
	peerInterval = time.Second
	// missedRounds in a row make the result Missed.
	missedRounds = 4
	// steadyRounds must succeed after a miss before the result is Passes again.
	steadyRounds = 8
)

// peer is the service check of another node. It fails only if no Service at all is accepted there, so its probes go to
// ever other Services.
type peer struct {
	targets []*target
	// hasPassed is set once any probe has succeeded.
	hasPassed bool
	// misses counts the rounds without a success since the last with one.
	misses int
	// tries counts the rounds in which it was probed.
	tries int
	// unsteadyFor is how many more rounds must succeed.
	unsteadyFor int
	probedAt    time.Time
	// probedIn has when each namespace was last probed.
	probedIn map[string]time.Time
}

func newPeer() *peer { return &peer{probedIn: map[string]time.Time{}} }

func (p *peer) isRetrying() bool { return p.misses > 0 && p.misses < failedProbes }

// due returns the target that is most likely to succeed. While that is not enough to go by, it adds the one that has
// waited longest, so that every Service gets its turn.
func (p *peer) due(now time.Time) (targets []*target) {
	if !p.isRetrying() && now.Sub(p.probedAt) < peerInterval-Tick/2 {
		return nil
	}
	p.probedAt = now
	likeliest := p.likeliest()
	if likeliest != nil {
		p.noteNamespace(now, likeliest.vip.namespace)
		targets = append(targets, likeliest)
	}
	oldest := slices.MinFunc(p.targets, func(a, b *target) int { return a.probedAt.Compare(b.probedAt) })
	if likeliest == nil || p.misses > 0 || oldest.probedAt.IsZero() {
		targets = append(targets, oldest)
	}
	return targets
}

// likeliest returns a proven target, or nil. It prefers one whose last probe succeeded. Namespaces take turns, so that
// one tenant's Services cannot have a node taken for broken, however many they are.
func (p *peer) likeliest() (best *target) {
	// Among equals the first wins, so the search begins anywhere.
	start := rand.N(len(p.targets))
	for i := range p.targets {
		t := p.targets[(start+i)%len(p.targets)]
		if t.proven && (best == nil || p.compare(t, best) < 0) {
			best = t
		}
	}
	return best
}

func (p *peer) compare(a, b *target) int {
	return cmp.Or(cmp.Compare(min(a.misses, 1), min(b.misses, 1)),
		p.probedIn[a.vip.namespace].Compare(p.probedIn[b.vip.namespace]))
}

func (p *peer) noteNamespace(now time.Time, namespace string) {
	// Namespaces come and go.
	if len(p.probedIn) > len(p.targets) {
		clear(p.probedIn)
	}
	p.probedIn[namespace] = now
}

// settle takes in the targets that were probed in one round, before their own counts are brought up to date.
func (p *peer) settle(probed []*target) {
	p.tries++
	// A Service that is down for good must not keep the node unsteady, so only its first miss counts for that.
	hasBegunToMiss := func(t *target) bool { return t.proven && !t.accepted && t.misses == 0 }
	switch {
	case slices.ContainsFunc(probed, func(t *target) bool { return t.accepted }):
		p.hasPassed, p.misses = true, 0
		p.unsteadyFor = max(p.unsteadyFor-1, 0)
	case slices.ContainsFunc(probed, func(t *target) bool { return t.proven }):
		p.misses++
	}
	if p.misses >= missedRounds || slices.ContainsFunc(probed, hasBegunToMiss) {
		p.unsteadyFor = steadyRounds
	}
}

func (p *peer) result() record.CheckResult {
	switch {
	case p.misses >= failedProbes:
		return record.Fails
	case p.misses >= missedRounds:
		return record.Missed
	case !p.hasPassed && p.tries >= missedRounds:
		return record.NeverPassed
	case !p.hasPassed:
		return record.Unproven
	case p.unsteadyFor > 0:
		return record.Unsteady
	}
	return record.Passes
}

// soleNamespace returns the namespace of the Services that the result goes by, or "" if they are in several.
func (p *peer) soleNamespace() (namespace string) {
	hasProven := slices.ContainsFunc(p.targets, func(t *target) bool { return t.proven })
	for _, t := range p.targets {
		switch {
		case hasProven && !t.proven:
		case namespace == "":
			namespace = t.vip.namespace
		case namespace != t.vip.namespace:
			return ""
		}
	}
	return namespace
}
