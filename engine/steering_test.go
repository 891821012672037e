package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/rig"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

func in(d time.Duration) *engine.Delay { return &engine.Delay{For: d} }

func with(c engine.CreateTask, change func(*engine.CreateTask)) engine.CreateTask {
	change(&c)
	return c
}

func keyed(id, key string) engine.CreateTask {
	return with(create(id), func(c *engine.CreateTask) { c.ConcurrencyKey = key })
}

func needing(id string, needs ...string) engine.CreateTask {
	return with(create(id), func(c *engine.CreateTask) { c.Needs = needs })
}

func child(id, parent string) engine.CreateTask {
	return engine.CreateTask{ID: id, Parent: parent, Description: "Do " + id}
}

func (f *fixture) why(id string) engine.Why {
	f.t.Helper()
	why, err := f.Why(f.t.Context(), id)
	check(f.t, err)
	return why
}

func (f *fixture) wantStanding(id string, want projection.Standing) {
	f.t.Helper()
	if why := f.why(id); why.Standing != want {
		f.t.Fatalf("%s is %s (%s), want %s", id, why.Standing, why.Reason, want)
	}
}

// claims requires that the next claim takes a task, and returns the claim.
func (f *fixture) claims(id string) string {
	f.t.Helper()
	c := f.do(claimNext).Claim
	if c.Task != id {
		f.t.Fatalf("%s was claimed, want %s", c.Task, id)
	}
	return c.ID
}

func (f *fixture) tryAsRunner(key string, c engine.Command) (engine.Reply, error) {
	return f.Do(f.t.Context(), engine.Request{Command: c, Key: key, Actor: "bot", Grant: runnerGrant})
}

var runnerGrant = &engine.Grant{Roles: []string{engine.RoleRunner}, Agent: "builder"}

func TestAnUpdateChangesWhoTakesATaskAndWhen(t *testing.T) {
	opts, advance := withClock(busy())
	f := start(t, opts)
	f.do(create("a"), create("b"), with(create("c"), func(c *engine.CreateTask) { c.To = "typo" }))
	before := f.status().Head.Seq
	f.do(engine.UpdateTask{ID: "c", To: "builder", Priority: new(0)}, engine.UpdateTask{ID: "a", NotBefore: in(time.Hour)})
	f.wantStanding("a", projection.Scheduled)
	f.refused(engine.NothingToClaim, "", engine.ClaimTask{Agent: "typo"})
	f.refused(engine.NotReady, "", engine.ClaimTask{Agent: "builder", Task: "a"})
	held := f.claims("c")
	f.refused(engine.AlreadyClaimed, "", engine.UpdateTask{ID: "c", To: "other"})

	// A delay that is set during an attempt outlasts that attempt.
	f.do(engine.UpdateTask{ID: "c", NotBefore: in(2 * time.Hour)}, engine.ReleaseClaim{Claim: held, NotBefore: in(time.Minute)})
	f.do(finish(f.claims("b"), 0))
	f.refused(engine.NotUpdatable, "", engine.UpdateTask{ID: "b", Priority: new(2)})
	advance(time.Hour - time.Microsecond)
	f = f.reopen()
	f.refused(engine.NothingToClaim, "", claimNext)
	advance(time.Microsecond)
	f.claims("a")
	f.do(engine.UpdateTask{ID: "c", NotBefore: in(0)})
	f.claims("c")
	if past := f.task(engine.TaskQuery{ID: "c", At: engine.Point{Seq: before}}); past.To != "typo" || past.Priority != 2 {
		t.Errorf("in the past it is %+v", past.Task)
	}
	f.sound()
}

