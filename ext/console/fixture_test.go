package console_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/console"
	"github.com/toolgate/toolgate/gatetest"
	"github.com/toolgate/toolgate/store"
)

func person(id, tenant string, roles ...string) console.Person {
	return console.Person{Approver: toolgate.Approver{ID: id, Tenant: tenant, Roles: roles}}
}

func operatorOf(tenant string, all bool) console.Person {
	return console.Person{Approver: toolgate.Approver{ID: "operator-1", Tenant: tenant}, Operator: true, AllTenants: all}
}

var (
	lead     = person("lead-1", "shop", "lead")
	finance  = person("finance-1", "shop", "finance")
	operator = operatorOf("shop", false)
)

// A desk is a console over a gate whose one tool needs a lead, then finance,
// and ends with an unknown outcome.
type desk struct {
	store.Store
	tb      testing.TB
	config  toolgate.Config
	admin   *toolgate.Admin
	handler http.Handler
	log     bytes.Buffer

	preview              toolgate.Preview
	storeErr, auditorErr error
}

func (d *desk) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	if d.storeErr != nil {
		return nil, d.storeErr
	}
	return d.Store.Get(ctx, keys...)
}

func (d *desk) Audit(context.Context, toolgate.Event) error { return d.auditorErr }

type personKey struct{}

func newDesk(tb testing.TB) *desk {
	d := &desk{Store: store.NewMemory(), tb: tb}
	registry, err := toolgate.NewRegistry(toolgate.Tool{
		Name: "pay", Risk: toolgate.Write, Secret: []string{"/token"},
		Schema:  json.RawMessage(`{"type":"object","properties":{"token":{}},"additionalProperties":true}`),
		Preview: func(context.Context, toolgate.Call) (toolgate.Preview, error) { return d.preview, nil },
		Handler: func(context.Context, toolgate.Call) (any, error) {
			return nil, &toolgate.ToolError{OutcomeUnknown: true}
		},
	})
	require.NoError(tb, err)
	policy, err := toolgate.NewPolicy(toolgate.PolicyConfig{
		Grants: toolgate.Grants{"clerk": {"pay"}},
		Rules: []toolgate.Rule{{
			Name: "two-steps", Decision: toolgate.RequireApproval, TTL: time.Hour,
			Stages: []toolgate.Stage{{Roles: []string{"lead"}}, {Roles: []string{"finance"}}},
		}},
	})
	require.NoError(tb, err)
	d.config = toolgate.Config{Registry: registry, Policy: policy, Store: d, Limits: toolgate.Limits{Approvals: 1e6}}
	d.admin, err = toolgate.NewAdmin(toolgate.AdminConfig{Store: d, Audit: d})
	require.NoError(tb, err)
	d.handler, err = console.New(console.Config{
		Admin: d.admin, Log: slog.New(slog.NewTextHandler(&d.log, nil)),
		Authenticate: func(r *http.Request) (console.Person, error) {
			p, ok := r.Context().Value(personKey{}).(console.Person)
			if !ok {
				return operator, errors.New("the session key is hunter2")
			}
			return p, nil
		},
	})
	require.NoError(tb, err)
	return d
}

func (d *desk) ask(arguments string) (*gatetest.Chat, toolgate.Approval) {
	d.tb.Helper()
	chat := gatetest.NewChat(d.tb, d.config, toolgate.Subject{Agent: "agent-1", User: "user-1", Tenant: "shop", Roles: []string{"clerk"}})
	require.NoError(d.tb, chat.Say("Pay."))
	turn, err := chat.Propose(gatetest.Call("pay", arguments))
	require.ErrorIs(d.tb, err, toolgate.ErrPaused, turn.Results)
	return chat, turn.Pending[0]
}

func (d *desk) votes() (votes []toolgate.Vote) {
	all, _, err := d.admin.Approvals(d.tb.Context(), toolgate.Query{Viewer: lead.Approver, All: true})
	require.NoError(d.tb, err)
	for _, a := range all {
		votes = append(votes, a.Votes...)
	}
	return votes
}

func (d *desk) halts() []toolgate.Halt {
	halts, err := d.admin.Halts(d.tb.Context())
	require.NoError(d.tb, err)
	return halts
}

type reply struct{ *httptest.ResponseRecorder }

var tags = regexp.MustCompile(`<[^>]*>`)

func (r reply) html() string { return r.Body.String() }
func (r reply) text() string { return html.UnescapeString(tags.ReplaceAllString(r.html(), "")) }

// all returns what the pattern's group matches.
func (r reply) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.html(), -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func (r reply) rows() []string    { return r.all(`<li id="a-(\w+)"`) }
func (r reply) buttons() []string { return r.all(`name="do" value="(\w+)"`) }

func (d *desk) send(r *http.Request) reply {
	w := httptest.NewRecorder()
	d.handler.ServeHTTP(w, r)
	return reply{w}
}

func request(p console.Person, method, target, body string) *http.Request {
	if strings.HasPrefix(target, "?") {
		target = "/" + target
	}
	r := httptest.NewRequestWithContext(context.WithValue(context.Background(), personKey{}, p), method, target, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (d *desk) get(p console.Person, target string) reply {
	return d.send(request(p, http.MethodGet, target, ""))
}

func (d *desk) post(p console.Person, target, form string) reply {
	return d.send(request(p, http.MethodPost, target, form))
}

func (d *desk) vote(p console.Person, a toolgate.Approval, action, comment string) reply {
	return d.post(p, page(a), url.Values{"do": {action}, "digest": {a.Digest}, "comment": {comment}}.Encode())
}

func page(a toolgate.Approval) string { return "?approval=" + a.ID }
