package ledger

import (
	"time"

	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/internal/loop"
)

// A Call is one call of a Turn.
type Call struct {
	Proposal
	State

	// The gate sets Verdict before Admit, and Outcome before Record.
	Verdict Verdict `json:"-"`
	Outcome Outcome `json:"-"`

	pos int
}

// A Proposal is what the model asked for. It does not change.
type Proposal struct {
	ID        string         `json:"id"`
	Tool      string         `json:"tool"`
	Args      string         `json:"args,omitempty"`  // canonical; empty if they could not be read
	Shown     string         `json:"shown,omitempty"` // with secrets masked, if there are any
	Repairs   []string       `json:"repairs,omitempty"`
	Signature loop.Signature `json:"-"`
	Digest    string         `json:"digest"`          // the signature, keyed
	Memo      string         `json:"memo"`            // its record's key
	Group     int            `json:"group,omitempty"` // for a deferred call, the turn that proposed it
}

// Traits are what the ledger must know of a tool.
type Traits struct {
	Changes    bool          `json:"changes,omitempty"` // it is not known to be a Read
	Repeatable bool          `json:"repeatable,omitempty"`
	Trusted    bool          `json:"trusted,omitempty"`
	Polls      int           `json:"polls,omitempty"`
	Hooks      time.Duration `json:"-"` // the longest that its hooks can take
}

// State is how far a call has come.
type State struct {
	Traits
	Refusal Refusal `json:"refusal,omitzero"` // known from the start, and given in its turn

	Asks     *Need  `json:"-"`                  // Admit found that it needs an approval
	Approval string `json:"approval,omitempty"` // the one raised for it
	Asked    int    `json:"asked,omitempty"`    // how many have been
	Waits    string `json:"waits,omitempty"`    // the approval that it is deferred behind

	Running bool     `json:"running,omitempty"`
	Started bool     `json:"started,omitempty"`
	Key     string   `json:"key,omitempty"` // for idempotency
	Charges []charge `json:"charges,omitempty"`

	Code    string `json:"code,omitempty"` // empty until it is answered
	Content string `json:"content,omitempty"`
	Rule    string `json:"rule,omitempty"` // set if a quota, a cap or an approval decided it
	Stop    *Stop  `json:"stop,omitempty"`
}

// A Refusal says why a call does not run. The zero value is none.
type Refusal struct {
	Code  string `json:"code"`
	Hint  string `json:"hint,omitempty"` // empty for the code's usual one
	Rule  string `json:"rule,omitempty"`
	Stop  *Stop  `json:"stop,omitempty"`
	Spoke bool   `json:"spoke,omitempty"` // the Hint is text from the tool
}

// A Verdict is what the registry and the policy make of a call at this moment.
type Verdict struct {
	Refusal  Refusal
	Need     *Need // nil if the policy allows it
	Quotas   []Quota
	Preview  Preview // taken if the call has, or is about to get, an approval
	Timeout  time.Duration
	Standing bool // the user has just approved it for the whole session
}

// An Outcome is how a handler ended.
type Outcome struct {
	Code, Content string
	Finished      bool  // it failed, but only after doing its work
	Spoke         bool  // Content holds text from the tool
	Stop          *Stop // the halt that interrupted it
}

// A Stop is an error that ends the work on a prompt. It is stored, so that a
// turn that is returned again comes with the same error.
type Stop struct {
	Code string `json:"code"`
	Text string `json:"text"`
}

func (s *Stop) Error() string { return s.Text }

func (s *Stop) Unwrap() error {
	switch s.Code {
	case code.Halted:
		return ErrHalted
	case code.LoopDetected:
		return loop.ErrLoop
	}
	return loop.ErrBudget
}

func (s *Stop) refusal() Refusal { return Refusal{Code: s.Code, Stop: s} }
