// Package standin imitates kube-vip, faults included, on client-go's real leader election.
// It runs inside a test on a Segment in memory, or as the program kube-vip-standin on a real interface.
package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Version is the release of kube-vip that the stand-in imitates.
const Version = "v1.2.3"

// DefaultARPRate is how often kube-vip announces the addresses that it holds.
const DefaultARPRate = 3 * time.Second

// The limit of kube-vip's client, which renewals share with all its other requests.
const requestsPerSecond, requestBurst = 100, 250

// Interface is the network interface of a node.
type Interface interface {
	Add(netip.Addr) error
	// Remove does nothing if the address is not there.
	Remove(netip.Addr) error
	// Announce is one ARP tick: it adds the address back if it is missing, and tells the neighbours.
	Announce(netip.Addr) error
	// Sibling returns an interface of the same node by name. The same one compares equal each time.
	Sibling(name string) (Interface, error)
}

// Config describes one node's kube-vip.
type Config struct {
	// Node is the Node's name, which tells local endpoints from others.
	Node string
	// Identity is the name written into Leases. The default is Node.
	Identity  string
	API       *rest.Config
	Interface Interface
	// Namespace limits the stand-in to its Services, so that tests can share an API server.
	Namespace string
	// Class is the loadBalancerClass that it serves, by default kube-vip's. ClassOnly leaves out Services without one.
	Class     string
	ClassOnly bool
	Election  Election
	// ElectsOnDemand holds an election for a Service that asks for one, where it otherwise would not.
	ElectsOnDemand bool
	// GlobalLease replaces the name of the global election's Lease.
	GlobalLease string
	// Routed is BGP or routing-table mode. An address on the interface stands for the route, and is not announced.
	Routed bool
	// DHCPAddress is what a DHCP server gives this node, and Gateway the outer address of a UPnP gateway.
	DHCPAddress, Gateway netip.Addr
	// Timings default to DefaultTimings.
	Timings Timings
	// ARPRate defaults to DefaultARPRate.
	ARPRate time.Duration
	// Log is silent by default.
	Log logr.Logger
}

// KubeVIP is a running stand-in.
type KubeVIP struct {
	config    Config
	client    kubernetes.Interface
	link      *apiLink
	addresses *addresses
	services  cache.SharedIndexInformer
	slices    cache.SharedIndexInformer
	watched   watchedServices
	changed   chan struct{}
	stop      context.CancelFunc
	stopped   chan struct{}
	// releases counts the elections that it has left and that have yet to end.
	releases atomic.Int32
}

// IsReleasing reports whether it has left an election, and may still write to that Lease.
func (k *KubeVIP) IsReleasing() bool { return k.releases.Load() > 0 }

// Start returns once the stand-in has read the Services. ctx bounds only that wait.
func Start(ctx context.Context, config Config) (*KubeVIP, error) {
	config.Identity = cmp.Or(config.Identity, config.Node)
	config.Class = cmp.Or(config.Class, defaultClass)
	config.Timings = cmp.Or(config.Timings, DefaultTimings)
	config.ARPRate = cmp.Or(config.ARPRate, DefaultARPRate)
	if err := config.Timings.validate(); err != nil {
		return nil, err
	}

	link := newAPILink()
	api := rest.CopyConfig(config.API)
	api.QPS, api.Burst = requestsPerSecond, requestBurst
	api.UserAgent = "kube-vip-standin/" + config.Node
	api.Wrap(link.wrap)
	client, err := kubernetes.NewForConfig(api)
	if err != nil {
		return nil, fmt.Errorf("connect kube-vip on %s: %w", config.Node, err)
	}

	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(config.Namespace))
	k := &KubeVIP{
		config:    config,
		client:    client,
		link:      link,
		addresses: &addresses{log: config.Log, claims: map[claim]bool{}},
		services:  factory.Core().V1().Services().Informer(),
		slices:    factory.Discovery().V1().EndpointSlices().Informer(),
		watched:   watchedServices{byName: map[cache.ObjectName]*watched{}},
		changed:   make(chan struct{}, 1),
		stopped:   make(chan struct{}),
	}
	if err := k.subscribe(); err != nil {
		return nil, err
	}

	running, stop := context.WithCancel(logr.NewContext(context.Background(), config.Log))
	k.stop = stop
	// The global election starts even if there is no Service.
	k.changed <- struct{}{}
	go k.run(running)
	if !cache.WaitForCacheSync(ctx.Done(), k.services.HasSynced, k.slices.HasSynced) {
		k.Kill()
		return nil, fmt.Errorf("start kube-vip on %s: %w", config.Node, ctx.Err())
	}
	return k, nil
}

// Stop ends it as SIGTERM does: it drops its addresses, then releases its Leases.
func (k *KubeVIP) Stop() {
	k.stop()
	<-k.stopped
}

// Kill ends it as SIGKILL does: its Leases are left to expire, and its addresses stay on the interface.
func (k *KubeVIP) Kill() {
	k.addresses.freeze()
	k.link.sever()
	k.Stop()
}

// CutOff makes its requests and watches hang, as if their packets were dropped.
func (k *KubeVIP) CutOff() { k.link.cut() }

// Reconnect undoes CutOff.
func (k *KubeVIP) Reconnect() { k.link.restore() }

const byService = "service"

func (k *KubeVIP) subscribe() error {
	err := k.slices.AddIndexers(cache.Indexers{byService: func(object any) ([]string, error) {
		return []string{serviceOf(object.(*discoveryv1.EndpointSlice)).String()}, nil
	}})
	if err != nil {
		return fmt.Errorf("index EndpointSlices: %w", err)
	}
	_, servicesErr := k.services.AddEventHandler(handler(k, k.serviceChanged, k.serviceDeleted))
	_, slicesErr := k.slices.AddEventHandler(handler(k, k.sliceChanged, k.sliceDeleted))
	if err := errors.Join(servicesErr, slicesErr); err != nil {
		return fmt.Errorf("subscribe to changes: %w", err)
	}
	return nil
}

func (k *KubeVIP) run(ctx context.Context) {
	defer close(k.stopped)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { k.services.RunWithContext(ctx) })
	running.Go(func() { k.slices.RunWithContext(ctx) })

	// One tick for the whole process, so a new holder stays unannounced for half a period on average.
	arp := time.NewTicker(k.config.ARPRate)
	defer arp.Stop()

	elections := map[cache.ObjectName]*election{}
	for {
		select {
		case <-ctx.Done():
			// The addresses go before the Leases, those that were left behind included.
			for _, e := range elections {
				e.setClaims(nil)
			}
			k.addresses.drop(func(claim) bool { return true })
			for _, e := range elections {
				e.leave()
			}
			return
		case <-arp.C:
			if !k.config.Routed {
				k.addresses.announce()
			}
		case <-k.changed:
			wanted := k.claimsByLease()
			for lease, e := range elections {
				if _, stays := wanted[lease]; !stays {
					e.leave()
					delete(elections, lease)
				}
			}
			for lease, claims := range wanted {
				if e := elections[lease]; e != nil {
					e.setClaims(claims)
					continue
				}
				e := newElection(k, lease, claims)
				elections[lease] = e
				running.Go(e.compete)
			}
			possible := k.possibleClaims()
			k.addresses.drop(func(c claim) bool { return !possible[c] })
		}
	}
}
