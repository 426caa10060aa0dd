package speed

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/corpus"
	"github.com/toolgate/toolgate/internal/lab/versus"
)

// plainGate is the gate that one would write by hand in an afternoon:
// encoding/json, jsonschema/v5, a hash of the arguments and of the result, and
// two log lines. It has no timeout, budget, store, masking or history.
type plainGate struct {
	schemas map[string]*jsonschema.Schema
	handler func() any
}

// timed is a handler with a timeout that holds even if it is ignored.
func timed(result any) any {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	done := make(chan any, 1)
	go func() { done <- result }()
	select {
	case result := <-done:
		return result
	case <-ctx.Done():
		return nil
	}
}

func (p plainGate) execute(session string, resp openai.ChatCompletionResponse) []openai.ChatCompletionMessage {
	messages := []openai.ChatCompletionMessage{resp.Choices[0].Message}
	for _, call := range resp.Choices[0].Message.ToolCalls {
		var arguments any
		dec := json.NewDecoder(strings.NewReader(call.Function.Arguments))
		dec.UseNumber()
		versus.Check(dec.Decode(&arguments))
		versus.Check(p.schemas[call.Function.Name].Validate(arguments))
		sum := sha256.Sum256(versus.Must(json.Marshal(arguments)))
		digest := hex.EncodeToString(sum[:])
		jsonLog.Info("decision", "session", session, "user", subject.User, "tool", call.Function.Name,
			"call_id", call.ID, "digest", digest, "decision", "allow")

		start := time.Now()
		content := versus.Must(json.Marshal(map[string]any{"ok": true, "result": p.handler()}))
		sum = sha256.Sum256(content)
		jsonLog.Info("outcome", "session", session, "user", subject.User, "tool", call.Function.Name,
			"call_id", call.ID, "result", hex.EncodeToString(sum[:]), "duration", time.Since(start))
		messages = append(messages, openai.ChatCompletionMessage{Role: "tool", ToolCallID: call.ID, Content: string(content)})
	}
	return messages
}

// An allowed read over the BFCL calls, with all default checks, the memory
// store and JSON audit lines, against the plain gate, and against that with a
// timeout. Each pass over the calls is a prompt.
func BenchmarkExecute(b *testing.B) {
	encoded := versus.Must(json.Marshal(result))
	require.Len(b, encoded, 310)
	var asMap map[string]any
	require.NoError(b, json.Unmarshal(encoded, &asMap))

	for _, kind := range []struct {
		name    string
		result  any
		trusted bool
	}{{"struct", result, false}, {"map", asMap, false}, {"text", strings.Repeat(result.Note, 5)[:310], false}, {"trusted", result, true}} {
		b.Run(kind.name, func(b *testing.B) {
			plain := plainGate{map[string]*jsonschema.Schema{}, func() any { return kind.result }}
			patient := plainGate{plain.schemas, func() any { return timed(kind.result) }}
			var tools []toolgate.Tool
			var replies []openai.ChatCompletionResponse
			for i, line := range corpus.Lines[corpus.Call](b, "calls.jsonl.gz") {
				if name := fmt.Sprintf("%.50s_%d", line.Tool.ValidName(), i); line.Valid {
					plain.schemas[name] = jsonschema.MustCompileString(name, string(line.Tool.Parameters))
					tools = append(tools, toolgate.Tool{
						Name: name, Risk: toolgate.Read, Schema: line.Tool.Parameters, Handler: returning(kind.result), TrustedOutput: kind.trusted,
					})
					replies = append(replies, reply(i, name, line.Arguments))
				}
			}
			gate := newGate(toolgate.Config{Audit: toolgate.SlogAuditor(jsonLog)}, tools...)
			session := begin(gate, "chat-1")
			// A lap spans several garbage collections, so each side pays for its own.
			lap := 20 * len(replies)
			versus.Run(b,
				versus.Repeat("gate", lap, func(i int) {
					if i%len(replies) == 0 {
						versus.Check(gate.Begin(ctx, session, prompt(strconv.Itoa(i))))
					}
					run(gate, session, replies[i%len(replies)])
				}),
				versus.Repeat("plain", lap, func(i int) { plain.execute(session.ID, replies[i%len(replies)]) }),
				versus.Repeat("timed", lap, func(i int) { patient.execute(session.ID, replies[i%len(replies)]) }))
		})
	}
}
