package console_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPagesAndFilters(t *testing.T) {
	d := newDesk(t)
	_, rejected := d.ask(`{}`)
	d.vote(lead, rejected, "reject", "")
	var pending []string
	for range 60 {
		_, a := d.ask(`{}`)
		pending = append(pending, a.ID)
	}
	for target, want := range map[string][]string{
		"/":                             pending,
		"?view=history&status=pending":  pending,
		"?view=history":                 append([]string{rejected.ID}, pending...),
		"?view=history&status=rejected": {rejected.ID},
		"?view=history&session=+" + rejected.Session: {rejected.ID},
		"?view=history&tool=other":                   nil,
		"?view=history&agent=other":                  nil,
		"?view=history&user=other":                   nil,
	} {
		var got []string
		for next := []string{target}; len(next) > 0; {
			r := d.get(lead, next[0])
			got, next = append(got, r.rows()...), r.all(`rel="next" href="([^"]+)"`)
		}
		assert.ElementsMatch(t, want, got, target)
	}
}

// Without scripts, the inbox is loaded again when it changes, and otherwise only every five minutes.
func TestWatch(t *testing.T) {
	for name, c := range map[string]struct {
		change, timeout, want time.Duration
	}{
		"quiet":          {time.Hour, time.Hour, 5 * time.Minute},
		"new approval":   {45 * time.Second, time.Hour, 46 * time.Second},
		"host's timeout": {time.Hour, 4 * time.Second, 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := newDesk(t)
				defer time.AfterFunc(c.change, func() { d.ask(`{}`) }).Stop()
				start, next := time.Now(), d.get(lead, "/").all(`<noscript>.*url=([^"]+)"`)[0]
				for redirects := 0; next != ""; redirects++ {
					require.Less(t, redirects, 16)
					r := request(lead, http.MethodGet, next, "")
					ctx, stop := context.WithTimeout(r.Context(), c.timeout)
					next = d.send(r.WithContext(ctx)).Header().Get("Location")
					stop()
				}
				assert.Equal(t, c.want, time.Since(start))
			})
		})
	}
}

func BenchmarkInbox(b *testing.B) {
	for _, pending := range []int{50, 5000} {
		b.Run(fmt.Sprint(pending), func(b *testing.B) {
			d := newDesk(b)
			for range pending {
				d.ask(`{}`)
			}
			for b.Loop() {
				d.get(lead, "/")
			}
		})
	}
}
