package ledger

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/store"
)

// The statuses of an Approval. The root package documents them.
const (
	Pending   = "pending"
	Approved  = "approved"
	Rejected  = "rejected"
	Expired   = "expired"
	Withdrawn = "withdrawn"
)

// A Preview is the root package's Preview.
type Preview struct {
	Summary string `json:"summary,omitempty"`
	Target  string `json:"target,omitempty"`
	Amount  string `json:"amount,omitempty"`
	Before  string `json:"before,omitempty"`
	After   string `json:"after,omitempty"`
	Diff    string `json:"diff,omitempty"`
}

// An Approval is a request to people, with all that they need to decide it.
type Approval struct {
	ID       string  `json:"id"`
	Digest   string  `json:"digest"`
	Session  Session `json:"session"`
	PromptNo int     `json:"prompt"`

	Tool        string   `json:"tool"`
	Description string   `json:"description,omitempty"`
	Risk        string   `json:"risk"`
	External    bool     `json:"external,omitempty"`
	CallID      string   `json:"call_id"`
	CallDigest  string   `json:"call_digest"`
	Args        string   `json:"args"` // with secrets masked
	Repairs     []string `json:"repairs,omitempty"`
	Preview     Preview  `json:"preview"`

	Need
	UntrustedFrom string   `json:"untrusted_from,omitempty"`
	Unsourced     []string `json:"unsourced,omitempty"`

	Status  string    `json:"status"`
	Votes   []Vote    `json:"votes,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Started time.Time `json:"started,omitzero"`
	Outcome string    `json:"outcome,omitempty"`
}

// approval reads an approval. Its Status is empty if there is none.
func (x *tx) approval(tenant, id string) (a Approval) {
	x.load(approvalKey(tenant, id), &a)
	a.age(x.now)
	return a
}

// decodeApproval is approval for a record that has been read already.
func decodeApproval(r store.Record, now time.Time) (a Approval, err error) {
	if r.Version != store.Absent {
		err = decode(r, &a)
	}
	a.age(now)
	return a, err
}

// age expires an approval that has run out. No write is needed for that.
func (a *Approval) age(now time.Time) {
	if a.live() && !now.Before(a.Expires) {
		a.Status = Expired
	}
}

// live reports whether the approval may yet let its call start.
func (a *Approval) live() bool {
	return a.Status == Pending || a.Status == Approved && a.Started.IsZero()
}

func (x *tx) saveApproval(a *Approval) { x.save(approvalKey(a.Session.Tenant, a.ID), a) }

// amend changes a call's approval, if it has one.
func (t *Turn) amend(c *Call, change func(*Approval)) {
	if c.Approval != "" {
		a := t.approval(t.session.Tenant, c.Approval)
		change(&a)
		t.saveApproval(&a)
	}
}

// rejection is the hint for a rejected call.
func (a *Approval) rejection() string {
	if n := len(a.Votes); n > 0 && a.Votes[n-1].Comment != "" {
		return code.Hint(code.Rejected) + " Their comment: " + a.Votes[n-1].Comment
	}
	return ""
}

// draft returns a new approval for a call that Asks.
func (t *Turn) draft(c *Call) Approval {
	// IDs count down with time, so that the newest sorts first.
	id := fmt.Sprintf("%012x%s", math.MaxInt64>>15-t.now.UnixMilli(), strings.ToLower(rand.Text()[:12]))
	return Approval{
		ID: id, Session: t.session, PromptNo: t.head.PromptNo,
		Tool: c.Tool, CallID: c.ID, CallDigest: c.Digest, Args: cmp.Or(c.Shown, c.Args), Repairs: c.Repairs,
		Preview: c.Verdict.Preview, Need: *c.Asks,
		Status: Pending, Created: t.now, Expires: t.now.Add(c.Asks.Terms.Lifetime()),
	}
}

// raise stores a new approval, unless its user has too many pending.
func (t *Turn) raise(a *Approval) bool {
	queue := t.queue(a)
	if len(queue) >= t.session.Limits.Approvals {
		return false
	}
	queue[a.ID] = millis(a.Expires)
	t.save(a.queueKey(), queue)

	s, p := a.Session, a.Preview
	a.Digest = digest(a.ID, s.ID, s.Agent, s.User, s.Tenant, a.Tool, a.CallDigest,
		p.Summary, p.Target, p.Amount, p.Before, p.After, p.Diff)
	t.saveApproval(a)
	t.put(t.keys.approval(a.ID), []byte(a.ID))
	t.list(a)
	t.head.Expires = max(t.head.Expires, millis(a.Expires))
	return true
}

// withdraw ends an approval whose call will not run under it.
func (t *Turn) withdraw(id string) {
	if id == "" {
		return
	}
	a := t.approval(t.session.Tenant, id)
	if a.Status != Expired && !a.live() {
		return
	}
	t.unlist(&a)
	t.dequeue(&a)
	if a.live() {
		a.Status = Withdrawn
	}
	t.saveApproval(&a)
}

// queueKey names the record of a user's pending approvals. An agent that acts for nobody is its own user.
func (a *Approval) queueKey() string {
	return "p/" + segment(a.Session.Tenant) + "/" + segment(cmp.Or(a.Session.User, a.Session.Agent))
}

// queue returns when each pending approval of a's user expires.
func (x *tx) queue(a *Approval) map[string]int {
	queue := map[string]int{}
	x.load(a.queueKey(), &queue)
	maps.DeleteFunc(queue, func(_ string, expires int) bool { return expires <= millis(x.now) })
	return queue
}

func (x *tx) dequeue(a *Approval) {
	queue := x.queue(a)
	if delete(queue, a.ID); len(queue) == 0 {
		x.delete(a.queueKey())
		return
	}
	x.save(a.queueKey(), queue)
}

// audiences returns the inboxes that hold a pending approval at its present stage.
func (a *Approval) audiences() []string {
	stage, ok := a.stage()
	if !ok {
		return nil
	}
	audiences := audiencesOf(stage.Roles)
	if stage.User {
		audiences = append(audiences, userAudience(a.Session.User))
	}
	return append(slices.Clip(audiences), everyone)
}

func (a *Approval) inboxKey(audience string) string {
	return inboxPrefix(a.Session.Tenant, audience) + inboxOrder(a.Expires) + a.ID
}

func (x *tx) list(a *Approval) {
	for _, audience := range a.audiences() {
		x.put(a.inboxKey(audience), []byte(a.ID))
	}
}

func (x *tx) unlist(a *Approval) {
	for _, audience := range a.audiences() {
		x.delete(a.inboxKey(audience))
	}
}