func TestWhatChangesNothingDoesNotRaiseTheLevel(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(with(create("a"), func(c *engine.CreateTask) { c.NotBefore = &engine.Delay{Until: time.Unix(1, 0)} }), create("b"), create("c"))
	f.do(engine.ReleaseClaim{Claim: f.claim(), NotBefore: in(0), ByHolder: true})
	f.do(engine.UpdateTask{ID: "a", To: "builder", Priority: new(2), Attempts: 1, NotBefore: in(0)})
	f.do(engine.ResumeInbox{All: true}, engine.ResumeInbox{Agent: "builder"}, engine.LimitInbox{Agent: "builder", Limit: new(0)}, engine.LimitInbox{ConcurrencyKey: "k", Limit: new(1)})
	f.do(engine.CancelTasks{Selection: engine.Selection{IDs: []string{"a", "b"}}}, engine.RetryTasks{Selection: engine.Selection{IDs: []string{"a", "b"}}})
	f.NoteOutage()
	f.claim()
	f.NoteOutage()
	f.claim()
	if level := f.status().Level; level != 1 {
		t.Errorf("the level is %d", level)
	}
}

func TestUpdatedTextIsReadNowAndInThePastAndIsErased(t *testing.T) {
	f := start(t, busy())
	f.do(with(create("a"), func(c *engine.CreateTask) { c.Metadata = map[string]string{"keep": "1", "drop": "2"} }))
	first := f.do(engine.UpdateTask{ID: "a", Description: "Secret plan", Metadata: map[string]string{"add": "3"}}).Seq
	f.do(engine.UpdateTask{ID: "a", Priority: new(1)}, engine.UpdateTask{ID: "a", Metadata: map[string]string{"drop": "", "add": "4"}})
	want := func(task engine.Task, description string, metadata map[string]string) {
		t.Helper()
		if task.Description != description || !maps.Equal(task.Metadata, metadata) {
			t.Errorf("%s has %q and %v, want %q and %v", task.ID, task.Description, task.Metadata, description, metadata)
		}
	}
	now := map[string]string{"keep": "1", "add": "4"}
	want(f.task(engine.TaskQuery{ID: "a", Last: 1}), "Secret plan", now)
	want(f.task(engine.TaskQuery{ID: "a", At: engine.Point{Seq: first}}), "Secret plan", map[string]string{"keep": "1", "drop": "2", "add": "3"})
	if got := f.list(engine.TaskListQuery{Text: "secret", Metadata: now}); got != "a" {
		t.Errorf("a listing finds %q", got)
	}
	f.do(move("a", "failed"), engine.RetryTask{ID: "a", NewID: "b"})
	want(f.task(engine.TaskQuery{ID: "b"}), "Secret plan", now)

	f.do(engine.Erase{Subject: engine.Subject{Task: "b"}, Reason: "private"})
	want(f.task(engine.TaskQuery{ID: "a"}), "", nil)
	want(f.task(engine.TaskQuery{ID: "b"}), "", nil)
	f.sound()
}

func TestNeedsAreAddedDroppedAndAddedAgain(t *testing.T) {
	f := start(t, busy())
	f.do(create("x"), create("y"), needing("t", "x"))
	f.do(engine.UpdateTask{ID: "t", DropNeeds: []string{"x"}})
	f.wantStanding("t", projection.Ready)
	f.refused(engine.NotFound, "", engine.UpdateTask{ID: "t", DropNeeds: []string{"x"}})
	f.do(engine.UpdateTask{ID: "t", AddNeeds: []string{"x", "y"}})
	f.refused(engine.DependencyCycle, "", engine.UpdateTask{ID: "x", AddNeeds: []string{"t"}})
	f.refused(engine.DependencyCycle, "", engine.UpdateTask{ID: "x", AddNeeds: []string{"x"}})
	f.do(finish(f.claims("x"), 0))
	f.wantStanding("t", projection.Blocked) // x is in its list twice, and counts once.

	// A task and its retry are one need.
	f.do(finish(f.claims("y"), 1), engine.RetryTask{ID: "y", NewID: "y2"}, engine.UpdateTask{ID: "t", DropNeeds: []string{"y"}})
	f.wantStanding("t", projection.Ready)
	f.do(engine.UpdateTask{ID: "t", AddNeeds: []string{"y"}})
	f.do(finish(f.claims("y2"), 0))
	f.claims("t")
	f.sound()
}

