package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	commandRuns = 3
	// readKinds are those that the commands read.
	readKinds = "nodes,namespaces,pods,services,endpointslices,leases,vipassignments,vippolicies"
	// exitFinding is the status of a command that has worked and found something.
	exitFinding = 1

	plannedPolicy = "{apiVersion: kube-vip-balancer.io/v1alpha1, kind: VIPPolicy, metadata: {name: all}, " +
		"spec: {priority: '*', spread: all}}"
)

// runCommands times the operator's commands in a small cluster, a large one, and the large one among unrelated pods.
func runCommands(ctx context.Context, o options) error {
	var v verdicts
	for _, services := range []int{10, o.services} {
		s, err := newSite(ctx, services, roundFor(services))
		if err != nil {
			return err
		}
		at := fmt.Sprintf("%d Services", services)
		err = s.runSteps(ctx, []step{
			{"the start", true, func(ctx context.Context) error { return s.startProduct(ctx, "--leader-elect") }},
			{at, true, func(ctx context.Context) error { return s.timeCommands(ctx, at, &v) }},
			{"among unrelated pods", services == o.services && o.unrelatedPods > 0, func(ctx context.Context) error {
				return cmp.Or(s.addUnrelatedPods(ctx, o.unrelatedPods),
					s.timeCommands(ctx, fmt.Sprintf("%s, %d pods", at, o.unrelatedPods), &v))
			}},
		})
		s.stop()
		if err != nil {
			return err
		}
	}
	return v.print(os.Stdout)
}

func (s *site) timeCommands(ctx context.Context, at string, v *verdicts) error {
	binary, binaryErr := bed.ProductBinary()
	policy := filepath.Join(s.Dir, "policy.yaml")
	bare, bareErr := s.timeCommand(ctx, "kubectl", "get -A "+readKinds+" --cache-dir="+s.Dir)
	if err := errors.Join(binaryErr, bareErr, os.WriteFile(policy, []byte(plannedPolicy), 0o600)); err != nil {
		return err
	}
	fmt.Printf("%s: kubectl get takes %.2f s\n", at, bare)
	for _, command := range []string{
		"status -A", "status --by-node", "explain web-0", "history -A", "doctor", "plan -f " + policy, "inventory -A",
		"drain n1 --dry-run --vips-only", "cordon n1 --dry-run", "uncordon n1", "failback web-0", "move web-0 --undo",
	} {
		took, err := s.timeCommand(ctx, binary, command)
		if err != nil {
			return err
		}
		v.check(fmt.Sprintf("%s: %s, s", at, strings.TrimSuffix(command, " "+policy)), took, max(1, 2*bare))
	}
	return nil
}

// timeCommand returns the median of a few runs, in seconds.
func (s *site) timeCommand(ctx context.Context, program, words string) (float64, error) {
	var took []float64
	for range commandRuns {
		command := exec.CommandContext(ctx, program, append(strings.Fields(words), "--kubeconfig="+s.Kubeconfig)...)
		began := time.Now()
		_, err := command.Output()
		if exit, exited := errors.AsType[*exec.ExitError](err); exited && exit.ExitCode() != exitFinding {
			return 0, fmt.Errorf("%s: %w: %s", words, err, exit.Stderr)
		} else if err != nil && !exited {
			return 0, err
		}
		took = append(took, time.Since(began).Seconds())
	}
	slices.Sort(took)
	return took[commandRuns/2], nil
}
