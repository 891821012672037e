package engine_test

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/rig"
	"github.com/taskjournal/taskjournal/internal/testkit/vfstest"
	"github.com/taskjournal/taskjournal/projection"
)

// overtaken runs a command in another process, and first runs a function between that
// command's preparation and its taking the lock.
func (f *fixture) overtaken(c engine.Command, meanwhile func()) (engine.Reply, error) {
	f.t.Helper()
	fs := &slowLocks{}
	other := f.open(engine.Options{Rig: &rig.Rig{FS: fs, Inline: true}})
	fs.waiting = meanwhile
	return other.try("", c)
}

func TestARunnerCannotReviewItsOwnWorkInOneBatchOrOneGroup(t *testing.T) {
	f := start(t, engine.Options{})
	f.reach("m", "gate")
	refer := engine.GateMission{ID: "m", Verdict: "review"}
	approve := engine.ReviewMission{ID: "m", Verdict: "approve", Candidate: f.mission("m").Candidate.Digest}
	claim, err := f.Claim(t.Context(), f.holder("m"))
	check(t, err)
	as := func(actor string, c engine.Command) engine.Request {
		return engine.Request{Command: c, Actor: actor, Grant: &engine.Grant{Roles: []string{engine.RoleRunner, engine.RoleReviewer, engine.RoleService}}}
	}

	_, err = f.Do(t.Context(), as(claim.Runner, batch(refer, approve)))
	wantCode(t, err, engine.SelfReview)
	results := f.DoEach(t.Context(), []engine.Request{as(claim.Runner, refer), as(claim.Runner, approve)})
	check(t, results[0].Err)
	wantCode(t, results[1].Err, engine.SelfReview)
	_, err = f.Do(t.Context(), as("somebody else", approve))
	check(t, err)
}

func TestARetryCopiesNoTextThatWasErasedBeforeItHasTheLock(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(engine.CreateTask{ID: "t", To: "builder", Description: "an address", Metadata: map[string]string{"k": "a name"}}, move("t", "failed"))
	_, err := f.overtaken(engine.RetryTask{ID: "t", NewID: "again"}, func() {
		f.do(engine.Erase{Subject: engine.Subject{Task: "t"}, Reason: "private"})
	})
	check(t, err)
	if again := f.task(engine.TaskQuery{ID: "again"}); again.Description != "a retry of t" || len(again.Metadata) > 0 {
		t.Errorf("the retry has %q and %v", again.Description, again.Metadata)
	}
}

func TestARetryIsRefusedIfAnErasureOvertakesSomeOfItsText(t *testing.T) {
	f := start(t, engine.Options{})
	first := f.do(engine.CreateTask{ID: "t", To: "builder", Description: "an address"}).Seq
	f.do(engine.UpdateTask{ID: "t", Description: "harmless"}, move("t", "failed"))
	retry := engine.RetryTask{ID: "t", NewID: "again"}
	_, err := f.overtaken(retry, func() { f.do(engine.Erase{Seqs: []uint64{first}, Reason: "private"}) })
	wantCode(t, err, engine.StaleRev)
	f.do(retry)
	if again := f.task(engine.TaskQuery{ID: "again"}); again.Description != "harmless" {
		t.Errorf("the retry has %q", again.Description)
	}
}

func TestAnErasureReachesARetryThatCameBeforeItHasTheLock(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(engine.CreateTask{ID: "t", To: "builder", Description: "an address"}, move("t", "failed"))
	// An erasure first reads the clock when it has chosen its records.
	meanwhile := func() {}
	eraser := f.open(engine.Options{Clock: func() time.Time {
		meanwhile()
		return time.Now()
	}})
	meanwhile = sync.OnceFunc(func() { f.do(engine.RetryTask{ID: "t", NewID: "again"}) })
	eraser.do(eraseTask("t"))
	if files := f.holding("an address"); files != nil || f.task(engine.TaskQuery{ID: "again"}).Description != "" {
		t.Errorf("the text is still in %v", files)
	}
}

