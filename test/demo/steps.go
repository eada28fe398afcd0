package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/standin"
)

// The nodes, in the Service's order of preference.
const first, second, third = "node-3", "node-2", "node-1"

const (
	namespace   = metav1.NamespaceDefault
	serviceName = "web"
	vip         = "192.0.2.10"
)

var preference = []string{first, second, third}

type demo struct {
	bed   *bed.Bed
	nodes map[string]*bed.Node
	// standby is the agent on the third node.
	standby *standin.Agent
	segment standin.Segment
	narration
}

func (d *demo) play(ctx context.Context) error {
	if err := d.setUp(ctx); err != nil {
		return err
	}
	steps := []func(context.Context) error{
		d.refuseAnnotation, d.createService, d.failPod, d.killNode, d.failBack,
		d.showAssignments,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if path, want := d.segment.Path(vip), []string{first, second, third, first}; !slices.Equal(path, want) {
		return fmt.Errorf("the VIP went by way of %v, not %v", path, want)
	}
	return nil
}

func (d *demo) setUp(ctx context.Context) (err error) {
	fmt.Printf("Adding %s, %s and %s, each with a ready pod of %q.\n", third, second, first, serviceName)
	fmt.Printf("  The nodes are stand-ins: each imitates a kubelet and kube-vip %s (Lease timings %s s),\n",
		standin.Version, standin.FastTimings)
	fmt.Println("  with the real leader election. Each also runs the real agent. Their network is in memory.")
	for _, name := range preference {
		d.nodes[name], err = d.bed.AddNode(ctx, bed.NodeSpec{Name: name})
		if err != nil {
			return err
		}
		pod := bed.PodSpec{Namespace: namespace, Name: podOn(name), Node: name, App: serviceName}
		if err := d.bed.AddPod(ctx, pod); err != nil {
			return err
		}
	}
	// Each agent waits some seconds for a balancer.
	var starting errgroup.Group
	for _, name := range preference {
		starting.Go(func() error { return d.startNode(ctx, name) })
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	fmt.Println("Starting the real kube-vip-balancer: its webhook and its balancer.")
	if _, err := d.bed.StartWebhook(ctx); err != nil {
		return err
	}
	_, err = d.bed.StartBalancer(ctx)
	return err
}

func (d *demo) startNode(ctx context.Context, node string) error {
	_, err := d.nodes[node].StartKubeVIP(ctx, &d.segment, bed.KubeVIPSpec{Timings: standin.FastTimings})
	if err != nil {
		return err
	}
	agent, err := d.nodes[node].StartAgent(ctx, &d.segment, bed.AgentSpec{})
	if node == third {
		d.standby = agent
	}
	return err
}

func (d *demo) refuseAnnotation(ctx context.Context) error {
	spec := service(strings.Join(preference, "; "))
	d.begin("A bad annotation is refused")
	d.say("Creating a Service with %s: %q", bed.PriorityAnnotation, spec.Priority)
	err := d.bed.Client.Create(ctx, spec.Object())
	if err == nil {
		return errors.New("the bad annotation was accepted")
	}
	if !strings.Contains(err.Error(), bed.PriorityAnnotation) {
		return fmt.Errorf("the Service failed for another reason: %w", err)
	}
	d.say("Refused: %v", err)
	return nil
}

func (d *demo) createService(ctx context.Context) error {
	spec := service(strings.Join(preference, ", "))
	d.begin("A new Service goes straight to its preferred node")
	d.say("Creating it again with %s: %q", bed.PriorityAnnotation, spec.Priority)
	created, err := d.bed.AddService(ctx, spec)
	if err != nil {
		return err
	}
	host := created.Annotations[standin.HostAnnotation]
	if host != first {
		return fmt.Errorf("%s was defaulted to %q, not %s", standin.HostAnnotation, host, first)
	}
	d.say("Accepted, and defaulted to %s: %s", standin.HostAnnotation, host)
	return d.follow(ctx, first)
}

func (d *demo) failPod(ctx context.Context) error {
	d.begin("A pod fails: the VIP goes to the next node on the list")
	d.say("The pod on %s turns unready", first)
	if err := d.bed.SetPodReady(ctx, namespace, podOn(first), false); err != nil {
		return err
	}
	return d.follow(ctx, second)
}

func (d *demo) killNode(ctx context.Context) error {
	d.begin("A node dies: its standby takes over, before Kubernetes has noticed")
	err := bed.Until(ctx, stepTimeout, func() error {
		if !d.standby.Hears(second) {
			return fmt.Errorf("the standby %s has not heard %s", third, second)
		}
		return nil
	})
	if err != nil {
		return err
	}
	d.say("The agent on %s is the standby, and pings %s", third, second)
	d.say("%s loses power. Its Node still reads Ready, and its Lease lasts %s from the last renewal", second,
		standin.FastTimings.LeaseDuration)
	if err := d.nodes[second].Die(); err != nil {
		return err
	}
	if err := d.follow(ctx, third); err != nil {
		return err
	}
	assignment, err := d.bed.Assignment(ctx, vip)
	if err == nil && assignment.Status.Moves[0].Kind != "Takeover" {
		err = fmt.Errorf("the move was no takeover: %+v", assignment.Status.Moves[0])
	}
	return err
}

func (d *demo) failBack(ctx context.Context) error {
	d.begin("The pod recovers: the VIP fails back")
	d.say("The pod on %s is ready again. It must stay so for the failback delay, then the handover begins", first)
	if err := d.bed.SetPodReady(ctx, namespace, podOn(first), true); err != nil {
		return err
	}
	return d.follow(ctx, first)
}

func (d *demo) showAssignments(ctx context.Context) error {
	d.begin("Where each VIP is: kubectl get vipassignments")
	var assignment *v1alpha1.VIPAssignment
	err := bed.Until(ctx, stepTimeout, func() (err error) {
		assignment, err = d.bed.Assignment(ctx, vip)
		if err != nil {
			return err
		}
		ready := meta.IsStatusConditionTrue(assignment.Status.Conditions, v1alpha1.ConditionReady)
		if assignment.Spec.Holder != first || !ready {
			return fmt.Errorf("the assignment is not ready on %s: %+v", first, assignment)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, move := range slices.Backward(assignment.Status.Moves) {
		d.say("Move   %s from %s to %s (%s)", move.Kind, move.From, move.To, move.Reason)
	}
	table, err := d.bed.AssignmentTable(ctx)
	fmt.Print("\n", table)
	return err
}

func service(priority string) bed.ServiceSpec {
	return bed.ServiceSpec{Namespace: namespace, Name: serviceName, VIP: vip, Priority: priority}
}

func podOn(node string) string {
	return serviceName + "-" + node
}