func TestARunnersAccessFollowsThePresentAgent(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("t"))
	say := engine.AddMessage{ID: "t", Text: "hi"}
	_, err := f.tryAsRunner("k", say)
	check(t, err)

	// The update and the message share a group, so nothing outside the lock can see the one before the other.
	results := f.DoEach(t.Context(), []engine.Request{{Command: engine.UpdateTask{ID: "t", To: "other"}}, {Command: say, Actor: "bot", Grant: runnerGrant}})
	check(t, results[0].Err)
	wantCode(t, results[1].Err, engine.WrongRole)
	if again, err := f.tryAsRunner("k", say); err != nil || !again.Deduplicated {
		t.Errorf("a repeated key gives %+v, %v", again, err)
	}
	results = f.DoEach(t.Context(), []engine.Request{{Command: engine.UpdateTask{ID: "t", To: "builder"}}, {Command: say, Actor: "bot", Grant: runnerGrant}})
	check(t, errors.Join(results[0].Err, results[1].Err))
}

func TestTheLatestPauseOrResumptionHolds(t *testing.T) {
	f := start(t, busy())
	f.do(create("running"), create("a"), create("b"), with(create("o"), func(c *engine.CreateTask) { c.To = "other" }))
	running := f.claim()
	f.do(engine.PauseInbox{All: true, Reason: "Deploying"})
	f.refused(engine.NothingToClaim, "", claimNext)
	f.refused(engine.NothingToClaim, "", engine.ClaimTask{Agent: "builder", Task: "a"})
	f.do(engine.RenewClaim{Claim: running}, finish(running, 0))
	if why := f.why("a"); why.Standing != projection.InboxPaused || why.Pause.Actor != "tester" || !strings.Contains(why.Reason, "Deploying") {
		t.Errorf("%+v", why)
	}
	_, err := f.AwaitClaim(t.Context(), engine.Request{Command: claimNext}, true)
	wantCode(t, err, engine.NothingToClaim)

	f.do(engine.ResumeInbox{Agent: "builder"})
	f.claims("a")
	f.wantStanding("o", projection.InboxPaused)
	f.do(engine.PauseInbox{Agent: "builder"})
	f = f.reopen()
	f.wantStanding("b", projection.InboxPaused)
	f.do(engine.ResumeInbox{All: true})
	f.claims("b")
	if s := f.status(); s.Pause != nil || slices.ContainsFunc(s.Inboxes, func(i engine.InboxStatus) bool { return i.Pause != nil }) {
		t.Errorf("%+v", s)
	}
	f.sound()
}

func TestTheInboxFlowsPastTasksThatWaitForAKey(t *testing.T) {
	f := start(t, busy())
	for i := range 100 {
		f.do(keyed(fmt.Sprint("r", i), fmt.Sprint("repo", i%2)))
	}
	f.do(create("free"), with(keyed("o", "repo0"), func(c *engine.CreateTask) { c.To = "other" }))
	first := f.claims("r0")
	f.claims("r1")
	f.claims("free")
	f.refused(engine.NothingToClaim, "", claimNext)
	f.refused(engine.NothingToClaim, "", engine.ClaimTask{Agent: "other"})
	if why := f.why("o"); why.Standing != projection.AtLimit || !reflect.DeepEqual(why.Limit.Holders, []engine.Holder{{Task: "r0", Runner: "tester"}}) {
		t.Errorf("%+v", why)
	}
	f.do(finish(first, 0))
	f.claims("r2")
	f.do(engine.LimitInbox{ConcurrencyKey: "repo1", Limit: new(3)}, engine.LimitInbox{Agent: "builder", Limit: new(4)})
	f = f.reopen()
	f.claims("r3")
	if refusal := f.refused(engine.NothingToClaim, "", claimNext); !strings.Contains(refusal.Message, "limit of 4") {
		t.Error(refusal.Message)
	}
	f.do(engine.LimitInbox{Agent: "builder", Limit: new(0)})
	f.claims("r5")
	if s := f.status(); len(s.KeyLimits) != 1 || s.KeyLimits[0].Held != 3 || s.Inboxes[0].Ready != 95 || s.Inboxes[0].Held != 5 {
		t.Errorf("%+v", s)
	}
	f.sound()
}

