//go:build linux

package main

import (
	"net/netip"
	"slices"
	"sync"
	"time"
)

// The recorder keeps the history of every VIP, and knows which nodes would serve it.
type recorder struct {
	mu        sync.Mutex
	histories map[netip.Addr]*history
	refusing  map[backend]bool
}

// A backend is a VIP's way to a pod through one node.
type backend struct {
	vip  netip.Addr
	node string
}

func newRecorder() *recorder {
	return &recorder{histories: map[netip.Addr]*history{}, refusing: map[backend]bool{}}
}

// forget makes a VIP as new, since a long run comes round to its address again.
func (r *recorder) forget(vip netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.histories, vip)
	for _, node := range nodeNames {
		delete(r.refusing, backend{vip, node})
	}
}

// with gives use sole access to a VIP's history.
func (r *recorder) with(vip netip.Addr, use func(*history)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.histories[vip] == nil {
		r.histories[vip] = &history{}
	}
	use(r.histories[vip])
}

func (r *recorder) setServing(b backend, serving bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusing[b] = !serving
}

func (r *recorder) serves(b backend) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.refusing[b]
}

func (r *recorder) holders(vip netip.Addr) (holders []string) {
	r.with(vip, func(h *history) { holders = slices.Clone(h.holders()) })
	return holders
}

func (r *recorder) servedBy(vip netip.Addr) (node string) {
	r.with(vip, func(h *history) { node = h.servedBy(time.Now()) })
	return node
}
