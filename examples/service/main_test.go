package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_SERVICE") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// start returns a function that runs a command in a new process, and gives its output.
func start(t *testing.T) func(args ...string) string {
	self, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	return func(args ...string) string {
		cmd := exec.Command(self, append([]string{"-dir", dir}, args...)...)
		cmd.Env = append(os.Environ(), "BE_THE_SERVICE=1", "DEEPSEEK_API_KEY=", "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		if err != nil {
			return "failed: " + string(out)
		}
		return string(out)
	}
}

func ask(t *testing.T, service func(...string) string) (id, digest string) {
	out := service("ask", "chat-1", "Pay invoice 1042 of 2500 euros to Acme.")
	require.Contains(t, out, "pay: pending_approval\n"+`"Pay invoice 1042" to "Acme", 2500 EUR`)
	words := strings.Fields(out)
	return words[len(words)-2], words[len(words)-1]
}

func TestThePaymentHappensOnceInALaterProcess(t *testing.T) {
	service := start(t)
	id, digest := ask(t, service)
	assert.Contains(t, service("inbox", "finance-1"), id)
	assert.Regexp(t, "^failed: .*someone else must decide", service("approve", "buyer-7", id, digest))
	assert.Equal(t, "pending\n", service("approve", "finance-1", id, digest))
	assert.Empty(t, service("inbox", "finance-1"))
	assert.Empty(t, service("resume"))
	assert.Equal(t, "approved\n", service("approve", "finance-2", id, digest))
	assert.Equal(t, `bank: 2500 EUR sent to "Acme"
pay: ok
agent: "Invoice 1042 is dealt with."
`, service("resume"))
	assert.Empty(t, service("resume"))
	assert.Equal(t, `decision pay pending_approval
approve pay by "finance-1"
approve pay by "finance-2"
start pay
outcome pay ok
verified 4 chains
`, service("audit"))
}

func TestARejectedPaymentDoesNotHappen(t *testing.T) {
	service := start(t)
	id, _ := ask(t, service)
	assert.Equal(t, "rejected\n", service("reject", "finance-1", id, "It is paid already."))
	assert.Regexp(t, "^pay: rejected\nagent: ", service("resume"))
	assert.Regexp(t, "^failed: usage", service())
}
