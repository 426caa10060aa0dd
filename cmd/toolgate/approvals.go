package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/suggest"
)

func (a *app) approvalsCommand() *cobra.Command {
	return group("approvals", "See and decide the calls that wait for people",
		a.listCommand(), a.showCommand(), a.approveCommand(), a.rejectCommand(), a.revokeCommand())
}

var statuses = []string{"pending", "approved", "rejected", "expired", "withdrawn", "all"}

func (a *app) listCommand() *cobra.Command {
	q := toolgate.Query{All: true}
	var status string
	var limit int
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List a tenant's approvals",
		Long:  "List a tenant's approvals: pending ones by expiry, and otherwise the newest first.",
		Example: `  toolgate approvals list --store gate.db --tenant acme
  toolgate approvals list --store gate.db --tenant acme --status all --tool refund --json`,
		PreRunE: func(*cobra.Command, []string) error {
			if status = strings.ToLower(status); !slices.Contains(statuses, status) {
				return fmt.Errorf("unknown status %q: %s", status, suggest.Fix(status, statuses))
			}
			if limit < 1 {
				return fmt.Errorf("--limit is %d: give 1 or more", limit)
			}
			q.Status = toolgate.Status(when(status != "all", status))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&status, "status", "pending", "only those with this `status`: "+strings.Join(statuses, ", "))
	flags.StringVar(&q.Tool, "tool", "", "only those of this `tool`")
	flags.StringVar(&q.Session, "session", "", "only those of this `session`")
	flags.StringVar(&q.User, "user", "", "only those made for this `user`")
	flags.StringVar(&q.Agent, "agent", "", "only those of this `agent`")
	flags.IntVar(&limit, "limit", 100, "the most to list")
	return a.operates(cmd, needsTenant, func(ctx context.Context, o *operator, _ []string) error {
		found := []toolgate.Approval{}
		for q.Viewer = o.who; len(found) < limit; {
			q.Limit = limit - len(found)
			page, next, err := o.Approvals(ctx, q)
			if err != nil {
				return err
			}
			found = append(found, page...)
			if q.After = next; next == "" {
				break
			}
		}
		if q.After != "" {
			a.diag.line("There are more than these %d: raise --limit, or filter.", limit)
		}
		return a.report(found, func() {
			if len(found) == 0 {
				a.out.line("%s", joined(" ", "No", string(q.Status), "approvals", o.inTenant()+"."))
				return
			}
			t := table{{"ID", "STATUS", "VOTES", "LEFT", "USER", "TOOL", "WHAT"}}
			for _, v := range found {
				t.row(v.ID, string(v.Status), tally(v), timeLeft(v), v.User, v.Tool, args.Clip(cmp.Or(v.Preview.Summary, string(v.Args)), 80))
			}
			a.out.table(t)
		})
	})
}

func tally(a toolgate.Approval) string {
	have, need := 0, 0
	for _, v := range a.Votes {
		if v.Approve {
			have++
		}
	}
	for _, s := range a.Stages {
		need += s.Count
	}
	return fmt.Sprintf("%d of %d", have, need)
}

func timeLeft(a toolgate.Approval) string {
	open := a.Status == toolgate.StatusPending || a.Status == toolgate.StatusApproved && a.Started.IsZero()
	left := time.Until(a.Expires)
	if left > time.Hour {
		left = left.Truncate(time.Minute)
	}
	return when(open, span(left))
}

func (a *app) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show what a call would do, and the digest that a vote needs",
		Example: "  toolgate approvals show ID --store gate.db --tenant acme",
		Args:    takes(1, 1),
	}
	return a.operates(cmd, needsTenant, func(ctx context.Context, o *operator, ids []string) error {
		found, _, err := o.Approvals(ctx, toolgate.Query{Viewer: o.who, All: true, ID: ids[0], Limit: 1})
		if err != nil {
			return err
		}
		if len(found) == 0 || ids[0] == "" {
			return failf(exitNotFound, "there is no approval %q %s", ids[0], o.inTenant())
		}
		return a.report(found[0], func() { a.out.approval(found[0]) })
	})
}

