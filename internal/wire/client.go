package wire

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	openai "github.com/sashabaranov/go-openai"
)

// A Dialect is one provider's variant of the chat completion protocol.
type Dialect uint8

// The dialects. The zero value is none of them.
const (
	DeepSeek Dialect = iota + 1
	OpenAI
	Compatible
)

// maxBody limits a plain reply, or one event of a stream, as it is sent.
const maxBody = 2 * MaxReplyBytes

var errBodyTooLarge = fmt.Errorf("%w: over %d MiB as sent; set a token limit on the request", ErrTooLarge, maxBody>>20)

// NewClient returns a client whose chat completions are right for d, in both
// directions. Its other requests are sent as they are.
func NewClient(c openai.ClientConfig, d Dialect) *openai.Client {
	if c.HTTPClient == nil {
		c.HTTPClient = &http.Client{}
	}
	c.HTTPClient = transport{next: c.HTTPClient, dialect: d}
	return openai.NewClientWithConfig(c)
}

type transport struct {
	next    openai.HTTPDoer
	dialect Dialect
}

func (t transport) Do(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodPost || req.Body == nil || !strings.HasSuffix(req.URL.Path, "/chat/completions") {
		return t.next.Do(req)
	}
	req, stream, err := t.outgoing(req)
	if err != nil {
		return nil, err
	}
	w, watched := req.Context().Value(watchKey{}).(*watch)
	if watched {
		w.informed.Store(true)
	}
	resp, err := t.next.Do(req)
	if err != nil {
		return nil, err
	}
	if watched {
		w.header = resp.Header
		w.alive()
		resp.Body = watchedBody{resp.Body, w}
	}
	if err := incoming(resp, stream); err != nil {
		return nil, err
	}
	return resp, nil
}

func (t transport) outgoing(req *http.Request) (_ *http.Request, stream bool, err error) {
	defer req.Body.Close()
	if t.dialect < DeepSeek || t.dialect > Compatible {
		return nil, false, fmt.Errorf("unknown dialect %d: give NewClient DeepSeek, OpenAI or Compatible", t.dialect)
	}
	var encoded bytes.Buffer
	if _, err := io.Copy(&encoded, req.Body); err != nil {
		return nil, false, err
	}
	body, stream, err := rewrite(encoded.Bytes(), t.dialect)
	if err != nil {
		return nil, false, err
	}
	req = req.Clone(req.Context())
	req.ContentLength = int64(len(body))
	req.Body = bodyOf(body)
	req.GetBody = func() (io.ReadCloser, error) { return bodyOf(body), nil }
	return req, stream, nil
}

// incoming replaces the body of resp with a mended one.
func incoming(resp *http.Response, stream bool) error {
	failed := resp.StatusCode >= http.StatusBadRequest
	resp.ContentLength = -1
	if stream && !failed {
		resp.Body = newEventReader(resp.Body)
		return nil
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	switch {
	case failed: // the status matters more than any fault in the body
		body, err = body[:min(len(body), maxStray)], nil
	case len(body) > maxBody:
		err = errBodyTooLarge
	case err == nil:
		body, err = mendPlain(body)
	}
	resp.Body = bodyOf(body)
	return err
}

func bodyOf(b []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(b)) }

// A watchedBody tells a watch of every sign of life.
type watchedBody struct {
	io.ReadCloser
	watch *watch
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.watch.alive()
	}
	return n, err
}
