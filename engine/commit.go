package engine

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

const (
	// A group takes no more commands once it is this large, which bounds how
	// long the write lock is held.
	maxGroupBytes = 4 << 20
	// After this long without a commit, other processes' records are folded
	// before taking the lock, so that they do not wait while we catch up.
	staleAfter = 20 * time.Millisecond
)

// job is one caller's items, in order.
type job struct {
	items []item
	done  int       // how many have an outcome
	wake  chan bool // true: lead; false: all are done
}

var jobs = sync.Pool{New: func() any { return &job{wake: make(chan bool, 1)} }}

func newJob() *job {
	j, _ := jobs.Get().(*job)
	return j
}

func (j *job) free() {
	if clear(j.items); len(j.items) > 1 {
		j.items = nil
	}
	j.items, j.done = j.items[:0], 0
	jobs.Put(j)
}

func (j *job) finished() bool { return j.done == len(j.items) }

// fail gives every item from the ith on the same error.
func (j *job) fail(i int, err error) {
	for ; i < len(j.items); i++ {
		j.items[i].err = err
	}
	j.done = len(j.items)
}

// committer groups the commands of this process. There is no goroutine of its
// own: one caller at a time leads, commits for all who wait, and hands the lead
// on. A lone caller so pays for no switch of goroutine.
type committer struct {
	engine *Engine

	mu      sync.Mutex
	queue   []*job
	leading bool
	closed  bool
	idle    sync.Cond

	// The leader's.
	taken    []*job
	group    journal.Group
	batch    batch
	crowd    int // callers at the end of the last commit
	lastTurn time.Time
}

// submit returns when every item has an outcome.
func (c *committer) submit(ctx context.Context, j *job) {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		j.fail(0, journal.ErrClosed)
		return
	}
	c.queue = append(c.queue, j)
	lead := !c.leading
	c.leading = true
	c.mu.Unlock()
	if lead || c.await(ctx, j) {
		c.lead(ctx, j)
	}
}

// await reports whether the caller is to lead.
func (c *committer) await(ctx context.Context, j *job) bool {
	if ctx.Done() == nil {
		return <-j.wake
	}
	select {
	case lead := <-j.wake:
		return lead
	case <-ctx.Done():
	}
	// The lead is handed over under mu, so it cannot arrive after we have left.
	c.mu.Lock()
	i := slices.Index(c.queue, j)
	leave := i >= 0 && len(j.wake) == 0
	if leave {
		c.queue = slices.Delete(c.queue, i, i+1)
		j.fail(j.done, ctx.Err())
	}
	c.mu.Unlock()
	return !leave && <-j.wake
}

// lead commits groups until the leader's own job, the first in the queue, is done.
func (c *committer) lead(ctx context.Context, own *job) {
	for !own.finished() {
		c.engine.upkeep.throttle(ctx)
		c.gather()
		c.turn(ctx)
		c.engine.upkeep.poke()
		c.release(own)
	}
}

// gather lets the callers of the last commit come back. Without it they split
// into two crowds that take turns, and each sync serves half as many.
func (c *committer) gather() {
	for last, patience := 0, 2; c.crowd > 1 && patience > 0; runtime.Gosched() {
		c.mu.Lock()
		waiting := len(c.queue)
		c.mu.Unlock()
		if waiting >= c.crowd {
			return
		}
		if waiting == last {
			patience--
		}
		last = waiting
	}
}

// take moves up to n jobs from the queue into this turn.
func (c *committer) take(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n = min(n, len(c.queue))
	c.taken = append(c.taken[:0], c.queue[:n]...)
	c.queue = slices.Delete(c.queue, 0, n)
}

