// Service is an agent whose payments wait for two people. Each command is a
// process of its own: all that they share is a SQLite file and an audit log.
//
//	service ask chat-1 "Pay invoice 1042 of 2500 euros to Acme."
//	service inbox finance-1
//	service approve finance-1 APPROVAL DIGEST
//	service approve finance-2 APPROVAL DIGEST
//	service resume
//	service audit
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/examples/internal/model"
	"github.com/toolgate/toolgate/ext/auditlog"
	"github.com/toolgate/toolgate/gatetest"
	"github.com/toolgate/toolgate/store/sqlite"
)

const usage = `usage: service [-dir DIR] COMMAND
  ask SESSION TEXT                  give the agent a task
  inbox PERSON                      list what awaits their vote
  approve PERSON APPROVAL DIGEST    vote for it
  reject PERSON APPROVAL COMMENT    end it, and tell the model why
  resume                            continue the sessions that are decided
  audit                             verify and print the audit log`

func main() {
	log.SetFlags(0)
	dir := flag.String("dir", "service-state", "where the database and the audit log are kept")
	flag.Parse()
	if err := run(*dir, flag.Arg(0), flag.Args()[min(1, flag.NArg()):]); err != nil {
		log.Fatal(err)
	}
}

type service struct {
	gate  *toolgate.Gate
	admin *toolgate.Admin
}

func run(dir, command string, args []string) (err error) {
	arity := map[string]int{"ask": 2, "inbox": 1, "approve": 3, "reject": 3, "resume": 0, "audit": 0}
	if n, ok := arity[command]; !ok || n != len(args) {
		return errors.New(usage)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	trail, err := auditlog.Open(filepath.Join(dir, "audit"), auditlog.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trail.Close()) }()
	db, err := sqlite.Open(ctx, filepath.Join(dir, "toolgate.db"))
	if err != nil {
		return err
	}
	defer db.Close()

	var s service
	if s.gate, err = newGate(db, trail); err != nil {
		return err
	}
	if s.admin, err = toolgate.NewAdmin(toolgate.AdminConfig{Store: db, Audit: trail}); err != nil {
		return err
	}
	switch command {
	case "ask":
		return s.ask(ctx, args[0], args[1])
	case "inbox":
		return s.inbox(ctx, signIn(args[0]))
	case "approve":
		return s.decide(ctx, args[1], toolgate.Vote{Approver: signIn(args[0]), Approve: true, Digest: args[2]})
	case "reject":
		return s.decide(ctx, args[1], toolgate.Vote{Approver: signIn(args[0]), Comment: args[2]})
	case "resume":
		return s.resume(ctx)
	}
	return audit(filepath.Join(dir, "audit"))
}

// signIn stands for the host's own sign-in, which says who a person is and what roles they hold.
func signIn(name string) toolgate.Approver {
	return toolgate.Approver{ID: name, Tenant: "shop", Roles: []string{"finance"}}
}

func (s service) ask(ctx context.Context, id, text string) error {
	client, stop := model.Client(gatetest.Calls(gatetest.Call("pay", `{"invoice":"1042","to":"Acme","euros":2500}`)))
	defer stop()
	session := toolgate.Session{ID: id, Subject: toolgate.Subject{Agent: "clerk", User: "buyer-7", Tenant: "shop", Roles: []string{"payables"}}}
	return report(s.gate.Run(ctx, session, toolgate.RunConfig{Client: client, Request: openai.ChatCompletionRequest{
		Model:    model.Name,
		Messages: []openai.ChatCompletionMessage{{Role: openai.ChatMessageRoleUser, Content: text}},
	}}))
}

func (s service) inbox(ctx context.Context, person toolgate.Approver) error {
	for query := (toolgate.Query{Viewer: person, Status: toolgate.StatusPending}); ; {
		page, next, err := s.admin.Approvals(ctx, query)
		for _, a := range page {
			show(a)
		}
		if query.After = next; next == "" || err != nil {
			return err
		}
	}
}

func (s service) decide(ctx context.Context, id string, vote toolgate.Vote) error {
	approval, err := s.admin.Decide(ctx, id, vote)
	if err == nil {
		fmt.Println(approval.Status)
	}
	return err
}

// resume knows nothing of the process that asked: the Store has the session,
// the history and the call.
func (s service) resume(ctx context.Context) error {
	sessions, err := s.admin.Ready(ctx)
	for _, session := range sessions {
		client, stop := model.Client(gatetest.Answer("Invoice 1042 is dealt with."))
		err = errors.Join(err, report(s.gate.Run(ctx, session, toolgate.RunConfig{Client: client})))
		stop()
	}
	return err
}

// report prints how far a Run got. A pause is no failure.
func report(t toolgate.Transcript, err error) error {
	for _, result := range t.Results {
		fmt.Printf("%s: %s\n", result.Tool, result.Code)
	}
	for _, a := range t.Pending {
		show(a)
	}
	if t.Answer != "" {
		fmt.Printf("agent: %q\n", t.Answer)
	}
	if errors.Is(err, toolgate.ErrPaused) {
		return nil
	}
	return err
}

// show quotes the preview, as it holds the model's words.
func show(a toolgate.Approval) {
	fmt.Printf("%q to %q, %s\n  approval and digest: %s %s\n", a.Preview.Summary, a.Preview.Target, a.Preview.Amount, a.ID, a.Digest)
}

func audit(dir string) error {
	verified, err := auditlog.Verify(dir, auditlog.Options{})
	if err != nil {
		return err
	}
	for r, err := range auditlog.Records(dir) {
		switch {
		case err != nil:
			return err
		case r.Kind == toolgate.EventAdmin && r.Code == "":
			fmt.Printf("%s %s by %q\n", r.Action, r.Tool, r.Actor)
		case r.Kind == toolgate.EventDecision && r.Code == "":
			fmt.Println("start", r.Tool)
		case r.Kind != toolgate.EventTurn:
			fmt.Println(r.Kind, r.Tool, r.Code)
		}
	}
	fmt.Printf("verified %d chains\n", len(verified.Chains))
	return nil
}
