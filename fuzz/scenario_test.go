package fuzz

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"syscall"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/base/vfs"
	"github.com/taskjournal/taskjournal/internal/rig"
	"github.com/taskjournal/taskjournal/internal/testkit/simdisk"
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
	steps   int

	created    bool
	staleAfter time.Duration // always or never, since a run must not depend on the clock

	now   time.Time
	fleet *fleet // if runners take part

	campaign *campaign // if missions do
	secrets  *secrets  // if some text is erased
	steering *steering // if the fleet is steered

	preemptOdds int // one call in so many is preempted; 0 for none
	preemptions int // under way
	running     [3]bool
	violation   error
	asked       []engine.Request  // each creates a pair of tasks, atomically
	acked       map[string]uint64 // by key
	// untold has the keys in acked whose process had ended before it could reply. They are
	// durable, but head may not cover them, and so a query need not see them yet.
	untold map[string]bool
	shown  journal.Position // the furthest that any reader has been shown
	// After a failed sync, a reader may be shown what a power loss then takes.
	syncFailed bool

	witnessed   uint64 // what head must have reached
	headFaults  int
	headRefused bool // the disk has failed a write to head
}

type handle struct {
	*engine.Engine
	process *simdisk.Process
}

// newScenario takes the fate of the nth operation that changes the disk.
func newScenario(seed uint64, fault func(n int, op simdisk.Op) simdisk.Fate) *scenario {
	s := &scenario{disk: simdisk.New(seed), random: rand.New(rand.NewPCG(seed, 2)), salts: rand.NewChaCha8([32]byte{}), acked: map[string]uint64{}}
	s.staleAfter = []time.Duration{-1, time.Hour}[seed%2]
	s.preemptOdds = []int{0, 200, 50}[seed%3]
	s.now, s.steps = time.Unix(1e9, 0), steps
	n := 0
	s.disk.Fault = func(op simdisk.Op) simdisk.Fate {
		n++
		fate := fault(n, op)
		s.syncFailed = s.syncFailed || fate == simdisk.Fail && op.Kind == "sync" && strings.HasSuffix(op.Path, ".jsonl")
		s.headRefused = s.headRefused || fate == simdisk.Fail && raisesHead(op)
		if fate == simdisk.PowerLoss || (fate == simdisk.Fail || fate == simdisk.Kill) && raisesHead(op) {
			s.witnessed, s.headFaults = 0, s.headFaults+1
		}
		return fate
	}
	return s
}

// raisesHead reports whether head stays behind if op fails. It passes an upgrade only once meta.json has the level.
func raisesHead(op simdisk.Op) bool {
	return op.Path == dir+"/head" || strings.Contains(op.Path, "meta.json") || op.Kind == "syncdir" && op.Path == dir
}

// options make a few dozen records reserve, roll, seal, snapshot and merge.
func (s *scenario) options(p *simdisk.Process) engine.Options {
	return engine.Options{
		Warn:  s.warned,
		Actor: "sim", Rand: s.salts, Clock: func() time.Time { return s.now },
		Rig: &rig.Rig{
			FS: p, Inline: true, SegmentBytes: 6000, FrameBytes: 2500, ReserveBytes: 1500, StaleAfter: s.staleAfter,
			SnapshotEvery: 8, SnapshotAtClose: 3, MaxTail: 32, SmallLayerBytes: 700, CachedEntries: 8, SelectionBytes: 600, SpillEntries: 12,
		},
	}
}

// injected reports whether an error is one that a fault explains. Corruption,
// above all, never is: recovery must need no person.
func injected(err error) bool {
	return errors.Is(err, simdisk.ErrEnded) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EIO)
}

// blocked reports whether an error comes from a lock that a preempted process holds.
func (s *scenario) blocked(err error) bool {
	return s.preemptions > 0 && (errors.Is(err, journal.ErrLockTimeout) || errors.Is(err, vfs.ErrBusy))
}

// warned holds warnings to the same standard: no snapshot is ever damaged, and no seal goes wrong.
func (s *scenario) warned(err error) {
	if !injected(err) && !s.blocked(err) && !strings.HasPrefix(err.Error(), "a write that did not finish") && s.violation == nil {
		s.violation = fmt.Errorf("a warning: %w", err)
	}
}