func TestStatusCountsEachAgentsTasks(t *testing.T) {
	opts, advance := withClock(busy())
	f := start(t, opts)
	f.do(create("asks"), with(create("fails"), func(c *engine.CreateTask) { c.Attempts, c.Backoff = 2, new(engine.Duration(time.Hour)) }), create("lapses"))
	f.do(engine.AskInput{Claim: f.claims("asks"), Text: "Which?"}, finish(f.claims("fails"), 1))
	f.claims("lapses")
	advance(time.Second)
	f.do(create("ready"), needing("blocked", "ready"))
	for i, d := range []time.Duration{time.Minute, 2 * time.Hour, 3 * time.Hour} {
		f.do(with(create(fmt.Sprint("later", i)), func(c *engine.CreateTask) { c.NotBefore = in(d) }))
	}
	advance(2 * time.Minute)
	began := opts.Clock().Add(-121 * time.Second).UTC()
	want := engine.InboxStatus{Agent: "builder", OldestWaitMS: 120_000, Lapsed: 1, Backlog: projection.Backlog{
		Ready: 2, Held: 1, Scheduled: 2, BackingOff: 1, Blocked: 1, NeedsInput: 1, ReadySince: began.Add(time.Second), NextDue: began.Add(time.Hour),
	}}
	for _, g := range []*fixture{f, f.open(f.opts)} {
		if got := g.status().Inboxes; len(got) != 1 || got[0] != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestADrainWaitsOnlyForWhatComesByItself(t *testing.T) {
	later := func(id string) engine.CreateTask {
		return with(create(id), func(c *engine.CreateTask) { c.NotBefore = in(time.Hour) })
	}
	elsewhere := func(c engine.CreateTask) engine.CreateTask { c.To = "other"; return c }
	for name, c := range map[string]struct {
		setup []engine.Command
		waits bool
	}{
		"a scheduled task":         {[]engine.Command{later("t")}, false},
		"a need that is scheduled": {[]engine.Command{elsewhere(later("x")), needing("t", "x")}, false},
		"a need that is paused":    {[]engine.Command{elsewhere(create("x")), needing("t", "x"), engine.PauseInbox{Agent: "other"}}, false},
		"a schedule":               {[]engine.Command{engine.CreateSchedule{Name: "n", Cron: "@yearly", To: "builder", Description: "d"}}, false},
		"a need that is ready":     {[]engine.Command{elsewhere(create("x")), needing("t", "x")}, true},
		"a key that another holds": {[]engine.Command{elsewhere(keyed("x", "k")), keyed("t", "k"), engine.ClaimTask{Agent: "other"}}, true},
	} {
		opts, _ := withClock(engine.Options{})
		f := start(t, opts)
		f.do(c.setup...)
		// A wait is seen by its meeting a context that has ended.
		ctx, cancel := context.WithCancel(t.Context())
		g, log := f.watchingWaits(cancel)
		hopeful, err := g.AwaitChance(ctx, claimNext, true)
		if hopeful || log.waited != c.waits || (err != nil) != c.waits {
			t.Errorf("%s: waited %v, with %v, %v", name, log.waited, hopeful, err)
		}
		cancel()
	}
}

func TestAWaitingClaimerWakesWhenATaskIsDue(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(with(create("t"), func(c *engine.CreateTask) { c.NotBefore = in(50 * time.Millisecond) }))
	reply, err := f.AwaitClaim(t.Context(), engine.Request{Command: claimNext}, false)
	if err != nil || reply.Claim.ClaimedAt.Sub(reply.Task.CreatedAt) < 50*time.Millisecond {
		t.Errorf("%+v, %v", reply, err)
	}
}

func TestWhyFindsTheRootCauseAndTheQuestion(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("fetch"), create("asks"), needing("build", "fetch"), needing("test", "build", "asks"), needing("ship", "test"))
	f.do(engine.FinishAttempt{Claim: f.claims("fetch"), ExitStatus: new(7), Reason: "No route"})
	question := strings.Repeat("Which branch? ", 1000)
	f.do(engine.AskInput{Claim: f.claims("asks"), Text: question}, engine.AddMessage{ID: "asks", Text: "A comment"})

	why := f.why("ship")
	if c := why.Cause; c == nil || c.Task != "fetch" || c.Distance != 3 || !slices.Equal(why.Next[0], []string{"task", "retry", "fetch"}) || !strings.Contains(why.Reason, `"fetch", which is failed`) {
		t.Errorf("%+v, %+v", why, c)
	}
	if got := f.why("fetch").Failure; got != "No route" {
		t.Errorf("the failure is %q", got)
	}
	f.do(engine.RetryTask{ID: "fetch"})
	if why := f.why("ship"); why.Cause.Task != "asks" || !slices.Equal(why.Next[0], []string{"task", "answer", "asks", "TEXT"}) {
		t.Errorf("%+v", why)
	}
	for _, got := range []*engine.Event{f.why("asks").Question, f.task(engine.TaskQuery{ID: "asks", Last: 1}).Question} {
		if got == nil || got.Parts[0].Text != question {
			t.Errorf("the question is %.80v", got)
		}
	}
	f.do(engine.AnswerTask{ID: "asks", Text: "main"})
	if why := f.why("ship"); why.Cause != nil || f.task(engine.TaskQuery{ID: "asks"}).Question != nil {
		t.Errorf("%+v", why)
	}
}

func TestLikelySlipsAreWarnedOf(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(engine.PauseInbox{All: true}, create("t"))
	for want, c := range map[string]engine.Command{
		`is not "builder"`:  with(create("a"), func(c *engine.CreateTask) { c.To = "builder " }),
		"one required type": with(create("b"), func(c *engine.CreateTask) { c.Require = []string{"a,b"} }),
		`is not "other"`:    engine.UpdateTask{ID: "t", To: "\u00a0other"},
		"has no open task":  engine.PauseInbox{Agent: "biulder"},
	} {
		if got := f.do(c).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%+v warns %q, want %q", c, got, want)
		}
	}
	if got := f.do(create("c")).Warnings; got != nil {
		t.Errorf("a plain creation warns %q", got)
	}
}

