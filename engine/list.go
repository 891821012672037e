package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

func checkLimit(limit int) error {
	if limit < 0 || limit > maxPage {
		return Errorf(InvalidArgument, "limit is %d; give 1 to %d", limit, maxPage)
	}
	return nil
}

// TaskListQuery picks tasks. A zero field picks all.
type TaskListQuery struct {
	State   string // in any spelling
	Agent   string // from or to
	Pending bool   // open, and if Agent is set, to that agent
	Pruned  bool   // the pruned tasks, instead of the others
	// Metadata must all match. It has no index, because metadata can be erased,
	// so it costs a read of the log for each task that the other fields pick.
	Metadata map[string]string
	// Text must be in the id, an agent's name or the description, in any letter case. It costs as Metadata does.
	Text string

	After uint64 // the Next of the previous page
	Limit int    // default 100, at most 1000
}

// TaskPage is part of a listing, oldest task first.
type TaskPage struct {
	Tasks []Task `json:"tasks"`
	// Next is 0 on the last page. Tasks keep their order for ever, so paging
	// never repeats a task, nor skips one that matches throughout.
	Next uint64 `json:"next,omitzero"`
}

// Tasks lists tasks with their descriptions and metadata.
func (e *Engine) Tasks(ctx context.Context, q TaskListQuery) (TaskPage, error) {
	if err := checkLimit(q.Limit); err != nil {
		return TaskPage{}, err
	}
	if err := e.refresh(ctx); err != nil {
		return TaskPage{}, wrap(err)
	} else if err := e.checkState(ctx, q.State); err != nil {
		return TaskPage{}, wrap(err)
	}
	page, filter := TaskPage{Tasks: []Task{}}, projection.Filter{State: q.State, Agent: q.Agent, Pending: q.Pending, Pruned: q.Pruned}
	var failure error
	err := e.state.Tasks(ctx, filter, q.After, func(found projection.Task) bool {
		t := Task{Task: found}
		if failure = e.describe(ctx, &t); failure != nil || !hasAll(t.Metadata, q.Metadata) || !t.mentions(q.Text) {
			failure = cmp.Or(failure, ctx.Err())
			return failure == nil
		}
		if len(page.Tasks) == cmp.Or(q.Limit, defaultPage) {
			page.Next = page.Tasks[len(page.Tasks)-1].FirstSeq
			return false
		}
		t.Packet = nil
		page.Tasks = append(page.Tasks, t)
		return true
	})
	if err = errors.Join(err, failure); err != nil {
		return TaskPage{}, wrap(err)
	}
	return page, nil
}

func (t *Task) mentions(text string) bool {
	return text == "" || slices.ContainsFunc([]string{t.ID, t.From, t.To, t.Description}, func(field string) bool {
		return strings.Contains(strings.ToLower(field), strings.ToLower(text))
	})
}

func hasAll(metadata, want map[string]string) bool {
	for key, value := range want {
		if got, ok := metadata[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// checkState keeps a mistyped state from passing for an empty list.
func (e *Engine) checkState(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	machines, err := e.state.Machines(ctx)
	if err != nil {
		return err
	}
	var known []string
	for _, m := range machines {
		if m == statemachine.Mission() {
			continue
		} else if _, ok := m.Lookup(name); ok {
			return nil
		}
		known = append(known, slices.DeleteFunc(m.States(), func(s string) bool { return slices.Contains(known, s) })...)
	}
	return Errorf(UnknownState, "no machine of tasks has a state %.40q; the states are %s", name, strings.Join(known, ", "))
}
