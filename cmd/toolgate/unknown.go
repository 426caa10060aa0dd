package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
)

func (a *app) unknownCommand() *cobra.Command {
	return group("unknown", "See and settle the changes that started and were not seen to end", a.unknownsCommand(), a.settleCommand())
}

func (a *app) unknownsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List a tenant's calls whose outcome is unknown",
		Long: `List a tenant's calls whose outcome is unknown. Look for each one's idempotency
key in the system that its tool calls, then settle it.`,
		Example: "  toolgate unknown list --store gate.db --tenant acme",
	}
	return a.operates(cmd, needsTenant, func(ctx context.Context, o *operator, _ []string) error {
		calls, err := o.Unknown(ctx, o.who.Tenant)
		if err != nil {
			return err
		}
		return a.report(orEmpty(calls), func() {
			var t table
			for _, c := range calls {
				t.field("Call", c.ID)
				t.field("Tool", c.Tool)
				t.field("Arguments", string(c.Args))
				t.field("Asked by", joined(", ", named("agent", c.Agent), named("user", c.User), named("session", c.Session)))
				t.field("Approval", c.Approval)
				t.field("Idempotency key", c.IdempotencyKey)
				t.field("Since", timestamp(c.Since))
				t.row()
			}
			a.out.table(t)
			a.out.line("%s %s.", count(len(calls), "unknown outcome"), o.inTenant())
		})
	})
}

func (a *app) settleCommand() *cobra.Command {
	var happened, not bool
	cmd := &cobra.Command{
		Use:   "settle ID --happened|--not-happened",
		Short: "Record whether a call took effect",
		Example: `  toolgate unknown settle ID --happened --store gate.db --tenant acme
  toolgate unknown settle ID --not-happened --store gate.db --tenant acme`,
		Args: takes(1, 1),
		PreRunE: func(*cobra.Command, []string) error {
			if happened == not {
				return errors.New("give either --happened or --not-happened")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&happened, "happened", false, "it took effect")
	cmd.Flags().BoolVar(&not, "not-happened", false, "it did not: its quota is given back, and the model may propose it again")
	return a.operates(cmd, needsTenant|needsActor, func(ctx context.Context, o *operator, ids []string) error {
		if err := o.Settle(ctx, ids[0], o.who, happened); errors.Is(err, toolgate.ErrNotFound) {
			return failf(exitNotFound, "there is no unsettled call %q %s", ids[0], o.inTenant())
		} else if err != nil {
			return err
		}
		return a.report(struct {
			ID       string `json:"id"`
			Happened bool   `json:"happened"`
		}{ids[0], happened}, func() {
			a.out.line("Settled: the call %s.", cmp.Or(when(happened, "took effect"), "did not take effect, and may be proposed again"))
		})
	})
}
