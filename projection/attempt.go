package projection

import (
	"errors"
	"time"

	"github.com/taskjournal/taskjournal/journal"
)

// The records of an attempt that lie in its task's stream. With a nil Tx they
// change the task alone, for a past state.

// CheckClaimable returns ErrHeld or ErrNotReady unless t can be claimed at a time.
func (tx *Tx) CheckClaimable(t *Task, now time.Time) error {
	switch s := t.Standing(now); s {
	case Ready:
		return nil
	case Held:
		return tx.heldError(t)
	default:
		return violate(ErrNotReady, "task %q is %s and cannot be claimed now (%s); task why gives the details", t.ID, t.State, s)
	}
}

func (t *Task) noteClaim(r *journal.Record, tx *Tx) error {
	data, err := decodeData[TaskClaimed](r)
	if err != nil {
		return err
	}
	if tx != nil {
		if err := tx.addClaim(t, data, r); err != nil {
			return err
		}
	}
	w := t.edit()
	w.Attempts, w.Claim, w.Held, w.NotBefore = data.Attempt, data.Claim, true, time.Time{}
	t.callForMove(AttemptClaimed, r, tx)
	return nil
}

func (tx *Tx) addClaim(t *Task, data TaskClaimed, r *journal.Record) error {
	if err := tx.CheckClaimable(t, r.Time); err != nil {
		return err
	}
	run, err := tx.Run(data.Claim)
	if err != nil {
		return err
	}
	_, err = tx.Claim(data.Claim)
	if err != nil && !errors.Is(err, ErrNoClaim) {
		return err
	}
	if w := t.work(); err == nil || len(run.Types) > 0 || data.Claim == "" || data.Attempt != w.Attempts+1 || w.Failures >= w.MaxAttempts {
		return violate(ErrMalformed, "a claim has an id of its own, and is the next attempt that its task allows")
	}
	c := &Claim{ID: data.Claim, Task: t.ID, Agent: t.To, Runner: r.Actor, Attempt: data.Attempt, State: AttemptClaimed, ClaimedAt: r.Time, Seq: r.Seq}
	if err := c.setLease(data.Lease); err != nil {
		return err
	}
	tx.core.put(ClaimStreams+c.ID, r.Seq, c)
	return nil
}

// callForMove keeps an attempt and its task from disagreeing after a batch.
func (t *Task) callForMove(attempt AttemptState, r *journal.Record, tx *Tx) {
	if tx != nil && t.StateAfter(attempt) != t.State {
		tx.due = Sequel{Stream: r.Stream, Type: TypeTaskMoved}
	}
}

func (t *Task) noteStart(r *journal.Record, tx *Tx) error {
	data, err := decodeData[AttemptStart](r)
	if err != nil || tx == nil {
		return err
	}
	err = tx.editHolder(t, data.Claim, r, func(c *Claim) error {
		if c.State != AttemptClaimed || data.PID < 0 {
			return violate(ErrMalformed, "an attempt starts once")
		}
		c.State, c.Process = AttemptStarted, data.Process
		c.Process.StartedAt = c.Process.StartedAt.UTC()
		return nil
	})
	if err != nil || t.Work.Mission == "" {
		return err
	}
	return tx.dictateStep(t, data.Claim)
}

func (t *Task) noteEnd(r *journal.Record, tx *Tx) error {
	data, err := decodeData[AttemptEnd](r)
	if err == nil && tx != nil {
		err = tx.editHolder(t, data.Claim, r, func(c *Claim) error { return tx.endClaim(t, c, data, r) })
	}
	if err != nil {
		return err
	}
	w := t.edit()
	if w.Held, w.NotBefore = false, data.RetryAt.UTC(); data.Outcome == AttemptFailed || data.Outcome == AttemptExpired {
		w.Failures++
	}
	t.callForMove(data.Outcome, r, tx)
	return nil
}

func (tx *Tx) endClaim(t *Task, c *Claim, data AttemptEnd, r *journal.Record) error {
	run, err := tx.Run(c.ID)
	if err != nil {
		return err
	}
	right := data.Outcome == AttemptPaused && data.ExitStatus == nil
	for _, otherwise := range [...]AttemptState{AttemptFailed, AttemptExpired, AttemptReleased} {
		fits := (otherwise == AttemptFailed) == (data.ExitStatus != nil) && (otherwise != AttemptExpired || !r.Time.Before(c.Expires))
		right = right || fits && data.Outcome == t.Outcome(run, data.ExitStatus, otherwise)
	}
	if !right {
		return violate(ErrMalformed, "the outcome %q does not follow from the attempt's exit status, artifacts and lease", data.Outcome)
	}
	c.State, c.EndSeq, c.Result = data.Outcome, r.Seq, data.Result
	return tx.nameBlob(data.Trace, "", r.Seq)
}

// Outcome returns how an attempt at t ends: in success if its run has every
// required artifact, and has a sentinel or exit status 0, and else otherwise.
func (t *Task) Outcome(run Run, exitStatus *int, otherwise AttemptState) AttemptState {
	if len(t.Lacks(run)) == 0 && (run.Done || exitStatus != nil && *exitStatus == 0) {
		return AttemptSucceeded
	}
	return otherwise
}
