package ledger

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/loop"
)

// A Session is who is acting, in which conversation and within which limits.
type Session struct {
	ID               string      `json:"id"`
	Agent            string      `json:"agent"`
	User             string      `json:"user"`
	Tenant           string      `json:"tenant"`
	Roles            []string    `json:"roles"`
	Limits           loop.Limits `json:"limits"`
	UntrustedPrompts bool        `json:"untrusted_prompts,omitempty"`
	// A subject's attributes are not stored, only whether it had any.
	HasAttrs bool `json:"has_attrs,omitempty"`
	NilAttrs bool `json:"-"`
}

// succeeds checks that s can go on with the work of a stored session. Without
// the attributes that it had, a deny rule that looks for one would not match.
func (s Session) succeeds(stored Session) error {
	if stored.HasAttrs && s.NilAttrs {
		return errors.New("toolgate: this session's subject had Attrs, which are not stored: set Subject.Attrs, to an empty map if it now has none")
	}
	return nil
}

var (
	errNoID     = errors.New("toolgate: Session.ID is empty")
	errNotText  = errors.New("toolgate: a session's ID, Agent, User and Tenant must be valid UTF-8")
	errNotBegun = fmt.Errorf("%w: the session is unknown: call Begin first", ErrNotFound)
	errStranger = errors.New("toolgate: the session belongs to another agent, user or tenant: give the Subject that began it, or a new Session.ID")
)

// Misused reports whether err says that the session could not be used at all.
func Misused(err error) bool {
	return errors.Is(err, errNoID) || errors.Is(err, errNotText) || errors.Is(err, errNotBegun) || errors.Is(err, errStranger)
}

// loadHead reads the session's head into t.
func (t *Turn) loadHead() {
	value, h, s := t.get(t.headKey), &t.head, &t.session
	if len(value) > 0 && bytes.Equal(value, t.encoded) {
		*h = t.decoded
		return
	}
	t.fail(h.decode(value))
	if h.Nonce != "" && (h.Agent != s.Agent || h.User != s.User || h.Tenant != s.Tenant) {
		t.fail(errStranger)
	}
	if t.err == nil {
		t.encoded, t.decoded = value, *h
	}
}

func (t *Turn) saveHead() {
	t.head.Touched = millis(t.now)
	t.encoded, t.decoded = t.head.encode(), t.head
	t.put(t.headKey, t.encoded)
}

// attach brings a session up to date, and reads its head with other records
// that will be needed. It fails if the session is unknown.
func (t *Turn) attach(ctx context.Context, keys ...string) error {
	s := &t.session
	if s.ID == "" {
		return errNoID
	}
	if !utf8.ValidString(s.ID) || !utf8.ValidString(s.Agent) || !utf8.ValidString(s.User) || !utf8.ValidString(s.Tenant) {
		return errNotText
	}
	if err := t.ledger.flush(ctx, s.ID); err != nil {
		return err
	}
	for {
		t.forget()
		err := t.run(ctx, func() error {
			t.wanted = append(append(t.wanted[:0], t.headKey, haltsKey), keys...)
			t.fetch(t.wanted...)
			t.loadHead()
			return nil
		})
		switch {
		case err != nil:
			return err
		case t.head.Nonce == "":
			return errNotBegun
		case !t.head.lapsed(t.now):
			return nil
		}
		if err := t.ledger.reap(ctx, *s); err != nil {
			return err
		}
	}
}

// makeWay lets new work start, by closing an open turn that nobody will come back for.
func (t *Turn) makeWay(ctx context.Context) error {
	switch {
	case t.head.Open == "":
		return nil
	case t.head.Deadline != 0:
		return ErrBusy
	case t.head.Paused:
		return fmt.Errorf("%w: first call Resume, Defer or Cancel, or Run with no Messages", ErrPaused)
	}
	old := t.ledger.NewTurn(t.session)
	old.key = t.head.Open
	if err := old.reload(ctx); err != nil {
		return err
	}
	t.forget()
	return old.Cancel(ctx)
}

// Begin starts a prompt, unless history leads up to the one already begun,
// and takes in the trusted text of the messages that it has not seen.
func (l *Ledger) Begin(ctx context.Context, s Session, history []openai.ChatCompletionMessage) error {
	t := l.NewTurn(s)
	defer t.Release()
	if err := t.attach(ctx); err != nil && !errors.Is(err, errNotBegun) {
		return err
	}
	digests := digestHistory(history, t.head.History)
	if t.head.Paused || digests.prompt != t.head.PromptKey {
		if err := t.makeWay(ctx); err != nil {
			return err
		}
	}
	defer l.sweep.schedule(l.Lost)
	return t.run(ctx, func() error {
		t.loadHead()
		h := &t.head
		if h.Nonce == "" {
			*h = head{Nonce: rand.Text()[:20], Agent: s.Agent, User: s.User, Tenant: s.Tenant}
			if holdsResults(history) {
				h.Untrusted = fromHistory
			}
		}
		if h.PromptKey != digests.prompt {
			if h.Open != "" {
				return ErrBusy
			}
			h.PromptNo++
			h.PromptKey, h.Prompt, h.Last = digests.prompt, loop.Prompt{}, ""
		}
		if h.Open == "" {
			t.dropRun() // the host has the history
			t.delist()
		}
		unseen := history
		if h.HistoryKey == digests.seen {
			unseen = history[min(h.History, len(history)):]
		}
		t.keepMessages(unseen)
		h.History, h.HistoryKey, h.Context = len(history), digests.all, digests.bytes
		t.saveHead()
		return nil
	})
}

// Spent returns what the current prompt has spent. Its halt is ErrHalted,
// with the reason, if the session is halted.
func (l *Ledger) Spent(ctx context.Context, s Session) (p loop.Prompt, halt, err error) {
	t := l.NewTurn(s)
	defer t.Release()
	if err := t.attach(ctx); err != nil {
		return loop.Prompt{}, nil, err
	}
	if stop := t.halted(s, ""); stop != nil {
		halt = stop
	}
	return t.head.Prompt, halt, t.err
}
