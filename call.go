package toolgate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/loop"
	"github.com/toolgate/toolgate/internal/shape"
	"github.com/toolgate/toolgate/internal/wire"
)

// This file reads a proposed call and judges it. gate.go has the steps in order.

// call is the ledger's record of a call, with what only this process knows.
type call struct {
	*ledger.Call
	tool *tool // nil if there is none
	args Args
	read bool // args has been set

	policy         *toolPolicy
	request        Request
	decision, rule string
	standing       bool

	ctx     context.Context // of its handler
	outcome ledger.Outcome
	took    time.Duration
	err     error
	told    int
}

// propose reads a response into a reply. It needs no state.
func (w *work) propose(resp *openai.ChatCompletionResponse, reply *ledger.Reply) {
	choice := &resp.Choices[0]
	proposed := choice.Message.ToolCalls
	reply.Message = wire.NormalizeEnvelope(choice.Message)
	reply.Tokens = max(resp.Usage.TotalTokens, resp.Usage.PromptTokens+resp.Usage.CompletionTokens)
	reply.Calls, w.calls = slices.Grow(reply.Calls, len(proposed))[:len(proposed)], slices.Grow(w.calls, len(proposed))[:len(proposed)]
	for i := range proposed {
		c, replayed, text := &w.calls[i], &reply.Message.ToolCalls[i], proposed[i].Function.Arguments
		c.Call = &reply.Calls[i]
		c.ID, c.Tool = replayed.ID, replayed.Function.Name
		c.use(w.config.Registry.lookup(proposed[i].Function.Name))
		switch {
		case c.tool == nil:
			c.Refusal.Code = string(CodeUnknownTool)
		case i == len(proposed)-1 && cutShort(choice.FinishReason):
			c.Refusal.Code = string(CodeTruncatedArguments)
		default:
			c.args, c.Repairs, c.Refusal = c.tool.read(text, w.session.Limits.ArgumentBytes)
		}
		if c.Refusal.Code != "" {
			if c.tool != nil {
				c.Refusal = cmp.Or(w.ungranted(c), c.Refusal)
			}
			c.Signature = loop.Sign(proposed[i].Function.Name, text)
			if replayed.Function.Arguments = "{}"; len(text) <= w.session.Limits.ArgumentBytes {
				replayed.Function.Arguments = wire.ReplayArguments(text)
			}
			continue
		}
		c.read, c.Args = true, c.args.object.JSON()
		c.Signature = loop.Sign(c.Tool, c.Args)
		if len(c.Repairs) > 0 || text == "" {
			replayed.Function.Arguments = c.Args
		}
		if len(c.tool.Secret) > 0 {
			c.Shown = c.args.object.Masked(c.tool.Secret, shape.Mask)
		}
	}
}

// cutShort reports whether a reply ended for any reason but that the model was done.
func cutShort(reason openai.FinishReason) bool {
	switch reason {
	case "", openai.FinishReasonNull, openai.FinishReasonStop, openai.FinishReasonToolCalls, openai.FinishReasonFunctionCall:
		return false
	}
	return true
}

// use binds a call to its tool. One that is unknown may have been meant as a change.
func (c *call) use(t *tool) {
	if c.tool, c.Traits = t, (ledger.Traits{Changes: true}); t != nil {
		c.Traits = ledger.Traits{Changes: t.Risk != Read, Repeatable: t.Repeatable, Trusted: t.TrustedOutput, Polls: t.Polls}
		if t.Attributes != nil || t.Preview != nil {
			c.Hooks = 2 * t.Timeout
		}
	}
}

// sign gives each call its keyed digest.
func (w *work) sign(ctx context.Context, calls []ledger.Call) error {
	d := w.digester.Load()
	if d == nil {
		key, err := w.ledger.DigestKey(ctx)
		if err != nil {
			return err
		}
		d = newDigester([]byte(key))
		w.digester.Store(d)
	}
	for i := range calls {
		calls[i].Digest = d.digest(&calls[i].Signature)
	}
	return nil
}

