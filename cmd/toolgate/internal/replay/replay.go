// Package replay tells what a Gate would have done to recorded conversations.
// The Gate is real, and its handlers return the recorded results, so nothing
// is ever executed.
package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/trial"
	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/store"
)

// Config says under what the conversations are replayed.
type Config struct {
	// Tools are a catalogue's. If nil, each conversation's own are used, and
	// taken for repeatable writes unless a glob in Reads matches them.
	Tools []catalog.Tool
	Reads []string
	// Policy is that of a file, and may name tools that a conversation does not have.
	Policy toolgate.PolicyConfig
	// Session is that of every conversation. Its ID is not used.
	Session toolgate.Session
	// Attrs is what every tool's Attributes finds.
	Attrs map[string]any
}

// A Replayer replays conversations and sums them up. Each gets a Gate and a
// Store of its own. It is not safe for concurrent use.
type Replayer struct {
	config  Config
	index   *trial.Index
	catalog *toolset
	cache   map[string]*toolset
	cached  int // bytes
	summary Summary
}

// New returns a Replayer.
func New(c Config) (r *Replayer, err error) {
	c.Session.ID = "replay"
	r = &Replayer{config: c, cache: map[string]*toolset{}, summary: newSummary()}
	if r.index, err = trial.NewIndex(c.Policy); err == nil && c.Tools != nil {
		names := map[string]string{}
		for _, t := range c.Tools {
			names[t.Name] = t.Name
		}
		r.catalog, err = r.compile(c.Tools, names)
	}
	return r, err
}

// An Outcome is what became of a call, in short.
type Outcome string

// The outcomes.
const (
	Allowed   Outcome = "allowed"
	Approval  Outcome = "needs_approval" // and was taken for approved
	Refused   Outcome = "refused"
	Unreached Outcome = "not_reached" // the Gate had stopped the prompt
)

// A Call is what the Gate did with one recorded call.
type Call struct {
	Message int           `json:"message"` // its number in the conversation, from 1
	ID      string        `json:"id"`
	Tool    string        `json:"tool"` // as recorded
	Outcome Outcome       `json:"outcome"`
	Code    toolgate.Code `json:"code,omitempty"`
	Rule    string        `json:"rule,omitempty"`
	Detail  string        `json:"detail,omitempty"`
	Repairs []string      `json:"repairs,omitempty"`
	// Stop is why the Gate ended the prompt after this call, if it did.
	Stop string `json:"stop,omitempty"`

	registered        string
	result            string
	renamed, answered bool
}

// Replay returns what becomes of each call of c. After an error, c counts as skipped.
func (r *Replayer) Replay(ctx context.Context, c Conversation) ([]Call, error) {
	p := &play{Replayer: r, set: r.catalog, messages: c.Messages}
	err := c.Err
	if err == nil && p.set == nil {
		p.set, err = r.toolsOf(&c)
	}
	if err == nil {
		err = p.run(ctx)
	}
	if err != nil {
		r.summary.Skipped++
		return nil, err
	}
	r.summary.add(p.calls)
	return p.calls, nil
}

// Summary sums up the conversations so far.
func (r *Replayer) Summary() Summary { return r.summary }

// A play is one conversation on its way through a Gate.
type play struct {
	*Replayer
	set      *toolset
	messages []openai.ChatCompletionMessage
	gate     *toolgate.Gate
	calls    []Call // the Gate knows each by its index here, as recorded ids repeat
}

// unswept keeps a Gate from scheduling the pruning of a Store that is about to be dropped.
type unswept struct{ store.Store }

func (p *play) run(ctx context.Context) (err error) {
	p.gate, err = toolgate.New(toolgate.Config{
		Registry: p.set.registry, Policy: p.set.policy, Store: unswept{store.NewMemory()}, Audit: p,
		Confirm: func(_ context.Context, a toolgate.Approval) (toolgate.Vote, error) {
			c := p.call(a.CallID)
			c.Outcome, c.Rule, c.Detail = Approval, a.Rule, a.Why
			return toolgate.Vote{Approve: true}, nil
		},
		CallContext: func(ctx context.Context, e toolgate.Event) context.Context {
			return context.WithValue(ctx, resultKey{}, p.call(e.CallID).result)
		},
	})
	var prompt string
	begun, size, fresh, stopped := 0, 0, true, false
	for i := 0; i < len(p.messages) && err == nil; i++ {
		m := &p.messages[i]
		size += wire.Size(*m)
		// Some agents remind the model of its task after each result.
		if m.Role == openai.ChatMessageRoleUser && (i == 0 || m.Content != prompt || !isResult(&p.messages[i-1])) {
			prompt, fresh = m.Content, true
		}
		if m.Role != openai.ChatMessageRoleAssistant {
			continue
		}
		if fresh {
			if err = p.begin(ctx, begun, i); err != nil {
				break
			}
			begun, fresh, stopped = i, false, false
		}
		if calls := p.propose(i); !stopped {
			stopped, err = p.execute(ctx, *m, calls, ledger.EstimateTokens(size))
		}
	}
	return cmp.Or(ctx.Err(), err)
}

