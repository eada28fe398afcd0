package standin

import (
	"net/netip"
	"sync"

	"github.com/go-logr/logr"
)

// addresses keeps an address on the interface while any Service uses it.
type addresses struct {
	on  Interface
	log logr.Logger

	mu     sync.Mutex
	users  map[netip.Addr]int
	frozen bool
}

func (a *addresses) add(address netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.users[address]++
	if a.users[address] == 1 {
		a.apply(a.on.Add, "add", address)
	}
}

func (a *addresses) remove(address netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.users[address]--
	if a.users[address] == 0 {
		delete(a.users, address)
		a.apply(a.on.Remove, "remove", address)
	}
}

func (a *addresses) announce() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for address := range a.users {
		a.apply(a.on.Announce, "announce", address)
	}
}

// freeze leaves the interface as it is from now on, as a killed process does.
func (a *addresses) freeze() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frozen = true
}

func (a *addresses) apply(operation func(netip.Addr) error, name string, address netip.Addr) {
	if a.frozen {
		return
	}
	if err := operation(address); err != nil {
		a.log.Error(err, "Interface operation failed", "operation", name, "address", address)
	}
}
