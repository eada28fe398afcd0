// Package bed runs a real Kubernetes control plane and the real product as child processes, and writes what
// kubelets would. It does not use the testing package, because the demo and the wire suite stand on it too.
//
// A context passed to a function here bounds that call only: what the call starts runs until it is stopped,
// at the latest by Bed.Stop.
package bed

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const loopback = "127.0.0.1"

// Options choose the optional parts of a bed.
type Options struct {
	// EndpointSlices runs the real EndpointSlice controller. Without it, use SetEndpoints.
	EndpointSlices bool
	// Endpoints runs the older Endpoints controller, whose objects kube-vip v0.8 reads.
	Endpoints bool
	// Audit records the product's requests for ProductRequests.
	Audit bool
	// NoManifest leaves the install, and ProductConfig and ProductKubeconfig, to the caller.
	NoManifest bool
	// RealPods lets pods reach the API server through its Service, and keeps every default admission plugin.
	// The caller runs the controllers and the kubelets, and sets an Address that is not loopback.
	RealPods bool
	// Address is where the API server listens. The default is 127.0.0.1.
	Address string
	// Members, if any, each run etcd and an API server, in place of the one pair at Address. The administrator and the
	// controllers use the first. Every API server also has a certificate for SharedAddress.
	Members       []MemberSpec
	SharedAddress netip.Addr
	// Frugal has the control plane use a third less CPU time, so that many can run side by side. Each of its programs
	// then uses one core at most, so it is not for measuring.
	Frugal bool
	// APIServerFlags come after the bed's own.
	APIServerFlags []string
	// Dir takes logs and kubeconfigs, and outlives the bed. The default is a temporary folder that Stop removes.
	Dir string
}

// A Bed is a control plane with the product's manifest applied, and none of the product running yet.
type Bed struct {
	// Client, Clientset, Config and Kubeconfig are the administrator's, with no rate limit.
	Client     client.WithWatch
	Clientset  *kubernetes.Clientset
	Config     *rest.Config
	Kubeconfig string
	// ProductConfig and ProductKubeconfig are those of the manifest's ServiceAccount.
	ProductConfig     *rest.Config
	ProductKubeconfig string
	// Dir holds one log per process.
	Dir string
	// APIServer can be sent SIGSTOP and SIGCONT for a stall.
	APIServer *Process
	// Members are those of the options, in their order.
	Members []*Member
	// CertDir holds the webhook's tls.crt and tls.key.
	CertDir string
	// ProductEnv is added to the environment of product processes that are started later.
	ProductEnv []string
	// ProductPath, if set, is the binary of product processes that are started later.
	ProductPath string

	options               Options
	webhookConfigurations []*unstructured.Unstructured
	webhookAddress        string
	webhookCA             []byte

	mu       sync.Mutex
	cleanups []func()
	counts   map[string]int
	keepDir  bool
}

// Start returns a bed whose API server is ready.
func Start(ctx context.Context, options Options) (*Bed, error) {
	options.Address = cmp.Or(options.Address, loopback)
	b := &Bed{options: options, Dir: options.Dir, keepDir: options.Dir != "", counts: map[string]int{}}
	var err error
	if b.Dir == "" {
		b.Dir, err = os.MkdirTemp("", "kube-vip-balancer-bed-")
	} else {
		err = os.MkdirAll(b.Dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("make the bed's folder: %w", err)
	}
	steps := []func(context.Context) error{b.startControlPlane, b.startControllers, b.install, b.prepareWebhook}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			b.Stop()
			return nil, err
		}
	}
	return b, nil
}

// KeepLogs makes Stop leave Dir in place.
func (b *Bed) KeepLogs() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.keepDir = true
}

// Stop ends everything that the bed started, newest first.
func (b *Bed) Stop() {
	b.mu.Lock()
	cleanups, keepDir := b.cleanups, b.keepDir
	b.cleanups = nil
	b.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	if !keepDir {
		_ = os.RemoveAll(b.Dir)
	}
}

func (b *Bed) onStop(cleanup func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cleanups = append(b.cleanups, cleanup)
}

// next numbers the things of one kind from 1.
func (b *Bed) next(kind string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts[kind]++
	return b.counts[kind]
}
