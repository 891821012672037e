package engine

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/taskjournal/taskjournal/projection"
)

// maxExpired keeps one claimer's turn short. The next goes on.
const maxExpired = 1000

// Expire ends the attempts whose leases have lapsed, and fails the missions that have
// missed their time to start: up to 1,000 of each, or 4 MiB of records. Every claim does the same first, in
// a batch of its own that stands even if there is then nothing to claim. So this is
// needed only when nobody claims.
type Expire struct{}

func (c Expire) prepare(p *preparation) (step, error) {
	return c, identify(p, "inbox.expire", c)
}

func (Expire) run(b *batch, reply *Reply) error {
	b.grant = nil // Whoever notices it may record it.
	lapsed, _, err := b.engine.lapsed(b.tx, b.now, maxExpired)
	count := 0
	// A mission's record may hold a large candidate, and a batch that is refused would stop all claims.
	for ; count < len(lapsed) && b.size < maxGroupBytes && err == nil; count++ {
		err = b.endAttempt(lapsed[count], projection.AttemptExpired, projection.Result{}, "its lease ran out", new(Reply))
	}
	if err != nil {
		return err
	}
	missed, _, err := missedStarts(b.tx, b.now, maxExpired)
	for i := 0; i < len(missed) && err == nil; i++ {
		err = newMissionStep(projection.StepMiss, missed[i].ID, Expect{}).take(b, missed[i])
	}
	reply.Seq, reply.Expired = b.seq(), new(count+len(missed))
	return err
}

func (Expire) recall(r *recollection) (Reply, error) {
	count := 0
	for first := r.seq; r.more; r.seq++ {
		record, err := r.engine.log.Record(r.ctx, r.seq)
		if err != nil {
			return Reply{}, err
		}
		var data projection.MissionMoved
		_ = json.Unmarshal(record.Data, &data) // Replay has checked it.
		if r.more = record.More; record.Type == projection.TypeAttemptEnded || data.Step == projection.StepMiss {
			count++
		} else if r.seq == first && record.Type != projection.TypeAttemptStarted {
			return Reply{}, errOtherCommand
		}
	}
	return Reply{Seq: r.seq - 1, Expired: &count}, nil
}

// missedStarts returns up to limit missions that have not started in time, and else when the first will be.
func missedStarts(tx *projection.Tx, now time.Time, limit int) (missed []*projection.Mission, next time.Time, err error) {
	err = tx.Unstarted(func(m *projection.Mission) bool {
		if now.Before(m.Dispatch.StartBy) {
			next = m.Dispatch.StartBy
			return false
		}
		missed = append(missed, m)
		return len(missed) < limit
	})
	return missed, next, err
}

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
	mu             sync.Mutex
	last, lastHere time.Time // by the clock of leases, and by this host's
	awake          time.Duration
}

// minJump is more than the drift that setting a clock gently causes between two looks.
const minJump = time.Second

// sinceJump returns the time that has passed since a jump was last noticed. With
// no jump it is longer than any lease.
func (w *clockWatch) sinceJump(e *Engine) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	here := e.opts.Clock()
	now := here
	if e.store.Clock != nil {
		now = e.store.Clock()
	}
	if w.last.IsZero() {
		w.last, w.lastHere, w.awake = now, here, maxLease
	}
	passed := max(e.rig.Elapsed(w.lastHere, here), 0)
	if w.awake = min(w.awake+passed, maxLease); now.Round(0).Sub(w.last.Round(0))-passed > minJump {
		w.awake = 0
	}
	w.last, w.lastHere = now, here
	return w.awake
}
