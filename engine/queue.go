package engine

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/taskjournal/taskjournal/journal"
)

// job is one caller's items, in order.
type job struct {
	items []item
	ran   int       // how many have been through a turn
	done  int       // how many of those have an outcome that is durable
	wake  chan bool // true: lead; false: all are done
	crew  []*job    // while it leads: the jobs of its turn, itself first

	failure error // that ended it

	single [1]item
	buf    [1024]byte
}

var jobs = sync.Pool{New: func() any { return &job{wake: make(chan bool, 1)} }}

func newJob() *job {
	j, _ := jobs.Get().(*job)
	return j
}

func (j *job) free() {
	j.items, j.ran, j.done, j.failure, j.single = nil, 0, 0, nil, [1]item{}
	jobs.Put(j)
}

func (j *job) finished() bool { return j.done == len(j.items) }

// fail gives the same error to every item that is not done.
func (j *job) fail(err error) {
	for ; j.done < len(j.items); j.done++ {
		j.items[j.done].err = err
	}
	j.ran, j.failure = j.done, err
}

// queue groups the commands of this process. It has no goroutine of its own:
// one caller at a time leads, commits for those who wait, and hands the lead
// on. A lone caller so pays for no switch of goroutine.
type queue struct {
	mu      sync.Mutex
	waiting []*job
	taken   int // jobs in a turn, or waiting for their sync
	leading bool
	closed  bool
	idle    sync.Cond

	crowd           int           // callers when the last sync ended
	perJob, perSync time.Duration // recent costs
}

// join reports whether the caller is to lead. If not, its job is finished.
func (q *queue) join(ctx context.Context, j *job) bool {
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		j.fail(journal.ErrClosed)
		return false
	}
	q.waiting = append(q.waiting, j)
	first := !q.leading
	q.leading = true
	q.mu.Unlock()
	return first || q.await(ctx, j)
}

func (q *queue) await(ctx context.Context, j *job) bool {
	if ctx.Done() == nil {
		return <-j.wake
	}
	select {
	case lead := <-j.wake:
		return lead
	case <-ctx.Done():
	}
	// The lead is handed over under mu, so it cannot arrive after we have left.
	q.mu.Lock()
	i := slices.Index(q.waiting, j)
	leave := i >= 0 && len(j.wake) == 0
	if leave {
		q.waiting = slices.Delete(q.waiting, i, i+1)
		j.fail(ctx.Err())
	}
	q.mu.Unlock()
	return !leave && <-j.wake
}

const (
	maxCrew = 4096
	// maxPatience bounds the leader's wait for each further caller, in which it spins.
	maxPatience = 250 * time.Microsecond
)

// gather lets the callers of the last commit come back, and returns how many
// are waiting and how many the turn may take.
//
// While the disk is what they wait for, it is best that all share one sync.
// When running their commands takes as long, it is best that they overlap: one
// half runs while the other half syncs.
func (q *queue) gather() (waiting, limit int, overlap bool) {
	q.mu.Lock()
	want, limit := q.crowd, maxCrew
	if overlap = q.crowd > 3 && time.Duration(q.crowd)*q.perJob > q.perSync; overlap {
		want = (q.crowd + 1) / 2
		limit = min(want, maxCrew)
	}
	// A caller who is a moment late would otherwise cost a sync of its own.
	patience := min(q.perSync/6, maxPatience)
	for last, since := -1, (time.Time{}); len(q.waiting) < want; {
		if len(q.waiting) != last {
			last, since = len(q.waiting), time.Now()
		} else if time.Since(since) > patience {
			break
		}
		q.mu.Unlock()
		runtime.Gosched()
		q.mu.Lock()
	}
	defer q.mu.Unlock()
	return len(q.waiting), limit, overlap
}

// take makes up to n waiting jobs the crew of the first.
func (q *queue) take(own *job, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n = min(n, len(q.waiting))
	own.crew = append(own.crew[:0], q.waiting[:n]...)
	q.waiting, q.taken = slices.Delete(q.waiting, 0, n), q.taken+n
}

// handOver passes the lead on.
func (q *queue) handOver() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.leading = len(q.waiting) > 0; q.leading {
		q.waiting[0].wake <- true
	} else if q.taken == 0 {
		q.idle.Broadcast()
	}
}

// release answers the crew's finished jobs, and puts the rest back in front.
func (q *queue) release(own *job, running, syncing time.Duration) {
	crew := own.crew
	done := 0
	for done < len(crew) && crew[done].finished() {
		done++
	}
	q.mu.Lock()
	q.crowd = q.taken + len(q.waiting)
	q.perJob += (running/time.Duration(len(crew)) - q.perJob) / 8
	q.perSync += (syncing - q.perSync) / 8
	q.waiting = slices.Insert(q.waiting, 0, crew[done:]...)
	if q.taken -= len(crew); q.taken == 0 && !q.leading {
		q.idle.Broadcast()
	}
	q.mu.Unlock()
	for _, j := range crew[min(1, done):done] {
		j.wake <- false
	}
	clear(crew)
}

// drain refuses new jobs and waits for the rest.
func (q *queue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.closed = true; q.leading || q.taken > 0; {
		q.idle.Wait()
	}
}
