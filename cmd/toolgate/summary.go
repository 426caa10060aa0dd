package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/replay"
	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/catalog"
)

// A replayed is a conversation with the calls to list, or why it was skipped.
type replayed struct {
	File  string        `json:"file"`
	Line  int           `json:"line"`
	ID    string        `json:"id,omitempty"`
	Error string        `json:"error,omitempty"`
	Calls []replay.Call `json:"calls,omitempty"`
}

func (r *replayRun) list(list *jsonList, c replayed, fault error) {
	place := joined(" ", fmt.Sprintf("%s:%d:", c.File, c.Line), args.Clip(c.ID, 200))
	if fault != nil {
		c.Error = args.Clip(strings.TrimPrefix(fault.Error(), "toolgate: "), 2000)
		r.diag.line("%s%s skipped: %s", place, when(c.ID != "", ":"), c.Error)
	}
	if r.json {
		list.add(c)
		return
	}
	if fault == nil {
		r.out.line("%s", place)
	}
	for _, call := range c.Calls {
		what := strings.ReplaceAll(string(call.Outcome), "_", " ")
		if call.Outcome == replay.Refused {
			what = string(call.Code)
		}
		what += when(call.Rule != "", " ("+call.Rule+")")
		r.out.line("  message %d: %s", call.Message, joined(": ", call.Tool, what, call.Detail))
		if call.Stop != "" {
			r.out.line("  message %d: the prompt ends: %s", call.Message, strings.TrimPrefix(call.Stop, "toolgate: "))
		}
	}
}

// assumptions says what the replay took for granted.
func (r *replayRun) assumptions(s replay.Summary) []string {
	c := &r.config
	attributed := c.Tools == nil && r.policy != "" || slices.ContainsFunc(c.Tools, func(t catalog.Tool) bool { return t.HasAttributes })
	return slices.DeleteFunc([]string{
		when(c.Tools == nil && len(c.Reads) == 0,
			"No catalogue gives the risks, so every tool is taken for a write, which needs approval unless a rule waives it. Name those that only read with --read-only."),
		when(c.Tools == nil && len(c.Reads) > 0,
			"No catalogue gives the risks, so "+strings.Join(c.Reads, ", ")+" are taken for reads, and every other tool for a write."),
		when(c.Tools == nil, "Writes may be repeated, send nothing outside and name no targets. All results are untrusted."),
		when(s.WithoutTools > 0, "In "+count(s.WithoutTools, "conversation")+` without "tools", each tool that is called exists and takes any arguments.`),
		when(r.policy == "", "There is no policy, so every tool is granted and no rule applies."),
		when(r.policy != "", "The subject has the role "+strings.Join(c.Session.Subject.Roles, ", ")+"."),
		when(attributed && r.policy != "", "Recordings hold no attributes, so tools find only those given with --attr."),
		when(len(c.Policy.Quotas) > 0, "Quotas start afresh in each conversation, and its calls all fall in one window."),
		when(s.Unanswered > 0, "For "+count(s.Unanswered, "call")+" without a recorded result, the result is unlike any other."),
		"Approvals are given, recorded results are successes, and tokens are estimated from the text.",
	}, func(text string) bool { return text == "" })
}

func (p *printer) summary(s replay.Summary, assumptions []string) {
	section := func(t table) {
		if len(t) > 1 {
			if p.used {
				p.line("")
			}
			p.table(t)
		}
	}
	section(countsTable("TOOL", s.ByTool))
	section(countsTable("RULE", s.ByRule))
	codes := table{{"CODE", "CALLS"}}
	for _, code := range mostFirst(s.ByCode, func(n int) int { return n }) {
		codes.row(code, strconv.Itoa(s.ByCode[code]))
	}
	section(codes)
	renamed := table{{"NAME THAT PROVIDERS REFUSE", "REPLAYED AS"}}
	for _, name := range slices.Sorted(maps.Keys(s.Renamed)) {
		renamed.row(name, s.Renamed[name])
	}
	section(renamed)
	assumed := table{{"Assumed:"}}
	for _, text := range assumptions {
		assumed.row("  " + text)
	}
	section(assumed)

	p.line("")
	p.line("Replayed %s%s, with %s: %d allowed, %d needing approval, %d refused, %d not reached.",
		count(s.Conversations, "conversation"), when(s.Skipped > 0, fmt.Sprintf(" (and skipped %d)", s.Skipped)),
		count(s.Calls, "call"), s.Allowed, s.Approval, s.Refused, s.Unreached)
	if s.Stopped > 0 {
		p.line("A loop or a budget would have ended a prompt in %s.", count(s.Stopped, "conversation"))
	}
	if s.Repaired > 0 {
		p.line("The arguments of %s would have been repaired.", count(s.Repaired, "call"))
	}
}

func countsTable(title string, counts map[string]replay.Counts) table {
	t := table{{title, "CALLS", "ALLOWED", "APPROVAL", "REFUSED", "NOT REACHED"}}
	for _, name := range mostFirst(counts, func(n replay.Counts) int { return n.Calls }) {
		n := counts[name]
		t.row(args.Clip(name, 64), strconv.Itoa(n.Calls), strconv.Itoa(n.Allowed), strconv.Itoa(n.Approval), strconv.Itoa(n.Refused), strconv.Itoa(n.Unreached))
	}
	return t
}

func mostFirst[T any](m map[string]T, size func(T) int) []string {
	return slices.SortedFunc(maps.Keys(m), func(a, b string) int { return cmp.Or(size(m[b])-size(m[a]), cmp.Compare(a, b)) })
}
