// Package drain empties nodes without dropping traffic: it has the balancer move their VIPs, and only then evicts.
package drain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubectl "k8s.io/kubectl/pkg/drain"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
)

// Options are kubectl drain's, and our own.
type Options struct {
	// Pods takes the flags that choose the pods and how to remove them.
	Pods     kubectl.Helper
	Selector string
	Timeout  time.Duration
	DryRun   DryRun

	VIPsOnly bool
	// AllowStranded goes on although a VIP cannot be moved first.
	AllowStranded bool
}

// DryRun is the value of the flag --dry-run.
type DryRun string

// The kinds of dry run. With DryRunServer, the API server judges each write and stores none.
const (
	DryRunNone   DryRun = "none"
	DryRunClient DryRun = "client"
	DryRunServer DryRun = "server"
)

// Set implements pflag.Value.
func (d *DryRun) Set(text string) error {
	switch word := DryRun(strings.ToLower(strings.TrimSpace(text))); word {
	case DryRunNone, DryRunClient, DryRunServer:
		*d = word
	case "true":
		*d = DryRunClient
	case "false":
		*d = DryRunNone
	default:
		return errors.New("use none, client or server")
	}
	return nil
}

// Type implements pflag.Value.
func (*DryRun) Type() string { return "strategy" }

func (d *DryRun) String() string { return string(*d) }

// Run is one run of a command on some nodes.
type Run struct {
	Options
	live  *inspect.Live
	nodes []string
	out   io.Writer
}

// New finds the nodes, by their names or by the options' selector.
func New(ctx context.Context, live *inspect.Live, names []string, options Options, out io.Writer) (*Run, error) {
	if options.Selector != "" {
		selected, err := live.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: options.Selector})
		if err != nil {
			return nil, fmt.Errorf("selecting nodes: %w", err)
		}
		if len(selected.Items) == 0 {
			return nil, fmt.Errorf("no node matches %q", options.Selector)
		}
		for _, node := range selected.Items {
			names = append(names, node.Name)
		}
	}
	nodes, err := live.ResolveNodes(names)
	if err != nil {
		return nil, err
	}
	options.Pods.Client = live.Client
	return &Run{Options: options, live: live, nodes: nodes, out: out}, nil
}

// Drain prints the plan and carries it out, unless something in it stands in the way. It can be run again.
func (r *Run) Drain(ctx context.Context) error {
	ctx, cancel := inspect.WithTimeout(ctx, r.Timeout)
	defer cancel()
	err := r.drain(ctx)
	if _, refused := errors.AsType[*report.Refusal](err); err != nil && !refused && ctx.Err() != nil {
		return r.stopped(ctx, []string{"the API server: " + err.Error()})
	}
	return err
}

func (r *Run) drain(ctx context.Context) error {
	plan, err := r.plan(ctx)
	if err != nil {
		return err
	}
	if err := report.NewPrinter(r.out, report.FormatTable).Print(plan); err != nil {
		return err
	}
	if len(plan.obstacles) > 0 {
		return &report.Refusal{Reasons: append(plan.obstacles, "Nothing was changed.")}
	}
	r.say("")
	if err := r.patchNodes(ctx, markForEvacuation); err != nil {
		return err
	}
	if r.DryRun != DryRunNone {
		return r.finishDryRun(ctx, plan)
	}

	err = r.moveVIPs(ctx, plan.moving)
	if err == nil && !r.VIPsOnly {
		err = r.evictPods(ctx)
	}
	resume := "The drain stopped, and the cordon stays. Run it again to go on. To give up, run: kubectl vip uncordon " +
		strings.Join(r.nodes, " ")
	switch refusal, refused := errors.AsType[*report.Refusal](err); {
	case refused:
		refusal.Reasons = append(refusal.Reasons, resume)
	case err != nil:
		return fmt.Errorf("%w\n%s", err, resume)
	case r.VIPsOnly:
		r.say("Done with the VIPs of %s. No pod was evicted.", notice.Few(r.nodes))
	default:
		r.say("Drained %s.", notice.Few(r.nodes))
	}
	return err
}

func (r *Run) say(format string, args ...any) { report.Line(r.out, format, args...) }

// stopped explains why a wait ended early, with what it was still waiting for.
func (r *Run) stopped(ctx context.Context, waits []string) error {
	first := "interrupted while waiting for:"
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		first = fmt.Sprintf("timed out after %s (--timeout) while waiting for:", r.Timeout)
	}
	return &report.Refusal{Reasons: append([]string{first}, waits...)}
}
