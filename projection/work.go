package projection

import (
	"slices"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/statemachine"
)

// DefaultBackoffMS is the wait after a task's first failed attempt, unless it names another.
const DefaultBackoffMS = 1000

// Work is a task's attempts, limits and dependencies. It never changes in place, so a
// caller must not change it either.
type Work struct {
	MaxAttempts int      `json:"max_attempts"`
	BackoffMS   int64    `json:"backoff_ms"`
	Needs       []string `json:"needs,omitempty"`   // tasks that must complete first
	Require     []string `json:"require,omitempty"` // artifact types that completing it needs
	RetryOf     string   `json:"retry_of,omitzero"`
	RetriedAs   string   `json:"retried_as,omitzero"`
	Mission     string   `json:"mission,omitzero"`    // that it is a dispatch of
	PacketSeq   uint64   `json:"packet_seq,omitzero"` // the record that holds that mission's packet

	// ConcurrencyKey is shared by tasks of which only a few may be held at a time.
	ConcurrencyKey string `json:"concurrency_key,omitzero"`
	Parent         string `json:"parent,omitzero"`
	Schedule       string `json:"schedule,omitzero"` // that created it

	Attempts  int       `json:"attempts"`            // claims so far
	Failures  int       `json:"failures"`            // those that count against MaxAttempts
	Claim     string    `json:"claim,omitzero"`      // the latest
	Held      bool      `json:"held"`                // by that claim
	NotBefore time.Time `json:"not_before,omitzero"` // the end of a delay or a back-off
	// Scheduled is set if NotBefore was asked for, and is no back-off.
	Scheduled bool `json:"scheduled,omitzero"`
	// Awaiting is set if its last attempt ended to wait for its children.
	Awaiting bool `json:"awaiting,omitzero"`

	// queued tells a task that the inbox has set to working from one that a person has.
	queued bool
	// Other tasks' records change these, so a past state that is folded from one stream lacks them.
	unmet        int // how many of the Needs have not completed
	children     int
	openChildren int
	awaited      int    // how many children it had at its last await
	root         string // its ancestor that has no parent

	droppedNeeds bool // it may be in lists of dependents where it no longer belongs
	handedOver   bool // its dependents wait for its retry, though their Needs still name it
}

var defaultWork = Work{MaxAttempts: 1, BackoffMS: DefaultBackoffMS}

// Terms returns t's Work, or the defaults if it has none.
func (t *Task) Terms() Work { return *t.work() }

func (t *Task) work() *Work {
	if t.Work == nil {
		return &defaultWork
	}
	return t.Work
}

// edit gives t a Work of its own to change.
func (t *Task) edit() *Work {
	t.Work = new(*t.work())
	return t.Work
}

// maxBackoff is where the doubling stops, unless a task's first back-off is longer.
const maxBackoff = time.Hour

// Backoff returns the wait that follows a task's nth failure, counting from 1.
func (w *Work) Backoff(n int) time.Duration {
	wait := time.Duration(w.BackoffMS) * time.Millisecond
	for i := 1; i < n && wait > 0 && wait < maxBackoff; i++ {
		wait = min(2*wait, maxBackoff)
	}
	return wait
}

// Completed reports whether t has ended in the way that lets its dependents start.
func (t *Task) Completed() bool {
	return t.Terminal && (t.State == statemachine.Completed || statemachine.Fold(t.State) == statemachine.Completed)
}

// Unresolved reports whether t has failed, and no retry has taken its place.
func (t *Task) Unresolved() bool {
	failed := t.Terminal && (t.State == statemachine.Failed || t.State != statemachine.Completed && statemachine.Fold(t.State) == statemachine.Failed)
	return failed && t.work().RetriedAs == ""
}

// initWork gives a new task its Work, unless it has only the defaults.
func (t *Task) initWork(r *journal.Record, data *TaskCreated, tx *Tx) error {
	if !data.hasTerms() {
		return nil
	}
	w := t.edit()
	w.MaxAttempts, w.Needs, w.Require, w.RetryOf = max(data.Attempts, 1), data.Needs, data.Require, data.RetryOf
	w.Mission, w.PacketSeq = data.Mission, data.PacketSeq
	w.ConcurrencyKey, w.Parent = data.ConcurrencyKey, data.Parent
	w.NotBefore, w.Scheduled = data.NotBefore.UTC(), !data.NotBefore.IsZero()
	if data.Schedule != nil {
		w.Schedule = data.Schedule.Name
	}
	if data.BackoffMS != nil {
		w.BackoffMS = *data.BackoffMS
	}
	if data.Attempts < 0 || w.BackoffMS < 0 || t.Machine != statemachine.Task().Name() {
		return violate(ErrMalformed, "only a task of the machine task has attempts, a back-off, needs or required artifacts, and none is negative")
	}
	if strings.IndexByte(w.ConcurrencyKey, 0) >= 0 {
		return violate(ErrMalformed, "a concurrency key holds no NUL")
	}
	if tx == nil {
		return nil
	} else if (w.Mission != "" || w.PacketSeq != 0) && tx.expected.data == nil {
		return violate(ErrMalformed, "a dispatch follows its mission's record")
	}
	if err := tx.addDependencies(t, 0, r.Seq); err != nil || w.Parent == "" {
		return err
	}
	return tx.addChild(t, r)
}

