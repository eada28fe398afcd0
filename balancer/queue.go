package balancer

import "github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"

// fairQueue is a workqueue.Queue that serves namespaces in turn, so that one's many Leases hold up no other's.
type fairQueue struct {
	byNamespace map[string][]snapshot.Key
	namespaces  []string
	length      int
}

func (q *fairQueue) Touch(snapshot.Key) {}

func (q *fairQueue) Len() int { return q.length }

func (q *fairQueue) Push(key snapshot.Key) {
	if len(q.byNamespace[key.Namespace]) == 0 {
		q.namespaces = append(q.namespaces, key.Namespace)
	}
	q.byNamespace[key.Namespace] = append(q.byNamespace[key.Namespace], key)
	q.length++
}

func (q *fairQueue) Pop() snapshot.Key {
	namespace := q.namespaces[0]
	keys := q.byNamespace[namespace]
	q.namespaces, q.length = q.namespaces[1:], q.length-1
	delete(q.byNamespace, namespace)
	if len(keys) > 1 {
		q.byNamespace[namespace], q.namespaces = keys[1:], append(q.namespaces, namespace)
	}
	return keys[0]
}
