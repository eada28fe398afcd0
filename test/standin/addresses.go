package standin

import (
	"net/netip"
	"sync"

	"github.com/go-logr/logr"
)

// addresses keeps an address on the interface while any claim to it stands.
type addresses struct {
	on  Interface
	log logr.Logger

	mu     sync.Mutex
	claims map[claim]bool
	frozen bool
}

// add deletes the address first, as kube-vip does, so even one that the node already had is gone for a moment.
func (a *addresses) add(c claim) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.claims[c] = true
	a.apply(a.on.Remove, "remove", c.address)
	a.apply(a.on.Add, "add", c.address)
}

// drop ends the claims that pass a test.
func (a *addresses) drop(ended func(claim) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.claimed()
	for c := range a.claims {
		if ended(c) {
			delete(a.claims, c)
		}
	}
	after := a.claimed()
	for address := range before {
		if !after[address] {
			a.apply(a.on.Remove, "remove", address)
		}
	}
}

func (a *addresses) announce() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for address := range a.claimed() {
		a.apply(a.on.Announce, "announce", address)
	}
}

// freeze leaves the interface as it is from now on, as a killed process does.
func (a *addresses) freeze() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frozen = true
}

func (a *addresses) claimed() map[netip.Addr]bool {
	claimed := map[netip.Addr]bool{}
	for c := range a.claims {
		claimed[c.address] = true
	}
	return claimed
}

func (a *addresses) apply(operation func(netip.Addr) error, name string, address netip.Addr) {
	if a.frozen {
		return
	}
	if err := operation(address); err != nil {
		a.log.Error(err, "Interface operation failed", "operation", name, "address", address)
	}
}
