package engine

import (
	"cmp"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/projection"
)

// Leases.
const (
	DefaultLease = time.Minute
	maxLease     = 7 * 24 * time.Hour
	// maxExpired keeps one claimer's turn short. The next goes on.
	maxExpired = 1000
)

// ClaimTask picks a task from an agent's inbox and takes it, in one step. The
// reply has the claim, and the attempt's one permit to spawn. Before it picks, it
// expires the lapsed leases of all agents, since there is no daemon to do that.
// [Engine.AwaitClaim] waits until there is something to claim.
type ClaimTask struct {
	Agent string `json:"agent"`
	Task  string `json:"task,omitzero"`  // default: the ready one of highest priority, and then the oldest
	Lease Age    `json:"lease,omitzero"` // default: DefaultLease
}

type claimStep struct {
	ClaimTask
	id string
}

func checkLease(lease Age) error {
	if d := time.Duration(lease); d != 0 && (d < time.Millisecond || d > maxLease) {
		return refuse(InvalidArgument, "lease is %v; give 1ms to 7d, and renew it for longer work", d)
	}
	return nil
}

func (c ClaimTask) check() error {
	return firstError(checkName("agent", c.Agent), checkOptionalName("task", c.Task), checkLease(c.Lease))
}

func (c ClaimTask) prepare(p *preparation) (step, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	c.Lease = cmp.Or(c.Lease, Age(DefaultLease))
	id, err := p.engine.newID()
	return &claimStep{c, id}, firstError(err, identify(p, "inbox.claim", c))
}

func (b *batch) lease(length time.Duration) projection.Lease {
	return projection.Lease{LeaseMS: length.Milliseconds(), Expires: b.now.Add(length).Truncate(time.Microsecond)}
}

// pick returns the task that the command would take at a time.
func (c ClaimTask) pick(tx *projection.Tx, now time.Time) (found *projection.Task, err error) {
	if c.Task != "" {
		if found, err = tx.Task(projection.TaskStreams + c.Task); err != nil {
			return nil, err
		} else if found.To != c.Agent {
			return nil, refuse(NotReady, "task %q is addressed to %q, not to %q; claim it as that agent", c.Task, found.To, c.Agent)
		}
		return found, tx.CheckClaimable(found, now)
	}
	err = tx.Inbox(c.Agent, func(t *projection.Task) bool {
		if t.Standing(now) == projection.Ready {
			found = t
		}
		return found == nil
	})
	if err == nil && found == nil {
		err = refuse(NothingToClaim, "no task is ready for %q; wait for one, or see what holds them up with inbox list", c.Agent)
	}
	return found, err
}

func (s *claimStep) run(b *batch, reply *Reply) error {
	t, err := s.pick(b.tx, b.now)
	if err != nil {
		return err
	}
	data := projection.TaskClaimed{Claim: s.id, Attempt: t.Terms().Attempts + 1, Lease: b.lease(time.Duration(s.Lease))}
	if err := emitData(b, projection.TaskStreams+t.ID, projection.TypeTaskClaimed, data, nil); err != nil {
		return err
	}
	reply.Spawn = new(true)
	return b.settleTask(s.id, nil, reply)
}

func (s *claimStep) recall(r *recollection) (Reply, error) {
	record, err := r.next(projection.TypeTaskClaimed)
	var data projection.TaskClaimed
	if err == nil {
		err = json.Unmarshal(record.Data, &data)
	}
	if err != nil {
		return Reply{}, err
	}
	reply, err := r.attemptReply(data.Claim, record)
	reply.Spawn = new(false)
	return reply, err
}

// expiry is the step that comes before each claim, as a batch of its own, so
// that it stands even if there is then nothing to claim.
type expiry struct{}

func (expiry) run(b *batch, _ *Reply) error {
	lapsed, _, err := b.engine.lapsed(b.tx, b.now, maxExpired)
	for i := 0; i < len(lapsed) && err == nil; i++ {
		err = b.endAttempt(lapsed[i], projection.AttemptExpired, projection.Result{}, "its lease ran out", new(Reply))
	}
	return err
}

func (expiry) recall(*recollection) (Reply, error) { return Reply{}, errOtherCommand }

// lapsed returns up to limit claims that may be expired, and else when the first will be.
func (e *Engine) lapsed(tx *projection.Tx, now time.Time, limit int) (lapsed []*projection.Claim, next time.Time, err error) {
	awake := e.clockWatch.sinceJump(e)
	err = tx.Leases(func(c *projection.Claim) bool {
		end := c.Expires
		if grace := c.Lease() - awake; grace > 0 && end.Before(now.Add(grace)) {
			end = now.Add(grace)
		}
		if now.Before(end) {
			next = earliest(next, end)
		} else {
			lapsed = append(lapsed, c)
		}
		return !now.Before(c.Expires) && len(lapsed) < limit
	})
	return lapsed, next, err
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// clockWatch notices when the time of day runs ahead of the time that has passed
// for processes, as when a laptop wakes. Holders have then had no chance to renew.
type clockWatch struct {
	mu    sync.Mutex
	last  time.Time
	awake time.Duration
}

// minJump is more than the drift that setting a clock gently causes between two looks.
const minJump = time.Second

// sinceJump returns the time that has passed since a jump was last noticed. With
// no jump it is longer than any lease.
func (w *clockWatch) sinceJump(e *Engine) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := e.opts.Clock()
	if w.last.IsZero() {
		w.last, w.awake = now, maxLease
	}
	passed := max(e.rig.Elapsed(w.last, now), 0)
	if w.awake = min(w.awake+passed, maxLease); now.Round(0).Sub(w.last.Round(0))-passed > minJump {
		w.awake = 0
	}
	w.last = now
	return w.awake
}
