package engine

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// RetryTask makes a new task in the place of one that failed or was canceled,
// with the same description and terms, and moves its open dependents over. The
// reply has the new task.
type RetryTask struct {
	ID        string  `json:"id"`
	NewID     string  `json:"new_id,omitzero"`   // default: a new UUID
	Attempts  int     `json:"attempts,omitzero"` // default: as many as before
	ExpectRev *uint64 `json:"expect_rev,omitzero"`

	body taskBody
}

type retryStep struct {
	RetryTask
	text []byte
}

func (RetryTask) reads() reach { return allState }

func (c RetryTask) stage(ctx context.Context, e *Engine) (Command, error) {
	if err := cmp.Or(checkName("id", c.ID), checkOptionalName("new_id", c.NewID), checkAttempts(c.Attempts)); err != nil {
		return nil, err
	}
	state, err := e.State(ctx, c.ID)
	t := Task{Task: state}
	if err == nil {
		err = e.describe(ctx, &t)
	}
	c.body = taskBody{cmp.Or(t.Description, "a retry of "+c.ID), t.Metadata}
	return c, err
}

func (c RetryTask) prepare(p *preparation) (_ step, err error) {
	if err = identify(p, "task.retry", c); err == nil && c.NewID == "" {
		c.NewID, err = p.engine.newID()
	}
	text, marshalErr := json.Marshal(&c.body, deterministic)
	return &retryStep{c, text}, cmp.Or(err, marshalErr)
}

func (s *retryStep) run(b *batch, reply *Reply) error {
	old, err := b.existing(projection.TaskStreams+s.ID, s.ExpectRev)
	if err == nil {
		err = old.CheckRetry()
	}
	if err != nil {
		return err
	}
	terms := old.Terms()
	data := projection.TaskCreated{
		Machine: old.Machine, From: old.From, To: old.To, Priority: new(old.Priority),
		Attempts: cmp.Or(s.Attempts, terms.MaxAttempts), BackoffMS: &terms.BackoffMS, Require: terms.Require, RetryOf: old.ID,
	}
	if data.Needs, err = b.followRetries(terms.Needs); err != nil {
		return err
	}
	if err := emitData(b, projection.TaskStreams+s.NewID, projection.TypeTaskCreated, data, s.text); err != nil {
		return err
	}
	if err := emitData(b, projection.TaskStreams+s.ID, projection.TypeTaskRetried, projection.TaskRetried{As: s.NewID}, nil); err != nil {
		return err
	}
	dependents, err := b.tx.Dependents(s.ID)
	for i := 0; i < len(dependents) && err == nil; i++ {
		if !dependents[i].Terminal {
			err = emitData(b, projection.TaskStreams+dependents[i].ID, projection.TypeTaskRewired, projection.TaskRewired{From: s.ID, To: s.NewID}, nil)
		}
	}
	return cmp.Or(err, b.describeTask(projection.TaskStreams+s.NewID, reply))
}

// followRetries puts the latest retry of each task in its place, since one that
// has been retried will never complete.
func (b *batch) followRetries(ids []string) (latest []string, err error) {
	seen := make(map[string]bool, len(ids))
	for _, id := range ids {
		for next := id; next != ""; {
			t, err := b.tx.Task(projection.TaskStreams + next)
			if err != nil {
				return nil, err
			}
			id, next = next, t.Terms().RetriedAs
		}
		if !seen[id] {
			latest, seen[id] = append(latest, id), true
		}
	}
	return latest, nil
}

func (s *retryStep) recall(r *recollection) (Reply, error) {
	reply, err := (&write{stream: projection.TaskStreams, recordType: projection.TypeTaskCreated}).recall(r)
	if err != nil {
		return reply, err
	}
	_, err = r.next(projection.TypeTaskRetried)
	for more := err == nil; more; {
		_, more, err = r.nextIf(projection.TypeTaskRewired, func(*journal.Record) bool { return true })
	}
	reply.Seq = r.seq - 1
	return reply, err
}
