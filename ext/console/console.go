// Package console is the web page on which people decide an agent's calls, and
// on which operators settle unknown outcomes and work the kill switch.
//
// The host mounts it under any path, behind its own sign-in. It keeps no state,
// loads nothing from elsewhere, and works without JavaScript.
//
// Pages are named by the query alone. To send someone to an approval, link to
// the console's address followed by "?approval=" and the approval's ID.
package console

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate"
)

// Config is what a console is made from. Admin and Authenticate are required.
type Config struct {
	Admin *toolgate.Admin
	// Authenticate says who sent a request, by the host's own sign-in. After
	// an error, or for a Person without an ID, the answer is 401 and does not
	// show the error. It is called for every request, from many goroutines.
	Authenticate func(r *http.Request) (Person, error)
	// Log gets the failures of the Store and the Auditor, which pages do not
	// show. The default is [slog.Default].
	Log *slog.Logger
}

// A Person is someone who is signed in. They see the approvals of their tenant
// on which they could vote.
type Person struct {
	toolgate.Approver
	// Operator lets them see all approvals of their tenant, settle its unknown
	// calls, and set and lift its halts. It gives no vote.
	Operator bool
	// AllTenants lets an Operator see, set and lift any tenant's halts, and
	// global ones. An Operator whose Tenant is empty needs it to halt at all,
	// since a halt without a tenant is global.
	AllTenants bool
}

const (
	maxForm    = 64 << 10
	maxComment = 4 << 10 // as in toolgate.Vote
	maxField   = 1 << 10
)

var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	// Under no-referrer, browsers would blank the Origin of the console's own forms.
	"Referrer-Policy":        "same-origin",
	"X-Content-Type-Options": "nosniff",
	"X-Frame-Options":        "DENY",
}

type console struct {
	Config
	origins *http.CrossOriginProtection
}

// New returns the console. It ignores the path of a request, so it can be
// mounted anywhere, with or without [http.StripPrefix].
func New(c Config) (http.Handler, error) {
	switch {
	case c.Admin == nil:
		return nil, errors.New("console: Config.Admin is required: make one with toolgate.NewAdmin, on the Store of the Gate")
	case c.Authenticate == nil:
		return nil, errors.New("console: Config.Authenticate is required: there is no anonymous mode")
	}
	c.Log = cmp.Or(c.Log, slog.Default())
	return &console{c, http.NewCrossOriginProtection()}, nil
}

// A visit is one request, and the person who made it.
type visit struct {
	*console
	w      http.ResponseWriter
	r      *http.Request
	query  url.Values
	person Person
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range headers {
		w.Header().Set(name, value)
	}
	v := &visit{console: c, w: w, r: r, query: r.URL.Query()}
	if err := v.serve(); err != nil {
		p := v.explain(err)
		v.render("problem", page{Title: p.Title, Problem: p})
	}
}

func (v *visit) serve() error {
	switch v.r.Method {
	case http.MethodGet, http.MethodHead:
		if v.query.Has("asset") {
			return v.asset(v.query.Get("asset")) // the page that asks for a sign-in needs them too
		}
	case http.MethodPost:
		if v.origins.Check(v.r) != nil {
			return errCrossOrigin
		}
	default:
		v.w.Header().Set("Allow", "GET, HEAD, POST")
		return errMethod
	}

	person, err := v.Authenticate(v.r)
	if err != nil || person.ID == "" {
		return errSignIn
	}
	v.person = person
	if err := v.read(); err != nil {
		return err
	}

	post, view := v.r.Method == http.MethodPost, v.query.Get("view")
	switch {
	case v.query.Has("approval") && post:
		return v.vote()
	case v.query.Has("approval"):
		return v.approval(nil)
	case (view == "halts" || view == "unknown") && !person.Operator:
		return errOperators
	case view == "halts" && post:
		return v.act(v.switchHalt, v.halts)
	case view == "halts":
		return v.halts(nil)
	case view == "unknown" && post:
		return v.act(v.settle, v.unknown)
	case view == "unknown":
		return v.unknown(nil)
	case post:
		return errMalformed
	case view == "history":
		return v.history()
	case view == "" || view == "inbox":
		return v.inbox()
	}
	return errNoPage
}

// read parses the form, and refuses text that a Store might not take.
func (v *visit) read() error {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	err := v.r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err != nil {
		return errMalformed
	}
	for name, values := range v.r.Form {
		for _, value := range values {
			if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
				return errMalformed
			}
			if len(value) > maxField && name != "comment" {
				return errLongField
			}
		}
	}
	return nil
}

// field returns what was typed into the posted form. Browsers send each line break as CRLF.
func (v *visit) field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.r.PostForm.Get(name), "\r\n", "\n"))
}

// act does what a form asks, and leads back to its page. After a failure, that
// page says why, and still holds what was typed.
func (v *visit) act(do func() error, show func(*problem) error) error {
	if err := do(); err != nil {
		return show(v.explain(err))
	}
	v.redirect(v.query)
	return nil
}

// redirect is not [http.Redirect], which would put a stripped path in front.
func (v *visit) redirect(query url.Values) {
	v.w.Header().Set("Location", "?"+query.Encode())
	v.w.WriteHeader(http.StatusSeeOther)
}