func TestEachSteeringCommandRepeatsItsReply(t *testing.T) {
	opts, advance := withClock(busy())
	f := start(t, opts)
	f.do(engine.PauseInbox{Agent: "nobody"}, create("p"), create("r"), child("c", "p"), child("g", "c"), create("x"), create("y"))
	parent, released := f.claims("p"), f.claims("r")
	for i, c := range []engine.Command{
		engine.UpdateTask{ID: "x", NotBefore: in(time.Hour), Description: "New"},
		engine.ReleaseClaim{Claim: released, NotBefore: in(time.Hour)},
		engine.AwaitChildren{Claim: parent},
		engine.PauseInbox{Agent: "builder", Reason: "Why"},
		engine.ResumeInbox{All: true},
		engine.LimitInbox{ConcurrencyKey: "k", Limit: new(2)},
		engine.CreateSchedule{Name: "n", Cron: "@yearly", To: "builder", Description: "d"},
		engine.DeleteSchedule{Name: "n"},
		batch(move("p", "canceled"), engine.UpdateTask{ID: "y", Priority: new(0)}),
		engine.CancelTasks{Selection: engine.Selection{Filter: engine.TaskFilter{Agents: []string{"builder"}}}},
		engine.RetryTasks{Selection: engine.Selection{IDs: []string{"x", "y"}}},
	} {
		key := fmt.Sprint("k", i)
		first, err := f.try(key, c)
		check(t, err)
		advance(time.Second)
		f.do(create(key))
		again, err := f.try(key, c)
		check(t, err)
		again.Deduplicated = !again.Deduplicated
		if a, b := asJSON(t, first), asJSON(t, again); a != b {
			t.Errorf("%T gave\n%s\nand then\n%s", c, a, b)
		}
		f.refused(engine.IdempotencyConflict, key, engine.PauseInbox{All: true})
	}
	f.sound()
}

