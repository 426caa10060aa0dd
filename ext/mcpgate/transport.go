package mcpgate

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMessage bounds an HTTP response, as the SDK bounds a line of stdio.
const maxMessage = mcp.DefaultMaxLineLength

// inherited are the variables that a server gets from this process.
var inherited = []string{
	"HOME", "LANG", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER",
	"APPDATA", "LOCALAPPDATA", "PATHEXT", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "USERPROFILE",
}

func (s *Server) connect(ctx context.Context) (*mcp.ClientSession, error) {
	c := s.config
	client := mcp.NewClient(&mcp.Implementation{Name: "toolgate", Version: "1"}, &mcp.ClientOptions{
		Capabilities:   &mcp.ClientCapabilities{},
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}, // it would send a call again
	})
	web := &roundTripper{header: c.Header}
	client.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			switch r := result.(type) {
			case *mcp.InitializeResult:
				web.version.Store(&r.ProtocolVersion)
			case *mcp.ListToolsResult:
				// The tap has the list, and a cached one would hide a change.
				r.TTLMs = 0
			}
			return result, err
		}
	})

	transport := c.Transport
	switch {
	case len(c.Command) > 0:
		transport = stdio(s.life, c)
	case c.URL != "":
		transport = &mcp.StreamableClientTransport{Endpoint: c.URL}
	}
	if streamable, ok := transport.(*mcp.StreamableClientTransport); ok {
		t := *streamable
		httpClient := *cmp.Or(t.HTTPClient, c.HTTPClient, http.DefaultClient)
		web.next, httpClient.Transport = cmp.Or(httpClient.Transport, http.DefaultTransport), web
		// A redirect would take the arguments and the credentials elsewhere.
		httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		t.HTTPClient, transport = &httpClient, &t
	}
	return client.Connect(ctx, &tap{transport: transport}, nil)
}

func stdio(life context.Context, c Config) mcp.Transport {
	cmd := exec.CommandContext(life, c.Command[0], c.Command[1:]...) //nolint:gosec // the host names the program
	cmd.Env, cmd.Stderr, cmd.WaitDelay = []string{}, c.Stderr, time.Second
	for _, key := range inherited {
		if value, ok := os.LookupEnv(key); ok {
			cmd.Env = append(cmd.Env, key+"="+value)
		}
	}
	cmd.Env = append(cmd.Env, c.Env...)
	return &mcp.CommandTransport{Command: cmd}
}

// A roundTripper adds the host's headers, and bounds each response.
type roundTripper struct {
	next   http.RoundTripper
	header http.Header
	// version is the negotiated one. The SDK cannot tell it to a connection behind a tap.
	version atomic.Pointer[string]
}

func (r *roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	maps.Copy(req.Header, r.header)
	if version := r.version.Load(); version != nil {
		req.Header.Set("Mcp-Protocol-Version", *version)
	}
	resp, err := r.next.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxMessage)
	}
	return resp, err
}

// A tap is a transport, and its one connection, that lets a caller see its own
// request leave and read the result as it came. The SDK would read the numbers
// of schemas and results into floats, and so change large integers.
type tap struct {
	transport mcp.Transport
	mcp.Connection
	waiting sync.Map // jsonrpc.ID → *exchange
}

// An exchange is one request and its response.
type exchange struct {
	onSend func()
	result atomic.Pointer[json.RawMessage]
}

type exchangeKey struct{}

// roundTrip runs an SDK call that makes one request, and returns its raw result.
// It calls onSend just before the request may reach the server.
func roundTrip(ctx context.Context, onSend func(), call func(context.Context) error) (json.RawMessage, error) {
	e := &exchange{onSend: onSend}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, exchangeKey{}, e))
	defer cancel()
	err := call(ctx)
	if result := e.result.Load(); result != nil {
		return *result, nil // even one that the SDK cannot read, such as a new kind of content
	}
	return nil, err
}

func (t *tap) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	t.Connection, err = t.transport.Connect(ctx)
	return t, err
}

func (t *tap) Write(ctx context.Context, msg jsonrpc.Message) error {
	e, tapped := ctx.Value(exchangeKey{}).(*exchange)
	if req, ok := msg.(*jsonrpc.Request); tapped && ok && req.IsCall() {
		t.waiting.Store(req.ID, e)
		context.AfterFunc(ctx, func() { t.waiting.Delete(req.ID) })
		e.onSend()
	}
	return t.Connection.Write(ctx, msg)
}

func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := t.Connection.Read(ctx)
	if resp, ok := msg.(*jsonrpc.Response); ok {
		if e, ok := t.waiting.LoadAndDelete(resp.ID); ok && resp.Error == nil {
			e.(*exchange).result.Store(&resp.Result)
		}
	}
	return msg, err
}
