package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/inspect"
)

func newMoveCommand() *cobra.Command {
	var (
		request inspect.MoveRequest
		undo    bool
	)
	command := &cobra.Command{
		Use:   "move SERVICE (NODE | --undo)",
		Short: "Prefer a node for a Service's VIP for now, without editing the Service",
		Long: `Prefer a node for a Service's VIP for now, without editing the Service, and wait until the VIP is there.
Hard rules, health and evacuation still come first, so the VIP still fails over.`,
		Example: `  kubectl vip move web node-2 -n shop --for 2h --reason "switch upgrade"
  kubectl vip move web -n shop --undo`,
		Args: func(command *cobra.Command, args []string) error {
			switch flags := command.Flags(); {
			case undo && (len(args) != 1 || flags.Changed("for") || flags.Changed("reason")):
				return fmt.Errorf("--undo takes only a Service, as in: %s web -n shop --undo", command.CommandPath())
			case !undo && (len(args) != 2 || strings.TrimSpace(args[1]) == ""):
				return fmt.Errorf("name a Service and a node, as in: %s web node-2 -n shop", command.CommandPath())
			case flags.Changed("for") && request.For == 0:
				return errors.New("--for must be more than 0; leave it out for a move that lasts until it is undone")
			case utf8.RuneCountInString(request.Reason) > inspect.MaxReason:
				return fmt.Errorf("--reason may have up to %d characters", inspect.MaxReason)
			}
			return nil
		},
	}
	flags, newPrinter := newOperatorFlags(command), bindOutput(command)
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, directive) {
		if len(args) == 1 && !undo {
			return flags.completeNodes(command, args, typed)
		}
		return flags.completeServices(command, args, typed)
	}
	command.Flags().Var((*span)(&request.For), "for", "how long the move lasts, as in 30m or 2d (default: until --undo)")
	command.Flags().StringVar(&request.Reason, "reason", "", "why, for status and history to show")
	command.Flags().BoolVar(&undo, "undo", false, "end the Service's manual move")
	command.Flags().DurationVar(&request.Timeout, "timeout", time.Minute, "how long to wait for the VIP; 0 means no limit")
	flags.withCluster(command, func(ctx context.Context, live *inspect.Live, args []string) (err error) {
		request.Service, err = flags.service(args[0])
		if err != nil {
			return err
		}
		request.Reason = strings.ToValidUTF8(strings.TrimSpace(request.Reason), "?")
		if !undo {
			request.Node = args[1]
		}
		result, err := live.Move(ctx, request)
		if err != nil {
			return err
		}
		return newPrinter().Print(result)
	})
	return command
}
