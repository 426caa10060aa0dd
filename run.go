package toolgate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/wire"
)

// RunConfig says how [Gate.Run] talks to the model.
type RunConfig struct {
	// Client is required. Make it with [NewClient].
	Client *openai.Client
	// Request has the model, the history and any settings; set its Stream to
	// stream. Run supplies its Tools. A ToolChoice holds for the first turn.
	// Without Messages, Run continues the session's paused Run, under the
	// request that was stored with it.
	Request openai.ChatCompletionRequest

	// OnText gets the model's text as it arrives, and OnReasoning its
	// reasoning, which goes nowhere else. Each may be nil.
	OnText, OnReasoning func(text string)
	// OnTool gets each call's EventDecision and EventOutcome. It may be nil.
	OnTool func(Event)

	// Retries is how often a request is repeated after a 429, a 5xx, a stall or
	// a cut connection, unless text has been shown. Zero means 3; negative, none.
	Retries int
	// Stall is the longest that the provider may be silent. The default is
	// 3 minutes in a stream, and 10 for a plain request.
	Stall time.Duration
}

// A Transcript is how far a Run got.
type Transcript struct {
	// Messages are the whole history so far, which a provider accepts whatever the error.
	Messages []openai.ChatCompletionMessage
	// Answer is the model's last word, if it got that far, and FinishReason
	// says whether it was cut short.
	Answer       string
	FinishReason openai.FinishReason
	// Results are those of every call in this Run, in order.
	Results []Result
	// Pending is what the Run waits for, with [ErrPaused].
	Pending []Approval
}

// Run does a whole prompt: it asks the model and executes its calls until the
// model answers, a call needs approval, or an error of [Gate.Execute] or of
// the provider stops it.
//
// Before each request it checks the kill switch and the budgets, and lowers the
// reply's token limit to what is left.
//
// At a pause it stores the request, so that any process can continue with a
// RunConfig that has only a Client. One does so at a time, and others get
// [ErrBusy]. If that one fails or dies, [Admin.Ready] lists the session again.
func (g *Gate) Run(ctx context.Context, s Session, c RunConfig) (Transcript, error) {
	r := &run{gate: g, session: s, RunConfig: c}
	r.Messages = slices.Clone(c.Request.Messages)
	var err error
	switch {
	case c.Client == nil:
		err = errors.New("toolgate: RunConfig.Client is required")
	case len(c.Request.Tools) > 0 || len(c.Request.Functions) > 0: //nolint:staticcheck // the host may have set it
		err = errors.New("toolgate: leave RunConfig.Request.Tools empty: Run offers the tools that the subject is granted")
	case !s.Subject.holdsAny(g.policy.Load().roles):
		err = fmt.Errorf("toolgate: the policy knows none of the subject's roles %q: list one in Grants, with no tools if need be", s.Subject.Roles)
	case len(r.Messages) > 0:
		err = r.begin(ctx)
	default:
		err = r.resume(ctx)
	}
	return r.Transcript, err
}

type run struct {
	RunConfig
	Transcript
	gate    *Gate
	session Session
	stored  *ledger.Continuation // if it is a continued one
	size    int                  // of the next request in tokens, up to
	counted int                  // this many messages
	done    bool
}

func (r *run) begin(ctx context.Context) error {
	if err := CheckHistory(r.Messages); err != nil {
		return err
	}
	if err := r.gate.Begin(ctx, r.session, r.Messages); err != nil {
		return err
	}
	return r.loop(ctx)
}

func (r *run) resume(ctx context.Context) (err error) {
	w := r.newWork()
	ctx, stored, err := r.gate.ledger.Continue(ctx, w.session)
	if err != nil {
		return err
	}
	r.stored = stored
	defer func() { stored.End(ctx, err) }()
	r.Request = openai.ChatCompletionRequest{}
	if err := json.Unmarshal(stored.Request, &r.Request); err != nil {
		return fmt.Errorf("toolgate: reading the paused Run: %w", err)
	}
	r.Messages = r.Request.Messages
	old := stored.Turn.Closed() // then so is any halt that it met
	if err := r.add(w.drive(ctx, stored.Turn, nil)); err != nil && (!old || !errors.Is(err, ErrHalted)) {
		return err
	}
	return r.loop(ctx)
}

func (r *run) loop(ctx context.Context) (err error) {
	r.Request.Tools = r.gate.Tools(r.session)
	for _, t := range r.Request.Tools {
		f := t.Function
		r.size += ledger.EstimateTokens(len(f.Name) + len(f.Description) + len(f.Parameters.(json.RawMessage)))
	}
	for err == nil && !r.done {
		err = r.turn(ctx)
	}
	return err
}

func (r *run) newWork() *work {
	w := r.gate.newWork(r.session)
	w.onTool = r.OnTool
	return w
}

func (r *run) turn(ctx context.Context) error {
	w := r.newWork()
	request, err := r.afford(ctx, w.session)
	if err != nil {
		return err
	}
	resp, err := wire.Fetch(ctx, r.Client, request, wire.FetchOptions{
		Retries: r.Retries, Stall: r.Stall, OnText: r.OnText, OnReasoning: r.OnReasoning,
	})
	if err != nil && strings.Contains(err.Error(), "reasoning_content") {
		err = fmt.Errorf("%w (make the Client with NewClient, in the provider's Dialect)", err)
	}
	if err != nil {
		return fmt.Errorf("toolgate: asking the model: %w", err)
	}
	r.Request.ToolChoice = nil // a forced call would otherwise be forced for ever
	if used := resp.Usage; used.PromptTokens > 0 {
		r.size, r.counted = used.PromptTokens+used.CompletionTokens, len(r.Messages)+1
	}

	// It gets no ID: we fetched it, so it is new whatever the provider calls it.
	turn, err := w.execute(ctx, &resp, ledger.Origin{Under: r.stored, Request: func() ([]byte, error) {
		saved := r.Request
		saved.Messages, saved.Tools = r.Messages, nil
		return json.Marshal(saved)
	}})
	if r.done = turn.Done; r.done {
		r.Answer, r.FinishReason = resp.Choices[0].Message.Content, resp.Choices[0].FinishReason
	}
	return r.add(turn, err)
}

func (r *run) add(turn Turn, err error) error {
	r.Messages, r.Results, r.Pending = append(r.Messages, turn.Messages...), append(r.Results, turn.Results...), turn.Pending
	return err
}

// Without a limit of the host's, one is sent only once a reply could overrun
// the budget, and then it is one that every provider accepts.
const (
	longestReply   = 64 << 10
	portableTokens = 8 << 10
)

// afford returns the next request, if the session may make one.
func (r *run) afford(ctx context.Context, s ledger.Session) (openai.ChatCompletionRequest, error) {
	request := r.Request
	request.Messages = r.Messages
	for ; r.counted < len(r.Messages); r.counted++ {
		r.size += ledger.EstimateTokens(wire.Size(r.Messages[r.counted]))
	}
	spent, halt, err := r.gate.ledger.Spent(ctx, s)
	if err = cmp.Or(err, halt, spent.Afford(s.Limits, r.size)); err != nil {
		return request, err
	}
	room := s.Limits.Tokens - spent.Tokens - r.size
	request.MaxTokens, request.MaxCompletionTokens = min(request.MaxTokens, room), min(request.MaxCompletionTokens, room) //nolint:staticcheck // the host may have set it
	if request.MaxTokens == 0 && request.MaxCompletionTokens == 0 && room < longestReply {                                //nolint:staticcheck // likewise
		request.MaxCompletionTokens = min(room, portableTokens)
	}
	return request, nil
}
