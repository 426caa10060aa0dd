// Package loop decides when work on a prompt must end: it is the logic of the
// loop guard and the budgets, apart from where their state is kept.
package loop

import (
	"crypto/sha256"
	"errors"
	"fmt"
)

// The reasons for which a prompt ends early.
var (
	ErrBudget = errors.New("toolgate: budget exceeded")
	ErrLoop   = errors.New("toolgate: loop detected")
)

// Limits is the root package's Limits, with every default filled in.
type Limits struct {
	Turns         int `json:"turns"`
	Calls         int `json:"calls"`
	Tokens        int `json:"tokens"`
	ArgumentBytes int `json:"argument_bytes"`
	ResultBytes   int `json:"result_bytes"`
	TurnBytes     int `json:"turn_bytes"`
	Reads         int `json:"reads"`
	Approvals     int `json:"approvals"`
}

const (
	maxRefusedTurns = 5

	// A Trace remembers this many distinct results. An older one that comes
	// back counts as new, which errs towards letting the call run.
	maxResults = 64
	markSize   = 8
)

// A Signature identifies a call by its tool and canonical arguments.
type Signature [sha256.Size]byte

// Sign returns the Signature of a call.
func Sign(tool, arguments string) Signature {
	return sum(tool, "\x00", arguments)
}

// sum hashes text of any size without a copy of it on the heap.
func sum(parts ...string) (digest [sha256.Size]byte) {
	var buf [512]byte
	hash := sha256.New()
	for _, text := range parts {
		for text != "" {
			n := copy(buf[:], text)
			hash.Write(buf[:n])
			text = text[n:]
		}
	}
	hash.Sum(digest[:0])
	return digest
}

// A Prompt is what has been spent on, and seen in, one prompt.
type Prompt struct {
	Turns, Calls, Tokens int

	News    int    // call-and-result pairs seen for the first time
	Warned  int    // the turn in which the model was first told of a loop
	Refused int    // turns in a row in which every call was refused
	Replays int    // stored replies that were executed again
	Stuck   string // why a loop has ended the prompt
}

// A Trace is what one prompt has seen of one Signature.
type Trace struct {
	Streak  int    // equal results in a row
	News    int    // Prompt.News when the call last ended
	Results string // a mark for each distinct result, the latest last
}

// Spend charges a reply to the prompt. It returns how many of its calls fit
// the budget and, if that is not all of them, which limit stops the rest.
func (p *Prompt) Spend(l Limits, calls, tokens int) (fit int, err error) {
	p.Turns++
	p.Tokens += min(max(tokens, 0), maxReplyTokens)
	switch {
	case calls == 0:
		return 0, nil
	case p.Stuck != "":
		return 0, p.Err()
	case p.Turns > l.Turns:
		return 0, exceeded(l.Turns, "turns", "Turns")
	case p.Tokens > l.Tokens:
		return 0, exceeded(l.Tokens, "tokens", "Tokens")
	}
	fit = min(calls, max(l.Calls-p.Calls, 0))
	p.Calls += fit
	if fit < calls {
		err = exceeded(l.Calls, "calls", "Calls")
	}
	return fit, err
}

// A provider's figure is capped so that it cannot wrap the total around.
const maxReplyTokens = 1 << 30

// Replay counts a stored reply that is executed again. That costs a host that
// retries nothing, but a provider that only ever sends one reply must not keep
// a loop going for ever.
func (p *Prompt) Replay(l Limits) error {
	if p.Replays++; p.Replays/10 < l.Turns {
		return nil
	}
	return fmt.Errorf("%w: the same replies have come back ten times as often as Limits.Turns", ErrBudget)
}

// Afford reports why the prompt cannot take another reply, to a request of
// the given size in tokens, or nil if it can.
func (p *Prompt) Afford(l Limits, tokens int) error {
	switch {
	case p.Stuck != "":
		return p.Err()
	case p.Turns >= l.Turns:
		return exceeded(l.Turns, "turns", "Turns")
	case tokens >= l.Tokens-p.Tokens:
		return exceeded(l.Tokens, "tokens", "Tokens")
	}
	return nil
}

func exceeded(limit int, unit, field string) error {
	return fmt.Errorf("%w: a prompt may take %d %s (Limits.%s)", ErrBudget, limit, unit, field)
}

// Looping reports whether a call would only repeat itself: its last two
// results (and polls more) were equal, and nothing new has happened since.
// Once a loop has ended the prompt, every call counts as one.
func (p *Prompt) Looping(t Trace, polls int) bool {
	return p.Stuck != "" || t.Streak-2 >= polls && t.News == p.News
}

// Warn notes that the model is being told of a loop. If it was told in an
// earlier turn too, the prompt ends.
func (p *Prompt) Warn() {
	switch {
	case p.Stuck != "":
	case p.Warned == 0:
		p.Warned = p.Turns
	case p.Warned < p.Turns:
		p.Stuck = "the model looped again after it was told"
	}
}

// Observe notes a call's result, and reports whether the pair is new.
func (p *Prompt) Observe(t *Trace, result string) (fresh bool) {
	digest := sum(result)
	mark := digest[:markSize]

	at := len(t.Results) - markSize
	for at >= 0 && t.Results[at:at+markSize] != string(mark) {
		at -= markSize
	}
	switch {
	case at < 0:
		p.News++
		t.Streak, t.Results = 1, t.Results[max(0, len(t.Results)-(maxResults-1)*markSize):]+string(mark)
	case at == len(t.Results)-markSize:
		t.Streak++
	default:
		t.Streak, t.Results = 1, t.Results[:at]+t.Results[at+markSize:]+string(mark)
	}
	t.News = p.News
	return at < 0
}

// EndTurn notes whether any call of a reply got as far as its handler.
func (p *Prompt) EndTurn(ran bool) {
	if ran {
		p.Refused = 0
		return
	}
	if p.Refused++; p.Refused >= maxRefusedTurns && p.Stuck == "" {
		p.Stuck = fmt.Sprintf("every call was refused in %d turns in a row", maxRefusedTurns)
	}
}

// Err returns the loop that has ended the prompt, if one has.
func (p *Prompt) Err() error {
	if p.Stuck == "" {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrLoop, p.Stuck)
}
