package engine

import (
	"cmp"
	"context"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// RetryTask makes a new task in the place of one that failed or was canceled,
// with the same description, input and terms, and moves its open dependents over. The
// reply has the new task.
//
// The new task shows the earlier one's messages too. They are not copied, but found when it is read.
type RetryTask struct {
	ID        string  `json:"id"`
	NewID     string  `json:"new_id,omitzero"`   // default: a new UUID
	Attempts  int     `json:"attempts,omitzero"` // default: as many as before
	ExpectRev *uint64 `json:"expect_rev,omitzero"`

	text stagedText
}

// RetryTasks retries the tasks of a [Selection] that have failed or were canceled. It skips any other,
// one that has been retried, and a child whose parent would refuse the retry.
type RetryTasks struct {
	Selection
	Attempts int `json:"attempts,omitzero"` // default: as many as before

	picker *picker
	texts  map[string]stagedText // by the tasks' ids
}

// stagedText is a task's description and metadata as they were read before the lock was taken.
type stagedText struct {
	body    []byte
	textSeq uint64   // the task's
	seqs    []uint64 // of the records that it came from
}

// stageText takes the text of a task whose description has been read.
func (e *Engine) stageText(ctx context.Context, t *Task) (text stagedText, err error) {
	text.textSeq, text.seqs = t.TextSeq, []uint64{t.FirstSeq}
	if t.TextSeq != 0 {
		// The text is read again after its records are found, so that they cover all of it.
		t = &Task{Task: t.Task}
		text.seqs, err = e.unerasedTextSeqs(ctx, &t.Task)
		if err == nil {
			err = e.readDescription(ctx, t)
		}
	}
	if err == nil {
		text.body, err = json.Marshal(&taskBody{cmp.Or(t.Description, "a retry of "+t.ID), t.Metadata}, deterministic)
	}
	return text, err
}

// unerasedTextSeqs is textSeqs without the records that have lost their text already.
func (e *Engine) unerasedTextSeqs(ctx context.Context, t *projection.Task) (seqs []uint64, err error) {
	err = e.walkText(ctx, t, func(r *journal.Record, _ *projection.TaskUpdated) error {
		if !r.Erased {
			seqs = append(seqs, r.Seq)
		}
		return nil
	})
	return seqs, err
}

// retryStep is a RetryTask that has its new id.
type retryStep struct{ RetryTask }

func (c RetryTask) stage(ctx context.Context, e *Engine) (Command, error) {
	if err := cmp.Or(checkName("id", c.ID), checkOptionalName("new_id", c.NewID), checkAttempts(c.Attempts)); err != nil {
		return nil, err
	}
	state, err := e.State(ctx, c.ID)
	t := Task{Task: state}
	if err == nil {
		err = e.readDescription(ctx, &t)
	}
	if err == nil {
		c.text, err = e.stageText(ctx, &t)
	}
	return c, err
}

func (c RetryTask) prepare(p *preparation) (_ step, err error) {
	if err := p.identify(c); err != nil { // Before it has a generated id.
		return nil, err
	}
	if c.NewID == "" {
		c.NewID, err = p.engine.newID()
		if err != nil {
			return nil, err
		}
	}
	return &retryStep{c}, nil
}

func (s *retryStep) run(b *builder, _ *Reply) error {
	old, err := b.existing(projection.TaskStreams+s.ID, s.ExpectRev)
	if err == nil {
		err = s.text.checkRetry(b.tx, old)
	}
	if err != nil {
		return err
	}
	left, err := b.retry(old, s.NewID, s.Attempts, s.text)
	if _, alone := b.pending.step.(*retryStep); err == nil && left > 0 && !alone {
		return Errorf(TooLarge, "task %q has more dependents than a batch can move over; retry it on its own", s.ID)
	}
	return err
}

func (s *retryStep) resume(b *builder) error { return b.rewireRest(s.ID) }

func (s *retryStep) addBatches(b *builder) error {
	if err := b.addOwn(); err != nil {
		return err
	}
	return b.rewireRest(s.ID)
}

func (s *retryStep) describe(r *commandRecords, reply *Reply) error {
	if err := r.describeTask("", projection.TypeTaskCreated, reply); err != nil {
		return err
	}
	record, err := r.nextIn(projection.TaskStreams+s.ID, projection.TypeTaskRetried)
	for record != nil {
		record, err = r.nextIf(projection.TypeTaskRewired, nil)
	}
	return err
}

// checkRetry refuses a task that cannot be retried, or whose text is no longer the staged one.
func (text stagedText) checkRetry(tx *projection.Tx, t *projection.Task) error {
	if err := t.CheckRetry(); err != nil {
		return err
	}
	if text.body == nil || text.textSeq != t.TextSeq {
		return Errorf(StaleRev, "task %q changed while it was being read; give the retry again, on its own", t.ID)
	}
	if len(text.seqs) < 2 { // An erasure then takes all of the text, and the retry can go on without it.
		return nil
	}
	erased, err := text.isErased(tx)
	if erased {
		return Errorf(StaleRev, "some of the text of task %q is being erased; give the retry again when that has finished", t.ID)
	}
	return err
}

// isErased reports whether an erasure covers any of the text.
func (text stagedText) isErased(tx *projection.Tx) (bool, error) {
	for _, seq := range text.seqs {
		if erasedAt, err := tx.ErasedAt(seq); err != nil || erasedAt != 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// retry emits a new task in the place of old. It returns how many dependents the batch had no room to move over.
func (b *builder) retry(old *projection.Task, id string, attempts int, text stagedText) (left int, err error) {
	terms := old.Terms()
	data := projection.TaskCreated{
		Machine: old.Machine, From: old.From, To: old.To, Priority: new(old.Priority),
		Attempts: cmp.Or(attempts, terms.MaxAttempts), BackoffMS: &terms.BackoffMS, Require: terms.Require, RetryOf: old.ID,
		ConcurrencyKey: terms.ConcurrencyKey, Parent: terms.Parent, InputSeq: old.InputSeq,
	}
	data.Needs, err = b.followRetries(terms.Needs)
	if err != nil {
		return 0, err
	}
	body, err := text.toCopy(b, old)
	if err != nil {
		return 0, err
	}
	if err := emitData(b, projection.TaskStreams+id, projection.TypeTaskCreated, data, body); err != nil {
		return 0, err
	}
	return b.handOver(old, id)
}

// toCopy returns the staged body, unless any of it has been erased since it was read.
func (text stagedText) toCopy(b *builder, old *projection.Task) ([]byte, error) {
	erased, err := text.isErased(b.tx)
	if erased {
		return json.Marshal(taskBody{Description: "a retry of " + old.ID})
	}
	return text.body, err
}

// followRetries puts the latest retry of each task in its place, since one that
// has been retried will never complete.
func (b *builder) followRetries(ids []string) (latest []string, err error) {
	seen := make(map[string]bool, len(ids))
	for _, id := range ids {
		t, err := latestRetry(b.tx, id)
		if err != nil {
			return nil, err
		}
		if !seen[t.ID] {
			latest, seen[t.ID] = append(latest, t.ID), true
		}
	}
	return latest, nil
}

func (c RetryTasks) stage(ctx context.Context, e *Engine) (_ Command, err error) {
	if err := checkAttempts(c.Attempts); err != nil {
		return nil, err
	}
	c.texts = map[string]stagedText{}
	c.picker, err = c.Selection.stage(ctx, e, retrying{}.wants, func(t *Task) (err error) {
		c.texts[t.ID], err = e.stageText(ctx, t)
		return err
	})
	return c, err
}

func (c RetryTasks) prepare(*preparation) (step, error) {
	return &selectionStep{picker: c.picker, dryRun: c.DryRun, change: retrying{c.Attempts, c.texts}}, nil
}

// retrying is the taskChange of a RetryTasks.
type retrying struct {
	attempts int
	texts    map[string]stagedText
}

func (retrying) wants(t *projection.Task) bool {
	return t.Terminal && !t.Completed() && t.CheckRetry() == nil
}

func (r retrying) check(b *builder, t *projection.Task) error {
	if err := r.texts[t.ID].checkRetry(b.tx, t); err != nil {
		return err
	}
	return b.tx.CheckSibling(t)
}

func (r retrying) apply(b *builder, t *projection.Task) error {
	id, err := b.engine.newID()
	if err == nil {
		_, err = b.retry(t, id, r.attempts, r.texts[t.ID])
	}
	return err
}

func (retrying) preview(_ *projection.Tx, t *projection.Task) ([]SelectedTask, error) {
	return []SelectedTask{{ID: t.ID}}, nil
}

func (retrying) describe(r *commandRecords) (tasks []SelectedTask, err error) {
	err = r.takeRest(func(record *journal.Record) error {
		switch record.Type {
		case projection.TypeTaskCreated, projection.TypeTaskRewired:
			return nil
		case projection.TypeTaskRetried:
			var data projection.TaskRetried
			_ = json.Unmarshal(record.Data, &data) // The rules have checked it.
			tasks = append(tasks, SelectedTask{ID: strings.TrimPrefix(record.Stream, projection.TaskStreams), RetriedAs: data.As})
			return nil
		}
		return errOtherCommand
	})
	return tasks, err
}

func (retrying) afterBatch(b *builder, changed []SelectedTask) error {
	for _, t := range changed {
		if err := b.rewireRest(t.ID); err != nil {
			return err
		}
	}
	return nil
}