// begin starts a prompt. The Gate gets only the messages that are new, so that
// a long conversation is not read again for each prompt, and first one that
// keeps the same words from being taken for the same prompt.
func (p *play) begin(ctx context.Context, from, to int) error {
	distinct := []openai.ChatCompletionMessage{{Role: openai.ChatMessageRoleAssistant, Content: strconv.Itoa(to)}}
	return p.gate.Begin(ctx, p.config.Session, append(distinct, p.messages[from:to]...))
}

// propose adds the calls of a reply, each with its recorded result.
func (p *play) propose(reply int) []Call {
	first, waiting := len(p.calls), map[string][]int{}
	for _, c := range p.messages[reply].ToolCalls {
		waiting[c.ID] = append(waiting[c.ID], len(p.calls))
		name := p.registered(p.set, c.Function.Name)
		p.calls = append(p.calls, Call{
			Message: reply + 1, ID: c.ID, Tool: cmp.Or(args.Clip(c.Function.Name, 256), "(no name)"), Outcome: Unreached,
			registered: name, renamed: name != c.Function.Name,
			result: "no recorded result " + strconv.Itoa(len(p.calls)), // unlike any other, so it makes no loop
		})
	}
	var strays []string
	for i := reply + 1; i < len(p.messages) && p.messages[i].Role != openai.ChatMessageRoleAssistant; i++ {
		switch m := &p.messages[i]; {
		case !isResult(m):
		case len(waiting[m.ToolCallID]) == 0:
			strays = append(strays, m.Content)
		default:
			c := &p.calls[waiting[m.ToolCallID][0]]
			c.result, c.answered, waiting[m.ToolCallID] = m.Content, true, waiting[m.ToolCallID][1:]
		}
	}
	// Results whose ids match no call go by their order.
	for i := first; i < len(p.calls) && len(strays) > 0; i++ {
		if c := &p.calls[i]; !c.answered {
			c.result, c.answered, strays = strays[0], true, strays[1:]
		}
	}
	return p.calls[first:]
}

// execute gives the Gate a reply, whose calls are the last of p.calls.
func (p *play) execute(ctx context.Context, m openai.ChatCompletionMessage, calls []Call, tokens int) (stopped bool, err error) {
	m.ToolCalls = slices.Clone(m.ToolCalls)
	for i := range calls {
		m.ToolCalls[i].ID, m.ToolCalls[i].Function.Name = strconv.Itoa(len(p.calls)-len(calls)+i), calls[i].registered
		calls[i].Outcome = Allowed
	}
	turn, err := p.gate.Execute(ctx, p.config.Session, openai.ChatCompletionResponse{
		Choices: []openai.ChatCompletionChoice{{Message: m}}, Usage: openai.Usage{TotalTokens: tokens},
	})
	stopped = errors.Is(err, toolgate.ErrBudgetExceeded) || errors.Is(err, toolgate.ErrLoopDetected)
	if err != nil && !stopped {
		return false, err
	}
	for i, result := range turn.Results {
		c := &calls[i]
		if c.Code = result.Code; c.Code != toolgate.CodeOK {
			c.Outcome, c.Rule, c.Detail = Refused, result.Rule, detailOf(result)
		}
	}
	if stopped && len(calls) > 0 {
		calls[len(calls)-1].Stop = err.Error()
	}
	return stopped, nil
}

// detailOf says what a refusal's code and rule do not.
func detailOf(r toolgate.Result) string {
	if r.Err != nil {
		return r.Err.Error()
	}
	switch r.Code {
	case toolgate.CodeSchemaValidationFailed, toolgate.CodeInvalidJSONArguments:
		var told struct{ Hint string }
		_ = json.Unmarshal([]byte(r.Content), &told) // the Gate wrote it
		return told.Hint
	}
	return ""
}

func (p *play) call(id string) *Call {
	i, _ := strconv.Atoi(id)
	return &p.calls[i]
}

// Audit notes what only the trail tells: repairs, and the rule that let a call run.
func (p *play) Audit(_ context.Context, e toolgate.Event) error {
	if e.Kind == toolgate.EventDecision {
		c := p.call(e.CallID)
		c.Rule, c.Repairs = cmp.Or(c.Rule, e.Rule), e.Repairs
	}
	return nil
}
