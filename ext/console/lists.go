package console

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
)

// A list is one page of approvals.
type list struct {
	Rows   []request
	Next   string // the address of the page after it
	Filter toolgate.Query
}

func (v *visit) list(q toolgate.Query) (list, error) {
	q.Viewer, q.After = v.person.Approver, v.query.Get("after")
	found, next, err := v.Admin.Approvals(v.r.Context(), q)
	l := list{Filter: q}
	for _, a := range found {
		l.Rows = append(l.Rows, request{a})
	}
	if next != "" {
		query := maps.Clone(v.query)
		query.Set("after", next)
		l.Next = "?" + query.Encode()
	}
	return l, err
}

// Count is the number of rows, with a plus if there may be more.
func (l list) Count() string {
	if l.Next != "" {
		return strconv.Itoa(len(l.Rows)) + "+"
	}
	return strconv.Itoa(len(l.Rows))
}

// version changes when a row comes, goes or gets a vote.
func (l list) version() string {
	hash := sha256.New()
	for _, row := range l.Rows {
		fmt.Fprintln(hash, row.ID, len(row.Votes))
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func (v *visit) history() error {
	filter := func(name string) string { return strings.TrimSpace(v.query.Get(name)) }
	l, err := v.list(toolgate.Query{
		All: v.person.Operator, Status: toolgate.Status(filter("status")),
		Tool: filter("tool"), Agent: filter("agent"), User: filter("user"), Session: filter("session"),
	})
	if err != nil {
		return err
	}
	v.render("history", page{Title: "History", Body: l})
	return nil
}

func (v *visit) awaiting() (list, error) {
	return v.list(toolgate.Query{Status: toolgate.StatusPending})
}

func (v *visit) inbox() error {
	here := url.Values{"view": {"inbox"}}
	if v.query.Has("after") {
		here.Set("after", v.query.Get("after"))
	}
	if v.query.Has("seen") {
		v.watch(here)
		return nil
	}
	l, err := v.awaiting()
	if err != nil {
		return err
	}
	p := page{Title: "Inbox", Poll: "?" + here.Encode(), Body: l}
	p.Watch = p.Poll + "&seen=" + l.version()
	if len(l.Rows) > 0 {
		p.Title = "(" + l.Count() + ") Inbox"
	}
	v.render("inbox", p)
	return nil
}

const (
	watchEvery = 2 * time.Second
	maxHold    = 20 * time.Second // below the timeouts of common proxies
	maxHops    = 14               // browsers give up after 16 to 20 redirects
)

// watch updates the inbox of a browser without scripts. A timed reload would
// take the focus every time. So the page's refresh comes here and is kept
// waiting, over a chain of redirects, while the old page stays in use. It is
// led to the inbox once that has changed, or the chain is used up.
func (v *visit) watch(inbox url.Values) {
	hops, _ := strconv.Atoi(v.query.Get("hops"))
	for end := time.Now().Add(v.hold()); v.unchanged(); {
		if !time.Now().Before(end) {
			if hops < maxHops {
				inbox.Set("seen", v.query.Get("seen"))
				inbox.Set("hops", strconv.Itoa(hops+1))
			}
			break
		}
		select {
		case <-v.r.Context().Done():
			end = time.Now()
		case <-time.After(min(watchEvery, time.Until(end))):
		}
	}
	v.redirect(inbox)
}

func (v *visit) unchanged() bool {
	l, err := v.awaiting()
	return err == nil && l.version() == v.query.Get("seen") // the inbox will report the error
}

// hold is how long a request can wait without running into the host's timeouts.
func (v *visit) hold() time.Duration {
	hold, ctx := maxHold, v.r.Context()
	if deadline, ok := ctx.Deadline(); ok {
		hold = min(hold, time.Until(deadline)/2)
	}
	if server, ok := ctx.Value(http.ServerContextKey).(*http.Server); ok && server.WriteTimeout > 0 {
		hold = min(hold, server.WriteTimeout/2)
	}
	return hold
}
