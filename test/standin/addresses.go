package standin

import (
	"net/netip"
	"sync"

	"github.com/go-logr/logr"
)

// addresses keeps an address on the interface while any claim to it stands.
type addresses struct {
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
	a.apply(Interface.Remove, "remove", c.site)
	a.apply(Interface.Add, "add", c.site)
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
	for at := range before {
		if !after[at] {
			a.apply(Interface.Remove, "remove", at)
		}
	}
}

func (a *addresses) announce() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for at := range a.claimed() {
		a.apply(Interface.Announce, "announce", at)
	}
}

// freeze leaves the interface as it is from now on, as a killed process does.
func (a *addresses) freeze() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frozen = true
}

func (a *addresses) claimed() map[site]bool {
	claimed := map[site]bool{}
	for c := range a.claims {
		claimed[c.site] = true
	}
	return claimed
}

func (a *addresses) apply(operation func(Interface, netip.Addr) error, name string, at site) {
	if a.frozen {
		return
	}
	if err := operation(at.on, at.address); err != nil {
		a.log.Error(err, "Interface operation failed", "operation", name, "address", at.address)
	}
}
