package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/lint"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
)

func newPlanCommand() *cobra.Command {
	var (
		files   []string
		objects []client.Object
	)
	command := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Say what applying VIPPolicies or Services would move, and change nothing",
		Long: `Say which VIPs the VIPPolicies and Services in some files would move, or leave without a node.
It writes nothing, and takes a Service as kubectl apply would.
The exit status is 1 if a VIP would be left without a node, or if the webhook would refuse an object.`,
		Example: "  kubectl vip plan -f edge-policy.yaml\n  helm template ./chart | kubectl vip plan -f - -n shop",
		Args: func(command *cobra.Command, args []string) error {
			if len(files) == 0 {
				return fmt.Errorf("name the files with -f, as in: %s -f policy.yaml", command.CommandPath())
			}
			// A shell turns "-f *.yaml" into one flag and further arguments.
			files = append(files, args...)
			return nil
		},
	}
	flags, newPrinter := newOperatorFlags(command), bindOutput(command)
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, `YAML or JSON file, or "-" for standard input`)
	cobra.CheckErr(command.MarkFlagFilename("filename", "yaml", "yml", "json"))
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		result := lint.Result{Use: func(object client.Object) { objects = append(objects, object) }}
		if err := lintFiles(&result, files, command.InOrStdin()); err != nil {
			return err
		}
		refusal := &report.Refusal{}
		for _, finding := range result.Findings {
			if finding.Severity == report.Error {
				refusal.Reasons = append(refusal.Reasons, fmt.Sprintf("%s: %s: %s", finding.File, finding.Object, finding.Message))
			}
		}
		switch {
		case len(refusal.Reasons) > 0:
			return refusal
		case len(objects) == 0:
			return fmt.Errorf("there is no VIPPolicy and no Service in %s", notice.Few(files))
		}
		return nil
	}
	flags.withCluster(command, func(ctx context.Context, live *inspect.Live, _ []string) error {
		namespace, err := flags.namespace()
		if err != nil {
			return err
		}
		for _, object := range objects {
			object.SetNamespace(cmp.Or(object.GetNamespace(), namespace))
		}
		plan, err := live.Plan(ctx, objects)
		if err != nil {
			return err
		}
		if err := newPrinter().Print(plan); err != nil || plan.Count(inspect.LosesNode) == 0 {
			return err
		}
		return &report.Refusal{}
	})
	return command
}
