package otelgate_test

import (
	"context"
	"fmt"

	"github.com/sashabaranov/go-openai"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/otelgate"
	"github.com/toolgate/toolgate/gatetest"
	"github.com/toolgate/toolgate/store"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	registry, err := toolgate.NewRegistry(gatetest.Returning(toolgate.Tool{Name: "get_order", Risk: toolgate.Read}, "shipped"))
	check(err)
	policy, err := toolgate.NewPolicy(toolgate.PolicyConfig{Grants: toolgate.Grants{"support": {"get_order"}}})
	check(err)
	config := toolgate.Config{Registry: registry, Policy: policy, Store: store.NewMemory()}
	adminConfig := toolgate.AdminConfig{Store: config.Store}
	spans := tracetest.NewSpanRecorder()
	telemetry := otelgate.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}

	config = otelgate.Gate(config, telemetry)
	adminConfig = otelgate.Admin(adminConfig, telemetry)

	gate, err := toolgate.New(config)
	check(err)
	_, err = toolgate.NewAdmin(adminConfig)
	check(err)
	ctx, s := context.Background(), toolgate.Session{ID: "chat-1", Subject: toolgate.Subject{Agent: "bot", Roles: []string{"support"}}}
	check(gate.Begin(ctx, s, []openai.ChatCompletionMessage{{Role: "user", Content: "Where is my order?"}}))
	_, err = gate.Execute(ctx, s, gatetest.Calls(gatetest.Call("get_order", `{}`), gatetest.Call("made_up", `{}`)))
	check(err)
	for _, span := range spans.Ended() {
		fmt.Println(span.Name(), span.Status().Code)
	}
	// Unordered output:
	// execute_tool get_order Unset
	// execute_tool _OTHER Error
}