// release answers the jobs that are done, and passes the lead on if own is.
func (c *committer) release(own *job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.crowd = len(c.taken) + len(c.queue)
	done := 0
	for ; done < len(c.taken) && c.taken[done].finished(); done++ {
		if j := c.taken[done]; j != own {
			j.wake <- false
		}
	}
	c.queue = slices.Insert(c.queue, 0, c.taken[done:]...)
	clear(c.taken)
	switch {
	case !own.finished():
	case len(c.queue) > 0:
		c.queue[0].wake <- true
	default:
		c.leading = false
		c.idle.Broadcast()
	}
}

// drain refuses new jobs and waits for the rest.
func (c *committer) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.closed = true; c.leading; {
		c.idle.Wait()
	}
}

// turn takes the journal's lock once, and commits one group.
func (c *committer) turn(ctx context.Context) {
	c.mu.Lock()
	waiting := len(c.queue)
	c.mu.Unlock()
	logTx, err := c.begin(ctx)
	if err != nil {
		if ctx.Err() != nil {
			waiting = 1 // The leader's context is not the others'.
		}
		c.take(waiting)
		c.failAll(err)
		return
	}
	c.take(maxGroupJobs)
	ctx = context.WithoutCancel(ctx)
	// The log holds all that a damaged snapshot did, so the turn is taken again
	// without it. That may be a long replay, and others may write meanwhile.
	for try := 1; ; try++ {
		if err = c.commit(ctx, logTx); !projection.Damaged(err) || try == maxTurns {
			break
		}
		if err = c.engine.state.Reload(ctx); err != nil {
			break
		}
		if logTx, err = c.engine.log.Begin(ctx); err != nil {
			break
		}
	}
	if err != nil {
		c.failAll(err)
	}
	c.lastTurn = time.Now()
}

const (
	maxGroupJobs = 4096
	maxTurns     = 4
)

func (c *committer) begin(ctx context.Context) (journal.Tx, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if time.Since(c.lastTurn) > staleAfter {
		if err := c.engine.state.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	return c.engine.log.Begin(ctx)
}

func (c *committer) failAll(err error) {
	for _, j := range c.taken {
		j.fail(j.done, err)
	}
}

// commit runs the taken jobs against the end of the log, and writes what they
// emit. If it returns an error, nothing was written and no item has an outcome.
func (c *committer) commit(ctx context.Context, logTx journal.Tx) error {
	defer logTx.Abort()
	tx := c.engine.state.Begin()
	ran, err := c.build(ctx, logTx, tx)
	if err != nil {
		tx.Drop()
		return err
	}
	durable, err := logTx.Commit(&c.group)
	if durable == tx.Position() {
		tx.Publish()
	} else {
		tx.Drop() // What did get written is read back from the log.
	}
	if durable.Seq > c.group.Start().Seq {
		c.engine.upkeep.wrote.Store(true)
	}
	for _, j := range c.taken {
		// Items rest on ever later seqs, so the first that fails this test is
		// followed by none that pass.
		for ; ran > 0 && !j.finished(); ran-- {
			if j.items[j.done].restsOn > durable.Seq {
				ran = 0
				break
			}
			j.done++
		}
		if err != nil {
			j.fail(j.done, err)
		}
	}
	return nil
}

// build fills the group, and returns how many items it has run.
func (c *committer) build(ctx context.Context, logTx journal.Tx, tx *projection.Tx) (ran int, err error) {
	err = tx.Replay(func(after journal.Position, visit func(*journal.Record) error) error {
		return logTx.Scan(ctx, after, visit)
	})
	if err != nil {
		return 0, err
	}
	c.group.Reset(logTx.End())
	c.batch.start(c.engine, tx, &c.group, logTx.Now())
	for _, j := range c.taken {
		for i := j.done; i < len(j.items); i++ {
			if len(c.group.Bytes()) >= maxGroupBytes {
				return ran, nil
			}
			it := &j.items[i]
			it.reply, it.err = c.batch.run(it)
			if projection.Damaged(it.err) || errors.Is(it.err, journal.ErrClosed) {
				return 0, it.err
			}
			it.restsOn = tx.Position().Seq
			ran++
		}
	}
	return ran, nil
}
