package observe

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Backlog holds the keys that may be out of step, each once, oldest first. It takes keys only while it is open, so
// that it does not grow on a standby or through an outage. Whoever opens it must then compare everything.
type Backlog struct {
	ready chan struct{}

	mu     sync.Mutex
	queued sets.Set[Key] // nil while closed
	order  []Key
}

// NewBacklog returns a closed Backlog.
func NewBacklog() *Backlog { return &Backlog{ready: make(chan struct{}, 1)} }

// Open starts taking keys.
func (b *Backlog) Open() { b.reset(sets.New[Key]()) }

// Close drops all keys, and takes no more.
func (b *Backlog) Close() { b.reset(nil) }

func (b *Backlog) reset(queued sets.Set[Key]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queued, b.order = queued, nil
}

// Add never blocks.
func (b *Backlog) Add(key Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queued != nil && !b.queued.Has(key) {
		b.queued.Insert(key)
		b.order = append(b.order, key)
		b.signal()
	}
}

// Ready delivers when there may be something to Take.
func (b *Backlog) Ready() <-chan struct{} { return b.ready }

// Take removes and returns up to limit keys.
func (b *Backlog) Take(limit int) []Key {
	b.mu.Lock()
	defer b.mu.Unlock()
	count := min(limit, len(b.order))
	taken := b.order[:count:count]
	b.queued.Delete(taken...)
	if b.order = b.order[count:]; len(b.order) > 0 {
		b.signal()
	}
	return taken
}

// Len returns the number of keys.
func (b *Backlog) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.order)
}

func (b *Backlog) signal() {
	select {
	case b.ready <- struct{}{}:
	default:
	}
}
