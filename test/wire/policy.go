//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const policyGroup = "policy"

var (
	evenRows = []row{{imbalance, "VIPs on the fullest node, less the emptiest"}, {needlessMoves, "needless moves"}}
	isEven   = []threshold{neverOver(imbalance, 1), neverOver(needlessMoves, 0)}
	lossless = []threshold{neverOver(lostPackets, 0), neverOver(resets, 0)}
)

// policyScenarios have no annotations, unless they say so. On a stock kube-vip n3 leads.
var policyScenarios = []scenario{
	{
		name: "policy-adopts", title: "A policy adopts every Service", group: policyGroup, leader: n3, ownNamespaces: true,
		run: policyAdopts, takes: 30 * time.Second, agentsOnly: true, endsAnywhere: true,
		rows: append([]row{{asPlanned, "where plan said"}, {rewritten, "spec or labels written"}}, evenRows...),
		agents: limits{outcomes: append([]threshold{forAll(asPlanned), forNone(rewritten)}, isEven...),
			times: lossless}.untargeted(),
	},
	{
		name: "policy-rounds", title: "Each node is cordoned, killed and brought back", group: policyGroup,
		continues: "policy-adopts", run: policyRounds, takes: 2 * time.Minute, agentsOnly: true, endsAnywhere: true,
		byNameOnly: true, rows: evenRows, agents: also(isEven...),
	},
	{
		name: "policy-forbids", title: "Every allowed node dies", group: policyGroup, leader: n3,
		run: policyForbids, takes: 80 * time.Second, agentsOnly: true, ownEnding: true,
		rows:   []row{{onForbidden, "a forbidden node answered"}, {drainRefused, "drain of the last one is refused"}},
		agents: also(forNone(onForbidden), forAll(drainRefused)),
	},
	{
		name: "manual-move", title: "kube-vip-balancer move", group: policyGroup,
		run: startingOnN3(movesByHand), takes: 60 * time.Second, agentsOnly: true, localOnly: true,
		rows: []row{{elapsed, "until the command ends, s"}, {servedMeanwhile, "fails over, and goes back to n1"}},
		agents: limits{
			outcomes: []threshold{forAll(servedMeanwhile)}, times: append([]threshold{neverOver(elapsed, 1)}, lossless...),
		}.untargeted(),
	},
	{
		name: "history", title: "kube-vip-balancer history", group: policyGroup,
		run: startingOnN3(tellsHistory), takes: 40 * time.Second, agentsOnly: true,
		rows: []row{onNoNodeRow, {explained, "shows the death and the failback"}, {historyError, "its error, s"}},
		agents: limits{outcomes: []threshold{forAll(explained)},
			times: []threshold{neverOver(historyError, 0.3)}}.untargeted(),
	},
}

// askProduct runs a command of the product, and decodes what it prints.
func (t *trial) askProduct(ctx context.Context, into any, args ...string) error {
	product, err := bed.ProductBinary()
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, product, append(args, "-o", "json", "--kubeconfig="+t.bed.Kubeconfig)...)
	command.Stderr = os.Stdout
	output, err := command.Output()
	if err != nil {
		return fmt.Errorf("%v: %w", args, err)
	}
	return json.Unmarshal(output, into)
}

func (t *trial) startUnannotated(ctx context.Context) error {
	t.editService = func(service *corev1.Service) { delete(service.Annotations, bed.PriorityAnnotation) }
	return cmp.Or(t.startKubeVIPsInTurn(ctx), bed.Sleep(ctx, t.opts.timings.LongestLook()), t.awaitConnections(ctx))
}

// newPolicy returns one that leaves out the canaries.
func (t *trial) newPolicy(spec v1alpha1.VIPPolicySpec) *v1alpha1.VIPPolicy {
	policy := &v1alpha1.VIPPolicy{ObjectMeta: metav1.ObjectMeta{Name: t.namespace}, Spec: spec}
	policy.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("VIPPolicy"))
	policy.Spec.Match.Addresses = []string{t.vips[0].String() + "-" + t.vips[len(t.vips)-1].String()}
	t.cleanUps = append(t.cleanUps, func() error {
		return client.IgnoreNotFound(t.bed.Client.Delete(context.Background(), policy))
	})
	return policy
}