func TestAnOutageThatOneProcessSawSparesLeasesFromTheNext(t *testing.T) {
	for name, outage := range map[string]func(f *fixture, fs *slowLocks, advance func(time.Duration), renews string){
		"a renewal's wait for the lock": func(f *fixture, fs *slowLocks, advance func(time.Duration), renews string) {
			fs.waiting = func() { advance(time.Hour) }
			f.do(engine.RenewClaim{Claim: renews})
		},
		"a server's start": func(f *fixture, _ *slowLocks, advance func(time.Duration), renews string) {
			advance(time.Hour)
			f.NoteOutage()
			f.do(engine.RenewClaim{Claim: renews})
		},
	} {
		fs := &slowLocks{}
		opts, advance := withClock(engine.Options{Rig: &rig.Rig{FS: fs, Inline: true}})
		f := start(t, opts)
		f.do(keyed("renews", "k"), create("slow"))
		renews, slow := f.claim(), f.claim()
		outage(f, fs, advance, renews)

		advance(engine.DefaultLease - time.Second)
		_, _ = f.open(opts).try("", claimElsewhere)
		if state := f.attempt(slow); state != projection.AttemptClaimed {
			t.Errorf("%s: before its time, the attempt is %s", name, state)
		}
		advance(time.Second)
		_, _ = f.open(opts).try("", claimElsewhere)
		if state := f.attempt(slow); state != projection.AttemptExpired {
			t.Errorf("%s: after its time, the attempt is %s", name, state)
		}
		f.sound()
	}
}

func TestAtLevel2ACorrectedLeaseIsNoRenewal(t *testing.T) {
	opts, advance := withClock(busy())
	f := start(t, opts)
	f.do(keyed("t", "k"))
	advance(year)
	claim := f.claim()
	advance(-year)
	f.do(engine.Expire{})
	record, err := f.Log().Record(t.Context(), f.status().Head.Seq)
	if err != nil || record.Type != projection.TypeClaimCorrected {
		t.Errorf("the last record is %s, %v", record.Type, err)
	}
	advance(engine.DefaultLease)
	f.do(engine.Expire{})
	if state := f.attempt(claim); state != projection.AttemptExpired {
		t.Errorf("the attempt is %s", state)
	}
	f.sound()
}

func asJSON(t *testing.T, reply engine.Reply) string {
	t.Helper()
	text, err := json.Marshal(&reply)
	check(t, err)
	return string(text)
}

// waitWatcher is a Log that tells when somebody begins to wait for a commit.
type waitWatcher struct {
	journal.Log
	onWait func()
	waited bool
}

func (l *waitWatcher) Wait(ctx context.Context, after uint64) (journal.Position, error) {
	l.waited = true
	l.onWait()
	return l.Log.Wait(ctx, after)
}

func (l *waitWatcher) Close() error { return nil }

