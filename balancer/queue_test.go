package balancer

import (
	"strings"
	"testing"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
)

func TestNamespacesTakeTurns(t *testing.T) {
	q := &fairQueue{byNamespace: map[string][]snapshot.Key{}}
	for _, key := range strings.Fields("a1 a2 a3 b1 c1 b2") {
		q.Push(snapshot.Key{Namespace: key[:1], Name: key})
	}
	var order []string
	for q.Len() > 0 {
		order = append(order, q.Pop().Name)
	}
	if got, want := strings.Join(order, " "), "a1 b1 c1 a2 b2 a3"; got != want || len(q.byNamespace) > 0 {
		t.Errorf("got %s, want %s; still known: %v", got, want, q.byNamespace)
	}
}
