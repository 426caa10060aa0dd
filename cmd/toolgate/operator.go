package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/auditlog"
)

// The environment variables. They are read after the flags, never as their
// defaults, which the help would print.
const (
	envStore    = "TOOLGATE_STORE"
	envTenant   = "TOOLGATE_TENANT"
	envActor    = "TOOLGATE_AS"
	envAuditDir = "TOOLGATE_AUDIT_DIR"
	envAuditKey = "TOOLGATE_AUDIT_KEY"
)

// An operator is a person at a store, as the flags describe them.
type operator struct {
	*app
	*toolgate.Admin
	who                      toolgate.Approver
	store, auditDir, keyFile string
	log                      *auditlog.Log
}

// What a command on a store needs.
type needs uint8

const (
	needsTenant needs = 1 << iota
	needsActor
	needsRoles
)

// operates gives a command its flags for a store, and work that runs with the store open.
func (a *app) operates(cmd *cobra.Command, n needs, work func(ctx context.Context, o *operator, args []string) error) *cobra.Command {
	o, flags := &operator{app: a}, cmd.Flags()
	flags.StringVar(&o.store, "store", "", "the gate's SQLite file or PostgreSQL `address` (default $"+envStore+")")
	if n&needsTenant != 0 {
		flags.StringVar(&o.who.Tenant, "tenant", "", "the `tenant` (default $"+envTenant+", or none)")
		mayBeEmpty(cmd, "tenant")
	}
	if n&needsActor != 0 {
		flags.StringVar(&o.who.ID, "as", "", "your `id`, as the host knows you (default $"+envActor+", or your login name)")
		flags.StringVar(&o.auditDir, "audit-dir", "", "the audit log's `directory` (default $"+envAuditDir+", or standard error)")
		keyFlag(cmd, &o.keyFile)
	}
	if n&needsRoles != 0 {
		flags.StringSliceVar(&o.who.Roles, "role", nil, "a `role` that you hold; may be repeated")
	}
	return a.does(cmd, func(ctx context.Context, args []string) error {
		if !flags.Changed("tenant") {
			o.who.Tenant = os.Getenv(envTenant)
		}
		o.store, o.auditDir = cmp.Or(o.store, os.Getenv(envStore)), cmp.Or(o.auditDir, os.Getenv(envAuditDir))
		if o.who.ID = cmp.Or(o.who.ID, os.Getenv(envActor), login()); o.who.ID == "" && n&needsActor != 0 {
			return failf(exitUsage, "say who you are with --as")
		}
		db, done, err := openStore(ctx, o.store)
		if err != nil {
			return err
		}
		defer done()
		if o.Admin, err = toolgate.NewAdmin(toolgate.AdminConfig{Store: db, Audit: o}); err != nil {
			return err
		}
		if err = work(ctx, o, args); o.log != nil {
			err = errors.Join(err, o.log.Close())
		}
		return err
	})
}

func login() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return ""
}

// Audit records an action. The log is opened only now, so that no fault of
// it can keep a halt from taking effect.
func (o *operator) Audit(ctx context.Context, e toolgate.Event) error {
	if e.Action == "prune" {
		e.Actor = o.who.ID
	}
	if o.auditDir == "" {
		o.diag.write("audit: " + o.diag.encode(e, "") + "\n")
		return o.diag.err
	}
	if o.log == nil {
		key, err := auditKey(o.keyFile)
		if err != nil {
			return err
		}
		if _, err := os.Stat(o.auditDir); err != nil { // a slip must not start a log that nobody reads
			return fmt.Errorf("--audit-dir must exist: %w", err)
		}
		if o.log, err = auditlog.Open(o.auditDir, auditlog.Config{Key: key}); err != nil {
			return err
		}
	}
	return o.log.Audit(ctx, e)
}

// inTenant says where something was looked for, since a forgotten --tenant finds nothing.
func (o *operator) inTenant() string {
	return cmp.Or(named("in tenant", o.who.Tenant), "outside tenants (name one with --tenant)")
}
