package toolgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/shape"
)

// A Turn is what became of one reply of the model.
type Turn struct {
	// ID is the same when a Turn is returned again, so that a host can tell
	// whether it has appended the Messages already.
	ID string
	// Messages are the normalised assistant message, then one result per
	// call. There are none while any call is unanswered.
	Messages []openai.ChatCompletionMessage
	Results  []Result   // one per call, in order
	Pending  []Approval // what the calls wait for
	Done     bool       // the model answered without calls
}

// A Result is the answer to one call.
type Result struct {
	CallID, Tool string
	Code         Code
	// Content is what the model gets: {"ok":true,"result":…} or
	// {"ok":false,"error":"<code>","hint":"…"}.
	Content string
	// Err is the error or panic of the tool's code or of a rule, whole. It is
	// for the host alone, and is not stored.
	Err error
	// Rule names the rule or quota that refused the call or asked for its approval.
	Rule string
}

// A Code says how a call was answered.
type Code string

// The codes. The model sees each as its name in snake case, such as "unknown_tool".
const (
	CodeOK                     Code = code.OK
	CodeUnknownTool            Code = code.UnknownTool
	CodeInvalidJSONArguments   Code = code.InvalidJSONArguments
	CodeTruncatedArguments     Code = code.TruncatedArguments // they, or the reply, were cut short
	CodeArgumentsMustBeObject  Code = code.ArgumentsMustBeObject
	CodeArgumentsTooLarge      Code = code.ArgumentsTooLarge
	CodeSchemaValidationFailed Code = code.SchemaValidationFailed
	CodeDeniedByPolicy         Code = code.DeniedByPolicy // also by a quota, or as a rule or hook failed
	CodePendingApproval        Code = code.PendingApproval
	CodeRejected               Code = code.Rejected
	CodeExpired                Code = code.Expired
	CodeCancelled              Code = code.Cancelled // it had no effect
	CodeLoopDetected           Code = code.LoopDetected
	CodeDuplicateCall          Code = code.DuplicateCall // an identical change has, or may have, happened
	CodeBudgetExceeded         Code = code.BudgetExceeded
	CodeHalted                 Code = code.Halted
	CodeTimeout                Code = code.Timeout // of a read
	CodeToolFailed             Code = code.ToolFailed
	CodeOutcomeUnknown         Code = code.OutcomeUnknown // a change started and was not seen to end; see [Admin.Settle]
)

// A ToolError is how a tool's code tells the model something on purpose.
// Every other error reaches the model as a bare code. To give the host more,
// wrap it: fmt.Errorf("%w: %w", &ToolError{Hint: "no such order"}, err).
type ToolError struct {
	Hint string
	// OutcomeUnknown says that a change may have happened all the same, as
	// when a connection breaks after the request was sent. The gate will not
	// let it run again until a person has settled it. An error that is a
	// timeout or a cancellation says so too.
	OutcomeUnknown bool
	// Result, from a Handler, is for work that ran to its end and reports
	// failure, as a program with a non-zero exit code does. The model gets it
	// with the Hint. The call counts against quotas and as a duplicate.
	Result any
}

func (e *ToolError) Error() string { return cmp.Or(e.Hint, "the tool failed") }

// refusalFor is the answer to a call whose hook has failed.
func refusalFor(code Code, rule string, err error) ledger.Refusal {
	r := ledger.Refusal{Code: string(code), Rule: rule}
	if told, _ := errors.AsType[*ToolError](err); told != nil {
		r.Hint, r.Spoke = told.Hint, told.Hint != ""
	}
	return r
}

var errOverdue = errors.New("toolgate: the Store and the Auditor took longer than Config.Grace, so the call was not started")

