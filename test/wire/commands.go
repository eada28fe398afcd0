//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// sampleCommand notes for each Service whether a command of the product comes to say something. Its exit code is not
// judged, since a finding sets one.
func (t *trial) sampleCommand(ctx context.Context, wanted func(*service) string, args func(*service) []string,
) (says []float64) {
	patience := t.opts.timings.LeaseDuration
	for _, s := range t.services {
		err := bed.Until(ctx, patience, func() error {
			product, err := bed.ProductBinary()
			if err != nil {
				return err
			}
			all := append(args(s), "--kubeconfig="+t.bed.Kubeconfig, "--namespace="+t.namespace)
			if output, _ := exec.CommandContext(ctx, product, all...).CombinedOutput(); !strings.Contains(
				string(output), wanted(s)) {
				return fmt.Errorf("%v does not say %q:\n%s", all, wanted(s), output)
			}
			return nil
		})
		if err != nil {
			// This goes to the worker's log.
			fmt.Println(err)
			patience = 0
		}
		says = append(says, oneIf(err == nil))
	}
	return says
}

func (t *trial) sampleExplanation(ctx context.Context, wanted string) {
	t.samples[explained] = t.sampleCommand(ctx, func(*service) string { return wanted },
		func(s *service) []string { return []string{"explain", s.name} })
}
