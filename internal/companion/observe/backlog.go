package observe

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Backlog holds the keys that may be out of step, each once, oldest first. It takes keys only during Run, so that it
// does not grow on a standby or through an outage.
type Backlog struct {
	ready chan struct{}

	mu     sync.Mutex
	queued sets.Set[Key] // nil outside Run
	order  []Key
}

// NewBacklog returns an empty Backlog.
func NewBacklog() *Backlog { return &Backlog{ready: make(chan struct{}, 1)} }

// Run hands the keys to write, up to batch at a time, until something fails. It calls start first, and read once
// an interval. start must Add every key, since whatever changed before it has been dropped.
func (b *Backlog) Run(ctx context.Context, interval time.Duration, batch int,
	start, read func() error, write func([]Key) error,
) error {
	b.reset(sets.New[Key]())
	defer b.reset(nil)
	// The keys keep their order through a read, so even a backlog that outlasts the interval gets done.
	err := start()
	for due := time.After(interval); err == nil; {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-due:
			err = read()
			due = time.After(interval)
		case <-b.ready:
			err = write(b.take(batch))
		}
	}
	return err
}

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
		signal(b.ready)
	}
}

func (b *Backlog) take(limit int) []Key {
	b.mu.Lock()
	defer b.mu.Unlock()
	count := min(limit, len(b.order))
	taken := b.order[:count:count]
	b.queued.Delete(taken...)
	b.order = b.order[count:]
	if len(b.order) > 0 {
		signal(b.ready)
	}
	return taken
}

// AddAll adds each key.
func (b *Backlog) AddAll(keys []Key) {
	for _, key := range keys {
		b.Add(key)
	}
}

// Len returns the number of keys.
func (b *Backlog) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.order)
}
