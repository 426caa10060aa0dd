package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/auditlog"
	"github.com/toolgate/toolgate/internal/suggest"
	"github.com/toolgate/toolgate/internal/yamlfile"
)

func (a *app) auditCommand() *cobra.Command {
	return group("audit", "Verify and read an audit log", a.verifyCommand(), a.eventsCommand())
}

func keyFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "key-file", "", "the `file` with the audit log's key (default: the key in $"+envAuditKey+")")
}

// auditKey returns the key in a file, or else in the environment. It is never
// an argument, which other users of the machine could read.
func auditKey(file string) ([]byte, error) {
	if file == "" {
		if key := os.Getenv(envAuditKey); key != "" {
			return []byte(key), nil
		}
		return nil, nil
	}
	key, err := yamlfile.ReadFile(file)
	if err == nil && len(key) == 0 {
		err = fmt.Errorf("the key file %s is empty", file)
	}
	return key, err
}

func auditDir(args []string) (string, error) {
	if dir := append(args, os.Getenv(envAuditDir))[0]; dir != "" {
		return dir, nil
	}
	return "", failf(exitUsage, "name the audit log's directory, or set %s", envAuditDir)
}

func (a *app) verifyCommand() *cobra.Command {
	var options auditlog.Options
	var keyFile, headsFile string
	cmd := &cobra.Command{
		Use:   "verify [DIRECTORY]",
		Short: "Check that an audit log is as it was written",
		Long: `Check that an audit log is as it was written. The exit code is 1 if it is not.

Keep the heads that this prints where the log's writers cannot change them, and
give them next time: only they show that the end of a chain has been cut off.`,
		Example: `  toolgate audit verify /var/log/toolgate --key-file audit.key
  toolgate audit verify /var/log/toolgate --key-file audit.key --heads-file heads.txt`,
		Args: takes(0, 1),
	}
	keyFlag(cmd, &keyFile)
	cmd.Flags().StringVar(&options.Heads, "heads", "", "`heads` from an earlier run, which must still be in the log")
	cmd.Flags().StringVar(&headsFile, "heads-file", "", "a `file` of such heads")
	cmd.Flags().BoolVar(&options.Archived, "archived", false, "accept chains whose oldest files have been moved away")
	return a.does(cmd, func(_ context.Context, args []string) error {
		dir, err := auditDir(args)
		if err != nil {
			return err
		}
		if options.Key, err = auditKey(keyFile); err != nil {
			return err
		}
		if headsFile != "" {
			heads, err := os.ReadFile(headsFile)
			if err != nil {
				return err
			}
			options.Heads += " " + string(heads)
		}
		known := options.Heads != ""
		if known && !strings.Contains(options.Heads, ":") { // as every head does
			return errors.New("no heads were found: give those that an earlier run printed")
		}
		report, err := auditlog.Verify(dir, options)
		if _, ok := errors.AsType[*auditlog.Fault](err); ok {
			return exitError{err, exitNo}
		} else if err != nil {
			return err
		}
		return a.report(report, func() { a.out.verified(report, len(options.Key) > 0, known) })
	})
}

func (p *printer) verified(r auditlog.Report, keyed, knownHeads bool) {
	t := table{{"CHAIN", "FILES", "EVENTS", "END"}}
	for _, c := range r.Chains {
		end := cmp.Or(when(c.Closed, "closed"), "open: still written, or its writer died")
		t.row(c.ID, strconv.Itoa(c.Files), strconv.Itoa(c.Events), end+when(c.Torn, "; its last line is unfinished"))
	}
	p.table(t)
	p.line("")
	p.line("Verified %s in %s.", count(r.Events, "event"), count(len(r.Chains), "chain"))
	if !keyed {
		p.line("The log has no key, so whoever can write its files can make one that verifies.")
	}
	if !knownHeads {
		p.line("No heads were given, so a chain that was cut short or removed would not show.")
	}
	p.line("Heads: %s", r.Heads)
}

// An eventField is one by which events can be selected, and shown.
type eventField struct {
	name string
	of   func(*toolgate.Event) string
	// A keyword takes any letter case. The others are names, and ACME may be another tenant than acme.
	keyword bool

	want string
	seen []string // the values of a keyword that is wanted
}

