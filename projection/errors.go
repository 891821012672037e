package projection

import (
	"errors"
	"fmt"

	"github.com/taskjournal/taskjournal/snapshot"
)

// Rules that a record can break, beside a *statemachine.TransitionError.
var (
	// ErrNoTask occurs when a record or query names a task that was never created.
	ErrNoTask = errors.New("no such task")
	// ErrTaskExists occurs on a second creation of one id.
	ErrTaskExists = errors.New("task exists")
	// ErrNoMachine occurs when a task names a machine that is not defined.
	ErrNoMachine = errors.New("no such machine")
	// ErrMachineExists occurs when a machine's name is given another definition.
	ErrMachineExists = errors.New("machine exists")
	// ErrNoClaim occurs when a record or query names a claim that was never made.
	ErrNoClaim = errors.New("no such claim")
	// ErrHeld occurs, in a *ClaimError, when a task that a claim holds is claimed
	// again, or is moved by hand other than to cancel or fail it.
	ErrHeld = errors.New("task is held")
	// ErrStaleClaim occurs, in a *ClaimError, when a claim that has ended is used.
	ErrStaleClaim = errors.New("claim has ended")
	// ErrNotReady occurs when a task that is not in its inbox is claimed.
	ErrNotReady = errors.New("task is not ready")
	// ErrNotRetryable occurs when a task is retried twice, or has not failed or been canceled.
	ErrNotRetryable = errors.New("task cannot be retried")
	// ErrHeldBack occurs when a task is claimed while its inbox is paused, or over a limit.
	ErrHeldBack = errors.New("claims are held back")
	// ErrNotUpdatable occurs when a task's state, machine or mission rules an update out.
	ErrNotUpdatable = errors.New("task cannot be updated")
	// ErrInvalidParent occurs when a new task names a parent that can take no child.
	ErrInvalidParent = errors.New("task cannot be a parent")
	// ErrNoChildren occurs when a task awaits its children and has none, or only ended ones that it has awaited before.
	ErrNoChildren = errors.New("task has no children")
	// ErrTooManyCounters occurs when a report would give an attempt more than MaxAttemptCounters.
	ErrTooManyCounters = errors.New("too many counters")
	// ErrNoSchedule occurs when a record names a schedule that does not exist.
	ErrNoSchedule = errors.New("no such schedule")
	// ErrScheduleExists occurs when a schedule is created under the name of another.
	ErrScheduleExists = errors.New("schedule exists")
	// ErrNoConsumer occurs when a record or query names a consumer that does not exist.
	ErrNoConsumer = errors.New("no such consumer")
	// ErrPosition occurs when a consumer would move back without a reset, move past the end of the
	// log, or skip a record at which it has not stopped.
	ErrPosition = errors.New("consumer cannot go there")
	// ErrCycle occurs when a task would wait for itself, through its needs or its children.
	ErrCycle = errors.New("dependency cycle")
	// ErrGate occurs when a task is completed without an artifact that it requires.
	ErrGate = errors.New("a required artifact is missing")
	// ErrNoMission occurs when a record or query names a mission that was never opened.
	ErrNoMission = errors.New("no such mission")
	// ErrMissionExists occurs on a second opening of one id.
	ErrMissionExists = errors.New("mission exists")
	// ErrNoTarget occurs when a target that no mission has named is bumped.
	ErrNoTarget = errors.New("no such target")
	// ErrStep occurs when a mission's state does not allow a step.
	ErrStep = errors.New("step is not allowed")
	// ErrEvidence occurs when a step lacks its dispatch, its candidate, or a target that has moved on.
	ErrEvidence = errors.New("evidence is missing")
	// ErrSelfReview occurs when a mission's author, or the agent who runs it, reviews it.
	ErrSelfReview = errors.New("self-review")
	// ErrSamePacket occurs when a revision that was asked for changes nothing.
	ErrSamePacket = errors.New("packet has not changed")
	// ErrStaleCandidate occurs when a step names a candidate that is not the mission's.
	ErrStaleCandidate = errors.New("another candidate")
	// ErrStaleStore occurs when a candidate is to land on a target that has moved on.
	ErrStaleStore = errors.New("target has moved on")
	// ErrStaleIntent occurs when a landing names an intent that is not the mission's.
	ErrStaleIntent = errors.New("another intent")
	// ErrMerging occurs when a mission, or another on its target, has a merge whose outcome is not on record.
	ErrMerging = errors.New("a merge has no outcome yet")
	// ErrLastIteration occurs when a mission is sent back, and its terms allow no further iteration.
	ErrLastIteration = errors.New("no iteration is left")
	// ErrInboxOnly occurs when a dispatch is moved by hand, other than to cancel it.
	ErrInboxOnly = errors.New("only the inbox moves a dispatch")
	// ErrRejected occurs when a Custom projection refuses a record.
	ErrRejected = errors.New("rejected by a projection")
	// ErrStopped occurs on any use of a Custom projection that has rejected a
	// stored record.
	ErrStopped = errors.New("projection is stopped")
	// ErrNoProjection occurs when a query names a Custom that was not registered.
	ErrNoProjection = errors.New("no such projection")
	// ErrMalformed occurs when a record breaks a rule that no command can: its
	// rev, after, time, key, type or data is wrong.
	ErrMalformed = errors.New("malformed history")
)

// violation gives one of the errors above a message that stands alone.
type violation struct {
	rule    error
	message string
}

func (v *violation) Error() string { return v.message }
func (v *violation) Unwrap() error { return v.rule }

func violate(rule error, format string, args ...any) error {
	return &violation{rule, fmt.Sprintf(format, args...)}
}

func noTask(id string) error {
	return violate(ErrNoTask, "there is no task %q; check the id against the task list", id)
}

// InconsistentError reports a stored record that breaks a rule, although its
// hash is right. It does not unwrap, so it is never taken for a refusal.
type InconsistentError struct {
	Seq    uint64
	Stream string
	Cause  error
}

func (e *InconsistentError) Error() string {
	return fmt.Sprintf("history is inconsistent at seq %d (stream %q): %v. "+
		"This engine never writes such a record; find what else wrote to the log, then restore a backup from before it, or run repair",
		e.Seq, e.Stream, e.Cause)
}

// Damaged reports whether err comes from a snapshot that State.Reload will pass
// over: one that is damaged, or is of an earlier release and lacks an index.
func Damaged(err error) bool {
	if err == nil {
		return false
	}
	_, ok := errors.AsType[*snapshot.DamageError](err)
	return ok || errors.Is(err, errUnindexed)
}
