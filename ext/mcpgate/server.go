// Package mcpgate puts the tools of an MCP server behind a gate.
//
// [Connect] reaches a server over stdio or streamable HTTP, and [Server.Tools]
// returns those of its tools that the host names, ready to register. What a
// server says of itself is a stranger's word: each tool is Destructive and
// External until the host says otherwise, or chooses to trust that server.
package mcpgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/setting"
)

// Config says how to reach a server. Set one of Command, URL and Transport.
type Config struct {
	// Command is the program and arguments of a server that speaks over stdio.
	Command []string
	// Env has KEY=value entries. Of this process's environment, the server gets
	// only what programs need to start, such as PATH and HOME.
	Env []string
	// Stderr gets the server's log. By default it is dropped.
	Stderr io.Writer

	// URL is the endpoint of a server that speaks streamable HTTP.
	URL string
	// Header is sent with each request, and is the place for Authorization.
	Header http.Header
	// HTTPClient defaults to [http.DefaultClient]. Redirects are never followed.
	HTTPClient *http.Client

	// Transport is any other of the SDK's. It is connected again after a failure.
	Transport mcp.Transport

	// Prefix goes before the name of each tool, such as "github_".
	Prefix string
	// TrustAnnotations takes the server's word for which tools only read, only
	// add, stay local or may be repeated. Their results stay untrusted.
	TrustAnnotations bool
	// Timeout limits Connect, and each call. The default is one minute.
	Timeout time.Duration
}

// A Server is a connection to an MCP server. If that breaks, the next call
// makes a new one. A Server is safe for concurrent use.
type Server struct {
	config      Config
	definitions []Definition
	life        context.Context // of the processes that it starts
	kill        context.CancelFunc

	// turn is held from listing the tools until a call is on its way, because
	// the SDK makes the call's headers from the last list. It guards the rest.
	turn    chan struct{}
	session *mcp.ClientSession
	silent  time.Time // when the first of the lists that went unanswered was given up
	closed  bool
}

// Connect starts or reaches a server, and lists its tools. The server is
// offered nothing in return: no sampling, roots or elicitation.
// The Server outlives ctx; Close it when done.
func Connect(ctx context.Context, c Config) (*Server, error) {
	set := []bool{len(c.Command) > 0, c.URL != "", c.Transport != nil}
	if len(slices.DeleteFunc(set, func(is bool) bool { return !is })) != 1 {
		return nil, errors.New("mcpgate: set exactly one of Command, URL and Transport")
	}
	if c.Timeout = cmp.Or(c.Timeout, time.Minute); setting.TooShort(c.Timeout) {
		return nil, setting.NoUnit("mcpgate: Timeout")
	}
	if err := setting.CheckEnv(c.Env); err != nil {
		return nil, fmt.Errorf("mcpgate: %w", err)
	}
	c.Command, c.Env, c.Header = slices.Clone(c.Command), slices.Clone(c.Env), maps.Clone(c.Header)
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()

	s := &Server{config: c, turn: make(chan struct{}, 1)}
	s.life, s.kill = context.WithCancel(context.Background())
	var err error
	if s.definitions, err = s.current(ctx); err != nil {
		_ = s.Close() // the first error is the cause
		return nil, fmt.Errorf("mcpgate: %w", err)
	}
	for i := range s.definitions {
		s.definitions[i].Digest = s.definitions[i].digest()
	}
	return s, nil
}

// Definitions returns all the tools that the server offered at Connect, for
// the host to review and pin.
func (s *Server) Definitions() []Definition { return slices.Clone(s.definitions) }

// Close waits for the calls under way, and ends the connection and the process
// that Connect started. Later calls fail.
func (s *Server) Close() error {
	defer s.kill()
	// A process that has stopped reading would hold a call, and so the turn, for ever.
	defer time.AfterFunc(s.config.Timeout, s.kill).Stop()
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	session := s.session
	if s.session, s.closed = nil, true; session == nil {
		return nil
	}
	return session.Close()
}

// current lists the tools, on a new connection if the old one is dead. Unlike
// a call, a list is safe to ask for twice.
func (s *Server) current(ctx context.Context) ([]Definition, error) {
	if s.closed {
		return nil, errors.New("the Server is closed")
	}
	if s.session != nil {
		definitions, err := list(ctx, s.session)
		if s.frozen(err) {
			go s.session.Close() // it may take a while to end, and has failed already
			s.session, s.silent = nil, time.Time{}
			return nil, err
		}
		if err == nil || ctx.Err() != nil || survives(err) {
			return definitions, err
		}
		_ = s.session.Close() // it has failed already
		s.session = nil
	}
	session, err := s.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("connecting: %w", err)
	}
	s.session = session
	return list(ctx, session)
}

// rejected is in the SDK's error for an HTTP request that failed.
var rejected = &jsonrpc.Error{Code: -32005}

// survives reports whether a session is still good after err: the server has
// answered within it, or is busy or out of reach. An HTTP error with a JSON-RPC
// error for its body is how many servers say that they have lost the session.
func survives(err error) bool {
	first, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && (first.Code == rejected.Code || !errors.Is(err, rejected))
}

// frozen notes how a list ended, and reports whether they have timed out for
// longer than a call may take. Until then, the server may only be busy.
func (s *Server) frozen(err error) bool {
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		s.silent = time.Time{}
	case s.silent.IsZero():
		s.silent = time.Now()
	}
	return !s.silent.IsZero() && time.Since(s.silent) >= s.config.Timeout
}
