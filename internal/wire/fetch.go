package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	openai "github.com/sashabaranov/go-openai"
)

// ErrNoChoices means that a provider reported success but sent no reply.
var ErrNoChoices = errors.New("the provider's reply has no choices")

const defaultRetries = 3

// FetchOptions bound one Fetch and say where its text goes.
type FetchOptions struct {
	// Retries is how often a request is sent again after a passing failure.
	// Zero means 3, and a negative number none.
	Retries int

	// Stall is the longest the provider may send nothing at all. Zero means
	// 3 minutes for a stream, and 10 minutes for a plain request, since some
	// providers are silent until the whole reply is written.
	Stall time.Duration

	// OnText and OnReasoning get the first choice's text as it arrives, or
	// whole if the request is plain. Either may be nil. Once either has been
	// called nothing is retried, so that nobody sees anything twice.
	OnText, OnReasoning func(string)
}

// Fetch gets one reply, plain or streamed as req.Stream says. It retries
// after a 408, 429 or 5xx status, a stall or a cut connection.
func Fetch(ctx context.Context, c *openai.Client, req openai.ChatCompletionRequest, o FetchOptions) (openai.ChatCompletionResponse, error) {
	if o.Retries == 0 {
		o.Retries = defaultRetries
	}
	for tries := 1; ; tries++ {
		a := attempt{options: o, watch: newWatch(o.Stall, req.Stream)}
		resp, err := a.run(ctx, c, req)
		if err == nil {
			return resp, nil
		}
		if ctx.Err() != nil {
			return openai.ChatCompletionResponse{}, interrupted(ctx)
		}
		delay, worthIt := backoff(tries, a.watch.header)
		if again := tries <= o.Retries && worthIt && passing(err, a.watch.connected.Load()); !again || a.shown {
			if again {
				err = fmt.Errorf("%w (not tried again, as some of the reply has been shown)", err)
			}
			if tries > 1 {
				err = fmt.Errorf("after %d tries: %w", tries, err)
			}
			return openai.ChatCompletionResponse{}, err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return openai.ChatCompletionResponse{}, fmt.Errorf("%w while waiting to retry after: %w", interrupted(ctx), err)
		}
	}
}

// interrupted returns an error that matches both ctx's error and its cause.
func interrupted(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return ctx.Err()
}

// An attempt is one sending of a request.
type attempt struct {
	options FetchOptions
	watch   *watch
	shown   bool // a callback has had text
}

func (a *attempt) run(ctx context.Context, c *openai.Client, req openai.ChatCompletionRequest) (resp openai.ChatCompletionResponse, err error) {
	ctx, stop := a.watch.start(ctx)
	defer stop()
	if req.Stream {
		resp, err = a.stream(ctx, c, req)
	} else {
		resp, err = a.plain(ctx, c, req)
	}
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrStalled) {
		err = cause
	}
	return resp, err
}

func (a *attempt) plain(ctx context.Context, c *openai.Client, req openai.ChatCompletionRequest) (openai.ChatCompletionResponse, error) {
	req.StreamOptions = nil
	resp, err := c.CreateChatCompletion(ctx, req)
	if err != nil {
		a.watch.header = resp.Header()
		return resp, err
	}
	if len(resp.Choices) == 0 {
		return resp, fmt.Errorf("%w: make the client with NewClient to see what it sent instead", ErrNoChoices)
	}
	m := resp.Choices[0].Message
	a.show(m.ReasoningContent, m.Content)
	for _, part := range m.MultiContent {
		a.show("", part.Text)
	}
	return resp, nil
}

func (a *attempt) stream(ctx context.Context, c *openai.Client, req openai.ChatCompletionRequest) (openai.ChatCompletionResponse, error) {
	req.StreamOptions = &openai.StreamOptions{IncludeUsage: true}
	stream, err := c.CreateChatCompletionStream(ctx, req)
	if err != nil && strings.Contains(err.Error(), "stream_options") {
		req.StreamOptions = nil // Mistral refuses it, and sends usage unasked
		stream, err = c.CreateChatCompletionStream(ctx, req)
	}
	if err != nil {
		return openai.ChatCompletionResponse{}, err
	}
	defer stream.Close()

	var acc Accumulator
	for {
		chunk, err := stream.Recv()
		switch {
		case errors.Is(err, openai.ErrTooManyEmptyStreamMessages):
			a.watch.alive() // only keep-alives; the stream can be read on
			continue
		case errors.Is(err, io.EOF):
			return acc.Response()
		case err != nil:
			return salvage(ctx, &acc, err)
		}

		before := acc.size
		if err := acc.Add(chunk); err != nil {
			return openai.ChatCompletionResponse{}, err
		}
		if acc.size == before {
			a.watch.alive()
			continue
		}
		a.watch.pause() // a slow callback is not the provider's stall
		for _, choice := range chunk.Choices {
			if choice.Index == 0 {
				a.show(choice.Delta.ReasoningContent, choice.Delta.Content)
			}
		}
		a.watch.progress()
	}
}

// salvage keeps a reply whose connection failed after its finish reason, when
// at most the usage is missing.
func salvage(ctx context.Context, acc *Accumulator, err error) (openai.ChatCompletionResponse, error) {
	cut := ctx.Err() == nil && !reported(err) && passing(err, true)
	if cut || errors.Is(context.Cause(ctx), ErrStalled) {
		if resp, incomplete := acc.Response(); incomplete == nil {
			return resp, nil
		}
	}
	return openai.ChatCompletionResponse{}, err
}

func (a *attempt) show(reasoning, text string) {
	if reasoning != "" && a.options.OnReasoning != nil {
		a.shown = true
		a.options.OnReasoning(reasoning)
	}
	if text != "" && a.options.OnText != nil {
		a.shown = true
		a.options.OnText(text)
	}
}