// hasTerms reports whether the new task needs a Work.
func (c *TaskCreated) hasTerms() bool {
	return c.Attempts != 0 || c.BackoffMS != nil || c.Needs != nil || c.Require != nil || c.RetryOf != "" || c.Mission != "" || c.PacketSeq != 0 ||
		!c.NotBefore.IsZero() || c.ConcurrencyKey != "" || c.Parent != "" || c.Schedule != nil
}

// moveWork checks a transition against the inbox's rules and applies it to t's Work, before
// t takes the new state.
func (t *Task) moveWork(r *journal.Record, data *TaskMoved, in scope) error {
	if t.Work == nil && data.Claim == "" && data.Run == "" && !data.Answered {
		return nil
	}
	if data.Answered && (t.State != statemachine.InputRequired || data.To != statemachine.Working) {
		return violate(ErrMalformed, "an answer leads from input-required to working")
	}
	if data.Claim != "" && data.Claim != t.work().Claim {
		return violate(ErrMalformed, "claim %q is not the task's latest", data.Claim)
	}
	if in.tx != nil {
		if err := in.tx.checkMove(t, data); err != nil {
			return err
		}
	}
	byHand := data.Claim == "" && !data.Answered
	if byHand && t.work().Held {
		if err := in.cancelClaim(t.Work.Claim, r); err != nil {
			return err
		}
	}
	w := t.edit()
	w.queued = !byHand
	w.Held = w.Held && data.Claim != ""
	return nil
}

// checkMove checks that a transition follows from the attempt that it names, or else may be
// made by hand.
func (tx *Tx) checkMove(t *Task, data *TaskMoved) error {
	if data.Claim == "" {
		switch {
		case tx.expected.Type != "" && tx.expected.data == nil:
			return violate(ErrMalformed, "the move that follows from an attempt names its claim")
		case data.Answered:
			return nil
		}
		return tx.CheckMovable(t, data.To, data.Run)
	}
	c, err := tx.Claim(data.Claim)
	switch {
	case err != nil:
		return err
	case t.StateAfter(c.State) != data.To:
		return violate(ErrMalformed, "an attempt that is %s does not move its task to %s", c.State, data.To)
	case tx.expected.Type == "":
		return violate(ErrMalformed, "an attempt moves its task only as it is claimed or ends")
	}
	return nil
}

// CheckMovable checks a move by hand against the inbox's rules. A dispatch can only be
// canceled, and a task that a claim holds only canceled or failed. One that is
// completed needs a run that has its required artifacts.
func (tx *Tx) CheckMovable(t *Task, to, run string) error {
	switch {
	case t.work().Mission != "" && to != statemachine.Canceled:
		return violate(ErrInboxOnly, "task %q is a dispatch of mission %q, and only the inbox records its start and its result; use run, or inbox claim, start and finish, or cancel it", t.ID, t.Work.Mission)
	case t.work().Held && to != statemachine.Canceled && to != statemachine.Failed:
		return tx.heldError(t)
	case to == statemachine.Completed && t.State == statemachine.Working && (t.Work != nil || run != ""):
		return tx.checkGate(t, run)
	}
	return nil
}

// StateAfter returns the state in which t belongs when its latest attempt, which
// t has already counted, is in a state.
func (t *Task) StateAfter(attempt AttemptState) string {
	switch w := t.work(); {
	case attempt == AttemptSucceeded:
		return statemachine.Completed
	case attempt == AttemptPaused:
		return statemachine.InputRequired
	case w.Failures >= w.MaxAttempts:
		return statemachine.Failed
	}
	return statemachine.Working
}

func (t *Task) foldRetried(r *journal.Record, data *TaskRetried, in scope) error {
	if err := t.CheckRetry(); err != nil {
		return err
	}
	if in.tx != nil {
		retry, err := in.tx.Task(TaskStreams + data.As)
		if err != nil {
			return err
		}
		if retry.work().RetryOf != t.ID || data.Dependents && retry.FirstSeq != r.Seq-1 {
			return violate(ErrMalformed, "task %q is not a retry of %q", data.As, t.ID)
		}
	}
	w := t.edit()
	w.RetriedAs, w.handedOver = data.As, data.Dependents
	return nil
}

// CheckRetry returns ErrNotRetryable unless a new task may take t's place.
func (t *Task) CheckRetry() error {
	switch as := t.work().RetriedAs; {
	case as != "":
		return violate(ErrNotRetryable, "task %q has been retried already, as %q; retry that one if it failed too", t.ID, as)
	case t.work().Mission != "":
		return violate(ErrNotRetryable, "task %q is a dispatch of mission %q, which has settled its attempts; open a new mission, with --attempts for more", t.ID, t.Work.Mission)
	case t.Machine != statemachine.Task().Name() || t.State != statemachine.Failed && t.State != statemachine.Canceled:
		return violate(ErrNotRetryable, "task %q is %s, and only a failed or canceled task of the machine task can be retried", t.ID, t.State)
	}
	return nil
}

func (t *Task) foldRewired(r *journal.Record, data *TaskRewired, in scope) error {
	i := slices.Index(t.work().Needs, data.From)
	if i < 0 {
		return violate(ErrMalformed, "task %q does not need %q", t.ID, data.From)
	}
	if in.tx != nil {
		if err := in.tx.moveDependency(t, r, data); err != nil {
			return err
		}
	}
	w := t.edit()
	w.Needs = slices.Clone(w.Needs)
	w.Needs[i] = data.To
	return nil
}
