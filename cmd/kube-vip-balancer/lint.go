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
		Short: "Check the annotations of Services in manifests, without a cluster",
		Long: `Check the annotations of the Services in YAML or JSON files, by the webhook's rules. "-" is standard input.
The exit status is 1 if the webhook would refuse a Service, and 2 if a file cannot be read.`,
		Example: "  kubectl vip lint manifests/*.yaml\n  helm template ./chart | kubectl vip lint -",
		GroupID: operatorGroup,
	}
	newPrinter := bindOutput(command)
	command.RunE = func(command *cobra.Command, files []string) error {
		if len(files) == 0 {
			return errors.New(`name the files to check, or "-" for standard input`)
		}
		// A read of standard input cannot be cancelled.
		signal.Reset()
		result := lint.Result{Findings: []lint.Finding{}}
		var unread error
		for _, file := range files {
			unread = errors.Join(unread, lintFile(&result, file, command.InOrStdin()))
		}
		if err := errors.Join(unread, newPrinter().Print(result)); err != nil || result.Count(report.Error) == 0 {
			return err
		}
		return &report.Refusal{}
	}
	return command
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