func policyAdopts(ctx context.Context, t *trial) error {
	policy := t.newPolicy(v1alpha1.VIPPolicySpec{Priority: "*", Spread: "all", Failback: "3s"})
	var plan struct {
		Changes []struct{ Service, To string }
	}
	file := filepath.Join(t.bed.Dir, policy.Name+".yaml")
	text, err := yaml.Marshal(policy)
	err = cmp.Or(err, os.WriteFile(file, text, 0o600), t.startUnannotated(ctx))
	if err != nil {
		return err
	}
	before, err := t.specsAndLabels(ctx)
	err = cmp.Or(err, t.askProduct(ctx, &plan, "plan", "-f", file))
	if err != nil {
		return err
	}

	t.startMeasuring()
	if err := t.evenOut(ctx, func() error { return t.bed.Client.Create(ctx, policy) }, nodeNames...); err != nil {
		return err
	}
	t.closeWindow("")
	after, err := t.specsAndLabels(ctx)
	for i, s := range t.services {
		planned := slices.ContainsFunc(plan.Changes, func(c struct{ Service, To string }) bool {
			return c.Service == s.name && c.To == t.recorder.servedBy(s.vips[0])
		})
		t.samples[asPlanned] = append(t.samples[asPlanned], oneIf(planned))
		t.samples[rewritten] = append(t.samples[rewritten], oneIf(err != nil || before[i] != after[i]))
	}
	return err
}

func (t *trial) specsAndLabels(ctx context.Context) (texts []string, err error) {
	for _, s := range t.services {
		service, err := t.bed.Clientset.CoreV1().Services(t.namespaceOf(s)).Get(ctx, s.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		texts = append(texts, fmt.Sprint(service.Spec.String(), service.Labels))
	}
	return texts, nil
}

// loads returns how many VIPs each of some nodes serves, fewest first, and how many none of them does.
func (t *trial) loads(nodes []string) (loads []int, elsewhere int) {
	loads = make([]int, len(nodes))
	for _, vip := range t.vips {
		if i := slices.Index(nodes, t.recorder.servedBy(vip)); i >= 0 {
			loads[i]++
		} else {
			elsewhere++
		}
	}
	slices.Sort(loads)
	return loads, elsewhere
}

// evenOut causes a change, and samples how the VIPs then spread over some nodes.
func (t *trial) evenOut(ctx context.Context, change func() error, nodes ...string) error {
	loads, needed := t.loads(nodes)
	for i, load := range loads {
		needed += max(load-(len(t.vips)+i)/len(nodes), 0)
	}
	began, difference := time.Now(), 0
	if err := change(); err != nil {
		return err
	}
	_ = bed.Until(ctx, t.settleTimeout(), func() error {
		return bed.Throughout(ctx, restTime, func() error {
			loads, elsewhere := t.loads(nodes)
			difference = loads[len(loads)-1] - loads[0] + 2*elsewhere
			if difference > 1 {
				return errors.New("not even")
			}
			return nil
		})
	})
	moves := 0
	t.eachHistory(func(_ *service, _ netip.Addr, h *history) { moves += len(h.switches(span{began, time.Now()})) })
	t.tell("%s  on %v: %d moves, of which %d were needed\n", began.Format(clockFormat), nodes, moves, needed)
	t.samples[imbalance] = append(t.samples[imbalance], float64(difference))
	t.samples[needlessMoves] = append(t.samples[needlessMoves], float64(moves-needed))
	return ctx.Err()
}

func (t *trial) bringBack(ctx context.Context, n *node) error {
	return cmp.Or(n.plugIn(), n.kubelet.Revive(ctx), n.startKubeVIP(ctx), t.startAgents(ctx))
}

// policyRounds kills each node twice: once it has been emptied, and with its share of the VIPs.
func policyRounds(ctx context.Context, t *trial) error {
	t.startMeasuring()
	for _, name := range nodeNames {
		n, others := t.nodes[name],
			slices.DeleteFunc(slices.Clone(nodeNames), func(other string) bool { return other == name })
		cordon := func(on bool) error {
			return n.kubelet.Update(ctx, func(node *corev1.Node) { node.Spec.Unschedulable = on })
		}
		err := cmp.Or(
			t.evenOut(ctx, func() error { return cordon(true) }, others...),
			t.evenOut(ctx, n.die, others...),
			t.evenOut(ctx, func() error { return cmp.Or(t.bringBack(ctx, n), cordon(false)) }, nodeNames...),
			t.evenOut(ctx, n.die, others...),
			t.evenOut(ctx, func() error { return t.bringBack(ctx, n) }, nodeNames...),
		)
		if err != nil {
			return err
		}
	}
	t.closeWindow("")
	return nil
}

// policyForbids leaves n1 an election with the webhook at work, one without it, and a time without a balancer too.
func policyForbids(ctx context.Context, t *trial) error {
	policy := t.newPolicy(v1alpha1.VIPPolicySpec{Priority: priority, AllowedNodes: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpNotIn, Values: []string{n1}},
		},
	}})
	product, err := bed.ProductBinary()
	err = cmp.Or(err, t.startUnannotated(ctx), t.bed.Client.Create(ctx, policy), t.awaitAgents(ctx))
	if err != nil {
		return err
	}
	t.startMeasuring()
	if err := cmp.Or(t.nodes[n2].die(), t.nodes[n2].kubelet.SetReady(ctx, false)); err != nil {
		return err
	}
	t.cleanUps = append(t.cleanUps, func() error { return t.nodes[n2].kubelet.SetReady(context.Background(), true) })
	refusal := t.runCommand(ctx, product, "drain", n3, "--vips-only")

	election := t.opts.timings.LeaseDuration + t.opts.timings.LongestLook()
	err = cmp.Or(t.nodes[n3].die(), bed.Sleep(ctx, election+restTime))
	for _, p := range t.product {
		p.ended = true
		p.Kill()
		err = cmp.Or(err, bed.Sleep(ctx, election))
	}
	t.window.to = time.Now()
	t.eachHistory(func(_ *service, _ netip.Addr, h *history) {
		answered := slices.ContainsFunc(h.changes, func(c change) bool { return slices.Contains(c.holders, n1) })
		t.samples[onForbidden] = append(t.samples[onForbidden], oneIf(answered))
	})
	t.samples[drainRefused] = []float64{oneIf(refusal != nil && strings.Contains(refusal.Error(), "nowhere to go"))}
	// Else nothing would have needed a fence.
	added := 0
	if err == nil {
		err = t.nodes[n1].eachAddedVIP(func(netip.Addr, netlink.Link, *netlink.Addr) error { added++; return nil })
		if added == 0 {
			err = cmp.Or(err, errors.New("kube-vip on n1 has added no VIP"))
		}
	}
	return err
}

