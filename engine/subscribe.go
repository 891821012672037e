package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Subscribe calls visit for each durable record after a cursor, in order, and
// goes on with new ones, from any process, until ctx ends or visit fails. It
// reads from the log, so a slow subscriber misses nothing and delays nobody.
//
// The record is valid only during the call. To resume later, keep the cursor
// that comes with it. If the journal has been restored to before that cursor,
// the code is HistoryChanged.
func (e *Engine) Subscribe(ctx context.Context, after journal.Cursor, visit func(*journal.Record, journal.Cursor) error) error {
	return wrap(journal.Follow(ctx, e.log, after, func(r *journal.Record) error {
		return visit(r, journal.Cursor{Journal: e.log.ID(), Position: r.Position()})
	}, nil))
}

// WaitTask returns a task's state once it has ended, or needs input or
// authorisation. If ctx ends first, the error gives the current state.
func (e *Engine) WaitTask(ctx context.Context, id string) (projection.Task, error) {
	for {
		// The position is read first, so no later commit goes unnoticed.
		seen := e.state.Position()
		t, err := e.State(context.WithoutCancel(ctx), id)
		if err != nil || t.Terminal || needsSomeone(t.State) {
			return t, err
		}
		if _, err := e.log.Wait(ctx, seen.Seq); err != nil {
			failure := AsError(err)
			if errors.Is(err, ctx.Err()) {
				failure.State, failure.Message = t.State, fmt.Sprintf("the wait is over, and task %q is still %s", id, t.State)
			}
			return t, failure
		}
	}
}

func needsSomeone(state string) bool {
	state, _ = statemachine.A2A().Lookup(state)
	return state == statemachine.InputRequired || state == statemachine.AuthRequired
}
