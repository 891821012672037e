package fuzz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/testkit/simdisk"
	"github.com/taskjournal/taskjournal/projection"
)

// steering is what the operators and runners of a scenario have asked, and been told.
type steering struct {
	orders   []*order
	doubts   []*order // those that a fault has met, and that are yet to be repeated
	families []string // the parents whose creation was acknowledged
	claims   []string // that were acknowledged, and have not been reported on
	newest   uint64   // the highest seq that was acknowledged
	// cutWrite makes the next write to the log stop short.
	cutWrite bool
	reached  map[string]int
}

// order is a request whose actor is its key, so that the log tells which records are its own.
type order struct {
	engine.Request
	after    uint64        // what had been acknowledged when it was first sent
	reply    *engine.Reply // if it was acknowledged
	mayExist bool          // it was acknowledged, or met a fault
}

func newSteeringScenario(seed uint64, fault func(int, simdisk.Op) simdisk.Fate) *scenario {
	st := &steering{reached: map[string]int{}}
	s := newScenario(seed, func(n int, op simdisk.Op) simdisk.Fate {
		if st.cutWrite && matches(op, "write", "*.jsonl") {
			st.cutWrite = false
			return fates[n%len(fates)]
		}
		return fault(n, op)
	})
	s.steering, s.steps = st, 80
	return s
}

// family returns a batch that creates a task with four children and a grandchild.
func (s *scenario) family(id string) engine.Command {
	var batch engine.Batch
	for _, member := range [][2]string{{id, ""}, {id + "a", id}, {id + "b", id}, {id + "c", id}, {id + "d", id}, {id + "aa", id + "a"}} {
		c := engine.CreateTask{
			ID: member[0], Parent: member[1], To: pickOf(s.random, "a", "b"), Description: "d", Attempts: 1 + s.random.IntN(2),
			Priority: new(1), ConcurrencyKey: pickOf(s.random, "", "x"), NotBefore: pickOf(s.random, nil, nil, &engine.Delay{For: 4 * time.Second}),
		}
		if c.ID == id+"d" {
			c.Needs = []string{id + "b"}
		}
		batch.Commands = append(batch.Commands, c)
	}
	return batch
}

// steeringCommand makes up a command. Another process may have overtaken it, so any may be refused.
func (s *scenario) steeringCommand(name string) engine.Command {
	st, random := s.steering, s.random
	if len(st.families) == 0 || random.IntN(12) == 0 {
		return s.family(name)
	}
	family := pickOf(random, st.families[max(len(st.families)-2, 0):]...)
	id, agent := family+pickOf(random, "", "a", "b", "c", "d", "aa"), pickOf(random, "a", "b")
	delay := &engine.Delay{For: time.Duration(random.IntN(6)) * time.Second}
	many := pickOf(random, engine.Selection{Filter: engine.TaskFilter{Parents: []string{family}}},
		engine.Selection{IDs: []string{family + "b", family + "c", family + "d", id}})
	switch n := random.IntN(20); {
	case n < 3 && len(st.claims) > 0:
		claim := st.claims[0]
		st.claims = st.claims[1:]
		return pickOf[engine.Command](random, engine.FinishAttempt{Claim: claim, ExitStatus: new(0)}, engine.FinishAttempt{Claim: claim, ExitStatus: new(1)},
			engine.ReleaseClaim{Claim: claim, NotBefore: delay}, engine.AwaitChildren{Claim: claim})
	case n < 9:
		return engine.ClaimTask{Agent: agent, Task: pickOf(random, "", "", id), Lease: engine.Duration(15 * time.Second)}
	case n < 11:
		return pickOf(random, engine.UpdateTask{ID: id, To: agent}, engine.UpdateTask{ID: id, Priority: new(0), NotBefore: delay},
			engine.UpdateTask{ID: family + "c", AddNeeds: []string{family + "b"}}, engine.UpdateTask{ID: family + "d", DropNeeds: []string{family + "b"}})
	case n < 14:
		return pickOf[engine.Command](random, engine.PauseInbox{Agent: agent}, engine.PauseInbox{All: true}, engine.ResumeInbox{Agent: agent},
			engine.ResumeInbox{All: true}, engine.ResumeInbox{All: true},
			engine.LimitInbox{Agent: agent, Limit: new(random.IntN(3))}, engine.LimitInbox{ConcurrencyKey: "x", Limit: new(random.IntN(3))})
	case n < 15:
		schedule := engine.CreateSchedule{Name: "s", Cron: "*/4 * * * * *", To: agent, Description: "d"}
		return pickOf[engine.Command](random, schedule, schedule, schedule, engine.DeleteSchedule{Name: "s"}, engine.Expire{})
	case n < 16:
		return pickOf[engine.Command](random, engine.MoveTask{ID: family, State: "canceled"}, engine.RetryTask{ID: id})
	case n < 18:
		return engine.CancelTasks{Selection: many}
	}
	return engine.RetryTasks{Selection: many}
}

// selectionOf returns the selection of a command for many tasks, and else nil.
func selectionOf(command engine.Command) *engine.Selection {
	switch c := command.(type) {
	case engine.CancelTasks:
		return &c.Selection
	case engine.RetryTasks:
		return &c.Selection
	}
	return nil
}

