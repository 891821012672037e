package engine

import (
	"context"
	"errors"
	"time"

	"github.com/taskjournal/taskjournal/projection"
)

// Selection names the tasks of a command for many, by their ids or by a filter. One that has
// neither is refused.
//
// The tasks are picked and changed under one hold of the write lock, so none starts in between.
// About 20,000 cancellations fit in one batch, which is atomic. More take further batches of the same write,
// and if a crash cuts that short, the same command finishes the work.
type Selection struct {
	IDs    []string   `json:"ids,omitzero"`
	Filter TaskFilter `json:"filter,omitzero"`
	// DryRun writes nothing, and tells what the command would do.
	DryRun bool `json:"dry_run,omitzero"`
}

// TaskFilter picks tasks as the fields of a [TaskListQuery] do, and in JSON has the names of a listing's
// parameters. A task matches one value of each list. A list or a map that is empty and not nil is refused.
type TaskFilter struct {
	States     []string            `json:"state,omitzero"`
	Agents     []string            `json:"agent,omitzero"`
	Parents    []string            `json:"parent,omitzero"`
	Texts      []string            `json:"text,omitzero"`
	Searches   []string            `json:"search,omitzero"`
	Needs      []string            `json:"needs,omitzero"`
	Metadata   map[string]string   `json:"metadata,omitzero"`
	MetadataIn map[string][]string `json:"metadata_in,omitzero"`
	Pending    bool                `json:"pending,omitzero"`
	Unresolved bool                `json:"unresolved,omitzero"`
	Since      time.Time           `json:"since,omitzero"`
	Until      time.Time           `json:"until,omitzero"`
	// Sort says which time Since and Until are about.
	Sort TaskOrder `json:"sort,omitzero"`
}

func (f *TaskFilter) query() TaskListQuery {
	return TaskListQuery{
		States: Any(f.States...), Agents: Any(f.Agents...), Parents: Any(f.Parents...), Texts: Any(f.Texts...),
		Metadata: f.Metadata, MetadataIn: f.MetadataIn,
		Pending: f.Pending, Unresolved: f.Unresolved, Since: f.Since, Until: f.Until, Sort: f.Sort, Searches: Any(f.Searches...), NeedsAny: Any(f.Needs...),
	}
}

// picksAll reports whether the filter rules no task out.
func (f *TaskFilter) picksAll() bool {
	return len(f.States)+len(f.Agents)+len(f.Parents)+len(f.Needs) == 0 && !f.isAboutText() &&
		!f.Pending && !f.Unresolved && f.Since.IsZero() && f.Until.IsZero()
}

func (f *TaskFilter) isAboutText() bool {
	return len(f.Texts)+len(f.Searches)+len(f.Metadata)+len(f.MetadataIn) > 0
}

// Selected tells what a command for many tasks did, or would do.
type Selected struct {
	Count int            `json:"count"`
	Tasks []SelectedTask `json:"tasks"`
	// Skipped are the tasks that were left alone. A filter picks only tasks of the right kind, such as open ones.
	Skipped []SelectedTask `json:"skipped,omitempty"`
	// Batches is how many it took, if that is more than one. A repeated reply tells only of the last.
	Batches int  `json:"batches,omitzero"`
	DryRun  bool `json:"dry_run,omitzero"`
}

// SelectedTask is one task of a Selected.
type SelectedTask struct {
	ID string `json:"id"`
	// Ancestor is set for a task that was canceled because that one was.
	Ancestor  string `json:"ancestor,omitzero"`
	RetriedAs string `json:"retried_as,omitzero"`
	Reason    string `json:"reason,omitzero"` // why it was skipped
}

// picker is a Selection with what was looked up for it outside the lock.
type picker struct {
	ids    []string
	filter *taskFilter // nil if there are ids
	// matched has the tasks whose text passes the filter. It is nil if the filter is not about text.
	matched map[string]bool
}

// stage checks the selection and sorts its ids. It reads the text of the tasks, if the filter or read needs it.
// read, if not nil, is called for each task that wants accepts, and so may be picked.
func (s *Selection) stage(ctx context.Context, e *Engine, wants func(*projection.Task) bool, read func(*Task) error) (p *picker, err error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	if err := e.refresh(ctx); err != nil {
		return nil, err
	}
	s.IDs = set(s.IDs) // So a keyed repeat matches in any order.
	p = &picker{ids: s.IDs}
	if len(p.ids) == 0 {
		p.filter, err = e.taskFilter(ctx, s.Filter.query())
		if err != nil {
			return nil, err
		}
	}
	byText := s.Filter.isAboutText()
	if !byText && read == nil {
		return p, nil
	}
	p.matched = map[string]bool{}
	return p, p.eachCandidate(ctx, e, func(found *projection.Task) error {
		if !wants(found) {
			return nil
		}
		t := Task{Task: *found}
		if err := e.readDescription(ctx, &t); err != nil || byText && !p.filter.passesText(&t) {
			return err
		}
		p.matched[t.ID] = true
		if read == nil {
			return nil
		}
		return read(&t)
	})
}

// eachCandidate visits, outside the lock, the named tasks or those whose state passes the filter.
func (p *picker) eachCandidate(ctx context.Context, e *Engine, visit func(*projection.Task) error) error {
	for _, id := range p.ids {
		t, err := e.state.Task(ctx, id)
		if err == nil {
			err = visit(&t)
		}
		if err != nil {
			return err
		}
	}
	if p.filter == nil {
		return nil
	}
	var failure error
	err := e.state.Tasks(ctx, p.filter.indexed, 0, func(t projection.Task) bool {
		if p.filter.passesState(&t) {
			failure = visit(&t)
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}

// pick returns the ids of the selection under the lock. Of a filter's it has only those that wants accepts.
// Tasks that are held come last: if a crash leaves them running, their runners take none of the others.
func (p *picker) pick(tx *projection.Tx, wants func(*projection.Task) bool) ([]string, error) {
	var ids, held []string
	add := func(t *projection.Task) {
		if t.Terms().Held {
			held = append(held, t.ID)
		} else {
			ids = append(ids, t.ID)
		}
	}
	for _, id := range p.ids {
		t, err := tx.Task(projection.TaskStreams + id)
		if err != nil {
			return nil, err
		}
		add(t)
	}
	if p.filter != nil {
		err := tx.Tasks(p.filter.indexed, func(t projection.Task) bool {
			if wants(&t) && p.filter.passesState(&t) && (p.matched == nil || p.matched[t.ID]) {
				add(&t)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return append(ids, held...), nil
}
