package projection

import (
	"errors"
	"time"

	"github.com/taskjournal/taskjournal/journal"
)

// This file has the rules of the records of an attempt that lie in its task's stream.

// CheckClaimable returns ErrHeld, ErrHeldBack or ErrNotReady unless t can be claimed at a time.
func (tx *Tx) CheckClaimable(t *Task, now time.Time) error {
	s, err := tx.Standing(t, now)
	switch {
	case err != nil || s == Ready:
		return err
	case s == Held:
		return tx.heldError(t)
	case s == InboxPaused:
		return violate(ErrHeldBack, "task %q cannot be claimed while the inbox of %q is paused; inbox resume ends the pause", t.ID, t.To)
	case s == AtLimit:
		return violate(ErrHeldBack, "task %q cannot be claimed, since its agent or its concurrency key is at its limit; task why names the holders", t.ID)
	}
	return violate(ErrNotReady, "task %q is %s and cannot be claimed now (%s); task why gives the details", t.ID, t.State, s)
}

func (t *Task) foldClaimed(r *journal.Record, data *TaskClaimed, in scope) error {
	if in.tx != nil {
		if err := in.tx.checkNewClaim(t, r, data); err != nil {
			return err
		}
	}
	c := &Claim{ID: data.Claim, Task: t.ID, Agent: t.To, Runner: r.Actor, Attempt: data.Attempt, State: AttemptClaimed, ClaimedAt: r.Time, Seq: r.Seq}
	if err := c.setLease(data.Lease); err != nil {
		return err
	}
	in.putClaim(c, r.Seq)
	w := t.edit()
	w.Attempts, w.Claim, w.Held = data.Attempt, data.Claim, true
	w.NotBefore, w.Scheduled, w.Awaiting = time.Time{}, false, false
	t.requireMove(AttemptClaimed, r, in.tx)
	return nil
}

func (tx *Tx) checkNewClaim(t *Task, r *journal.Record, data *TaskClaimed) error {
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
	taken := err == nil || len(run.Types) > 0 // A claim's id is also that of its run.
	if w := t.work(); taken || data.Claim == "" || data.Attempt != w.Attempts+1 || w.Failures >= w.MaxAttempts {
		return violate(ErrMalformed, "a claim has an id of its own, and is the next attempt that its task allows")
	}
	return nil
}

// requireMove requires a task.moved record next if the attempt's new state changes the
// task's, so that the two agree after every batch.
func (t *Task) requireMove(attempt AttemptState, r *journal.Record, tx *Tx) {
	if tx != nil && t.StateAfter(attempt) != t.State {
		tx.due = Sequel{Stream: r.Stream, Type: TypeTaskMoved}
	}
}

func (t *Task) foldAttemptStarted(r *journal.Record, data *AttemptStart, in scope) error {
	err := in.editHolder(t, data.Claim, r, func(c *Claim) error {
		if c.State != AttemptClaimed || data.PID < 0 {
			return violate(ErrMalformed, "an attempt starts once")
		}
		c.State, c.Process = AttemptStarted, data.Process
		c.Process.StartedAt = c.Process.StartedAt.UTC()
		return nil
	})
	if err != nil || in.tx == nil || t.Work.Mission == "" {
		return err
	}
	return in.tx.requireMissionStep(t, data.Claim)
}

func (t *Task) foldAttemptEnded(r *journal.Record, data *AttemptEnd, in scope) error {
	err := in.editHolder(t, data.Claim, r, func(c *Claim) error {
		c.State, c.EndSeq, c.Result = data.Outcome, r.Seq, data.Result
		if in.tx == nil {
			return nil
		}
		if err := in.tx.checkOutcome(t, c, r, data); err != nil {
			return err
		}
		return in.tx.addBlobUse(data.Trace, "", r.Seq)
	})
	if err != nil {
		return err
	}
	if data.Outcome == AttemptExpired {
		in.tx.markNotable(r)
	}
	w := t.edit()
	w.Held, w.Awaiting = false, data.Outcome == AttemptAwaiting
	if w.Awaiting {
		w.awaited = w.children
	}
	// An update may have delayed the task while it was held. The later time stands.
	if data.NotBefore.After(w.NotBefore) {
		w.NotBefore, w.Scheduled = data.NotBefore.UTC(), true
	}
	if !w.Scheduled || data.RetryAt.After(w.NotBefore) {
		w.NotBefore, w.Scheduled = data.RetryAt.UTC(), false
	}
	if data.Outcome == AttemptFailed || data.Outcome == AttemptExpired {
		w.Failures++
	}
	t.requireMove(data.Outcome, r, in.tx)
	return nil
}

// checkOutcome checks that an attempt's outcome follows from its exit status, artifacts and lease.
func (tx *Tx) checkOutcome(t *Task, c *Claim, r *journal.Record, data *AttemptEnd) error {
	run, err := tx.Run(c.ID)
	if err != nil {
		return err
	}
	// follows reports whether the outcome is right for an attempt that stopped in a given way,
	// which its artifacts may turn into a success.
	follows := func(stopped AttemptState) bool { return data.Outcome == t.Outcome(run, data.ExitStatus, stopped) }
	var valid bool
	if data.ExitStatus != nil {
		valid = follows(AttemptFailed)
	} else {
		lapsed := !r.Time.Before(c.Expires)
		valid = data.Outcome == AttemptPaused || data.Outcome == AttemptAwaiting || follows(AttemptReleased) || lapsed && follows(AttemptExpired)
	}
	if !valid {
		return violate(ErrMalformed, "the outcome %q does not follow from the attempt's exit status, artifacts and lease", data.Outcome)
	}
	if !data.NotBefore.IsZero() && data.Outcome != AttemptReleased {
		return violate(ErrMalformed, "only a release delays its task")
	}
	if data.Outcome == AttemptAwaiting {
		return tx.checkAwait(t)
	}
	return nil
}

// Outcome returns how an attempt at t ends: in success if its run has every
// required artifact, and has a sentinel or exit status 0, and else otherwise.
func (t *Task) Outcome(run Run, exitStatus *int, otherwise AttemptState) AttemptState {
	if len(t.Lacks(run)) == 0 && (run.Done || exitStatus != nil && *exitStatus == 0) {
		return AttemptSucceeded
	}
	return otherwise
}