// steer gives a few commands in one call, among them those whose outcome is in doubt. It returns
// the highest seq in their replies. Now and then it checks the queues instead.
func (s *scenario) steer(e *engine.Engine) (uint64, error) {
	st := s.steering
	if s.random.IntN(8) == 0 {
		return 0, s.checkCounts(e)
	}
	s.now = s.now.Add(time.Duration(s.random.IntN(3)) * 400 * time.Millisecond)
	var orders []*order
	for range 1 + s.random.IntN(3) {
		if len(st.doubts) > 0 && s.random.IntN(2) == 0 {
			orders, st.doubts = append(orders, st.doubts[0]), st.doubts[1:]
			continue
		}
		key := fmt.Sprint("o", len(st.orders))
		o := &order{Request: engine.Request{Key: key, Actor: key, Command: s.steeringCommand(key)}, after: st.newest}
		orders, st.orders = append(orders, o), append(st.orders, o)
		if selectionOf(o.Command) != nil && s.random.IntN(2) == 0 {
			// A write that is cut short most often ends inside the selection if that is all it holds.
			before, err := s.give(e, orders[:len(orders)-1])
			st.cutWrite = true
			newest, failure := s.give(e, []*order{o})
			st.cutWrite = false
			return max(before, newest), errors.Join(err, failure)
		}
	}
	return s.give(e, orders)
}

// give sends some orders, and notes their outcomes.
func (s *scenario) give(e *engine.Engine, orders []*order) (newest uint64, failure error) {
	st := s.steering
	var requests []engine.Request
	for _, o := range orders {
		requests = append(requests, o.Request)
	}
	for i, result := range e.DoEach(context.Background(), requests) {
		o := orders[i]
		if result.Err == nil {
			o.reply, o.mayExist, newest = &result.Reply, true, max(newest, result.Reply.Seq)
			st.noteReply(o)
		} else if exit := engine.AsError(result.Err).Code.Exit(); exit != engine.NotReady.Exit() && exit != engine.NotFound.Exit() {
			o.mayExist, st.doubts = true, append(st.doubts, o)
			if failure == nil || !injected(result.Err) && !s.blocked(result.Err) {
				failure = result.Err
			}
		}
	}
	st.newest = max(st.newest, newest)
	return newest, failure
}

func (st *steering) noteReply(o *order) {
	switch o.Command.(type) {
	case engine.Batch:
		st.families = append(st.families, o.Key)
	case engine.ClaimTask:
		st.claims = append(st.claims, o.reply.Claim.ID)
	}
}

// checkCounts requires that an engine's queues agree with its tasks, whatever writes have failed in it.
func (s *scenario) checkCounts(e *engine.Engine) error {
	ctx, now := context.Background(), s.now
	status, err := e.Status(ctx)
	if err != nil {
		return err
	}
	page, err := e.Tasks(ctx, engine.TaskListQuery{Pending: true, Explain: true, Limit: 1000})
	if err != nil {
		return err
	}
	after, err := e.Status(ctx)
	if err != nil || after.Head != status.Head || !s.now.Equal(now) { // Another has had a turn.
		return err
	}
	got, want := map[string]int{}, map[string]int{}
	for _, in := range status.Inboxes {
		for standing, count := range map[projection.Standing]int{
			projection.Ready: in.Ready, projection.Held: in.Held, projection.Scheduled: in.Scheduled, projection.BackingOff: in.BackingOff, projection.Blocked: in.Blocked,
		} {
			got[in.Agent+" "+string(standing)] = count
		}
	}
	maps.DeleteFunc(got, func(_ string, count int) bool { return count == 0 })
	for _, t := range page.Tasks {
		if slices.Contains(dueStandings, t.ListedStanding) {
			t.ListedStanding = projection.Ready
		} else if slices.Contains(blockedStandings, t.ListedStanding) {
			t.ListedStanding = projection.Blocked
		}
		want[t.To+" "+string(t.ListedStanding)]++
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the status counts %v, and the tasks are %v", got, want)
	}
	s.steering.reached["counts compared"]++
	return nil
}

// judgeSteering repeats the orders that are in doubt, and holds the log to the rules and to all replies.
func (s *scenario) judgeSteering(e *engine.Engine) error {
	st := s.steering
	if st == nil {
		return nil
	}
	if _, err := s.give(e, st.doubts); err != nil {
		return err
	}
	history, err := readSteeredLog(e.Log(), st.reached)
	if err != nil {
		return err
	}
	for _, o := range st.orders {
		if err := errors.Join(history.checkOrder(o), history.checkRepeat(e, o)); err != nil {
			return fmt.Errorf("%s, %T%+v: %w", o.Key, o.Command, o.Command, err)
		}
	}
	return errors.Join(s.checkCounts(e), verify(s, dir))
}

// addReached adds the cases of a run to those of others. st may be nil.
func (st *steering) addReached(all map[string]int) {
	if st == nil {
		return
	}
	for name, count := range st.reached {
		all[name] += count
	}
}

// steeringCases are what the runs of a simulation must reach between them.
var steeringCases = []string{
	"counts compared", "a claim", "a claim after a pause", "a claim after a delay", "a claim that reaches a limit", "a tick", "an update",
	"a descendant canceled",
}

// rareSteeringCase needs a crash between two batches of one command.
const rareSteeringCase = "a selection finished by its repeat"

func TestUnderRandomSchedulesSteeringKeepsItsPromises(t *testing.T) {
	t.Parallel()
	reached, runs := map[string]int{}, max(1, *schedules/8)
	for seed := *firstSeed; seed < *firstSeed+runs; seed++ {
		s := newSteeringScenario(seed, interleavedFaults(seed))
		if err := s.run(); err != nil {
			t.Fatalf("-seed %d -schedules 1: %v", seed, err)
		}
		s.steering.addReached(reached)
	}
	requireReached(t, reached, append([]string{rareSteeringCase, "an await", "a child retried below a canceled task"}, steeringCases...), runs >= 25)
}