func (f *fixture) watchingWaits(onWait func()) (*engine.Engine, *waitWatcher) {
	f.t.Helper()
	log := &waitWatcher{Log: f.Log(), onWait: onWait}
	e, err := engine.New(f.t.Context(), journal.Store{Log: log}, f.opts)
	check(f.t, err)
	f.t.Cleanup(func() { _ = e.Close() })
	return e, log
}

func TestARepeatOfACommandThatChangedNothingUndoesNothing(t *testing.T) {
	f := start(t, busy())
	f.do(create("t"))
	for i, c := range []struct{ idle, since engine.Command }{
		{engine.ResumeInbox{Agent: "builder"}, engine.PauseInbox{Agent: "builder"}},
		{engine.LimitInbox{Agent: "builder", Limit: new(0)}, engine.LimitInbox{Agent: "builder", Limit: new(3)}},
		{engine.UpdateTask{ID: "t", Priority: new(2)}, engine.UpdateTask{ID: "t", Priority: new(0)}},
	} {
		key := fmt.Sprint("k", i)
		_, err := f.try(key, c.idle)
		check(t, err)
		head := f.do(c.since).Seq
		again, err := f.try(key, c.idle)
		if check(t, err); !again.Deduplicated || f.status().Head.Seq != head {
			t.Errorf("a repeat of %T has run again", c.idle)
		}
	}
	none, err := f.try("none", engine.RetryTasks{Selection: engine.Selection{Filter: engine.TaskFilter{Unresolved: true}}})
	if check(t, err); len(none.Warnings) != 1 || !strings.Contains(none.Warnings[0], "key is not used up") {
		t.Errorf("a selection of no task warns %q", none.Warnings)
	}
	f.sound()
}

func TestResumingAnUnknownAgentWarns(t *testing.T) {
	f := start(t, busy())
	f.do(engine.PauseInbox{Agent: "idle"})
	if got := f.do(engine.ResumeInbox{Agent: "idel"}).Warnings; len(got) != 1 || !strings.Contains(got[0], "check the name") {
		t.Errorf("a mistyped name warns %q", got)
	}
	if got := f.do(engine.ResumeInbox{Agent: "idle"}).Warnings; got != nil {
		t.Errorf("the end of an agent's own pause warns %q", got)
	}
}

func TestACycleAndALongDelayAreWordedPlainly(t *testing.T) {
	opts, _ := withClock(busy())
	f := start(t, opts)
	f.do(create("a"), needing("b", "a"), needing("c", "b"))
	for need, want := range map[string]string{
		"a": `since it would need "a"; leave`,
		"c": `since it would need "c", which waits for "b", which waits for "a"; leave`,
	} {
		if got := f.refused(engine.DependencyCycle, "", engine.UpdateTask{ID: "a", AddNeeds: []string{need}}).Message; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for want, delay := range map[string]*engine.Delay{
		"which is in 1h30m0s":     in(90 * time.Minute),
		"which is in 30 days":     in(30 * 24 * time.Hour),
		"which is in 353052 days": {Until: time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		f.do(engine.UpdateTask{ID: "a", NotBefore: delay})
		if got := f.why("a").Reason; !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPauseAndResumeCanExpectAPause(t *testing.T) {
	t.Parallel()
	f := start(t, engine.Options{})
	none := new(uint64(0))
	first := f.do(engine.PauseInbox{Agent: "bot", ExpectPause: none}).Seq
	f.refused(engine.StaleRev, "", engine.PauseInbox{Agent: "bot", ExpectPause: none})
	all := f.do(engine.PauseInbox{All: true, ExpectPause: none}).Seq
	f.refused(engine.StaleRev, "", engine.ResumeInbox{Agent: "bot", ExpectPause: &first})
	resume := engine.ResumeInbox{Agent: "bot", ExpectPause: &all}
	for range 2 { // The key makes the second a repeat.
		_, err := f.try("once", resume)
		check(t, err)
	}
	f.refused(engine.StaleRev, "", resume)
	f.do(engine.ResumeInbox{All: true, ExpectPause: &all})
}
