package toolgate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math/big"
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
	// Sum is the number argument to add up; if it is empty, calls are counted.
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

type rule struct {
	Rule
	terms ledger.Terms
	why   string
}

type quota struct {
	Quota
	max    *big.Rat
	excess *ledger.Terms
}

// toolPolicy is the part of a Policy that bears on one tool.
type toolPolicy struct {
	roles  []string // sorted
	rules  []*rule
	quotas []*quota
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
	if len(u.Roles) > 0 && !slices.ContainsFunc(r.Subject.Roles, func(role string) bool { return slices.Contains(u.Roles, role) }) {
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

func (p *Policy) forTool(name string) *toolPolicy {
	if t, ok := p.byTool.Load(name); ok {
		return t.(*toolPolicy)
	}
	t := &toolPolicy{
		roles:  glob.Select(&p.roleIndex, name, p.roles),
		rules:  glob.Select(&p.ruleIndex, name, p.rules),
		quotas: glob.Select(&p.quotaIndex, name, p.quotas),
	}
	if p.nByTools.Add(1) <= 1<<16 { // a caller of Authorize may make names up
		p.byTool.Store(name, t)
	}
	return t
}

// share returns what a call counts against the quota, and in whose total.
func (q *quota) share(r *Request) ledger.Quota {
	only := func(per bool, name string) string {
		if per {
			return name
		}
		return ""
	}
	share := ledger.Quota{
		Name: q.Name, Amount: big.NewRat(1, 1), Max: q.max, Window: q.Window, Excess: q.excess,
		Scope: []string{
			only(q.PerTenant || q.PerUser, r.Subject.Tenant), only(q.PerAgent, r.Subject.Agent),
			only(q.PerUser, r.Subject.User), only(q.PerTool, r.Tool),
		},
	}
	if q.Sum != "" {
		if share.Amount, _ = r.Args.Number(q.Sum); share.Amount != nil && share.Amount.Sign() < 0 {
			share.Amount = new(big.Rat)
		}
	}
	return share
}

// NewPolicy checks c and compiles it, so that a decision costs the same
// however many rules there are for other tools. It keeps no reference to c.
func NewPolicy(c PolicyConfig) (*Policy, error) {
	p := &Policy{grants: Grants{}, roles: slices.Sorted(maps.Keys(c.Grants))}
	for i, role := range p.roles {
		p.grants[role] = slices.Clone(c.Grants[role])
		if err := p.roleIndex.Add(i, c.Grants[role]); err != nil {
			return nil, fmt.Errorf("toolgate: grant to role %q: %w", role, err)
		}
	}
	rules := slices.Clone(c.Rules)
	for i := range rules {
		rules[i].Name = cmp.Or(rules[i].Name, fmt.Sprintf("rule-%d", i+1))
	}
	slices.SortFunc(rules, func(a, b Rule) int { return cmp.Or(cmp.Compare(a.Decision, b.Decision), cmp.Compare(a.Name, b.Name)) })

	names := map[string]bool{}
	for _, r := range rules {
		if err := cmp.Or(claimName(names, r.Name), p.addRule(r)); err != nil {
			return nil, fmt.Errorf("toolgate: rule %q: %w", r.Name, err)
		}
	}
	for _, q := range c.Quotas {
		if err := cmp.Or(claimName(names, q.Name), p.addQuota(q)); err != nil {
			return nil, fmt.Errorf("toolgate: quota %q: %w", q.Name, err)
		}
	}

	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %#v", c.Version, p.grants, c.Quotas)
	for _, r := range p.rules {
		fmt.Fprintf(hash, "%q %q %q %v %v %v %#v", r.Name, r.Tools, r.Roles, r.When != nil, r.Decision, r.EvenIfUntrusted, r.terms)
	}
	p.digest = hex.EncodeToString(hash.Sum(nil)[:8])
	return p, nil
}

func claimName(names map[string]bool, name string) error {
	if name == "" || names[name] {
		return errors.New("it needs a name of its own")
	}
	names[name] = true
	return nil
}

func (p *Policy) addRule(r Rule) error {
	terms, err := newTerms(r.Decision, r.Stages, r.TTL)
	if err != nil {
		return err
	}
	r.Tools, r.Roles = toolsOrAll(r.Tools), slices.Clone(r.Roles)
	does := [...]string{Deny: "denies it", RequireApproval: "requires approval", Allow: "waives approval"}[r.Decision]
	p.rules = append(p.rules, &rule{r, terms, fmt.Sprintf("rule %q %s", r.Name, does)})
	return p.ruleIndex.Add(len(p.rules)-1, r.Tools)
}

func (p *Policy) addQuota(q Quota) error {
	limit, err := args.Rat(q.Max)
	switch {
	case err != nil:
		return fmt.Errorf("bad Max: %w", err)
	case limit.Sign() < 0:
		return errors.New("its Max is negative")
	case q.Window < time.Second:
		return errors.New("it needs a Window of at least a second")
	case q.Excess >= Allow:
		return errors.New("its Excess must be Deny or RequireApproval")
	}
	terms, err := newTerms(q.Excess, q.Stages, q.TTL)
	if err != nil {
		return err
	}
	q.Tools = toolsOrAll(q.Tools)
	compiled := &quota{Quota: q, max: limit}
	if q.Excess == RequireApproval {
		compiled.excess = &terms
	}
	p.quotas = append(p.quotas, compiled)
	return p.quotaIndex.Add(len(p.quotas)-1, q.Tools)
}

func toolsOrAll(tools []string) []string {
	if len(tools) == 0 {
		return []string{"*"}
	}
	return slices.Clone(tools)
}

func newTerms(d Decision, stages []Stage, ttl time.Duration) (ledger.Terms, error) {
	terms := ledger.Terms{TTL: ttl}
	switch {
	case d > Allow:
		return terms, fmt.Errorf("%v is not a decision", d)
	case tooShort(ttl):
		return terms, errors.New("its TTL" + isTooShort)
	case d == Deny && (len(stages) > 0 || ttl != 0):
		return terms, errors.New("it denies, so nobody is asked: drop Stages and TTL, or set RequireApproval")
	}
	for i, s := range stages {
		if s.Count < 0 || len(s.Roles) == 0 && (!s.User || s.Count > 1) {
			return terms, fmt.Errorf("nobody can complete stage %d: give it Roles, and a Count of at least one", i+1)
		}
		terms.Stages = append(terms.Stages, ledger.Stage{
			Roles: slices.Compact(slices.Sorted(slices.Values(s.Roles))), Count: max(s.Count, 1), User: s.User,
		})
	}
	return terms, nil
}

// fits checks that all of the policy bears on registered tools: a misspelt
// name would otherwise leave a tool without its rule.
func (p *Policy) fits(r *Registry) error {
	tools := r.sorted()
	var errs []error
	known := func(what, name string, patterns []string) {
		for _, pattern := range patterns {
			matches := func(t *tool) bool { return glob.Match(pattern, t.Name) }
			if r.lookup(pattern) == nil && pattern != "*" && !slices.ContainsFunc(tools, matches) {
				errs = append(errs, fmt.Errorf("toolgate: %s %q: %q matches no registered tool", what, name, pattern))
			}
		}
	}
	for _, role := range p.roles {
		known("grant to role", role, p.grants[role])
	}
	for _, rule := range p.rules {
		known("rule", rule.Name, rule.Tools)
	}
	for _, q := range p.quotas {
		known("quota", q.Name, q.Tools)
	}
	for _, t := range tools {
		for _, q := range p.forTool(t.Name).quotas {
			if err := t.declares("its Sum", q.Sum); q.Sum != "" && err != nil {
				errs = append(errs, fmt.Errorf("toolgate: quota %q: tool %q: %w", q.Name, t.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}
