package toolgate_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gatetest"
)

func person(id string, roles ...string) toolgate.Approver {
	return toolgate.Approver{ID: id, Tenant: "t1", Roles: roles}
}

func (s *shop) stage(tool string, stages ...toolgate.Stage) *shop {
	s.policy.Rules = append(s.policy.Rules, toolgate.Rule{Tools: []string{tool}, Decision: toolgate.RequireApproval, Stages: stages})
	return s
}

func (s *shop) list(q toolgate.Query) (ids []string) {
	s.t.Helper()
	for {
		page, next, err := s.Admin.Approvals(s.t.Context(), q)
		require.NoError(s.t, err)
		for _, a := range page {
			ids = append(ids, a.ID)
		}
		if q.After = next; next == "" {
			return ids
		}
	}
}

func TestWhoMayVote(t *testing.T) {
	s := newShop(t).open()
	a := s.pause(largeRefund)[0]
	for name, tc := range map[string]struct {
		vote toolgate.Vote
		want error
	}{
		"the user":           {toolgate.Vote{Approver: person("u1", "approver"), Digest: a.Digest}, toolgate.ErrNotEligible},
		"the user, shouting": {toolgate.Vote{Approver: person("U1", "approver"), Digest: a.Digest}, toolgate.ErrNotEligible},
		"the agent":          {toolgate.Vote{Approver: person("bot", "approver"), Digest: a.Digest}, toolgate.ErrNotEligible},
		"without the role":   {toolgate.Vote{Approver: person("m1", "support"), Digest: a.Digest}, toolgate.ErrNotEligible},
		"nameless":           {toolgate.Vote{Approver: person("", "approver"), Digest: a.Digest}, toolgate.ErrNotEligible},
		"another tenant":     {toolgate.Vote{Approver: toolgate.Approver{ID: "m1", Tenant: "t2", Roles: manager.Roles}, Digest: a.Digest}, toolgate.ErrNotFound},
		"no digest":          {toolgate.Vote{Approver: manager}, toolgate.ErrStale},
		"another digest":     {toolgate.Vote{Approver: manager, Digest: a.Digest[1:] + "x"}, toolgate.ErrStale},
		"part of the digest": {toolgate.Vote{Approver: manager, Digest: a.Digest[:8]}, toolgate.ErrStale},
	} {
		tc.vote.Approve = true
		_, err := s.Admin.Decide(t.Context(), a.ID, tc.vote)
		assert.ErrorIs(t, err, tc.want, name)
	}
	assert.Equal(t, toolgate.StatusPending, s.status(a))
	s.approve(a)
	_, err := s.decide(a, person("m2", "approver"), false)
	assert.ErrorIs(t, err, toolgate.ErrStale)
}

func TestStages(t *testing.T) {
	s := newShop(t).stage("wipe", toolgate.Stage{User: true}, toolgate.Stage{Roles: []string{"lead"}}, toolgate.Stage{Roles: []string{"finance"}, Count: 2})
	a := s.open().pause(call("wipe", ""))[0]
	lead, f1, f2 := person("lead", "lead", "finance"), person("f1", "finance"), person("f2", "finance")
	for i, step := range []struct {
		by     toolgate.Approver
		counts bool
	}{{lead, false}, {person("u1"), true}, {f1, false}, {lead, true}, {lead, false}, {f1, true}, {f1, false}, {f2, true}} {
		s.paused(s.resume())
		assert.Equal(t, step.counts, len(s.list(toolgate.Query{Viewer: step.by, Status: toolgate.StatusPending})) == 1, "inbox at step %d", i)
		_, err := s.decide(a, step.by, true)
		assert.Equal(t, step.counts, err == nil, "step %d: %v", i, err)
	}
	assert.Equal(t, []code{"ok"}, s.fine(s.resume()))
}

func TestNoConcurrentVoteIsLost(t *testing.T) {
	s := newShop(t).stage("wipe", toolgate.Stage{Roles: []string{"board"}, Count: 20}).open()
	a := s.pause(call("wipe", ""))[0]
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			_, err := s.decide(a, person(fmt.Sprint(i), "board"), true)
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Equal(t, toolgate.StatusApproved, s.status(a))
}

