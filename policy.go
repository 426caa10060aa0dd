package toolgate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/glob"
	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/internal/ledger"
)

// A Decision is what a policy says of a call. The zero value denies.
type Decision uint8

// The decisions, strictest first.
const (
	Deny Decision = iota
	RequireApproval
	Allow
)

// String returns "deny", "require_approval" or "allow".
func (d Decision) String() string {
	if d > Allow {
		return fmt.Sprintf("Decision(%d)", uint8(d))
	}
	return [...]string{"deny", "require_approval", "allow"}[d]
}

// A Subject is who makes a call: an agent, for a user, in a tenant. It comes
// from the host's own sign-in, never from the model.
type Subject struct {
	Agent, User, Tenant string
	Roles               []string
	Attrs               map[string]any
}

func (s *Subject) holdsAny(roles []string) bool {
	return slices.ContainsFunc(s.Roles, func(role string) bool { return slices.Contains(roles, role) })
}

// A Request is all that a policy knows of a call.
type Request struct {
	Subject Subject
	Tool    string
	Risk    Risk
	Args    Args
	Attrs   map[string]any // from the tool's Attributes

	External, HumanOnly, HasTargets bool // as the tool was registered

	// UntrustedFrom is the tool that first brought untrusted text into the
	// session, and is empty if nothing has. Unsourced are then the values of
	// the call's Targets that no trusted text vouches for, with Secret ones masked.
	UntrustedFrom string
	Unsourced     []string
}

// A Reason explains a Decision.
type Reason struct {
	// Rule names the rule that decided, or is "not-granted", "human-only" or "default".
	Rule string
	// Why is for people. It may quote arguments, so it is never audited.
	Why string
	// Stages and TTL are the terms of an approval: those of every rule that asks for one.
	Stages []Stage
	TTL    time.Duration
	// Err is the error or panic of the rule, if that is what denied the call.
	Err error
	// Policy is the digest of the policy.
	Policy string

	terms ledger.Terms
}

// Grants maps each role to the tools that it may use, by name or by a glob
// such as "get_*". Nothing else gives permission.
type Grants map[string][]string

// A Rule decides about granted calls. The strictest one that matches wins,
// whatever their order. An Allow rule is a waiver: an approval given in advance.
type Rule struct {
	Name         string
	Tools, Roles []string // empty: any
	// When narrows the rule; package when has the usual conditions. It must
	// do no I/O. A waiver whose error wraps [ErrMissing] does not match. Any
	// other error, or a panic, denies the call.
	When     func(Request) (bool, error)
	Decision Decision
	// EvenIfUntrusted keeps a waiver in force for targets without a trusted source.
	EvenIfUntrusted bool

	// Stages must approve one after the other, and nobody votes twice. The
	// default is one holder of the role "approver", or [Config.Confirm]. On a
	// waiver, they are who is asked when untrusted text suspends it.
	Stages []Stage
	// TTL is how long people have to approve, and the host to resume. The default is 24 hours.
	TTL time.Duration
}

// A Stage is one step of an approval. Its voters are of the session's tenant,
// and are never its agent.
type Stage struct {
	Roles []string `json:"roles,omitempty"` // a voter needs one of them
	Count int      `json:"count"`           // distinct people; the default is one
	User  bool     `json:"user,omitempty"`  // the session's own user may vote, who otherwise may not
}

// A Quota bounds calls across sessions and processes, over a sliding window.
// A call's share is reserved as it starts, and given back if it fails.
type Quota struct {
	Name  string   // totals are stored under it
	Tools []string // names or globs; empty: all
	// Sum is the number argument to add up, such as "/amount" or
	// "/lines/*/amount"; if it is empty, calls are counted.
	// A negative amount counts as zero, and a missing one exceeds the quota.
	Sum    string
	Max    string // a decimal number, such as "1000" or "99.50"
	Window time.Duration

	// These say who has a total of their own. With none set, there is one for
	// everybody. A user's total is always per tenant too.
	PerTenant, PerAgent, PerUser, PerTool bool

	// Excess is Deny, which no approval lifts, or RequireApproval, on the
	// terms of Stages and TTL. Then only unattended calls are counted.
	Excess Decision
	Stages []Stage
	TTL    time.Duration
}

// PolicyConfig is what a Policy is made from.
type PolicyConfig struct {
	Grants Grants
	Rules  []Rule
	Quotas []Quota
	// Version goes into the policy's digest, which cannot see into a When.
	Version string
}

