package engine

import (
	"context"

	"github.com/taskjournal/taskjournal/journal"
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