// movesByHand gives the samples of the moves themselves, and whether the VIPs end on n3 again.
func movesByHand(ctx context.Context, t *trial) error {
	ends := time.Now().Add(time.Duration(len(t.services))*time.Second + 3*t.failbackTime() + restTime)
	t.startMeasuring()
	var took []float64
	for _, s := range t.services {
		began := time.Now()
		err := t.askProduct(ctx, &struct{}{}, "move", s.name, n1, "-n", t.namespace, "--for", time.Until(ends).String())
		if err != nil {
			return err
		}
		took = append(took, time.Since(began).Seconds())
	}
	if err := bed.Sleep(ctx, time.Second); err != nil {
		return err
	}
	t.closeWindow(n1)
	moved := t.samples

	followed := cmp.Or(t.checkServedBy([]string{n1}), t.setPodsReady(ctx, n1, false), t.awaitServedBy(ctx, n3),
		t.setPodsReady(ctx, n1, true), t.awaitServedBy(ctx, n1))
	t.startMeasuring()
	err := t.finishMeasuring(ctx, ending{right: n3, watch: time.Until(ends)})
	t.samples[elapsed], t.samples[servedMeanwhile] = took, []float64{oneIf(followed == nil)}
	for _, m := range []measure{lostPackets, resets} {
		t.samples[m] = append(t.samples[m], moved[m]...)
	}
	return err
}

// tellsHistory restarts the product before it asks.
func tellsHistory(ctx context.Context, t *trial) error {
	t.startMeasuring()
	var told struct {
		Entries []struct {
			Service, Kind, To string
			At                time.Time
			SecondsOnNoNode   float64
		}
	}
	err := cmp.Or(t.nodes[n3].die(), t.awaitServedBy(ctx, n2), bed.Sleep(ctx, restTime), t.bringBack(ctx, t.nodes[n3]),
		t.finishMeasuring(ctx, ending{right: n3}), t.endProduct(ctx, syscall.SIGKILL), t.reviveProduct(ctx),
		t.askProduct(ctx, &told, "history", "-n", t.namespace))
	for i := 0; err == nil && i < len(t.services); i++ {
		var path []string
		var seconds float64
		for _, e := range told.Entries {
			if e.Service == t.services[i].name && !e.At.Before(t.window.from.Truncate(time.Second)) {
				path, seconds = append(path, e.Kind, e.To), seconds+e.SecondsOnNoNode
			}
		}
		t.samples[explained] = append(t.samples[explained],
			oneIf(slices.Equal(path, []string{"Takeover", n2, "Handover", n3})))
		t.samples[historyError] = append(t.samples[historyError], math.Abs(seconds-t.samples[onNoNode][i]))
	}
	return err
}
