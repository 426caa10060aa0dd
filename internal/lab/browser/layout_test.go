package browser

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gatetest"
)

var shots = flag.String("shots", "", "save a picture of every page in this directory")

// Text that runs off the side of a phone is text that an approver misses.
func TestNothingRunsOffTheScreen(t *testing.T) {
	s := newShop(t)
	chat, sent := s.ask("chat-1", emailSays, email)
	s.vote(sent, "operator-1", true, "")
	_, err := chat.Keep(chat.Gate.Resume(t.Context(), chat.Session))
	require.NoError(t, err)
	_, rejected := s.ask("chat-2", toolgate.Preview{Summary: "Refund the kettle of order B-2001", Target: "customer-9@example.com", Amount: "45.00 EUR"},
		gatetest.Call("refund", `{"order":"B-2001","cents":4500,"pay_to":"customer-9@example.com"}`))
	s.vote(rejected, "finance-2", false, "This order was refunded by phone.")
	_, refunding := s.ask("chat-3", refundSays, readTicket, refund)
	s.vote(refunding, "finance-2", true, "The photos show the damage.")
	_, mailing := s.ask("chat-4", emailSays, email)
	const policy = "# Returns\n\nYou can return any item.\nReturns are free for 30 days.\nKeep the packaging.\n\nWrite to returns@example.com for a label.\n"
	edited := strings.NewReplacer("30", "14", "returns@", "returns\u200B@").Replace(policy)
	_, editing := s.ask("chat-5", toolgate.Preview{Summary: "Shorten the return period", Target: "help/returns", Before: policy, After: edited},
		jsonCall("edit_page", map[string]any{"page": "help/returns", "text": edited}))
	word := strings.Repeat("W", 300)
	_, awkward := s.ask(word, toolgate.Preview{Summary: word, Target: "שלום \u202Emoc.elpmaxe " + word[:80], Amount: strings.Repeat("9", 40) + " EUR", After: word},
		readTicket, jsonCall("marked", map[string]any{"to": word, word[:50]: [][][][][]any{{{{{1, word[:40]}}}}}, "note": "Harmless." + strings.Repeat("\n", 80) + "Not so."}))
	for _, h := range []toolgate.Halt{
		{Tenant: "shop", Tool: "send_email", By: "operator-1", Reason: "The mail relay drops connections."},
		{Agent: "billing-agent", By: "platform-1", Reason: "Rollback"},
	} {
		require.NoError(t, s.admin.Halt(t.Context(), h))
	}

	finance, operator := s.signIn(newTab(t), "finance-1"), s.signIn(newTab(t), "operator-1")
	finance.inspect("inbox", s.url)
	finance.inspect("refund", s.page(refunding))
	finance.inspect("rejected", s.page(rejected))
	finance.inspect("email", s.page(mailing))
	finance.inspect("diff", s.page(editing))
	finance.inspect("awkward", s.page(awkward))
	finance.inspect("missing", s.url+"?approval=0")
	operator.inspect("history", s.url+"?view=history")
	operator.inspect("unknown", s.url+"?view=unknown")
	operator.inspect("halts", s.url+"?view=halts")
	finance.inspect("huge", s.page(s.askHuge()))
}

func (b *tab) inspect(name, url string) {
	b.t.Helper()
	b.open(url)
	for device, width := range map[string]int64{"desktop": 1120, "phone": 360} {
		b.do(chromedp.EmulateViewport(width, 640))
		assert.Empty(b.t, eval[[]string](b, `[...document.querySelectorAll("html, .card, .text, .diff, .headline, .to, .sum")]
			.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.nodeName + "." + e.className)`), "%s on a %s", name, device)
		if *shots == "" {
			continue
		}
		for _, scheme := range []string{"light", "dark"} {
			call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			require.NoError(b.t, os.WriteFile(filepath.Join(*shots, name+"-"+device+"-"+scheme+".png"), run(b, chromedp.FullScreenshot(100)), 0o600))
		}
	}
}
