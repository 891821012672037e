package engine

import (
	"context"
	"slices"

	"github.com/taskjournal/taskjournal/internal/base/vfs"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/snapshot"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Code says what went wrong, for a program. Codes never change their meaning.
// Test for one with errors.Is.
type Code string

func (c Code) Error() string { return string(c) }

// The codes. [Codes] says when each occurs.
const (
	Failed              Code = "failed"
	Canceled            Code = "canceled"
	Closed              Code = "closed"
	Unavailable         Code = "unavailable"
	UnsafeFile          Code = "unsafe_file"
	UnsafeLock          Code = "unsafe_lock"
	InvalidArgument     Code = "invalid_argument"
	InvalidRequest      Code = "invalid_transport_request"
	SchemaMismatch      Code = "transport_schema_mismatch"
	TooLarge            Code = "too_large"
	UnknownState        Code = "unknown_state"
	NoJournal           Code = "no_journal"
	IllegalTransition   Code = "illegal_transition"
	WrongRole           Code = "wrong_role"
	StaleRev            Code = "stale_rev"
	IdempotencyConflict Code = "idempotency_conflict"
	TaskExists          Code = "task_exists"
	MachineExists       Code = "machine_exists"
	JournalExists       Code = "journal_exists"
	AdmissionRefused    Code = "admission_refused"
	DirectMutation      Code = "legacy_direct_mutation_refused"
	ProjectionRefused   Code = "projection_refused"
	AlreadyClaimed      Code = "already_claimed"
	StaleClaim          Code = "stale_claim"
	ClaimConflict       Code = "claim_conflict"
	NotReady            Code = "not_ready"
	NotRetryable        Code = "not_retryable"
	NotUpdatable        Code = "not_updatable"
	InvalidParent       Code = "invalid_parent"
	NoChildren          Code = "no_children"
	ScheduleExists      Code = "schedule_exists"
	ConsumerStopped     Code = "consumer_stopped"
	DependencyCycle     Code = "dependency_cycle"
	InvalidArtifact     Code = "invalid_artifact"
	MissingArtifact     Code = "missing_artifact"
	ArtifactExists      Code = "artifact_exists"
	StaleArtifact       Code = "stale_artifact"
	StaleHead           Code = "stale_head"
	MissingAuthority    Code = "missing_authenticated_authority"
	MissionExists       Code = "mission_exists"
	SelfReview          Code = "self_review"
	MissingEvidence     Code = "missing_evidence"
	SamePacket          Code = "same_packet"
	StaleCandidate      Code = "stale_candidate"
	StaleStore          Code = "stale_store"
	StaleIntent         Code = "stale_intent"
	LandingInProgress   Code = "landing_in_progress"
	LastIteration       Code = "last_iteration"
	InboxOnly           Code = "execution_lifecycle_route_required"
	SourceFlawed        Code = "source_has_findings"
	MigrationConflict   Code = "migration_conflict"
	RollbackRefused     Code = "rollback_refused"
	NothingToClaim      Code = "nothing_to_claim"
	ErasedContent       Code = "erased"
	NotFound            Code = "not_found"
	Timeout             Code = "timeout"
	Corrupt             Code = "corrupt"
	Inconsistent        Code = "inconsistent"
	HistoryChanged      Code = "history_changed"
	ProjectionStopped   Code = "projection_stopped"
	LockTimeout         Code = "lock_timeout"
	OutcomeUnknown      Code = "outcome_unknown"
	TooNew              Code = "too_new"
)

// CodeInfo documents a Code.
type CodeInfo struct {
	Code    Code
	Exit    int // the command line's exit status, which groups codes by kind
	Meaning string

	causes []error
}

func code(c Code, exit int, meaning string, causes ...error) CodeInfo {
	return CodeInfo{c, exit, meaning, causes}
}

var codes = []CodeInfo{
	code(Failed, 1, "Any other failure, such as a full disk"),
	code(Canceled, 1, "The caller gave up first", context.Canceled),
	code(Closed, 1, "The engine has been closed", journal.ErrClosed),
	code(Unavailable, 1, "The server or the database cannot be reached, is full or is stopping, and nothing was done", journal.ErrUnavailable),
	code(UnsafeFile, 1, "A symlink, pipe or device is where a file of the journal belongs", vfs.ErrIrregular),
	code(UnsafeLock, 1, "The file system's locks do not keep writers apart, and nothing was written", vfs.ErrNoExclusion),
	code(InvalidArgument, 2, "An argument is missing or malformed", statemachine.ErrInvalid, projection.ErrPosition, journal.ErrNotEmpty),
	code(InvalidRequest, 2, "A request is not JSON, or has an unknown action, or an unknown or repeated field"),
	code(SchemaMismatch, 2, "A request names a schema that this release does not have"),
	code(TooLarge, 2, "Input is over a limit", journal.ErrTooLarge, projection.ErrTooManyCounters),
	code(UnknownState, 2, "The machine has no such state"),
	code(NoJournal, 2, "There is no journal at the path", journal.ErrNoJournal),
	code(IllegalTransition, 3, "The machine has no such edge", projection.ErrStep),
	code(WrongRole, 3, "The command, the query or the edge belongs to another role", statemachine.ErrWrongRole),
	code(StaleRev, 3, "The stream is not at the expected revision"),
	code(IdempotencyConflict, 3, "The key was used for another command, or by another actor"),
	code(TaskExists, 3, "The task id is taken", projection.ErrTaskExists),
	code(MachineExists, 3, "The machine name has another definition", projection.ErrMachineExists),
	code(JournalExists, 3, "The directory holds a journal already", journal.ErrExists),
	code(AdmissionRefused, 3, "Text looks like a credential, and the journal is set to refuse it"),
	code(DirectMutation, 3, "The request would write to one of the journal's own streams, past its rules"),
	code(ProjectionRefused, 3, "A projection of your own refuses the event", projection.ErrRejected),
	code(AlreadyClaimed, 3, "A claim holds the task", projection.ErrHeld),
	code(StaleClaim, 3, "The claim has ended", projection.ErrStaleClaim),
	code(ClaimConflict, 3, "The attempt has another start, result or trace already"),
	code(NotReady, 3, "The task is not in that agent's inbox now", projection.ErrNotReady),
	code(NotRetryable, 3, "The task has not failed or been canceled, or has been retried", projection.ErrNotRetryable),
	code(NotUpdatable, 3, "The task has ended, or its machine, its mission or its failed attempts rule the change out", projection.ErrNotUpdatable),
	code(InvalidParent, 3, "The parent has ended, is of another machine, or has too many open descendants", projection.ErrInvalidParent),
	code(NoChildren, 3, "The task has no children to await, or only ended ones that it has awaited before", projection.ErrNoChildren),
	code(ScheduleExists, 3, "The schedule's name is taken", projection.ErrScheduleExists),
	code(ConsumerStopped, 3, "A consumer's handler keeps failing on one record"),
	code(DependencyCycle, 3, "The task would wait for itself, through its needs or its children", projection.ErrCycle),
	code(InvalidArtifact, 3, "The content does not fit its type's schema"),
	code(MissingArtifact, 3, "The task requires an artifact that the run has no receipt for", projection.ErrGate),
	code(ArtifactExists, 3, "The run has that artifact, and replacing it was ruled out"),
	code(StaleArtifact, 3, "A file in a shared directory has a receipt from another run"),
	code(StaleHead, 3, "The mission is not at the expected head"),
	code(MissingAuthority, 3, "The request needs an authenticated actor with a role, and has none"),
	code(MissionExists, 3, "The mission id is taken", projection.ErrMissionExists),
	code(SelfReview, 3, "The reviewer supplied the packet, or is the agent who runs it", projection.ErrSelfReview),
	code(MissingEvidence, 3, "The mission's step lacks its dispatch, its candidate, or a target that has moved on", projection.ErrEvidence),
	code(SamePacket, 3, "Changes were asked for, and the packet is the same", projection.ErrSamePacket),
	code(StaleCandidate, 3, "The digest is not that of the mission's candidate", projection.ErrStaleCandidate),
	code(StaleStore, 3, "The target has moved on since the mission was dispatched", projection.ErrStaleStore),
	code(StaleIntent, 3, "The digest is not that of the mission's intent as it is now", projection.ErrStaleIntent),
	code(LandingInProgress, 3, "A merge on the mission's target is running, or has not been settled", projection.ErrMerging),
	code(LastIteration, 3, "The mission has had all its iterations, and cannot be sent back", projection.ErrLastIteration),
	code(InboxOnly, 3, "Only the inbox records the start and the result of a dispatch", projection.ErrInboxOnly),
	code(SourceFlawed, 3, "The file has findings or text that would be masked, and those were not accepted"),
	code(MigrationConflict, 3, "Something else is where the migration's journal or receipt belongs"),
	code(RollbackRefused, 3, "The receipt, the source or the journal is not as the migration left it, or the journal is in use"),
	code(NothingToClaim, 4, "No task is ready for the agent, or a pause or a limit holds it back", projection.ErrHeldBack),
	code(NotFound, 4, "There is no such task, claim, artifact, mission, target, schedule, consumer, machine, record or projection",
		projection.ErrNoSchedule, projection.ErrNoConsumer, projection.ErrNoMission, projection.ErrNoTarget, projection.ErrNoClaim, projection.ErrNoTask, projection.ErrNoMachine, projection.ErrNoProjection, journal.ErrNoRecord),
	code(ErasedContent, 4, "The artifact or trace has been erased or pruned"),
	code(Timeout, 4, "A wait ran out", context.DeadlineExceeded),
	code(Corrupt, 5, "Something durable is damaged or missing"),
	code(Inconsistent, 5, "A stored record breaks a rule"),
	code(HistoryChanged, 5, "The log no longer holds what a cursor or a handle has seen", journal.ErrHistoryChanged),
	code(ProjectionStopped, 5, "A projection of your own has rejected a stored record", projection.ErrStopped),
	code(LockTimeout, 6, "Another process kept a lock for the whole wait", journal.ErrLockTimeout, journal.ErrTurnLost, snapshot.ErrBusy),
	code(OutcomeUnknown, 7, "The write could not be confirmed, so the command may or may not be stored", journal.ErrOutcomeUnknown),
	code(TooNew, 8, "A later release wrote the journal", journal.ErrTooNew),
}

// Codes lists every Code.
func Codes() []CodeInfo { return slices.Clone(codes) }

// Exit returns the command line's exit status for c.
func (c Code) Exit() int {
	for _, info := range codes {
		if info.Code == c {
			return info.Exit
		}
	}
	return 1
}

// refuses reports whether c comes from the rules.
func (c Code) refuses() bool { return c.Exit() == IllegalTransition.Exit() }
