package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// An Approver is the root package's Approver.
type Approver struct {
	ID     string   `json:"id"`
	Tenant string   `json:"tenant"`
	Roles  []string `json:"roles,omitempty"`
}

// A Vote is one person's answer.
type Vote struct {
	By      Approver  `json:"by"`
	Approve bool      `json:"approve"`
	Revoke  bool      `json:"revoke,omitempty"` // a rejection that may come at any time before the call starts
	Comment string    `json:"comment,omitempty"`
	At      time.Time `json:"at"`
}

// A Ballot is a Vote with the way in which it is cast.
type Ballot struct {
	Vote
	Digest string
	Inline bool // the user, asked by the gate itself
}

const maxComment = 4 << 10

// stage returns the stage that the next vote counts towards, if one is left.
func (a *Approval) stage() (Stage, bool) {
	votes := len(a.Votes)
	for _, stage := range a.Terms.Steps() {
		if votes -= stage.Count; votes < 0 {
			return stage, true
		}
	}
	return Stage{}, false
}

// IDs that differ only in letter case are taken for one person wherever that is the safer reading.
var samePerson = strings.EqualFold

// admits reports why a stage does not take p's vote, or nil if it does.
func (a *Approval) admits(stage Stage, p Approver) error {
	switch {
	case stage.User && p.ID == a.Session.User:
		return nil
	case samePerson(p.ID, a.Session.Agent):
		return fmt.Errorf("%w: an agent cannot decide its own call", ErrNotEligible)
	case samePerson(p.ID, a.Session.User):
		return fmt.Errorf("%w: the call is made for this user, so someone else must decide it", ErrNotEligible)
	case len(stage.Roles) == 0:
		return fmt.Errorf("%w: only the session's user can confirm this", ErrNotEligible)
	case !slices.ContainsFunc(p.Roles, func(role string) bool { return slices.Contains(stage.Roles, role) }):
		return fmt.Errorf("%w: this stage needs the role %s", ErrNotEligible, strings.Join(stage.Roles, " or "))
	}
	return nil
}

// concerns reports whether p could vote at some stage.
func (a *Approval) concerns(p Approver) bool {
	return slices.ContainsFunc(a.Terms.Steps(), func(s Stage) bool { return a.admits(s, p) == nil })
}

// awaits reports why p cannot vote now, or nil if they can.
func (a *Approval) awaits(p Approver) error {
	stage, _ := a.stage()
	switch {
	case a.Status != Pending:
		return fmt.Errorf("%w: it is already %s", ErrStale, a.Status)
	case slices.ContainsFunc(a.Votes, func(v Vote) bool { return samePerson(v.By.ID, p.ID) }):
		return fmt.Errorf("%w: this person has already voted", ErrNotEligible)
	}
	return a.admits(stage, p)
}

// accepts reports why a ballot does not count, or nil if it does.
func (a *Approval) accepts(b Ballot) error {
	switch {
	case a.Status == "":
		return fmt.Errorf("%w: tenant %q has no such approval in this Store", ErrNotFound, b.By.Tenant)
	case len(b.Digest) < len(a.Digest) && (b.Approve || b.Digest != ""):
		return fmt.Errorf("%w, for all that can be told: the vote needs the whole Digest of the Approval that was shown", ErrStale)
	case b.Digest != a.Digest && b.Digest != "":
		return fmt.Errorf("%w: the vote does not carry its digest: show it again", ErrStale)
	case len(b.Comment) > maxComment:
		return fmt.Errorf("toolgate: a comment may have %d bytes", maxComment)
	case b.Inline && a.Status == Pending && a.Terms.UserSuffices():
		return nil
	case b.By.ID == "":
		return fmt.Errorf("%w: Approver.ID is empty", ErrNotEligible)
	case !b.Revoke:
		return a.awaits(b.By)
	case !a.concerns(b.By) && b.By.ID != a.Session.User:
		return fmt.Errorf("%w: only its approvers and its user can revoke it", ErrNotEligible)
	case !a.Started.IsZero():
		return fmt.Errorf("%w: its call has started", ErrStale)
	case !a.live():
		return fmt.Errorf("%w: it is already %s", ErrStale, a.Status)
	}
	return nil
}

// Decide casts a ballot. Before each attempt to write it, it calls audit with
// the approval as the ballot would leave it; an error from that stops the vote.
func (l *Ledger) Decide(ctx context.Context, id string, b Ballot, audit func(Approval) error) (a Approval, err error) {
	err = l.transact(ctx, func(x *tx) error {
		a = x.approval(b.By.Tenant, id)
		if err := a.accepts(b); err != nil {
			return err
		}
		x.unlist(&a)
		b.At = x.now
		a.Votes = append(a.Votes, b.Vote)
		switch _, more := a.stage(); {
		case !b.Approve:
			a.Status = Rejected
		case !more:
			a.Status = Approved
		}
		if a.Status == Pending {
			x.list(&a)
		} else {
			x.dequeue(&a)
		}
		x.saveApproval(&a)
		if x.err != nil {
			return x.err
		}
		return audit(a)
	})
	if err != nil {
		return Approval{}, err
	}
	return a, nil
}