// judge gives each call its Verdict under the policy as it is now. An error
// is the gate's own; a fault of the host's code is a refusal.
func (w *work) judge(ctx context.Context, calls []call) error {
	w.policy = w.Gate.policy.Load()
	for i := range calls {
		c := &calls[i]
		c.Verdict = ledger.Verdict{Standing: c.standing}
		if c.Verdict.Refusal = w.vet(ctx, c); c.Verdict.Refusal.Code != "" {
			continue
		}
		if c.request.UntrustedFrom = w.turn.Untrusted(); c.request.UntrustedFrom != "" && len(c.tool.Targets) > 0 {
			unsourced, err := w.turn.Unsourced(ctx, c.values(c.tool.Targets))
			if err != nil {
				return err
			}
			c.request.Unsourced = c.masked(unsourced)
		}
		if w.authorize(c); c.Approval != "" {
			w.preview(ctx, c)
		}
	}
	return ctx.Err()
}

// vet builds a call's Request, or refuses it before the policy's rules are asked.
func (w *work) vet(ctx context.Context, c *call) ledger.Refusal {
	refusal := w.turn.Barred(ctx, c.Call)
	if refusal.Code == "" && c.tool == nil {
		refusal.Code = string(CodeUnknownTool)
	} else if refusal.Code == "" {
		refusal = w.ungranted(c)
	}
	if refusal.Code != "" {
		return refusal
	}
	if !c.read {
		// The schema may have changed while the call was stored, but the call may not.
		a, _, refusal := c.tool.read(c.Args, max(len(c.Args), 1))
		if refusal.Code != "" || a.object.JSON() != c.Args {
			return cmp.Or(refusal, ledger.Refusal{Code: string(CodeSchemaValidationFailed), Hint: "The tool has changed. Propose the call again."})
		}
		c.args, c.read = a, true
	}
	c.request = c.tool.request(w.subject, c.args)
	if c.tool.Attributes != nil {
		if c.request.Attrs, c.err = consult(ctx, w, c, c.tool.Attributes); c.err != nil {
			c.err = fmt.Errorf("toolgate: attributes of %s: %w", c.Tool, c.err)
			return refusalFor(CodeDeniedByPolicy, "attributes", c.err)
		}
	}
	return ledger.Refusal{}
}

// ungranted denies a call whose tool is not for this subject, who must get
// neither a hint about its schema nor a run of its hooks.
func (w *work) ungranted(c *call) ledger.Refusal {
	if c.policy = c.tool.under(w.policy); c.tool.permits(c.policy, w.subject) {
		return ledger.Refusal{}
	}
	_, reason := w.policy.decide(c.policy, new(c.tool.request(w.subject, Args{})))
	return ledger.Refusal{Code: string(CodeDeniedByPolicy), Rule: reason.Rule}
}

func (w *work) authorize(c *call) {
	decision, reason := w.policy.decide(c.policy, &c.request)
	c.decision, c.rule, c.err = decision.String(), reason.Rule, reason.Err
	switch decision {
	case Allow:
	case RequireApproval:
		c.Verdict.Need = &ledger.Need{Rule: reason.Rule, Why: reason.Why, Terms: reason.terms}
	default:
		c.Verdict.Refusal = ledger.Refusal{Code: string(CodeDeniedByPolicy), Rule: reason.Rule}
		return
	}
	c.Verdict.Timeout = c.tool.Timeout
	for _, q := range c.policy.quotas {
		c.Verdict.Quotas = append(c.Verdict.Quotas, q.share(&c.request))
	}
}

// values returns all the text that the model chose for some of the arguments.
func (c *call) values(pointers []string) (values []string) {
	for _, pointer := range pointers {
		values = append(values, c.tool.schema.Chosen(c.args.object, pointer)...)
	}
	return values
}

// consult calls some of a tool's code, within its Timeout and until it is halted.
func consult[T any](ctx context.Context, w *work, c *call, fn func(context.Context, Call) (T, error)) (T, error) {
	// The code may outlive this call, so it gets nothing that will change.
	given := Call{
		Tool: c.Tool, Args: c.args, Subject: w.subject,
		Session: w.session.ID, Attrs: c.request.Attrs, ResultBytes: w.session.Limits.ResultBytes,
	}
	if c.Running {
		given.IdempotencyKey = c.Key
	}
	return invoke.Limited(ctx, c.tool.Timeout, w.watch(c.Tool), func(ctx context.Context) (T, error) { return fn(ctx, given) })
}

// watch returns a function that fails once a tool is halted for this session.
func (w *work) watch(tool string) func(context.Context) error {
	return func(ctx context.Context) error { return w.ledger.Watch(ctx, w.session, tool) }
}