func (p *printer) approval(a toolgate.Approval) {
	var t table
	t.field("Approval", a.ID)
	t.field("Status", string(a.Status))
	t.field("Tool", fmt.Sprintf("%s (%s)", a.Tool, traits(a.Risk, a.External)))
	t.field("Description", args.Clip(a.Description, 200))
	t.field("Summary", a.Preview.Summary)
	t.field("Target", a.Preview.Target)
	t.field("Amount", a.Preview.Amount)
	t.field("Asked by", joined(", ", named("agent", a.Agent), named("user", a.User), named("tenant", a.Tenant), named("session", a.Session)))
	t.field("Rule", a.Rule)
	t.field("Why", a.Why)
	t.field("Untrusted", when(a.UntrustedFrom != "", "the session holds text from "+a.UntrustedFrom))
	for _, value := range a.Unsourced {
		t.row("Unsourced", value)
	}
	for _, repair := range a.Repairs {
		t.row("Repaired", repair)
	}
	t.field("Needs", voters(a.Stages))
	t.field("Votes", tally(a))
	for _, v := range a.Votes {
		t.row(cmp.Or(when(v.Approve, "Approved"), when(v.Revoked, "Revoked"), "Rejected"), joined(" ", named("by", v.Approver.ID), "at", timestamp(v.At), named("saying", v.Comment)))
	}
	t.field("Created", timestamp(a.Created))
	t.field("Expires", joined(", in ", timestamp(a.Expires), timeLeft(a)))
	t.field("Started", timestamp(a.Started))
	t.field("Outcome", string(a.Outcome))
	t.field("Digest", a.Digest)
	p.table(t)

	var arguments bytes.Buffer
	p.err = cmp.Or(p.err, json.Indent(&arguments, a.Args, "", "  "))
	p.block("Arguments", arguments.String())
	p.block("Before", a.Preview.Before)
	p.block("After", a.Preview.After)
	p.block("Diff", a.Preview.Diff)
}

func traits(risk string, external bool) string {
	return joined(", ", risk, when(external, "sends data outside"))
}

func (a *app) approveCommand() *cobra.Command {
	v := toolgate.Vote{Approve: true}
	cmd := &cobra.Command{
		Use:   "approve ID --digest DIGEST",
		Short: "Vote for a call",
		Long: `Vote for a call. The vote carries the digest that "show" printed, so it counts
only for what you saw. The call runs when the host resumes its session.`,
		Example: "  toolgate approvals approve ID --digest DIGEST --store gate.db --tenant acme --as mgr1 --role approver",
	}
	cmd.Flags().StringVar(&v.Digest, "digest", "", "the `digest` that \"show\" printed (required)")
	cmd.Flags().StringVar(&v.Comment, "comment", "", "`text` to keep with the vote")
	mayBeEmpty(cmd, "comment")
	required(cmd, "digest")
	return a.votes(cmd, &v, (*toolgate.Admin).Decide)
}

func (a *app) rejectCommand() *cobra.Command {
	var v toolgate.Vote
	cmd := &cobra.Command{
		Use:     "reject ID",
		Short:   "Vote against a call, which ends its approval",
		Example: `  toolgate approvals reject ID --reason "Wrong order" --store gate.db --tenant acme --as mgr1 --role approver`,
	}
	cmd.Flags().StringVar(&v.Digest, "digest", "", "reject only if this is still its `digest`")
	cmd.Flags().StringVar(&v.Comment, "reason", "", "`text` that the model is told")
	mayBeEmpty(cmd, "reason")
	return a.votes(cmd, &v, (*toolgate.Admin).Decide)
}

func (a *app) revokeCommand() *cobra.Command {
	var v toolgate.Vote
	cmd := &cobra.Command{
		Use:     "revoke ID",
		Short:   "Take back an approval, at any time before its call starts",
		Example: `  toolgate approvals revoke ID --reason "Paid by hand" --store gate.db --tenant acme --as mgr1 --role approver`,
	}
	cmd.Flags().StringVar(&v.Comment, "reason", "", "`text` that the model is told")
	mayBeEmpty(cmd, "reason")
	return a.votes(cmd, &v, func(admin *toolgate.Admin, ctx context.Context, id string, v toolgate.Vote) (toolgate.Approval, error) {
		return admin.Revoke(ctx, id, v.Approver, v.Comment)
	})
}

type castFunc func(*toolgate.Admin, context.Context, string, toolgate.Vote) (toolgate.Approval, error)

// votes makes cmd cast v, as its flags have filled it in.
func (a *app) votes(cmd *cobra.Command, v *toolgate.Vote, cast castFunc) *cobra.Command {
	cmd.Args = takes(1, 1)
	return a.operates(cmd, needsTenant|needsActor|needsRoles, func(ctx context.Context, o *operator, ids []string) error {
		v.Approver = o.who
		decided, err := cast(o.Admin, ctx, ids[0], *v)
		switch {
		case errors.Is(err, toolgate.ErrNotFound):
			return failf(exitNotFound, "there is no approval %q %s", ids[0], o.inTenant())
		case errors.Is(err, toolgate.ErrNotEligible) && len(o.who.Roles) == 0:
			return fmt.Errorf("%w (you named no --role)", err)
		case err != nil:
			return err
		}
		return a.report(decided, func() {
			if decided.Status == toolgate.StatusPending {
				a.out.line("Your vote counts. The call to %s has %s, and still waits.", decided.Tool, tally(decided))
				return
			}
			a.out.line("The call to %s is %s.", decided.Tool, decided.Status)
		})
	})
}
