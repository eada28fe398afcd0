package standin

import (
	"context"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
)

// An election is this node's candidacy for one Lease.
type election struct {
	kubeVIP *KubeVIP
	lease   cache.ObjectName
	ctx     context.Context
	cancel  context.CancelFunc
	ended   chan struct{}

	mu      sync.Mutex
	leading bool
	claims  []claim
	held    []claim
}

func newElection(k *KubeVIP, lease cache.ObjectName, claims []claim) *election {
	// Not the stand-in's context: cancelling releases the Lease, and the address must go first.
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), k.config.Log))
	return &election{kubeVIP: k, lease: lease, claims: claims, ctx: ctx, cancel: cancel, ended: make(chan struct{})}
}

// compete runs until leave, and stands again after each loss.
func (e *election) compete() {
	defer close(e.ended)
	config := e.kubeVIP.config
	if e.lease == noLease {
		e.change(func() { e.leading = true })
		return
	}
	for e.ctx.Err() == nil {
		leaderelection.RunOrDie(e.ctx, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta:  metav1.ObjectMeta{Namespace: e.lease.Namespace, Name: e.lease.Name},
				Client:     e.kubeVIP.client.CoordinationV1(),
				LockConfig: resourcelock.ResourceLockConfig{Identity: config.Identity},
			},
			LeaseDuration:   config.Timings.LeaseDuration,
			RenewDeadline:   config.Timings.RenewDeadline,
			RetryPeriod:     config.Timings.RetryPeriod,
			ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				// client-go calls this on a goroutine of its own, so the term may be over by then.
				OnStartedLeading: func(term context.Context) {
					if e.lease == config.globalLease() {
						e.kubeVIP.readAfresh()
					}
					e.change(func() { e.leading = e.leading || term.Err() == nil })
				},
				OnStoppedLeading: func() { e.change(func() { e.leading = false }) },
			},
		})
	}
}

// leave drops the addresses, then releases the Lease.
func (e *election) leave() {
	e.kubeVIP.releases.Add(1)
	e.setClaims(nil)
	e.cancel()
	go func() {
		<-e.ended
		e.kubeVIP.releases.Add(-1)
	}()
}

func (e *election) setClaims(claims []claim) {
	e.change(func() { e.claims = claims })
}

// change applies an edit, then makes the interface match.
func (e *election) change(edit func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	edit()
	var wanted []claim
	if e.leading {
		wanted = e.claims
	}
	for _, c := range e.held {
		if !slices.Contains(wanted, c) {
			e.kubeVIP.release(e.lease, c)
		}
	}
	gained := map[cache.ObjectName]bool{}
	for _, c := range wanted {
		if !slices.Contains(e.held, c) {
			e.kubeVIP.addresses.add(c)
			gained[c.service] = true
		}
	}
	e.held = wanted
	for service := range gained {
		go e.report(service)
	}
}

// report writes vipHost with a full update, and the status only after that.
func (e *election) report(name cache.ObjectName) {
	config, services := e.kubeVIP.config, e.kubeVIP.client.CoreV1().Services(name.Namespace)
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		service, err := services.Get(e.ctx, name.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, HostAnnotation, config.Identity)
		service, err = services.Update(e.ctx, service, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		var ingress []corev1.LoadBalancerIngress
		for _, address := range config.addressesOf(service) {
			ingress = append(ingress, corev1.LoadBalancerIngress{IP: address.String()})
			if config.Gateway.IsValid() && service.Annotations[UPnPAnnotation] == "true" {
				ingress = append(ingress, corev1.LoadBalancerIngress{IP: config.Gateway.String()})
			}
		}
		service.Status.LoadBalancer.Ingress = ingress
		_, err = services.UpdateStatus(e.ctx, service, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		config.Log.Error(err, "Could not report on the Service", "service", name)
	}
}
