package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Append adds an event to a stream of your own. A projection.Custom over that
// stream may refuse it.
type Append struct {
	// Stream is any name whose first part, up to a slash, is not journal, task,
	// mission or claim.
	Stream string `json:"stream"`
	Type   string `json:"type"`
	// Data is an object: the facts, which projections see and nothing erases.
	Data json.RawMessage `json:"data,omitzero"`
	// Body is an object for free text. It is stored as the record's body.content.
	Body      json.RawMessage `json:"body,omitzero"`
	ExpectRev *uint64         `json:"expect_rev,omitzero"`
}

func directMutation(what string) error {
	return Errorf(DirectMutation, "%s would change the journal's own state past its rules; use the command for that change, such as task.move, or a stream of your own", what)
}

// checkOwnStream refuses a stream that users may not append to.
func checkOwnStream(stream string) error {
	if projection.Reserved(stream) {
		first, _, _ := strings.Cut(stream, "/")
		return directMutation("an append to a " + first + " stream")
	}
	return checkName("stream", stream)
}

func (c Append) prepare(p *preparation) (step, error) {
	if err := checkOwnStream(c.Stream); err != nil {
		return nil, err
	}
	data, dataErr := checkObject("data", c.Data)
	body, bodyErr := checkObject("body", c.Body)
	if err := cmp.Or(checkName("type", c.Type), dataErr, bodyErr); err != nil {
		return nil, err
	}
	if string(data) == "{}" {
		data = nil
	}
	c.Data, c.Body = p.canonical(data), p.canonical(body)
	w := p.write(c.Stream, c.Type, c.ExpectRev)
	w.data = p.screen.JSON("data", data)
	if body != nil {
		w.body = slices.Concat([]byte(`{"content":`), p.screen.JSON("body", body), []byte("}"))
	}
	return w, p.identify(c)
}

// Stream returns the revision, seq and time of a stream's last record, or zeros
// if it has none.
func (e *Engine) Stream(ctx context.Context, name string) (projection.StreamHead, error) {
	return ask(ctx, e, func() (projection.StreamHead, error) { return e.state.Stream(ctx, name) })
}

// Get returns a key's value in one of Options.Projections, or nil.
func (e *Engine) Get(ctx context.Context, projection, key string) ([]byte, error) {
	return ask(ctx, e, func() ([]byte, error) { return e.state.Get(ctx, projection, key) })
}

// Range calls visit, in order, for the keys with a prefix in one of
// Options.Projections, until it returns false.
func (e *Engine) Range(ctx context.Context, projection, prefix string, visit func(key string, value []byte) bool) error {
	return e.RangeFrom(ctx, projection, prefix, prefix, visit)
}

// RangeFrom is Range without the keys that sort before from.
func (e *Engine) RangeFrom(ctx context.Context, projection, prefix, from string, visit func(key string, value []byte) bool) error {
	if err := e.refresh(ctx); err != nil {
		return wrap(err)
	}
	return wrap(e.state.RangeFrom(ctx, projection, prefix, from, visit))
}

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
