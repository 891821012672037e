package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
)

// preamble is what the engine adds to a body.
type preamble struct {
	Request string   `json:"request"` // the digest, in a keyed command's first record
	Masked  []string `json:"masked"`
}

// recollection reads back the records of a command that was done before.
type recollection struct {
	ctx    context.Context //nolint:containedctx // It lives for one call.
	engine *Engine
	seq    uint64 // the next record
	more   bool
}

var errOtherCommand = errors.New("another command")

// next returns the command's next record, which must be of the given type.
func (r *recollection) next(recordType string) (journal.Record, error) {
	if !r.more {
		return journal.Record{}, errOtherCommand
	}
	record, err := r.engine.log.Record(r.ctx, r.seq)
	if err == nil && record.Type != recordType {
		err = errOtherCommand
	}
	r.seq, r.more = r.seq+1, record.More
	return record, err
}

// nextIf is next for a record that the command may not have written.
func (r *recollection) nextIf(recordType string, ours func(*journal.Record) bool) (journal.Record, bool, error) {
	before := *r
	record, err := r.next(recordType)
	if errors.Is(err, errOtherCommand) || err == nil && !ours(&record) {
		*r = before
		return journal.Record{}, false, nil
	}
	return record, err == nil, err
}

// recall answers a request whose key is taken. It runs after the commit, when
// the earlier records are durable, and holds up no other command.
func (it *item) recall(ctx context.Context, e *Engine) (Reply, error) {
	if _, ok := it.step.(*importStep); ok {
		return Reply{Seq: it.earlier, Deduplicated: true}, nil // Its key is made from its content.
	}
	first, err := e.log.Record(ctx, it.earlier)
	if err != nil {
		return Reply{}, err
	}
	var stored preamble
	if first.Body != nil {
		_ = json.Unmarshal(first.Body, &stored) // Without a digest it is a conflict.
	}
	conflict := Errorf(IdempotencyConflict, "key %q was used at seq %d, by %q, for a different command (%s in %q); use a new key for a new command",
		first.Key, first.Seq, first.Actor, first.Type, first.Stream)
	if first.Actor != it.request.Actor && !it.request.Grant.Has(RoleReader, RoleAuthor, RoleReviewer, RoleService) {
		conflict = Errorf(IdempotencyConflict, "key %q was used by another actor; use a new key for a new command", first.Key)
	}
	if first.Actor != it.request.Actor || !first.Erased && stored.Request != it.digest {
		return Reply{}, conflict
	}
	if err := e.refresh(ctx); err != nil {
		return Reply{}, err
	}
	r := &recollection{ctx: ctx, engine: e, seq: first.Seq, more: true}
	reply, err := it.step.recall(r)
	if errors.Is(err, errOtherCommand) || err == nil && r.more {
		return Reply{}, conflict
	}
	reply.Deduplicated, reply.Masked = true, slices.Clone(stored.Masked)
	return reply, err
}
