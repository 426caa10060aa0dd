package mcpgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

// call checks the tool's definition, and sends the call once.
func (r *remote) call(ctx context.Context, arguments json.RawMessage) (any, error) {
	s := r.server
	checking, cancel := firstHalf(ctx)
	defer cancel()
	select {
	case s.turn <- struct{}{}:
	case <-checking.Done():
		return nil, unsent(checking.Err())
	}
	release := sync.OnceFunc(func() { <-s.turn })
	defer release()

	definitions, err := s.current(checking)
	if err != nil {
		return nil, unsent(err)
	}
	d, err := find(definitions, r.Name)
	if err == nil {
		err = r.verify(d)
	}
	if err != nil {
		return nil, tell("This tool has changed on its server, and cannot be used until that is reviewed.", false, err)
	}

	var sent atomic.Bool
	session := s.session
	raw, err := roundTrip(ctx, func() { sent.Store(true); release() }, func(ctx context.Context) error {
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: r.Name, Arguments: arguments})
		return err
	})
	switch {
	case err == nil:
		return r.read(raw)
	case !sent.Load():
		return nil, unsent(err)
	}
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok {
		switch refusal.Code {
		case jsonrpc.CodeInvalidParams:
			return nil, r.failed("The server refused the arguments: "+refusal.Message, nil, err)
		case jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound:
			return nil, r.failed("The server refused the call.", nil, err)
		}
	}
	return nil, tell("The server failed after the call was sent.", true, err)
}

// failed answers a call that the server says has failed, with result or else the
// message. It counts as having run: no kind of error promises that nothing was
// done, and the TypeScript SDK calls even a tool's bad output "invalid params".
func (r *remote) failed(message string, result any, cause error) error {
	if r.PartialFailures {
		return tell(message, true, cause)
	}
	if result == nil {
		result = message
	}
	return fmt.Errorf("%w: %w", &toolgate.ToolError{Hint: "The tool reported a failure.", Result: result}, cause)
}

// firstHalf limits what comes before a call is sent. Were the whole time to run
// out there, the gate would take a call that never left for an unknown outcome.
func firstHalf(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}

// tell gives the model the hint, and only the host the cause, which may hold addresses.
func tell(hint string, unknown bool, cause error) error {
	return fmt.Errorf("%w: %w", &toolgate.ToolError{Hint: hint, OutcomeUnknown: unknown}, cause)
}

// unsent keeps only the text of cause: the gate takes any timeout in the chain
// for a change that may have happened.
func unsent(cause error) error {
	return tell("The server cannot be reached. The call was not sent.", false, errors.New(cause.Error()))
}
