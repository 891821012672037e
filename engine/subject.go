package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Subject names some records by what they are about. One field is set.
type Subject struct {
	// Task is that task's stream, and those of its claims.
	Task string `json:"task,omitzero"`
	// Mission is that mission's stream, and its dispatches as tasks.
	Mission string `json:"mission,omitzero"`
	// Stream is one stream alone.
	Stream string `json:"stream,omitzero"`
}

// IsZero reports whether s names nothing.
func (s Subject) IsZero() bool { return s == Subject{} }

func (s Subject) stream() (string, error) {
	switch name := s.Task + s.Mission + s.Stream; name {
	case "":
	case s.Task:
		return projection.TaskStreams + name, nil
	case s.Mission:
		return projection.MissionStreams + name, nil
	case s.Stream:
		if name == journal.Stream {
			return "", Errorf(InvalidArgument, "the journal's own records are not linked to each other; name them by their seqs")
		}
		return name, nil
	}
	return "", Errorf(InvalidArgument, "name exactly one of a task, a mission and a stream")
}

// RecordQuery asks for the records of one subject.
type RecordQuery struct {
	Subject
	// Renewals adds those of leases, which may be many.
	Renewals bool
	// Runs adds the streams of the runs on whose artifacts a task was moved by hand.
	Runs bool
	// Erasures adds the records that erase any of the others.
	Erasures bool
	// Repairs adds those that were recorded after the first of the others.
	Repairs bool
	// AfterRev, with a Stream, leaves out the records up to that revision, and does
	// not read them. If none is left, the code is NotFound.
	AfterRev uint64

	unaccounted bool // lets a record through that has lost its body with no erasure
}

// Records returns a subject's records in order, each with its Line. Its cost follows
// their number, and not the size of the journal.
func (e *Engine) Records(ctx context.Context, q RecordQuery) ([]journal.Record, error) {
	stream, err := q.stream()
	if err == nil {
		err = e.refresh(ctx)
	}
	g := gathering{engine: e, query: q, seen: map[string]bool{}}
	if err == nil {
		err = g.add(ctx, stream)
	}
	if err == nil && len(g.records) == 0 && q.AfterRev > 0 {
		err = Errorf(NotFound, "the stream %q has no record after rev %d; give an earlier one", stream, q.AfterRev)
	} else if err == nil && len(g.records) == 0 {
		err = Errorf(NotFound, "there is no record in the stream %q; check the name against task list, mission list or log", stream)
	}
	if err == nil {
		err = g.addOwn(ctx)
	}
	if err != nil {
		return nil, wrap(err)
	}
	slices.SortFunc(g.records, func(a, b journal.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return g.records, nil
}

type gathering struct {
	engine  *Engine
	query   RecordQuery
	seen    map[string]bool
	records []journal.Record
}

func (g *gathering) add(ctx context.Context, stream string) error {
	if g.seen[stream] {
		return nil
	}
	g.seen[stream] = true
	head, err := g.engine.state.Stream(ctx, stream)
	if err != nil {
		return err
	}
	var linked []string
	read := g.engine.record
	if g.query.unaccounted {
		read = g.engine.log.Record
	}
	err = follow(ctx, read, stream, head.Seq, func(r journal.Record) bool {
		if g.query.Stream != "" && r.Rev <= g.query.AfterRev {
			return false
		}
		// Only a late result and a trace come after a claim's renewals.
		if r.Type == projection.TypeClaimRenewed && projection.Reserved(stream) && !g.query.Renewals {
			return false
		}
		if g.records = append(g.records, r); g.query.Stream == "" {
			linked = append(linked, links(&r, g.query.Runs)...)
		}
		return true
	})
	for i := 0; i < len(linked) && err == nil; i++ {
		err = g.add(ctx, linked[i])
	}
	return err
}

// links returns the streams that a record brings in.
func links(r *journal.Record, runs bool) []string {
	var data struct {
		Claim    string              `json:"claim"`
		Run      string              `json:"run"`
		Evidence projection.Evidence `json:"evidence"`
	}
	switch _ = json.Unmarshal(r.Data, &data); { // Replay has checked it.
	case r.Type == projection.TypeTaskClaimed:
		return []string{projection.ClaimStreams + data.Claim}
	case r.Type == projection.TypeTaskMoved && data.Run != "" && runs:
		return []string{projection.RunStreams + data.Run}
	case data.Evidence.Dispatch.Task != "":
		return []string{projection.TaskStreams + data.Evidence.Dispatch.Task}
	}
	return nil
}

// addOwn adds the journal's own records.
func (g *gathering) addOwn(ctx context.Context) (err error) {
	var seqs []uint64
	if g.query.Repairs {
		first := slices.MinFunc(g.records, func(a, b journal.Record) int { return cmp.Compare(a.Seq, b.Seq) }).Seq
		seqs, err = g.engine.state.Repairs(ctx)
		seqs = slices.DeleteFunc(seqs, func(seq uint64) bool { return seq < first })
	}
	var latest uint64
	if err == nil && g.query.Erasures {
		latest, err = g.engine.erasedAt(ctx, 0)
	}
	// An erasure's own reason may have been erased in turn.
	for unchecked := g.records; err == nil && len(unchecked) > 0; {
		for i := 0; i < len(unchecked) && err == nil; i++ {
			if r := &unchecked[i]; r.Seq < latest && (r.Erased || r.Body != nil || !projection.BlobOf(r).IsZero()) {
				var by uint64
				by, err = g.engine.erasedAt(ctx, r.Seq)
				seqs = append(seqs, by)
			}
		}
		start := len(g.records)
		for _, seq := range seqs {
			if name := fmt.Sprint("\x00", seq); seq != 0 && !g.seen[name] && err == nil {
				var r journal.Record
				r, err = g.engine.record(ctx, seq)
				g.records, g.seen[name] = append(g.records, r), true
			}
		}
		unchecked, seqs = g.records[start:], nil
	}
	return err
}

// erasedAt asks the present state, since a past one has lost the same bodies.
func (e *Engine) erasedAt(ctx context.Context, seq uint64) (by uint64, err error) {
	err = e.present().inspect(ctx, func(tx *projection.Tx, _ time.Time) (err error) {
		by, err = tx.ErasedAt(seq)
		return err
	})
	return by, err
}

// record reads a record for its body, and so refuses one that has lost it unaccountably.
func (e *Engine) record(ctx context.Context, seq uint64) (journal.Record, error) {
	r, err := e.log.Record(ctx, seq)
	if err != nil || !r.Erased {
		return r, err
	}
	by, err := e.erasedAt(ctx, seq)
	if err == nil && by == 0 {
		err = Errorf(Corrupt, "seq %d has lost its body, with no %s record to say why; run verify", seq, journal.TypeErased)
	}
	return r, err
}
