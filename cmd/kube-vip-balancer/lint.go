package main

import (
	"errors"
	"io"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/lint"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
)

func newLintCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "lint FILE...",
		Short: "Check VIPPolicies and the annotations of Services, without a cluster",
		Long: `Check the VIPPolicies and Services in YAML or JSON files, by the webhook's rules. "-" is standard input.
The exit status is 1 if the webhook would refuse one, and 2 if a file cannot be read.`,
		Example: "  kubectl vip lint manifests/*.yaml\n  helm template ./chart | kubectl vip lint -",
		GroupID: operatorGroup,
	}
	newPrinter := bindOutput(command)
	command.RunE = func(command *cobra.Command, files []string) error {
		if len(files) == 0 {
			return errors.New(`name the files to check, or "-" for standard input`)
		}
		result := lint.Result{Findings: []lint.Finding{}}
		unread := lintFiles(&result, files, command.InOrStdin())
		if err := errors.Join(unread, newPrinter().Print(result)); err != nil || result.Count(report.Error) == 0 {
			return err
		}
		return &report.Refusal{}
	}
	return command
}

func lintFiles(result *lint.Result, names []string, stdin io.Reader) (unread error) {
	// A read of standard input cannot be cancelled.
	signal.Reset()
	for _, name := range names {
		unread = errors.Join(unread, lintFile(result, name, stdin))
	}
	return unread
}

func lintFile(result *lint.Result, name string, stdin io.Reader) error {
	if name == "-" {
		return result.Read("standard input", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(result.Read(name, file), file.Close())
}
