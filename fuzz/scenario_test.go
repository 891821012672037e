package fuzz

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/rig"
	"github.com/taskjournal/taskjournal/internal/vfs/simdisk"
	"github.com/taskjournal/taskjournal/journal"
)

const (
	dir   = "/data/journal"
	steps = 30
)

// scenario is several processes that take turns at one journal on a simulated
// disk. Its seed decides everything, so a seed reproduces a run.
type scenario struct {
	disk    *simdisk.Disk
	random  *rand.Rand
	salts   *rand.ChaCha8
	handles [3]*handle

	created bool
	asked   []engine.Request  // each creates a pair of tasks, atomically
	acked   map[string]uint64 // by key
	shown   journal.Position  // the furthest that any reader has been shown
	// After a failed sync, a reader may be shown what a power loss then takes.
	syncFailed bool
}

type handle struct {
	*engine.Engine
	process *simdisk.Process
}

// newScenario takes the fate of the nth operation that changes the disk.
func newScenario(seed uint64, fault func(n int, op simdisk.Op) simdisk.Fate) *scenario {
	s := &scenario{disk: simdisk.New(seed), random: rand.New(rand.NewPCG(seed, 2)), salts: rand.NewChaCha8([32]byte{}), acked: map[string]uint64{}}
	n := 0
	s.disk.Fault = func(op simdisk.Op) simdisk.Fate {
		n++
		fate := fault(n, op)
		s.syncFailed = s.syncFailed || fate == simdisk.Fail && op.Kind == "sync" && strings.HasSuffix(op.Path, ".jsonl")
		return fate
	}
	return s
}

// options make a few dozen records reserve, roll, seal, snapshot and merge.
func (s *scenario) options(p *simdisk.Process) engine.Options {
	return engine.Options{
		Actor: "sim", Rand: s.salts, Clock: func() time.Time { return time.Unix(1e9, 0) },
		Rig: &rig.Rig{
			FS: p, Inline: true, SegmentBytes: 6000, FrameBytes: 2500, ReserveBytes: 1500,
			SnapshotEvery: 8, SnapshotAtClose: 3, MaxTail: 32, SmallLayerBytes: 700, CachedEntries: 8,
		},
	}
}

// injected reports whether an error is one that a fault explains. Corruption,
// above all, never is: recovery must need no person.
func injected(err error) bool {
	return errors.Is(err, simdisk.ErrEnded) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EIO)
}

func (s *scenario) open(p *simdisk.Process) (*engine.Engine, error) {
	e, err := engine.Open(context.Background(), dir, s.options(p))
	if errors.Is(err, engine.NoJournal) && !s.created {
		opts := s.options(p)
		log, err := journal.Create(context.Background(), dir, "019b54f2-6d00-7000-8000-000000000001", journal.Options{Clock: opts.Clock, Rig: opts.Rig})
		if err != nil {
			return nil, err
		}
		s.created = true
		return engine.New(context.Background(), log, dir+"/snapshots", opts)
	}
	return e, err
}

// run plays some steps, then cuts the power and judges what is left.
func (s *scenario) run() error {
	i := 0
	for step := range steps {
		if s.random.IntN(5) == 0 { // A process keeps its turn long enough to get busy.
			i = s.random.IntN(len(s.handles))
		}
		err := s.step(i)
		if err != nil && !injected(err) {
			return fmt.Errorf("step %d: %w", step, err)
		}
		if h := s.handles[i]; h != nil && (h.process.Ended() || errors.Is(err, engine.OutcomeUnknown) || s.random.IntN(25) == 0) {
			_ = h.Close()
			s.handles[i] = nil
		}
	}
	s.disk.PowerLoss()
	s.disk.Fault = nil
	return s.judge()
}

func (s *scenario) step(i int) error {
	if h := s.handles[i]; h == nil || h.process.Ended() {
		p := s.disk.Start()
		e, err := s.open(p)
		if s.handles[i] = nil; err != nil {
			return err
		}
		s.handles[i] = &handle{e, p}
	}
	h := s.handles[i]
	if s.random.IntN(5) == 0 {
		return s.read(h.Engine)
	}
	var requests []engine.Request
	for range 1 + s.random.IntN(4)/3 {
		requests = append(requests, s.request())
	}
	return s.write(h.Engine, requests)
}

// request returns a new request, or now and then a retry of the last.
func (s *scenario) request() engine.Request {
	if len(s.asked) == 0 || s.random.IntN(5) > 0 {
		key := fmt.Sprint("k", len(s.asked))
		task := func(id string) engine.Command {
			return engine.CreateTask{ID: id, To: "agent", Description: strings.Repeat("x", 1+s.random.IntN(300))}
		}
		s.asked = append(s.asked, engine.Request{Key: key, Command: engine.Batch{Commands: []engine.Command{task(key + "a"), task(key + "b")}}})
	}
	return s.asked[len(s.asked)-1]
}

func (s *scenario) write(e *engine.Engine, requests []engine.Request) (failure error) {
	for i, result := range e.DoEach(context.Background(), requests) {
		key := requests[i].Key
		if result.Err != nil {
			if failure = result.Err; !injected(failure) {
				return failure
			}
			continue
		}
		if seq, ok := s.acked[key]; ok && (seq != result.Reply.Seq || !result.Reply.Deduplicated) {
			return fmt.Errorf("%s was acknowledged at seq %d, and its retry gives %+v", key, seq, result.Reply)
		}
		s.acked[key] = result.Reply.Seq
	}
	return failure
}

// read requires that a query sees all that was acknowledged, and no half batch.
func (s *scenario) read(e *engine.Engine) error {
	ctx := context.Background()
	page, err := e.Tasks(ctx, engine.ListQuery{Limit: 1000})
	if err != nil {
		return err
	}
	seqs := map[string]uint64{}
	for _, t := range page.Tasks {
		seqs[t.ID] = t.FirstSeq
	}
	for _, req := range s.asked {
		a, b := seqs[req.Key+"a"], seqs[req.Key+"b"]
		if seq, ok := s.acked[req.Key]; ok && b != seq || (a == 0) != (b == 0) {
			return fmt.Errorf("%s was acknowledged at seq %d, and its tasks are at %d and %d", req.Key, seq, a, b)
		}
	}
	if err := (journal.Cursor{Position: s.shown}).Check(ctx, e.Log()); err != nil {
		return fmt.Errorf("a reader was shown seq %d: %w", s.shown.Seq, err)
	}
	head, err := e.Log().Head(ctx)
	if err == nil && !s.syncFailed && head.Seq > s.shown.Seq {
		s.shown = head
	}
	return err
}

// judge reads, retries every request, and verifies: every snapshot must be
// whole and equal a replay.
func (s *scenario) judge() error {
	p := s.disk.Start()
	e, err := s.open(p)
	if err != nil {
		return err
	}
	defer e.Close()
	verify := func() error {
		report, err := engine.Verify(context.Background(), dir, s.options(p), nil)
		if err == nil && !report.OK {
			err = fmt.Errorf("verify: %+v", report.Problems)
		}
		return err
	}
	s.request()
	for _, check := range []func() error{
		func() error { return s.read(e) }, verify, func() error { return s.write(e, s.asked) }, func() error { return s.read(e) }, verify,
	} {
		if err := check(); err != nil {
			return fmt.Errorf("after the last power loss: %w", err)
		}
	}
	return nil
}