// run starts the handlers of those calls that are claimed, and waits for them.
func (w *work) run(ctx context.Context, calls []call) (ran bool, err error) {
	claimed := make([]*call, 0, 8)
	for i := range calls {
		if calls[i].Running {
			claimed = append(claimed, &calls[i])
		}
	}
	switch {
	case len(claimed) == 0 || ctx.Err() != nil:
		return false, ctx.Err()
	case w.turn.Overdue(claimed[0].Call):
		return false, errOverdue
	case len(claimed) == 1:
		w.handle(ctx, claimed[0])
	default:
		w.handleAll(ctx, slices.Clone(claimed))
	}
	w.share(claimed)
	return true, nil
}

func (w *work) handleAll(ctx context.Context, reads []*call) {
	var wg sync.WaitGroup
	slots := make(chan struct{}, min(w.session.Limits.Reads, len(reads)))
	for i, c := range reads {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			if i >= cap(slots) { // it has waited, and much can have happened
				if err := cmp.Or(ctx.Err(), w.watch(c.Tool)(ctx)); err != nil {
					c.fail(ctx, fmt.Errorf("%w: %w", invoke.ErrInterrupted, err))
					return
				}
			}
			w.handle(ctx, c)
		})
	}
	wg.Wait()
}

// handle runs one handler, and shapes its result for the model.
func (w *work) handle(ctx context.Context, c *call) {
	c.ctx = ctx
	if derive := w.config.CallContext; derive != nil {
		_ = invoke.Safely(func() error { // tracing is no reason to fail a call
			c.ctx = cmp.Or(derive(ctx, *w.describe(new(Event), EventDecision, c, "")), ctx)
			return nil
		})
	}
	handler, options := c.tool.Handler, shape.Options{Limit: w.session.Limits.ResultBytes, Untrusted: !c.Trusted}
	start := time.Now()
	result, err := consult(c.ctx, w, c, func(ctx context.Context, call Call) (shaped, error) {
		value, err := handler(ctx, call)
		return shapeResult(value, err, options)
	})
	c.took = time.Since(start)
	switch {
	case err != nil:
		c.fail(ctx, err)
	case result.Content != "":
		c.outcome, c.err = result.Outcome, result.err
	case c.Changes:
		// The change has happened, and must not look as if it could be retried.
		c.outcome, c.err = ledger.Outcome{Code: code.OK, Content: unshown}, result.err
	default:
		c.fail(ctx, result.err)
	}
}

const unshown = `{"ok":true,"result":null,"note":"It succeeded, but its result cannot be shown."}`

// shaped is a handler's result for the model. It has no Content if the result cannot be encoded.
type shaped struct {
	ledger.Outcome
	err error
}

// shapeResult shapes what a handler returned. It gives back an error that comes without a result.
func shapeResult(value any, failure error, o shape.Options) (shaped, error) {
	s, content := shaped{ledger.Outcome{Code: code.OK, Spoke: true, Finished: true}, failure}, `{"ok":true}`
	if failure != nil {
		told, _ := errors.AsType[*ToolError](failure)
		if told == nil || told.Result == nil || told.OutcomeUnknown {
			return shaped{}, failure
		}
		s.Code, value = code.ToolFailed, told.Result
		content = ledger.Refusal{Code: s.Code, Hint: told.Hint}.Content()
		s.Content = content
	}
	err := invoke.Safely(func() error { // a MarshalJSON is the host's code
		content, err := shape.Attach(content, value, o)
		s.Content = cmp.Or(content, s.Content)
		return err
	})
	if err != nil {
		s.err = errors.Join(failure, fmt.Errorf("toolgate: %w", err))
	}
	return s, nil
}

