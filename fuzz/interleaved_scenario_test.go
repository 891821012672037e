package fuzz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/rig"
	"github.com/taskjournal/taskjournal/internal/testkit/sched"
	"github.com/taskjournal/taskjournal/internal/testkit/simdisk"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// longestThought bounds a goroutine's pause between two calls.
const longestThought = 4 * time.Millisecond

// interleaving is a scenario whose engines each serve many goroutines, and seal,
// snapshot and merge in the background. It needs the program that buildRewritten makes.
//
// Only one goroutine runs at a time, so its fields need no lock. But any call
// to an engine lets the others run, and change them.
type interleaving struct {
	*scenario
	// These differ by seed.
	engines, writers, groupBytes int
	cancelOdds                   int // one call in so many has its context canceled

	calls int
	// mayExist has the keys of requests that were acknowledged, or whose outcome is unknown.
	mayExist map[string]bool
	synced   logContent // what a power loss was last seen to keep
}

// logContent is what has been read of the log.
type logContent struct {
	end   journal.Position
	tasks map[string]bool
}

func newInterleaving(seed uint64, fault func(int, simdisk.Op) simdisk.Fate) *interleaving {
	base := newScenario
	if seed%5 == 4 {
		base = newSteeringScenario
	}
	s := &interleaving{scenario: base(seed, fault), mayExist: map[string]bool{}, synced: logContent{tasks: map[string]bool{}}}
	s.untold = map[string]bool{}
	s.engines = 1 + s.random.IntN(3)
	s.writers = 2 + s.random.IntN(7)
	s.groupBytes = []int{0, 1500}[s.random.IntN(2)]
	s.cancelOdds = []int{2, 8, 32}[s.random.IntN(3)]
	s.staleAfter = []time.Duration{-1, time.Millisecond, time.Hour}[s.random.IntN(3)]
	return s
}

// run plays the engines until the calls are made, then cuts the power and judges what is left.
func (s *interleaving) run(seed uint64) error {
	err := sched.Run(seed, func() {
		s.create()
		var engines sched.WaitGroup
		for range s.engines {
			engines.Go(func() {
				for s.goesOn() {
					s.serve()
				}
			})
		}
		engines.Wait()
		s.disk.PowerLoss()
		s.disk.Fault, s.untold = nil, nil // No commit is under way now, so every query must see them.
		if s.violation == nil {
			s.report(s.checkRefused())
			s.report(s.judge())
		}
	})
	return cmp.Or(s.violation, err)
}

func (s *interleaving) goesOn() bool { return s.calls < *interleavedCalls && s.violation == nil }

// report keeps the first violation.
func (s *interleaving) report(err error) {
	if s.violation == nil && err != nil {
		s.violation = fmt.Errorf("goroutine %d: %w", sched.ID(), err)
	}
}

// create makes the journal with no fault, since the other scenarios try those.
func (s *interleaving) create() {
	fault := s.disk.Fault
	s.disk.Fault = nil
	e, err := s.open(s.disk.Start())
	if err == nil {
		err = e.Close()
	}
	s.report(err)
	s.disk.Fault = fault
}

// session is the life of one engine, from Open to Close.
type session struct {
	*interleaving
	engine  *engine.Engine
	process *simdisk.Process
	broken  bool // a sync has failed, which is final for an engine
	closing bool
}

// serve opens an engine in a new process, and uses it until that ends or a seeded number of calls are made.
func (s *interleaving) serve() {
	c := &session{interleaving: s, process: s.disk.StartScheduled()}
	opts := s.options(c.process)
	opts.Rig.Inline, opts.Rig.GroupBytes = false, s.groupBytes
	var err error
	c.engine, err = engine.Open(context.Background(), dir, opts)
	if err != nil {
		c.explain(err)
		return
	}
	ctx, stopFollowing := context.WithCancel(context.Background())
	var users sched.WaitGroup
	users.Go(func() { c.explain(c.follow(ctx)) })
	for range s.writers {
		users.Go(func() { c.repeat(c.write) })
	}
	for range s.random.IntN(3) {
		users.Go(func() { c.repeat(c.query) })
	}
	last := s.calls + 1 + s.random.IntN(2*(*interleavedCalls))
	sched.Await(func() bool { return s.calls >= last || !c.usable() })
	c.closing = true
	stopFollowing()
	if s.random.IntN(2) == 0 { // Otherwise Close meets calls that are under way.
		users.Wait()
	}
	c.explain(c.engine.Close())
	users.Wait()
}

