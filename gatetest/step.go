package gatetest

import (
	"time"

	openai "github.com/sashabaranov/go-openai"
)

// A Step is a [Provider]'s answer to one request: a reply, and what goes wrong
// in sending it. Its parts take effect in the order of its fields.
type Step struct {
	// Status, if set, is sent with an error body in place of all that follows,
	// with a Retry-After header if RetryAfter is set (in whole seconds).
	Status     int
	RetryAfter time.Duration

	// KeepAlives is how many keep-alives come first, as for a queued request:
	// comments in a stream, and else blank lines. A Pause follows each.
	KeepAlives int
	Pause      time.Duration

	// Reply is what the model says, and Quirks how the server garbles it.
	Reply  openai.ChatCompletionResponse
	Quirks Quirk

	// Fault strikes once After chunks of a stream are sent, and at the latest
	// just before the finish reason. A plain reply is sent by half if After is
	// positive, and else not at all.
	Fault Fault
	After int
}

// A Fault keeps a reply from arriving whole.
type Fault uint8

// The faults.
const (
	Hang      Fault = iota + 1 // sends nothing, not even headers, until the client gives up
	Stall                      // falls silent until the client gives up
	Cut                        // drops the connection
	EndEarly                   // ends the response as if all were well
	ErrorBody                  // reports a server error under status 200
)

// A Quirk is an irregularity of some real server. Combine several with |.
type Quirk uint

// The quirks. Those from NoIndex on show only in streams.
const (
	ReasoningField   Quirk = 1 << iota // "reasoning" for "reasoning_content" (Ollama, vLLM)
	ObjectArguments                    // arguments as an object, not a string (llama.cpp)
	StopWithCalls                      // finish reason "stop" despite calls (Ollama, Gemini)
	EmptyIDs                           // every call's id is "" (Gemini)
	SameIDs                            // every call's id is "call_0" (Kimi, llama.cpp)
	NoUsage                            // no usage is reported
	NoIndex                            // fragments have no index (Ollama, Gemini)
	ZeroIndex                          // every index is 0 (Ollama, Gemini)
	NegativeIndex                      // every index is -1
	EmptyLaterIDs                      // a call's later fragments have the id "" (Qwen)
	RepeatedName                       // every fragment repeats the name
	SplitName                          // the name comes in two fragments
	EmptyObjectFirst                   // {} comes before the real arguments
)

func (q Quirk) has(quirk Quirk) bool { return q&quirk != 0 }