// fail gives a call the outcome that goes with an error.
func (c *call) fail(ctx context.Context, err error) {
	var told *ToolError
	var stop *ledger.Stop
	var timeout interface{ Timeout() bool }
	var timedOut, cancelled, interrupted bool
	if invoke.Safely(func() error { // even Unwrap is the host's code
		interrupted, cancelled = errors.Is(err, invoke.ErrInterrupted), errors.Is(err, context.Canceled)
		timedOut = errors.Is(err, context.DeadlineExceeded) || errors.As(err, &timeout) && timeout.Timeout()
		_, _ = errors.As(err, &told), interrupted && errors.As(err, &stop)
		return nil
	}) != nil {
		interrupted = true
	}

	r := ledger.Refusal{Code: code.ToolFailed}
	switch {
	case c.Changes && (interrupted || timedOut || cancelled || told != nil && told.OutcomeUnknown):
		r.Code = code.OutcomeUnknown
	case stop != nil:
		r.Code = code.Halted
	case interrupted && ctx.Err() != nil:
		r.Code = code.Cancelled
	case timedOut:
		r.Code = code.Timeout
	}
	spoke := told != nil && told.Hint != ""
	if spoke && r.Code == code.OutcomeUnknown {
		r.Hint = code.Hint(r.Code) + " " + told.Hint
	} else if spoke {
		r.Hint = told.Hint
	}
	c.err, c.outcome = err, ledger.Outcome{Code: r.Code, Content: r.Content(), Spoke: spoke, Stop: stop}
}

// share cuts the results of calls to what is left of the turn's limit, the
// longest most, and hands them to the ledger.
func (w *work) share(calls []*call) {
	room := w.session.Limits.TurnBytes
	for i := range w.calls {
		if c := &w.calls[i]; c.Code != "" {
			room -= len(c.Content)
		} else if !c.Running {
			room -= shape.MinLimit
		}
	}
	slices.SortStableFunc(calls, func(a, b *call) int { return len(a.outcome.Content) - len(b.outcome.Content) })
	for i, c := range calls {
		if fair := max(room/(len(calls)-i), shape.MinLimit); len(c.outcome.Content) > fair {
			c.outcome.Content = shape.Shrink(c.outcome.Content, fair)
		}
		room -= len(c.outcome.Content)
		c.Outcome = c.outcome
	}
}

// finish ends the work on a turn, which err may have cut short, and reports it.
func (w *work) finish(ctx context.Context, err error) (Turn, error) {
	defer w.release()
	switch {
	case errors.Is(err, ErrBusy) || ledger.Misused(err):
		return Turn{}, err
	case err != nil && !errors.Is(err, ErrPaused):
		w.turn.Abort(ctx)
	}
	err = cmp.Or(err, w.announce(ctx, w.calls))
	if w.turn.Spent > 0 {
		e := newEvent(EventTurn, &w.session)
		e.Turn, e.Tokens = w.turn.Name, w.turn.Spent
		err = cmp.Or(err, w.audit(context.WithoutCancel(ctx), &e))
	}
	paused := errors.Is(err, ErrPaused)
	if w.pending == nil && (err == nil || paused) {
		var listErr error
		w.pending, listErr = w.turn.Pending(ctx)
		err = errors.Join(err, listErr)
	}
	turn := w.report(!paused)
	if stop := w.turn.Err(); stop != nil && err == nil {
		err = stop
	}
	return turn, err
}

func (w *work) report(answered bool) Turn {
	turn := Turn{ID: w.turn.Name, Pending: approvalsOf(w.pending), Done: answered && len(w.calls) == 0}
	turn.Messages = append(make([]openai.ChatCompletionMessage, 0, len(w.calls)+1), w.turn.Message)
	turn.Results = slices.Grow(turn.Results, len(w.calls))
	for i := range w.calls {
		c := &w.calls[i]
		r := Result{CallID: c.ID, Tool: c.Tool, Code: Code(c.Code), Content: c.Content, Err: c.err, Rule: c.Rule}
		if c.Code == "" {
			answered = false
			r.Code, r.Content = CodePendingApproval, ledger.Refusal{Code: code.PendingApproval}.Content()
		}
		for j := 0; r.Code == CodePendingApproval && j < len(w.pending); j++ {
			if a := &w.pending[j]; a.CallDigest == c.Digest {
				r.Rule = a.Rule
			}
		}
		turn.Results = append(turn.Results, r)
		turn.Messages = append(turn.Messages, openai.ChatCompletionMessage{Role: openai.ChatMessageRoleTool, ToolCallID: c.ID, Content: c.Content})
	}
	if !answered {
		turn.Messages = nil
	}
	return turn
}