var eventFields = []eventField{
	{name: "kind", keyword: true, of: func(e *toolgate.Event) string { return string(e.Kind) }},
	{name: "action", keyword: true, of: func(e *toolgate.Event) string { return e.Action }},
	{name: "actor", of: func(e *toolgate.Event) string { return e.Actor }},
	{name: "tool", of: func(e *toolgate.Event) string { return e.Tool }},
	{name: "decision", keyword: true, of: func(e *toolgate.Event) string { return e.Decision }},
	{name: "code", keyword: true, of: func(e *toolgate.Event) string { return string(e.Code) }},
	{name: "rule", of: func(e *toolgate.Event) string { return e.Rule }},
	{name: "tenant", of: func(e *toolgate.Event) string { return e.Tenant }},
	{name: "agent", of: func(e *toolgate.Event) string { return e.Agent }},
	{name: "user", of: func(e *toolgate.Event) string { return e.User }},
	{name: "session", of: func(e *toolgate.Event) string { return e.Session }},
	{name: "approval", of: func(e *toolgate.Event) string { return e.Approval }},
}

func (a *app) eventsCommand() *cobra.Command {
	var since age
	cmd := &cobra.Command{
		Use:   "show [DIRECTORY]",
		Short: "Print the events of an audit log, oldest first",
		Long:  `Print the events of an audit log, oldest first. This does not check them: "verify" does.`,
		Example: `  toolgate audit show /var/log/toolgate --since 24h --decision deny
  toolgate audit show /var/log/toolgate --session s-1042 --json`,
		Args: takes(0, 1),
	}
	filters := slices.Clone(eventFields)
	for i, f := range filters {
		cmd.Flags().StringVar(&filters[i].want, f.name, "", "only events with this `"+f.name+"`")
	}
	cmd.Flags().Var(&since, "since", "only events younger than this, such as 90m or 7d")
	return a.does(cmd, func(ctx context.Context, args []string) error {
		dir, err := auditDir(args)
		if err != nil {
			return err
		}
		list, oldest := jsonList{printer: a.out}, time.Now().Add(-time.Duration(since))
		for r, fault := range auditlog.Records(dir) {
			if err = cmp.Or(fault, ctx.Err(), a.out.err); err != nil {
				break
			}
			switch {
			case !selects(filters, &r.Event) || since > 0 && r.Time.Before(oldest):
			case a.json:
				list.add(r)
			default:
				a.out.event(&r.Event)
			}
		}
		if a.json && (err == nil || list.n > 0) {
			list.close()
			a.out.write("\n")
		}
		for _, f := range filters { // or "denied" for "deny" would pass for a log without denials
			if err == nil && len(f.seen) > 0 && !slices.Contains(f.seen, strings.ToLower(f.want)) {
				a.diag.line("No event has the %s %q: %s", f.name, f.want, suggest.Fix(f.want, f.seen))
			}
		}
		return err
	})
}

// maxKeywords is more than any field has, unless the log is damaged.
const maxKeywords = 100

// selects reports whether e passes every filter, and notes its keywords in them.
func selects(filters []eventField, e *toolgate.Event) bool {
	passes := true
	for i, f := range filters {
		if f.want == "" {
			continue
		}
		value := f.of(e)
		if f.keyword && value != "" && len(f.seen) < maxKeywords && !slices.Contains(f.seen, value) {
			filters[i].seen = append(filters[i].seen, value)
		}
		passes = passes && (value == f.want || f.keyword && strings.EqualFold(value, f.want))
	}
	return passes
}

func (p *printer) event(e *toolgate.Event) {
	parts := []string{timestamp(e.Time)}
	add := func(name, value string) {
		if strings.ContainsAny(value, ` "=`) { // or it could pass for further fields
			value = strconv.Quote(value)
		}
		parts = append(parts, when(value != "", name+"="+value))
	}
	for _, f := range eventFields {
		add(f.name, f.of(e))
	}
	add("status", string(e.Status))
	add("duration", when(e.Duration > 0, e.Duration.Round(time.Microsecond).String()))
	add("tokens", when(e.Tokens > 0, strconv.Itoa(e.Tokens)))
	for _, pointer := range slices.Sorted(maps.Keys(e.Args)) {
		add("arg", pointer+":"+e.Args[pointer])
	}
	p.line("%s", joined(" ", parts...))
}