// A Policy says which calls may run. It is immutable.
type Policy struct {
	digest string
	grants Grants
	roles  []string
	rules  []*rule // the strictest first
	quotas []*quota

	roleIndex, ruleIndex, quotaIndex glob.Index

	byTool   sync.Map // name → *toolPolicy, worked out on first use
	nByTools atomic.Int64
}

// Authorize decides a call. It is pure: quotas, which need the Store, are
// applied afterwards by the Gate.
//
// Without a grant, or for a HumanOnly tool, it denies. Otherwise the strictest
// matching rule wins. If none matches, it allows a Read that is not External,
// and requires approval for all else.
func Authorize(p *Policy, r Request) (Decision, Reason) {
	if p == nil {
		return Deny, Reason{Rule: "not-granted", Why: "there is no policy"}
	}
	return p.decide(p.forTool(r.Tool), &r)
}

func (p *Policy) decide(t *toolPolicy, r *Request) (Decision, Reason) {
	switch {
	case r.HumanOnly:
		return Deny, p.reason("human-only", "only a person may use this tool")
	case !t.grants(r.Subject):
		return Deny, p.reason("not-granted", "no role of the subject grants this tool")
	}

	var asks, waives, suspended *rule
	var terms ledger.Terms
	for _, rule := range t.rules {
		switch match, err := rule.matches(r); {
		case err != nil:
			reason := p.reason(rule.Name, fmt.Sprintf("rule %q failed: %v", rule.Name, err))
			reason.Err = fmt.Errorf("toolgate: rule %q: %w", rule.Name, err)
			return Deny, reason
		case !match:
		case rule.Decision == Deny:
			return Deny, p.reason(rule.Name, rule.why)
		case rule.Decision == RequireApproval && asks == nil:
			asks, terms = rule, rule.terms
		case rule.Decision == RequireApproval:
			terms = terms.And(rule.terms)
		case rule.EvenIfUntrusted || !r.suspect():
			waives = cmp.Or(waives, rule)
		default:
			suspended = cmp.Or(suspended, rule)
		}
	}
	switch {
	case asks != nil:
		return RequireApproval, p.reason(asks.Name, asks.why).asking(terms)
	case waives != nil:
		return Allow, p.reason(waives.Name, waives.why)
	case r.Risk == Read && !r.External:
		return Allow, p.reason("default", "a read that stays inside the system needs no approval")
	case suspended != nil:
		return RequireApproval, p.reason(suspended.Name, r.suspicion(suspended.Name)).asking(suspended.terms)
	}
	return RequireApproval, p.reason("default", "no rule waives approval for this call").asking(ledger.Terms{})
}

func (t *toolPolicy) grants(sub Subject) bool {
	return slices.ContainsFunc(sub.Roles, func(role string) bool {
		_, ok := slices.BinarySearch(t.roles, role)
		return ok
	})
}

func (u *rule) matches(r *Request) (match bool, err error) {
	if len(u.Roles) > 0 && !r.Subject.holdsAny(u.Roles) {
		return false, nil
	}
	if u.When == nil {
		return true, nil
	}
	err = invoke.Safely(func() (err error) {
		match, err = u.When(*r)
		return err
	})
	if u.Decision == Allow && errors.Is(err, ErrMissing) {
		return false, nil
	}
	return match, err
}

// suspect reports whether untrusted text may have chosen who or what the call affects.
func (r *Request) suspect() bool {
	return r.UntrustedFrom != "" && (len(r.Unsourced) > 0 || !r.HasTargets && (r.External || r.Risk == Destructive))
}

func (r *Request) suspicion(rule string) string {
	what := "this tool names no targets to check"
	if len(r.Unsourced) > 0 {
		what = "no trusted source has " + args.Clip(fmt.Sprintf("%q", r.Unsourced), 1024)
	}
	return fmt.Sprintf("waiver %q does not hold: %s brought in untrusted text, and %s", rule, r.UntrustedFrom, what)
}

func (p *Policy) reason(rule, why string) Reason {
	return Reason{Rule: rule, Why: why, Policy: p.digest}
}

func (r Reason) asking(terms ledger.Terms) Reason {
	r.Stages, r.TTL, r.terms = stagesOf(terms), terms.Lifetime(), terms
	return r
}

func stagesOf(terms ledger.Terms) (stages []Stage) {
	for _, s := range terms.Steps() {
		stages = append(stages, Stage{slices.Clone(s.Roles), s.Count, s.User})
	}
	return stages
}