func (c *session) usable() bool { return c.goesOn() && !c.closing && !c.broken && !c.process.Ended() }

// repeat makes one kind of call while the engine is usable. Most writers come
// straight back, as those do that the queue waits for.
func (c *session) repeat(call func() error) {
	for eager := c.random.IntN(3) > 0; c.usable(); {
		c.explain(call())
		if !eager {
			sched.Pause(longestThought)
		}
	}
}

// explain reports an error unless a fault, a canceled context or Close accounts for it.
func (c *session) explain(err error) {
	c.broken = c.broken || errors.Is(err, engine.OutcomeUnknown)
	closed := c.closing && errors.Is(err, journal.ErrClosed)
	// An engine whose own commit is under way learns of others' commits only from
	// head. So until that commit ends, it can miss one for which head was not raised.
	lagging := c.headRefused && c.engines > 1 && errors.Is(err, errMissed)
	if !injected(err) && !closed && !lagging && !errors.Is(err, context.Canceled) {
		c.report(err)
	}
}

// write sends a few requests in one call, and judges each answer the moment that it comes.
func (c *session) write() error {
	if c.steering != nil && c.random.IntN(4) > 0 {
		return c.steerSynced()
	}
	c.calls++
	if len(c.asked) > 0 && c.random.IntN(8) == 0 {
		return c.collide()
	}
	var requests []engine.Request
	for range 1 + c.random.IntN(4)/3*c.random.IntN(5) {
		requests = append(requests, c.request())
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	impatient := c.random.IntN(c.cancelOdds) == 0
	if impatient {
		sched.Go(func() {
			sched.Pause(longestThought)
			cancel()
		})
	}
	headFaults := c.headFaults
	results := c.engine.DoEach(ctx, requests)
	// A process that has ended has told nobody anything. What it held for durable must be so even then.
	alive := !c.process.Ended()
	var newest uint64
	for i, result := range results {
		key := requests[i].Key
		c.mayExist[key] = c.mayExist[key] || result.Err == nil || !alive || errors.Is(result.Err, engine.OutcomeUnknown)
		if errors.Is(result.Err, context.Canceled) && !impatient {
			c.report(fmt.Errorf("%s was canceled by another caller's context", key))
		}
		if result.Err != nil {
			c.explain(result.Err)
			continue
		}
		seq, before := c.acked[key]
		if before && seq != result.Reply.Seq {
			return fmt.Errorf("%s was acknowledged at seq %d, and its retry gives %+v", key, seq, result.Reply)
		}
		c.untold[key] = !alive && (!before || c.untold[key])
		c.acked[key], newest = result.Reply.Seq, max(newest, result.Reply.Seq)
		if alive && c.headFaults == headFaults && !result.Reply.Deduplicated {
			c.witnessed = max(c.witnessed, result.Reply.Seq)
		}
	}
	if err := c.checkHead(); err != nil {
		return err
	}
	return c.requireSynced("a reply", newest, "")
}

// steerSynced gives commands that steer the fleet, and requires that their replies rest on synced records.
func (c *session) steerSynced() error {
	c.calls += c.random.IntN(2) // A run needs more of these than of others to get anywhere.
	newest, err := c.steer(c.engine)
	c.explain(err)
	return c.requireSynced("a reply", newest, "")
}

// newestTask returns the id of the task whose creation is most likely to be under way.
func (c *session) newestTask() string {
	return fmt.Sprintf("k%db", max(0, len(c.asked)-1-c.random.IntN(c.writers)))
}

// collide sends a command that is refused either way, for a reason that tells whether a task exists.
func (c *session) collide() error {
	id := c.newestTask()
	_, err := c.engine.Do(context.Background(), engine.Request{Command: engine.Batch{Commands: []engine.Command{
		engine.CreateTask{ID: id, To: "agent", Description: "x"},
		engine.CreateTask{ID: "never", To: "agent", Description: "x", Needs: []string{"missing"}},
	}}})
	switch {
	case errors.Is(err, engine.TaskExists):
		return c.requireSynced("a refusal", 0, id)
	case errors.Is(err, engine.NotFound):
		return nil
	case err == nil:
		return errors.New("a task was created that needs a missing one")
	}
	return err
}

// query asks in one of the ways that the state can be read: briefly under its
// lock, at length on a frozen copy, or within a transaction.
func (c *session) query() error {
	defer sched.Pause(longestThought)
	ctx := context.Background()
	switch c.random.IntN(7) {
	case 0:
		return c.read(c.engine)
	case 1:
		page, err := c.engine.Tasks(ctx, engine.TaskListQuery{After: c.synced.end.Seq})
		if err != nil || len(page.Tasks) == 0 {
			return err
		}
		return c.requireShownSynced("a list", page.Tasks[len(page.Tasks)-1].FirstSeq)
	case 2:
		page, err := c.engine.Inbox(ctx, engine.InboxQuery{Agent: "agent", Limit: 1000})
		if err != nil || len(page.Tasks) == 0 {
			return err
		}
		return c.requireShownSynced("an inbox", page.Tasks[len(page.Tasks)-1].Task.FirstSeq)
	case 3, 4:
		// A list reads its tasks' text from the log, which syncs them. A count does not.
		status, err := c.engine.Status(ctx)
		records := uint64(1) // The journal's first, and one for each task.
		for _, count := range status.Tasks {
			records += uint64(count)
		}
		if err != nil {
			return err
		}
		return c.requireShownSynced("a count", records)
	}
	id := c.newestTask()
	key := strings.TrimSuffix(id, "b")
	seq, untold := c.acked[key], c.untold[key]
	task, err := c.engine.State(ctx, id)
	switch missing := errors.Is(err, engine.NotFound); {
	case missing && (seq == 0 || untold):
		return nil
	case missing:
		return fmt.Errorf("%w: %s, at seq %d", errMissed, id, seq)
	case err != nil:
		return err
	}
	return c.requireShownSynced("a task's state", task.FirstSeq)
}

// follow requires that a subscriber gets each record in order, and only once it is durable.
func (c *session) follow(ctx context.Context) error {
	var last uint64
	return c.engine.Subscribe(ctx, journal.Cursor{}, func(r *journal.Record, _ journal.Cursor) error {
		if r.Seq != last+1 {
			return fmt.Errorf("a subscriber got seq %d after seq %d", r.Seq, last)
		}
		last = r.Seq
		return c.requireShownSynced("a subscriber's record", r.Seq)
	})
}

// requireShownSynced is requireSynced for a reader, who may be shown what another process failed to sync.
func (s *interleaving) requireShownSynced(what string, seq uint64) error {
	if s.syncFailed {
		return nil
	}
	return s.requireSynced(what, seq, "")
}

// requireSynced requires that a power loss at this very moment would keep a seq
// and, if one is named, a task. So no schedule has to cut the power at the right time.
func (s *interleaving) requireSynced(what string, seq uint64, task string) error {
	kept := func() bool { return seq <= s.synced.end.Seq && (task == "" || s.synced.tasks[task]) }
	if kept() {
		return nil
	}
	var err error
	sched.Unpreempted(func() { err = s.synced.readOn(s.disk.Synced()) })
	if err != nil {
		return fmt.Errorf("a power loss just after %s: %w", what, err)
	}
	if !kept() {
		return fmt.Errorf("%s rests on %s, and the log is synced only through seq %d", what, cmp.Or(task, fmt.Sprint("seq ", seq)), s.synced.end.Seq)
	}
	return nil
}

// readOn brings c to the end of the log on a disk that nobody else uses. It
// fails if that log lacks what has been read before.
func (c *logContent) readOn(disk *simdisk.Disk) error {
	ctx := context.Background()
	log, err := journal.Open(dir, journal.Options{Rig: &rig.Rig{FS: disk.Start()}})
	if err != nil {
		return err
	}
	defer log.Close()
	head, err := log.Head(ctx)
	if err != nil {
		return err
	}
	return log.Scan(ctx, c.end, head.Seq, func(r *journal.Record) error {
		c.end = r.Position()
		c.tasks[strings.TrimPrefix(r.Stream, projection.TaskStreams)] = true
		return nil
	})
}

// checkRefused requires that a request whose every try ended in a plain error was not stored.
func (s *interleaving) checkRefused() error {
	err := s.synced.readOn(s.disk)
	for _, req := range s.asked {
		if s.synced.tasks[req.Key+"a"] && !s.mayExist[req.Key] {
			return fmt.Errorf("%s was refused, and is stored", req.Key)
		}
	}
	return err
}
