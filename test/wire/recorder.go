//go:build linux

package main

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The recorder keeps the history of every VIP, and knows which nodes would serve it.
type recorder struct {
	mu        sync.Mutex
	histories map[netip.Addr]*history
	refusing  map[backend]bool
	// endpoints has the nodes of a VIP's ready pods, if requests are passed on to them. silentPods do not answer those.
	endpoints  map[netip.Addr][]string
	silentPods map[backend]bool
	// strangersAccepted counts the TCP connections that reached a pod, and were not the client's.
	strangersAccepted atomic.Int64
}

// A backend is a VIP's way to a pod through one node.
type backend struct {
	vip  netip.Addr
	node string
}

func newRecorder() *recorder {
	return &recorder{
		histories: map[netip.Addr]*history{}, refusing: map[backend]bool{},
		endpoints: map[netip.Addr][]string{}, silentPods: map[backend]bool{},
	}
}

// forget makes a VIP as new, since a long run comes round to its address again.
func (r *recorder) forget(vip netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.histories, vip)
	delete(r.endpoints, vip)
	for _, node := range nodeNames {
		delete(r.refusing, backend{vip, node})
		delete(r.silentPods, backend{vip, node})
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

func (r *recorder) setEndpoints(vips []netip.Addr, nodes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, vip := range vips {
		r.endpoints[vip] = nodes
	}
}

func (r *recorder) setPodAnswering(pod backend, answering bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silentPods[pod] = !answering
}

// chosenPodAnswers draws one of a VIP's endpoints, if those are being followed.
func (r *recorder) chosenPodAnswers(vip netip.Addr) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	nodes, isFollowed := r.endpoints[vip]
	return !isFollowed || len(nodes) > 0 && !r.silentPods[backend{vip, nodes[rand.N(len(nodes))]}]
}

func (r *recorder) holders(vip netip.Addr) (holders []string) {
	r.with(vip, func(h *history) { holders = slices.Clone(h.holders()) })
	return holders
}

func (r *recorder) servedBy(vip netip.Addr) (node string) {
	r.with(vip, func(h *history) { node = h.servedBy(time.Now()) })
	return node
}