// checkHead requires that head has reached all that was acknowledged, unless
// the disk has refused or lost a write to it since.
func (s *scenario) checkHead() error {
	defer func(preempt func()) { s.disk.Preempt = preempt }(s.disk.Preempt)
	s.disk.Preempt = nil
	if seq := headSeq(s.disk.Start(), dir); seq < s.witnessed {
		return fmt.Errorf("seq %d was acknowledged, and head says %d", s.witnessed, seq)
	}
	return nil
}

func headSeq(fsys vfs.FS, dir string) (seq uint64) {
	text, _ := vfs.ReadFile(fsys, dir+"/head", 512)
	_, _ = fmt.Sscanf(string(text), "%s %d", new(string), &seq)
	return seq
}

func (s *scenario) open(p *simdisk.Process) (*engine.Engine, error) {
	created := s.created
	e, err := engine.Open(context.Background(), dir, s.options(p))
	if errors.Is(err, engine.NoJournal) && !created {
		opts := s.options(p)
		log, err := journal.Create(context.Background(), dir, "019b54f2-6d00-7000-8000-000000000001", journal.Options{Clock: opts.Clock, Rig: opts.Rig})
		if errors.Is(err, journal.ErrExists) {
			return s.open(p)
		} else if err != nil {
			return nil, err
		}
		if s.created = true; s.fleet != nil || s.campaign != nil || s.secrets != nil { // Only Open gives a place for blobs.
			_ = log.Close()
			return s.open(p)
		}
		return engine.New(context.Background(), journal.Store{Log: log, Cache: dir}, opts)
	}
	return e, err
}

// run plays some steps, then cuts the power and judges what is left.
func (s *scenario) run() error {
	s.disk.Preempt = s.preempt
	i := 0
	for step := range s.steps {
		if s.random.IntN(5) == 0 { // A process keeps its turn long enough to get busy.
			i = s.random.IntN(len(s.handles))
		}
		if s.turn(i); s.violation != nil {
			return fmt.Errorf("step %d: %w", step, s.violation)
		}
	}
	s.disk.PowerLoss()
	s.disk.Fault, s.disk.Preempt = nil, nil
	return cmp.Or(s.checkErased(), s.judge(), s.violation)
}

// preempt now and then lets another process take a whole step between two
// system calls of the one that is running.
func (s *scenario) preempt() {
	if s.preemptOdds == 0 || len(s.asked) > 2*steps || s.random.IntN(s.preemptOdds) > 0 {
		return
	}
	if i := s.random.IntN(len(s.handles)); !s.running[i] {
		s.preemptions++
		s.turn(i)
		s.preemptions--
	}
}

func (s *scenario) turn(i int) {
	s.running[i] = true
	defer func() { s.running[i] = false }()
	err := s.step(i)
	if err != nil && !injected(err) && !s.blocked(err) {
		s.violation = cmp.Or(s.violation, err)
	}
	s.violation = cmp.Or(s.violation, s.checkHead())
	if h := s.handles[i]; h != nil && (h.process.Ended() || errors.Is(err, engine.OutcomeUnknown) || s.random.IntN(25) == 0) {
		_ = h.Close()
		s.handles[i] = nil
	}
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
	if s.steering != nil && s.random.IntN(8) > 0 {
		_, err := s.steer(h.Engine)
		return err
	}
	if s.random.IntN(5) == 0 {
		return s.read(h.Engine)
	}
	if s.fleet != nil && s.random.IntN(3) > 0 {
		return s.work(h.Engine)
	}
	if s.secrets != nil && s.random.IntN(2) == 0 {
		return s.confide(h.Engine)
	}
	if s.campaign != nil && s.random.IntN(8) > 0 {
		return s.drive(h.Engine)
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
			c := engine.CreateTask{ID: id, To: "agent", Description: strings.Repeat("x", 1+s.random.IntN(300))}
			if s.fleet != nil {
				c.Attempts = 2
			}
			return c
		}
		s.asked = append(s.asked, engine.Request{Key: key, Command: engine.Batch{Commands: []engine.Command{task(key + "a"), task(key + "b")}}})
	}
	return s.asked[len(s.asked)-1]
}

