package console_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/console"
)

func TestPeopleSeeOnlyWhatTheyMayDecide(t *testing.T) {
	d := newDesk(t)
	_, a := d.ask(`{}`)
	for name, c := range map[string]struct {
		who          console.Person
		inbox, shown bool
		buttons      []string
		approving    int
	}{
		"later stage":        {finance, false, true, []string{"revoke"}, 403},
		"operator":           {operator, false, true, nil, 403},
		"no role":            {person("clerk-1", "shop"), false, false, nil, 404},
		"its user":           {person("user-1", "shop", "lead"), false, false, nil, 404},
		"its agent":          {person("agent-1", "shop", "lead"), false, false, nil, 404},
		"another tenant":     {person("lead-1", "other", "lead"), false, false, nil, 404},
		"operator elsewhere": {operatorOf("other", true), false, false, nil, 404},
		"present stage":      {who: lead, inbox: true, shown: true, buttons: []string{"reject", "approve"}},
	} {
		assert.Equal(t, c.inbox, len(d.get(c.who, "/").rows()) == 1, name)
		assert.Equal(t, c.shown, len(d.get(c.who, "?view=history").rows()) == 1, name)
		r := d.get(c.who, page(a))
		assert.Equal(t, c.buttons, r.buttons(), name)
		assert.Equal(t, c.shown, r.html() != d.get(c.who, "?approval=0").html(), name)
		if c.approving != 0 {
			assert.Equal(t, c.approving, d.vote(c.who, a, "approve", "").Code, name)
		}
	}
	assert.Empty(t, d.votes())
}

func TestRejectionReachesTheModel(t *testing.T) {
	d := newDesk(t)
	chat, a := d.ask(`{}`)
	long := strings.Repeat("é", 2049)
	r := d.vote(lead, a, "reject", long)
	assert.Equal(t, http.StatusBadRequest, r.Code)
	assert.Contains(t, r.html(), long+"</textarea>")

	assert.Equal(t, http.StatusSeeOther, d.vote(lead, a, "reject", " Paid.\r\nAlready. ").Code)
	turn, err := chat.Gate.Resume(t.Context(), chat.Session)
	require.NoError(t, err)
	assert.Contains(t, turn.Results[0].Content, `Paid.\nAlready."`)
}

func TestApproveTwiceThenRevoke(t *testing.T) {
	d := newDesk(t)
	chat, a := d.ask(`{}`)
	for _, p := range []console.Person{lead, lead, finance, finance} { // each clicks twice
		assert.Equal(t, http.StatusSeeOther, d.vote(p, a, "approve", "").Code)
	}
	assert.Len(t, d.votes(), 2)
	assert.Equal(t, http.StatusConflict, d.vote(lead, a, "reject", "").Code)
	assert.Contains(t, d.get(lead, page(a)).text(), "Approved, not yet started")

	assert.Equal(t, http.StatusSeeOther, d.vote(lead, a, "revoke", "Wrong account.").Code)
	r := d.get(lead, page(a))
	assert.Contains(t, r.text(), "Wrong account.")
	assert.Contains(t, r.text(), "lead-1 revoked")
	assert.Empty(t, r.buttons())
	turn, err := chat.Gate.Resume(t.Context(), chat.Session)
	require.NoError(t, err)
	assert.Equal(t, toolgate.CodeRejected, turn.Results[0].Code)
}

func TestTimeRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDesk(t)
		_, a := d.ask(`{}`)
		time.Sleep(50*time.Minute + time.Second)
		assert.Contains(t, d.get(lead, page(a)).html(), `soon">9 min left`)
		time.Sleep(10 * time.Minute)
		r := d.vote(lead, a, "approve", "")
		assert.Equal(t, http.StatusConflict, r.Code)
		assert.Contains(t, r.text(), "Time ran out")
	})
}

func TestArguments(t *testing.T) {
	deep := strings.Repeat("[", 60) + `"bottom"` + strings.Repeat("]", 60)
	for name, c := range map[string]struct{ arguments, want string }{
		"exact number":  {`{"n":12345678901234567890.123456789}`, "12345678901234567890.123456789"},
		"nested number": {`{"a":[{"n":9007199254740993}]}`, "9007199254740993"},
		"empty text":    {`{"a":""}`, `""`},
		"null":          {`{"a":null}`, "null"},
		"none":          {`{}`, "{}"},
		"hidden value":  {`{"a":"x\u200b\u001b[2J"}`, "x⟨U+200B⟩⟨U+001B⟩[2J"},
		"hidden name":   {`{"a\u202eb":1}`, "a⟨U+202E⟩b"},
		"secret":        {`{"token":"hunter2"}`, "Secret, masked"},
		"padding":       {`{"a":"ok` + strings.Repeat(`\n`, 99) + `not"}`, "104 characters in 100 lines"},
		"deep":          {`{"a":` + deep + `}`, `"bottom"`},
		"repair":        {`{"a":1,}`, "A trailing comma was removed."},
	} {
		d := newDesk(t)
		_, a := d.ask(c.arguments)
		text := d.get(lead, page(a)).text()
		assert.Contains(t, text, c.want, name)
		assert.NotContains(t, text, "hunter2", name)
	}
}