func TestTheTrailShowsWhatBecameOfAVote(t *testing.T) {
	for rival, want := range map[bool][]string{
		true:  {"first pending", "second pending", "second approved"},
		false: {"first rejected", "second pending", "second cancelled"},
	} {
		s := newShop(t).stage("wipe", toolgate.Stage{Roles: []string{"board"}, Count: 2}).open()
		a := s.pause(call("wipe", ""))[0]
		s.auditErr.Store(new(func(toolgate.Event) error { // another vote gets in between
			s.auditErr.Store(nil)
			_, err := s.decide(a, person("first", "board"), rival)
			return err
		}))
		_, err := s.decide(a, person("second", "board"), true)
		assert.Equal(t, rival, err == nil)

		var got []string
		for _, e := range s.Events() {
			if e.Kind == toolgate.EventAdmin {
				got = append(got, e.Actor+" "+string(e.Status)+string(e.Code))
			}
		}
		assert.Equal(t, want, got)
	}
}

func TestRevoke(t *testing.T) {
	s := newShop(t).open()
	a := s.pause(largeRefund)[0]
	s.approve(a)
	_, err := s.Admin.Revoke(t.Context(), a.ID, person("passer-by"), "")
	assert.ErrorIs(t, err, toolgate.ErrNotEligible)
	assert.True(t, must(s.Admin.Revoke(t.Context(), a.ID, manager, "wrong order")).Votes[1].Revoked)
	turn := must(s.resume())
	assert.Equal(t, []code{"rejected"}, gatetest.Codes(turn))
	assert.Contains(t, turn.Results[0].Content, "wrong order")

	a = s.pause(call("wipe", ""))[0]
	s.fine(s.Approve())
	_, err = s.Admin.Revoke(t.Context(), a.ID, manager, "")
	assert.ErrorContains(t, err, "its call has started")
	assert.Equal(t, toolgate.CodeOK, must(s.Admin.Wait(t.Context(), "t1", a.ID)).Outcome)
}

func TestListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t).stage("wipe", toolgate.Stage{Roles: []string{"ops", "approver"}}).open()
		var all []toolgate.Approval
		for i := range 7 {
			sub := clerk
			sub.User = fmt.Sprint("u", i%2)
			all = append(all, s.paused(s.another(sub).Propose([]openai.ToolCall{largeRefund, call("wipe", "")}[i%2]))...)
			time.Sleep(time.Hour)
		}
		stranger := clerk
		stranger.Tenant = "t2"
		foreign := s.paused(s.another(stranger).Propose(largeRefund))[0]
		s.approve(all[2])
		time.Sleep(17 * time.Hour) // the first expires

		for name, tc := range map[string]struct {
			q    toolgate.Query
			want []int
		}{
			"history":        {toolgate.Query{Viewer: manager}, []int{6, 5, 4, 3, 2, 1, 0}},
			"inbox":          {toolgate.Query{Viewer: person("m1", "ops", "approver"), Status: "pending"}, []int{1, 3, 4, 5, 6}},
			"one role":       {toolgate.Query{Viewer: person("o1", "ops"), Status: "pending"}, []int{1, 3, 5}},
			"not one's own":  {toolgate.Query{Viewer: person("u1", "approver")}, []int{6, 4, 2, 0}},
			"no role":        {toolgate.Query{Viewer: person("x")}, nil},
			"operator":       {toolgate.Query{Viewer: person("x"), All: true, Status: "pending", User: "u0"}, []int{4, 6}},
			"expired":        {toolgate.Query{Viewer: manager, Status: "expired"}, []int{0}},
			"tool":           {toolgate.Query{Viewer: manager, Tool: "wipe", Agent: "bot"}, []int{5, 3, 1}},
			"session":        {toolgate.Query{Viewer: manager, Session: all[3].Session}, []int{3}},
			"foreign id":     {toolgate.Query{Viewer: manager, All: true, ID: foreign.ID}, nil},
			"foreign chat":   {toolgate.Query{Viewer: manager, All: true, Session: foreign.Session}, nil},
			"id out of role": {toolgate.Query{Viewer: person("o1", "ops"), ID: all[4].ID}, nil},
		} {
			var want []string
			for _, i := range tc.want {
				want = append(want, all[i].ID)
			}
			for _, tc.q.Limit = range []int{0, 1, 2} {
				assert.Equal(t, want, s.list(tc.q), "%s, %d a page", name, tc.q.Limit)
			}
		}
	})
}