func (s *scenario) write(e *engine.Engine, requests []engine.Request) (failure error) {
	before, headFaults := maps.Clone(s.acked), s.headFaults
	for i, result := range e.DoEach(context.Background(), requests) {
		key := requests[i].Key
		if result.Err != nil {
			if failure = result.Err; !injected(failure) && !s.blocked(failure) {
				return failure
			}
			continue
		}
		if seq, ok := s.acked[key]; ok && seq != result.Reply.Seq || before[key] != 0 && !result.Reply.Deduplicated {
			return fmt.Errorf("%s was acknowledged at seq %d, and its retry gives %+v", key, seq, result.Reply)
		}
		if s.acked[key] = result.Reply.Seq; s.headFaults == headFaults && !result.Reply.Deduplicated {
			s.witnessed = max(s.witnessed, result.Reply.Seq)
		}
	}
	return failure
}

var errMissed = errors.New("a query misses an acknowledged command")

// read requires that a query sees all that was acknowledged, and no half batch.
func (s *scenario) read(e *engine.Engine) error {
	ctx, acked := context.Background(), maps.Clone(s.acked)
	maps.DeleteFunc(acked, func(key string, _ uint64) bool { return s.untold[key] })
	page, err := e.Tasks(ctx, engine.TaskListQuery{Limit: 1000})
	if err != nil {
		return err
	}
	seqs := map[string]uint64{}
	for _, t := range page.Tasks {
		seqs[t.ID] = t.FirstSeq
	}
	for _, req := range s.asked {
		a, b := seqs[req.Key+"a"], seqs[req.Key+"b"]
		if seq, ok := acked[req.Key]; ok && a == 0 && b == 0 {
			return fmt.Errorf("%w: %s, at seq %d", errMissed, req.Key, seq)
		} else if ok && b != seq || (a == 0) != (b == 0) {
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
	read, sound := func() error { return s.read(e) }, func() error { return verify(s, dir) }
	s.request()
	for _, check := range []func() error{read, sound, func() error { return s.write(e, s.asked) }, read, sound, func() error {
		return errors.Join(s.checkQuarantine(e), s.judgeFleet(e), s.judgeMissions(e), s.judgeErasures(e), s.judgeSteering(e))
	}} {
		if err := check(); err != nil {
			return fmt.Errorf("after the last power loss: %w", err)
		}
	}
	return nil
}

func verify(s *scenario, dir string) error {
	report, err := engine.Verify(context.Background(), dir, s.options(s.disk.Start()), nil)
	if err == nil && !report.OK {
		err = fmt.Errorf("verify: %+v", report.Problems)
	}
	return err
}

// repairRecord is the data of journal.repaired.
type repairRecord struct {
	File     string `json:"file"`
	Bytes    int    `json:"bytes"`
	LostFrom uint64 `json:"lost_from"`
	LostTo   uint64 `json:"lost_to"`
}

func repairRecords(log journal.Log) (repairs []repairRecord, err error) {
	head, err := log.Head(context.Background())
	if err != nil {
		return nil, err
	}
	err = log.Scan(context.Background(), journal.Position{}, head.Seq, func(r *journal.Record) error {
		if r.Type != journal.TypeRepaired {
			return nil
		}
		repairs = append(repairs, repairRecord{})
		return json.Unmarshal(r.Data, &repairs[len(repairs)-1])
	})
	return repairs, err
}

// checkQuarantine requires that what a record says was saved is there, whole.
func (s *scenario) checkQuarantine(e *engine.Engine) error {
	if s.secrets != nil { // Erasures rewrite those files.
		return nil
	}
	repairs, err := repairRecords(e.Log())
	for _, r := range repairs {
		text, err := vfs.ReadFile(s.disk.Start(), dir+"/"+r.File, 1<<20)
		if err != nil || len(text) != r.Bytes || !strings.Contains(r.File, fmt.Sprintf("%.8x", sha256.Sum256(text))) {
			return fmt.Errorf("%+v is recorded, and the file has %d other bytes: %w", r, len(text), err)
		}
	}
	return err
}
