package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/visible"
)

// A request is an Approval, with what the templates ask of it.
type request struct{ toolgate.Approval }

// Headline says in one line what will happen.
func (r request) Headline() string { return cmp.Or(r.Preview.Summary, "Run "+r.Tool) }

// Open reports whether the call may yet start.
func (r request) Open() bool {
	return r.Status == toolgate.StatusPending || r.Status == toolgate.StatusApproved && r.Started.IsZero()
}

// Needed is how many votes all the stages take.
func (r request) Needed() (votes int) {
	for _, stage := range r.Stages {
		votes += stage.Count
	}
	return votes
}

// Suspects are the unsourced values, one to a line.
func (r request) Suspects() string {
	values := make([]string, len(r.Unsourced))
	for i, value := range r.Unsourced {
		values[i] = visible.Line(value)
	}
	return strings.Join(values, "\n")
}

// SuspectTarget reports whether a Target that can be read at a glance names an unsourced value.
func (r request) SuspectTarget() bool {
	return !long(r.Preview.Target) &&
		slices.ContainsFunc(r.Unsourced, func(value string) bool { return value != "" && strings.Contains(r.Preview.Target, value) })
}

// Change is nil if the Preview describes none.
func (r request) Change() *change { return changeOf(r.Preview) }

// A step is a Stage with the votes that went to it.
type step struct {
	toolgate.Stage
	Votes    []toolgate.Vote
	Approved int
	Current  bool
}

// Steps deals the votes out to the stages. The last stage also gets a revocation that came after it.
func (r request) Steps() []step {
	steps, votes, waiting := make([]step, len(r.Stages)), r.Votes, r.Status == toolgate.StatusPending
	for i, stage := range r.Stages {
		n := min(stage.Count, len(votes))
		if i == len(steps)-1 {
			n = len(votes)
		}
		s := step{Stage: stage, Votes: votes[:n], Current: waiting && n < stage.Count}
		for _, vote := range s.Votes {
			if vote.Approve {
				s.Approved++
			}
		}
		steps[i], votes, waiting = s, votes[n:], waiting && !s.Current
	}
	return steps
}

// A ballot is a request as it stands for one person.
type ballot struct {
	request
	CanVote, CanRevoke, Voted, Halted bool
	// StateOnly leaves out what never changes, which may be megabytes.
	StateOnly bool
}

// find returns the approval that the address names, if q selects it for the person.
func (v *visit) find(q toolgate.Query) (r request, ok bool, err error) {
	if q.Viewer, q.ID = v.person.Approver, v.query.Get("approval"); q.ID == "" {
		return request{}, false, nil // an empty filter would match any
	}
	found, _, err := v.Admin.Approvals(v.r.Context(), q)
	if len(found) == 0 {
		return request{}, false, err
	}
	return request{found[0]}, true, err
}

// seen returns the approval that the address names. One that the person may
// not see is no different from one that does not exist.
func (v *visit) seen() (r request, theirs bool, err error) {
	r, theirs, err = v.find(toolgate.Query{})
	ok := theirs
	if !ok && err == nil && v.person.Operator {
		r, ok, err = v.find(toolgate.Query{All: true})
	}
	if !ok && err == nil {
		err = errNoApproval
	}
	return r, theirs, err
}

func (v *visit) approval(failed *problem) error {
	r, theirs, err := v.seen()
	if err != nil {
		return err
	}
	b := ballot{request: r, CanRevoke: theirs && r.Open(), StateOnly: v.query.Has("state")}
	b.Voted = slices.ContainsFunc(r.Votes, func(vote toolgate.Vote) bool { return vote.Approver.ID == v.person.ID })
	if r.Open() {
		if _, b.CanVote, err = v.find(toolgate.Query{Status: toolgate.StatusPending}); err != nil {
			return err
		}
		halts, err := v.Admin.Halts(v.r.Context())
		if err != nil {
			return err
		}
		b.Halted = slices.ContainsFunc(halts, r.coveredBy)
	}
	p := page{Title: r.Tool, Problem: failed, Body: b}
	if r.Open() || r.Status == toolgate.StatusApproved && r.Outcome == "" {
		p.Poll = "?approval=" + r.ID + "&state"
	}
	v.render("approval", p)
	return nil
}

func (r request) coveredBy(h toolgate.Halt) bool {
	is := func(scope, value string) bool { return scope == "" || scope == value }
	return is(h.Tenant, r.Tenant) && is(h.Agent, r.Agent) && is(h.Session, r.Session) && is(h.Tool, r.Tool)
}

func (v *visit) vote() error {
	r, _, err := v.seen()
	if err != nil {
		return err
	}
	return v.act(func() (err error) {
		vote := toolgate.Vote{Approver: v.person.Approver, Digest: v.field("digest"), Comment: v.field("comment")}
		switch action := v.field("do"); {
		case vote.Digest != r.Digest: // an Admin asks this of approving votes alone
			return errStale
		case len(vote.Comment) > maxComment:
			return errLongComment
		case action == "approve" || action == "reject":
			vote.Approve = action == "approve"
			_, err = v.Admin.Decide(v.r.Context(), r.ID, vote)
		case action == "revoke":
			_, err = v.Admin.Revoke(v.r.Context(), r.ID, vote.Approver, vote.Comment)
		default:
			return errMalformed
		}
		if err != nil && v.recorded(vote) {
			return nil
		}
		return err
	}, v.approval)
}

// recorded reports whether the very same vote is in already, as after a double click.
func (v *visit) recorded(vote toolgate.Vote) bool {
	r, _, _ := v.seen()
	return slices.ContainsFunc(r.Votes, func(cast toolgate.Vote) bool {
		return cast.Approver.ID == vote.Approver.ID && cast.Approve == vote.Approve && cast.Comment == vote.Comment
	})
}