func TestScatteredEditsAreNotBuried(t *testing.T) {
	var before, after strings.Builder
	for i := range 5000 {
		if i%25 == 0 {
			after.WriteString("changed ")
		}
		fmt.Fprintln(io.MultiWriter(&before, &after), "line", i)
	}
	d := newDesk(t)
	d.preview = toolgate.Preview{Before: before.String(), After: after.String()}
	_, a := d.ask(`{}`)
	assert.Equal(t, []string{"200 lines added, 200 lines removed"}, d.get(lead, page(a)).all(`>([^>]+ removed)\.`))
}

func TestChanges(t *testing.T) {
	for name, c := range map[string]struct {
		preview        toolgate.Preview
		want           string
		added, removed []string
	}{
		"short": {preview: toolgate.Preview{Before: "open", After: "closed"}, want: "Afterclosed"},
		"same":  {preview: toolgate.Preview{Before: "x", After: "x"}, want: "are the same"},
		"long": {
			toolgate.Preview{Before: "a\nb\nc\nd\ne\n", After: "a\nb\nC\nd\ne\n"},
			"1 line added, 1 line removed", []string{"C"}, []string{"c"},
		},
		"lines that look like headers": {
			toolgate.Preview{Diff: "--- f\n+++ f\n@@ -1 +1 @@\n--- old\n+++ new\n"},
			"+++ f", []string{"++ new"}, []string{"-- old"},
		},
		"not a diff": {preview: toolgate.Preview{Diff: "free text"}, want: "free text"},
	} {
		d := newDesk(t)
		d.preview = c.preview
		_, a := d.ask(`{}`)
		r := d.get(lead, page(a))
		assert.Contains(t, r.text(), c.want, name)
		assert.Equal(t, c.added, r.all(`"added"><b>[^<]*</b><bdi[^>]*>([^<]*)`), name)
		assert.Equal(t, c.removed, r.all(`"removed"><b>[^<]*</b><bdi[^>]*>([^<]*)`), name)
	}
}

type large struct {
	name, arguments string
	preview         toolgate.Preview
}

// larges each end in the same words.
func larges(size int) []large {
	text := func(unit string) string { return strings.Repeat(unit, size/len(unit)) + "THE END" }
	quoted := func(s string) string { b, _ := json.Marshal(s); return `{"a":` + string(b) + `}` }
	var members strings.Builder
	for i := 0; members.Len() < size; i++ {
		fmt.Fprintf(&members, `"k%d":0,`, i)
	}
	return []large{
		{name: "text", arguments: quoted(text("word "))},
		{name: "hidden", arguments: quoted(text("a\u200B"))},
		{name: "name", arguments: `{"` + text("k") + `":[1,2,3]}`},
		{name: "elements", arguments: `{"a":[` + strings.Repeat("0,", size/2) + `"THE END"]}`},
		{name: "members", arguments: `{` + members.String() + `"z":"THE END"}`},
		{"summary", `{}`, toolgate.Preview{Summary: text("s")}},
		{"target", `{}`, toolgate.Preview{Target: text("t")}},
		{"diff", `{}`, toolgate.Preview{Diff: text("+a\n-b\n")}},
		{"rewrite", `{}`, toolgate.Preview{Before: text("a\n") + "?", After: text("b\n")}},
	}
}

func TestLargeTextIsWholeOnItsPageAndCutOpenlyInLists(t *testing.T) {
	for _, c := range larges(128 << 10) {
		d := newDesk(t)
		d.preview = c.preview
		_, a := d.ask(c.arguments)
		r := d.get(lead, page(a))
		assert.True(t, strings.Contains(r.text(), "THE END") && strings.Contains(r.text(), "Scroll the box"), c.name)
		assert.Less(t, strings.Count(r.html(), "<"), 1000, c.name)
		assert.Less(t, d.get(lead, page(a)+"&state").Body.Len(), 8<<10, c.name)

		inbox := d.get(lead, "/")
		assert.Less(t, inbox.Body.Len(), 8<<10, c.name)
		assert.Equal(t, c.preview.Summary+c.preview.Target != "", strings.Contains(inbox.text(), "130,919 more characters"), c.name)
	}
}

func BenchmarkApproval(b *testing.B) {
	for _, size := range []int{1e3, 1e6} {
		for _, c := range larges(size) {
			b.Run(fmt.Sprintf("%s/%d", c.name, size), func(b *testing.B) {
				d := newDesk(b)
				d.preview = c.preview
				_, a := d.ask(c.arguments)
				for b.Loop() {
					d.get(lead, page(a))
				}
			})
		}
	}
}
