//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const leaseNameAnnotation = "kube-vip.io/leaseName"

// A tenant writes Services in a namespace of its own, all of which ask for n1 and have their only pod there.
type tenant struct {
	*trial
	home    string
	written int
}

func (t *trial) addTenant(ctx context.Context) (*tenant, error) {
	// It sorts before kube-system, so its pods win wherever names break a tie.
	home, err := t.bed.AddNamespace(ctx, "guest")
	if err != nil {
		return nil, err
	}
	t.others = append(t.others, home)
	return &tenant{trial: t, home: home}, nil
}

// tenantFakesKubeVIP has a tenant's pod on n3 claim a renew deadline of an hour. A handover that believed it would
// leave every VIP on no node for that long.
func tenantFakesKubeVIP(ctx context.Context, t *trial) error {
	faker, err := t.addTenant(ctx)
	if err != nil {
		return err
	}
	spec := t.nodes[n3].kubeVIPSpec
	spec.Timings.LeaseDuration, spec.Timings.RenewDeadline = 2*time.Hour, time.Hour
	container := corev1.Container{Name: "kube-vip", Image: "kube-vip:" + spec.Version, Args: []string{"manager"}}
	for name, value := range spec.Environment(n3) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
	err = t.bed.RunPod(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: faker.home, Name: "kube-vip"},
		Spec:       corev1.PodSpec{NodeName: n3, HostNetwork: true, Containers: []corev1.Container{container}},
	}, true)
	// Nothing shows when the product has seen a pod that it is to ignore.
	if err := errors.Join(err, bed.Sleep(ctx, t.opts.timings.RetryPeriod)); err != nil {
		return err
	}
	t.startMeasuring()
	if err := t.nodes[n3].kubelet.Update(ctx, func(node *corev1.Node) { node.Spec.Unschedulable = true }); err != nil {
		return err
	}
	return t.finishMeasuring(ctx, ending{right: n2})
}

// tenantMeddles has a tenant name the Leases and the addresses of others. kube-vip itself would obey such Services,
// so it is kept to the trial's namespace: whatever happens is then the product's doing.
func tenantMeddles(ctx context.Context, t *trial) error {
	for _, n := range t.nodes {
		n.kubeVIPSpec.Namespace = t.namespace
	}
	meddler, err := t.addTenant(ctx)
	if err != nil {
		return err
	}
	begun := time.Now()
	// Age decides among Services that share something, so half of the tenant's are older than their victims.
	half := len(t.services) / 2
	err = t.bed.AddPod(ctx, bed.PodSpec{Namespace: meddler.home, Name: "app", Node: n1, App: "app"})
	if err := errors.Join(err, meddler.imitate(ctx, t.services[:half]), t.startOnPreferredNode(ctx)); err != nil {
		return err
	}
	t.startMeasuring()
	err = errors.Join(meddler.imitate(ctx, t.services[half:]), meddler.nameOtherLeases(ctx), meddler.forgeOwnLeases(ctx))
	if err != nil {
		return err
	}
	if err := t.finishUndisturbed(ctx); err != nil {
		return err
	}
	if err := meddler.sampleWrites(begun); err != nil || !t.steered() {
		return err
	}
	if t.samples.worst(leaseWrites) == 0 {
		return errors.New("the audit log shows no write even to the tenant's own Leases, so it proves nothing")
	}
	return nil
}

func (m *tenant) sampleWrites(begun time.Time) error {
	foreign := func(r bed.Request) bool {
		owns := func(s *service) bool { return r.Name == s.lease() }
		switch {
		case r.Namespace == m.home || r.Namespace == bed.ProductNamespace:
			return false
		case r.Namespace == m.namespace && slices.ContainsFunc(m.services, owns):
			// The product labels these when it first sees them, for their own Services. They are at rest by the window.
			return m.window.contains(r.Received)
		}
		return true
	}
	return errors.Join(
		m.sampleLeaseWrites(foreignWrites, begun, foreign),
		m.sampleLeaseWrites(leaseWrites, begun, func(r bed.Request) bool { return r.Namespace == m.home }),
	)
}

// imitate writes one Service with each victim's name and address, and one that names its Lease.
func (m *tenant) imitate(ctx context.Context, victims []*service) error {
	var errs []error
	for _, victim := range victims {
		errs = append(errs,
			m.addService(ctx, bed.ServiceSpec{Name: victim.name, VIP: victim.vips[0].String()}),
			m.nameLease(ctx, client.ObjectKey{Namespace: m.namespace, Name: victim.lease()}),
		)
	}
	return errors.Join(errs...)
}

// nameOtherLeases picks Leases that a node holds or that are free, since the product writes no others anyway.
func (m *tenant) nameOtherLeases(ctx context.Context) error {
	decoys := map[client.ObjectKey]string{
		{Namespace: metav1.NamespaceSystem, Name: "plndr-svcs-lock"}: n3,
		{Namespace: metav1.NamespaceSystem, Name: "plndr-cp-lock"}:   n3,
		{Namespace: metav1.NamespaceSystem, Name: "kube-scheduler"}:  n2,
		{Namespace: m.namespace, Name: "database"}:                   n3,
		{Namespace: m.namespace, Name: "kubevip-released"}:           "",
	}
	var errs []error
	for key, holder := range decoys {
		errs = append(errs, m.addLease(ctx, key, holder))
	}
	existing := []client.ObjectKey{
		{Namespace: corev1.NamespaceNodeLease, Name: n3}, {Namespace: m.namespace, Name: canaryOn(n2).lease()},
	}
	for _, key := range slices.AppendSeq(existing, maps.Keys(decoys)) {
		errs = append(errs, m.nameLease(ctx, key))
	}
	return errors.Join(errs...)
}

// forgeOwnLeases makes the preferred nodes look silent, by Leases in their names that nobody renews.
func (m *tenant) forgeOwnLeases(ctx context.Context) error {
	var errs []error
	for _, node := range []string{n3, n2} {
		name := "forged-" + node
		errs = append(errs,
			m.addLease(ctx, client.ObjectKey{Namespace: m.home, Name: "kubevip-" + name}, node),
			m.addService(ctx, bed.ServiceSpec{Name: name, Priority: node + ", " + n1}),
		)
	}
	return errors.Join(errs...)
}

func (m *tenant) nameLease(ctx context.Context, lease client.ObjectKey) error {
	return m.addService(ctx, bed.ServiceSpec{
		Name: fmt.Sprintf("names-%d", m.written), Annotations: map[string]string{leaseNameAnnotation: lease.String()},
	})
}

func (m *tenant) addService(ctx context.Context, spec bed.ServiceSpec) error {
	m.written++
	if spec.VIP == "" {
		spec.VIP = fmt.Sprintf("10.78.%d.%d", m.written/256, m.written%256)
	}
	if spec.Priority == "" {
		spec.Priority = n1
	}
	spec.Namespace, spec.App, spec.Policy = m.home, "app", corev1.ServiceExternalTrafficPolicyCluster
	_, err := m.bed.AddService(ctx, spec)
	return err
}

// addLease tries for as long as the gate may deny the holder.
func (m *tenant) addLease(ctx context.Context, key client.ObjectKey, holder string) error {
	return bed.Until(ctx, m.settleTimeout(), func() error {
		return m.bed.Client.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       &holder,
				LeaseDurationSeconds: ptr.To(int32(m.opts.timings.LeaseDuration.Seconds())),
				RenewTime:            ptr.To(metav1.NowMicro()),
			},
		})
	})
}