func TestAMissionDoesNotLandOnEvidenceThatWasErasedBeforeItHasTheLock(t *testing.T) {
	f := start(t, engine.Options{})
	f.reach("m", "merge-wait")
	_, err := f.overtaken(f.landing("m"), func() {
		f.do(engine.Erase{Subject: engine.Subject{Mission: "m"}, Reason: "private"})
	})
	wantCode(t, err, engine.ErasedContent)
}

// fanOut creates tasks that all need the same others.
func (f *fixture) fanOut(count int, needs ...string) {
	f.t.Helper()
	commands := make([]engine.Command, count)
	for i := range commands {
		commands[i] = engine.CreateTask{ID: fmt.Sprint("d", i), To: "next", Description: "d", Needs: needs}
	}
	f.do(batch(commands...))
}

func (f *fixture) wantReady(agent string, count int) {
	f.t.Helper()
	page, err := f.Inbox(f.t.Context(), engine.InboxQuery{Agent: agent, Limit: 1000})
	check(f.t, err)
	ready := 0
	for _, why := range page.Tasks {
		if why.Standing == projection.Ready {
			ready++
		}
	}
	if ready != count {
		f.t.Errorf("%d tasks of %s are ready, want %d", ready, agent, count)
	}
}

func TestARetryMovesMoreDependentsThanOneBatchHolds(t *testing.T) {
	const dependents = 100
	retry := engine.RetryTask{ID: "t", NewID: "again"}
	for name, finishes := range map[string]func(*fixture){
		"at once":             nil,
		"repeated with a key": func(f *fixture) { _, _ = f.try("k", retry) },
		"repeated without":    func(f *fixture) { _, _ = f.try("", retry) },
		"never repeated":      func(*fixture) {},
	} {
		t.Run(name, func(t *testing.T) {
			fs := &vfstest.FS{}
			f := start(t, engine.Options{Rig: &rig.Rig{FS: fs, RewireBytes: 4000}})
			f.do(create("t"))
			f.fanOut(dependents, "t")
			f.do(move("t", "failed"), move("d7", "canceled"))
			if finishes == nil {
				first, err := f.try("k", retry)
				check(t, err)
				again, err := f.try("k", retry)
				if err != nil || !again.Deduplicated || again.Seq != first.Seq || first.Task.ID != "again" {
					t.Errorf("%+v, and then %+v, %v", first, again, err)
				}
			} else {
				// Only the first few batches reach the disk.
				fs.Fail(func(op vfstest.Op) (int, error) {
					if op.Kind == "write" && strings.HasPrefix(op.Name, "0000") {
						return 10_000, syscall.ENOSPC
					}
					return 0, nil
				})
				_, err := f.try("k", retry)
				wantCode(t, err, engine.Failed)
				fs.Fail(nil)
				f = f.reopen()
				if last := f.task(engine.TaskQuery{ID: "d99"}).Work.Needs[0]; last != "t" || f.task(engine.TaskQuery{ID: "d0"}).Work.Needs[0] != "again" {
					t.Fatalf("the retry was not cut short: the last dependent needs %q", last)
				}
				finishes(f)
			}
			if name == "never repeated" {
				f.do(finish(f.claim(), 0))
			} else {
				f.do(move("again", "working"), move("again", "completed"))
			}
			f.wantReady("next", dependents-1)
			f.sound()
		})
	}
}

func TestASnapshotIsTakenAfterFewRecordsThatAreMuchWork(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("a"), create("b"))
	f.fanOut(1000, "a", "b")
	f = f.reopen()
	f.do(move("a", "working"))
	f = f.reopen()
	if tail := f.status().Tail; tail != 1 {
		t.Errorf("a record that is little work leaves a tail of %d", tail)
	}
	f.do(move("a", "completed"))
	f = f.reopen()
	if tail := f.status().Tail; tail != 0 {
		t.Errorf("a record that changes 1,000 tasks leaves a tail of %d", tail)
	}

	// A writer that only replays such a record cuts the tail too, and then takes no more snapshots.
	killed := f.open(engine.Options{})
	killed.do(move("b", "working"), move("b", "completed"))
	for want := range uint64(2) {
		f.do(engine.CreateTask{To: "builder", Description: "d"})
		f = f.reopen()
		if tail := f.status().Tail; tail != want {
			t.Errorf("the tail is %d, want %d", tail, want)
		}
	}
}