func TestWaitReadyAndNotify(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t).open()
		var notified []toolgate.Status
		s.Admin = must(toolgate.NewAdmin(toolgate.AdminConfig{Store: s.store, Audit: s, Notify: func(_ context.Context, a toolgate.Approval) {
			notified = append(notified, s.status(a))
		}}))
		a := s.pause(largeRefund)[0]
		s.fine(s.postpone())
		assert.Empty(t, must(s.Admin.Ready(t.Context())))

		time.AfterFunc(time.Hour, func() { s.approve(a) })
		assert.Equal(t, toolgate.StatusApproved, must(s.Admin.Wait(t.Context(), "t1", a.ID)).Status)
		synctest.Wait()
		assert.Equal(t, []toolgate.Status{"approved"}, notified)
		_, err := s.Admin.Wait(t.Context(), "t2", a.ID)
		assert.ErrorIs(t, err, toolgate.ErrNotFound)

		ready := must(s.Admin.Ready(t.Context()))
		require.Len(t, ready, 1)
		assert.Equal(t, []code{"ok"}, s.fine(s.Gate.Resume(t.Context(), ready[0])))
		assert.Empty(t, must(s.Admin.Ready(t.Context())))
	})
}

func TestReadyWaitsForAllOfOneReply(t *testing.T) {
	refund := func(id string) openai.ToolCall { return call("refund", `{"amount":500,"id":"`+id+`"}`) }
	for name, c := range map[string]struct {
		deferFirst, deferSecond bool
		decide                  []int // of the first reply's two approvals, and the second's one
		ready                   bool
	}{
		"paused, first decided":                 {decide: []int{0}},
		"paused, last decided":                  {decide: []int{1}},
		"paused, both decided":                  {decide: []int{1, 0}, ready: true},
		"deferred, half of one reply":           {deferFirst: true, deferSecond: true, decide: []int{1}},
		"deferred, the earlier reply":           {deferFirst: true, deferSecond: true, decide: []int{0, 1}, ready: true},
		"deferred, the later reply":             {deferFirst: true, deferSecond: true, decide: []int{2}, ready: true},
		"deferred and decided, behind a pause":  {deferFirst: true, decide: []int{0, 1}},
		"a decided pause, after deferred calls": {deferFirst: true, decide: []int{2}, ready: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t).open()
			approvals := s.pause(refund("A"), refund("B"))
			if c.deferFirst {
				s.fine(s.postpone())
				approvals = append(approvals, s.pause(refund("C"))...)
			}
			if c.deferSecond {
				s.fine(s.postpone())
			}
			for _, i := range c.decide {
				s.approve(approvals[i])
			}
			assert.Equal(t, c.ready, len(must(s.Admin.Ready(t.Context()))) == 1)
			_, err := s.resume()
			assert.Equal(t, c.ready, err == nil, err)
		})
	}
}

func TestReadyReadsWaitingSessionsTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t).open()
		const sessions = 40
		for n := range sessions {
			chat := s.another(clerk)
			if s.paused(chat.Propose(largeRefund)); n%2 == 0 {
				s.fine(chat.Gate.Defer(t.Context(), chat.Session))
			}
		}
		s.store.gets.Store(0)
		assert.Empty(t, must(s.Admin.Ready(t.Context())))
		assert.Less(t, s.store.gets.Load(), int32(5))

		time.Sleep(24*time.Hour + time.Second)
		assert.Len(t, must(s.Admin.Ready(t.Context())), sessions, "their approvals have expired")
	})
}

