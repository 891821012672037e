package engine

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Point is a moment in a journal's history. The zero Point is now.
type Point struct {
	// Seq is rounded down to the end of a batch.
	Seq uint64
	// Time, if Seq is 0, means the last batch whose time is not later. A query
	// of one task looks only at that task's batches.
	Time time.Time
}

// IsZero reports whether p is now.
func (p Point) IsZero() bool { return p.Seq == 0 && p.Time.IsZero() }

func (p Point) String() string {
	if p.Seq != 0 {
		return "seq " + strconv.FormatUint(p.Seq, 10)
	}
	return p.Time.UTC().Format(time.RFC3339Nano)
}

// cutoff returns a test of whether a record of one stream lies at or before p.
// Within a stream, time never falls.
func (e *Engine) cutoff(ctx context.Context, p Point) (func(*journal.Record) bool, error) {
	if p.Seq == 0 {
		return func(r *journal.Record) bool { return p.Time.IsZero() || !r.Time.After(p.Time) }, nil
	}
	seq, err := resolve(ctx, e.log, p)
	return func(r *journal.Record) bool { return r.Seq <= seq }, err
}

// resolve returns the end of the batch that a Point means, or 0 for now.
func resolve(ctx context.Context, log journal.Log, p Point) (uint64, error) {
	if p.Seq == 0 && !p.Time.IsZero() {
		return lastBatchBy(ctx, log, p.Time)
	}
	for seq := p.Seq; seq > 0; seq-- {
		if r, err := log.Record(ctx, seq); err != nil || !r.More {
			return seq, err
		}
	}
	return 0, nil
}

// lastBatchBy reads backwards in growing windows. It cannot bisect, because a
// clock can jump either way.
func lastBatchBy(ctx context.Context, log journal.Log, t time.Time) (uint64, error) {
	head, err := log.Head(ctx)
	var found uint64
	for to, size := head.Seq, uint64(256); err == nil && to > 0 && found == 0; size *= 4 {
		var before journal.Record
		if to > size {
			if before, err = log.Record(ctx, to-size); err != nil {
				break
			}
		}
		err = log.Scan(ctx, before.Position(), to, func(r *journal.Record) error {
			if !r.More && !r.Time.After(t) {
				found = r.Seq
			}
			return nil
		})
		to = before.Seq
	}
	if err == nil && found == 0 {
		err = refuse(NotFound, "the journal has no record at or before %s; give a later time", Point{Time: t})
	}
	return found, err
}

// pastState keeps the last past state that was asked for, since each page of a
// listing asks for it again.
type pastState struct {
	mu    sync.Mutex
	state *projection.State
}

func (p *pastState) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state != nil {
		p.state.Close()
		p.state = nil
	}
}

// at runs a query on the state at a Point. A past state costs a replay from the
// last snapshot before it, which is usually from the start.
func (e *Engine) at(ctx context.Context, p Point, query func(*projection.State) error) error {
	if err := e.refresh(ctx); err != nil {
		return err
	}
	if p.IsZero() {
		return query(e.state)
	}
	seq, err := resolve(ctx, e.log, p)
	if err != nil {
		return err
	}
	e.past.mu.Lock()
	defer e.past.mu.Unlock()
	if e.past.state == nil || e.past.state.Position().Seq != seq {
		state, err := projection.Load(ctx, e.log, projection.Options{Dir: e.snapshots, Until: seq, Rig: e.opts.Rig})
		if err != nil {
			return err
		}
		if e.past.state != nil {
			e.past.state.Close()
		}
		e.past.state = state
	}
	return query(e.past.state)
}
