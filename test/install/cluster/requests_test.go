//go:build linux && cluster

package cluster

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	requestInterval = 20 * time.Millisecond
	// requestTimeout ends before the kernel would repeat a SYN.
	requestTimeout = 900 * time.Millisecond
)

// failures are the requests that got no answer.
type failures struct {
	count, of int
	// last is how long after the fault the last of them began.
	last time.Duration
}

func (f failures) String() string {
	return fmt.Sprintf("%d of %d requests failed, the last after %s", f.count, f.of, f.last.Round(10*time.Millisecond))
}

// failuresAfter causes a fault, and opens new connections to a VIP for a time.
func failuresAfter(t *testing.T, vip string, length time.Duration, fault func()) (f failures) {
	var mu sync.Mutex
	var requests sync.WaitGroup
	began := time.Now()
	ask := func() {
		sent := time.Since(began)
		_, err := fetch(t.Context(), vip, requestTimeout)
		mu.Lock()
		defer mu.Unlock()
		f.of++
		if err != nil {
			f.count, f.last = f.count+1, max(f.last, sent)
		}
	}
	requests.Go(func() {
		for time.Since(began) < length && bed.Sleep(t.Context(), requestInterval) == nil {
			requests.Go(ask)
		}
	})
	fault()
	requests.Wait()
	return f
}