func TestHaltScopes(t *testing.T) {
	s := newShop(t).open()
	assert.ErrorContains(t, s.Admin.Halt(t.Context(), toolgate.Halt{Tool: "get_*"}), "would halt nothing")
	for h, covers := range map[toolgate.Halt]bool{
		{}: true, {Tenant: "t1"}: true, {Agent: "bot"}: true, {Tool: "get_order"}: true, {Session: s.Session.ID}: true,
		{Tenant: "t1", Tool: "get_order"}: true, {Tenant: "t2", Tool: "get_order"}: false,
		{Tenant: "t2"}: false, {Agent: "t1"}: false, {Tool: "wipe"}: false, {Session: "other"}: false,
	} {
		h.Reason = "incident"
		require.NoError(t, s.Say("next"))
		require.NoError(t, s.Admin.Halt(t.Context(), h))
		assert.Len(t, must(s.Admin.Halts(t.Context())), 1)
		for range 6 {
			if !covers {
				break
			}
			turn, err := s.Propose(lookup)
			assert.ErrorIs(t, err, toolgate.ErrHalted, h)
			assert.ErrorContains(t, err, "incident")
			assert.Equal(t, []code{"halted"}, gatetest.Codes(turn))
			assert.NotContains(t, turn.Results[0].Content, "incident")
		}
		if covers {
			require.NoError(t, s.Admin.Lift(t.Context(), h))
		}
		assert.Equal(t, []code{"ok"}, s.codes(lookup), h)
		assert.Equal(t, covers, s.Admin.Lift(t.Context(), h) != nil)
	}
}

func TestHaltCancelsRunningHandlers(t *testing.T) {
	for c, want := range map[*openai.ToolCall]code{&lookup: "halted", &smallRefund: "outcome_unknown"} {
		synctest.Test(t, func(t *testing.T) {
			s := newShop(t)
			stopped := make(chan time.Time, 1)
			s.tools[c.Function.Name].Handler = func(ctx context.Context, _ toolgate.Call) (any, error) {
				<-ctx.Done()
				stopped <- time.Now()
				return nil, ctx.Err()
			}
			s.open().failAudit(toolgate.EventAdmin)
			halt := time.Now().Add(3100 * time.Millisecond)
			time.AfterFunc(time.Until(halt), func() { assert.ErrorContains(t, s.Admin.Halt(t.Context(), toolgate.Halt{}), "in force") })
			turn, err := s.Propose(*c, mailUser)
			assert.ErrorIs(t, err, toolgate.ErrHalted)
			assert.Equal(t, []code{want, "halted"}, gatetest.Codes(turn))
			assert.WithinDuration(t, halt, <-stopped, time.Second)
		})
	}
}

func TestAHaltIsSeenAtTheClaim(t *testing.T) {
	s := newShop(t)
	s.tools["refund"].Attributes = func(ctx context.Context, _ toolgate.Call) (map[string]any, error) {
		return nil, s.Admin.Halt(ctx, toolgate.Halt{})
	}
	_, err := s.open().Propose(smallRefund)
	assert.ErrorIs(t, err, toolgate.ErrHalted)
	assert.Empty(t, s.ran())
}

func TestPrune(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t).open()
		s.pause(largeRefund)
		s.fine(s.Approve())
		n := 0
		s.codes(reads(&n, 150)...)
		time.Sleep(time.Hour)
		recent := s.another(clerk)

		assert.Equal(t, 1, must(s.Admin.Prune(t.Context(), time.Hour)))
		assert.Empty(t, s.list(toolgate.Query{Viewer: manager}))
		assert.Less(t, len(must(s.store.List(t.Context(), "", "", 1000))), 5)
		s.fine(recent.Propose(lookup))

		require.NoError(t, s.Say("I am back"))
		assert.Equal(t, "the earlier history", s.pause(call("send_mail", `{"to":["x@example.com"]}`))[0].UntrustedFrom)
	})
}

func TestAWorkerLeavesHaltedApprovalsAlone(t *testing.T) {
	s := newShop(t)
	s.policy.Rules = append(s.policy.Rules, toolgate.Rule{
		Name: "two", Tools: []string{"refund"}, Decision: toolgate.RequireApproval,
		Stages: []toolgate.Stage{{Roles: []string{"approver"}, Count: 2}},
	})
	s.open()
	a := s.pause(largeRefund)[0]
	s.approve(a) // one of two
	require.NoError(t, s.Admin.Halt(t.Context(), toolgate.Halt{}))
	assert.Empty(t, must(s.Admin.Ready(t.Context())))
	require.NoError(t, s.Admin.Lift(t.Context(), toolgate.Halt{}))
	assert.Equal(t, toolgate.StatusPending, s.status(a))
}
