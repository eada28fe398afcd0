package snapshot

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Life is what a node's kube-vip has been seen to do.
type Life struct {
	// LastRenewal is when, on our clock, it last wrote a Service's Lease.
	LastRenewal time.Time
	// HadPod is set once a kube-vip pod has been seen on the node.
	HadPod bool
}

// Life returns what a node's kube-vip has been seen to do.
func (c *Cluster) Life(node string) Life {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lives[node]
}

// noteLife takes in a renewal. Other programs elect by host name too, so only the Leases of Services count.
func (c *Cluster) noteLife(key Key, lease *Lease) {
	topology := c.currentTopology()
	node := topology.NodeOf(lease.Holder())
	if node == "" || len(c.byLease[key]) == 0 || topology.Fleet.IsGlobalLease(key.Name) {
		return
	}
	life := c.lives[node]
	life.LastRenewal = lease.Since
	c.lives[node] = life
	c.setSilence(node, nil)

	// What a Lease says about a node is believed only in its namespace, since a tenant may be able to write it.
	if c.identities[key.Namespace] == nil {
		c.identities[key.Namespace] = map[string]string{}
	}
	if c.identities[key.Namespace][node] == "" && !life.HadPod && topology.Fleet.AbsentFrom(node) {
		c.outdateTopology()
	}
	c.identities[key.Namespace][node] = lease.Holder()
}

// kubeVipsWithoutPod returns the nodes that renew Leases without ever having had a pod, as a system service would.
func (c *Cluster) kubeVipsWithoutPod(namespace string) sets.Set[string] {
	nodes := sets.New[string]()
	for node := range c.identities[namespace] {
		if !c.lives[node].HadPod {
			nodes.Insert(node)
		}
	}
	return nodes
}

// Identity is the name under which a node's kube-vip holds Leases.
type Identity struct {
	Name string
	// Seen is set if it has renewed a Lease of the namespace under that name.
	Seen bool
	// Guessed is set if the name rests only on the odd form of another node's.
	Guessed bool
}

// Identity returns a node's identity in a namespace. Failing better evidence, it takes after the identity like.
func (c *Cluster) Identity(namespace, node, like string) Identity {
	c.mu.Lock()
	defer c.mu.Unlock()
	topology := c.currentTopology()
	seen, stated := c.identities[namespace][node], topology.Fleet.On(node).Identity
	model := topology.NodeOf(like)
	switch {
	case seen != "" && (stated == "" || strings.EqualFold(seen, stated)):
		return Identity{Name: seen, Seen: true}
	case stated != "":
		return Identity{Name: stated}
	case model == "" || model == like:
		return Identity{Name: node}
	}
	guess := shortName(node)
	switch _, domain, isLong := strings.Cut(like, "."); {
	case strings.EqualFold(like, model):
		guess = node
	case strings.EqualFold(like, c.nodes[model].hostname) && c.nodes[node].hostname != "":
		guess = c.nodes[node].hostname
	case isLong:
		guess += "." + domain
	}
	if like != strings.ToLower(like) && like == strings.ToUpper(like) {
		guess = strings.ToUpper(guess)
	}
	return Identity{Name: guess, Guessed: true}
}
