package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// maxErased keeps an erasure's record within its limit.
const maxErased = 150_000

// Erase removes the text of some records for good, with the artifacts and traces that
// no other record names, and records who did so and why. No state changes, and the
// chain still holds. It covers the records that exist when it is called.
//
// The record comes first, and Do returns when the text is in no file of the journal.
// If it fails or crashes between the two, the next writer finishes the work.
type Erase struct {
	// Either a Subject or Seqs is given. A task includes the copies of its
	// description in its retries, and a dispatch its mission's packet.
	Subject
	Seqs   []uint64 `json:"seq,omitempty"`
	Reason string   `json:"reason"`
	// DryRun only counts.
	DryRun bool `json:"dry_run,omitzero"`

	plan *erasurePlan
}

// Erased tells what an Erase removed.
type Erased struct {
	Records int `json:"records"`
	Blobs   int `json:"blobs"`
	// Shared are the blobs that stay, because other records name them too. A repeated reply has none.
	Shared []journal.Hash `json:"shared,omitempty"`
}

// erasurePlan is what an Erase found outside the lock.
type erasurePlan struct {
	seqs    []uint64
	blobs   map[journal.Hash]uint64   // with how many records named each
	sharers map[journal.Hash][]uint64 // those of them that are neither chosen nor erased
}

func (c Erase) check(e *Engine) error {
	_, able := e.log.(erasingLog)
	switch {
	case !able:
		return Errorf(InvalidArgument, "this kind of log cannot erase")
	case c.IsZero() == (len(c.Seqs) == 0):
		return Errorf(InvalidArgument, "name what to erase: one task, one mission, one stream, or some seqs")
	case strings.TrimSpace(c.Reason) == "":
		return Errorf(InvalidArgument, "reason is missing; say why, without repeating the text")
	case len(c.Seqs) > maxErased:
		return tooMuchToErase()
	}
	return checkText("reason", c.Reason, MaxTextBytes)
}

func tooMuchToErase() error {
	return Errorf(TooLarge, "one erasure covers at most %d records; give their seqs in parts", maxErased)
}

func (Erase) reads() reach { return allState }

func (c Erase) stage(ctx context.Context, e *Engine) (_ Command, err error) {
	if err := c.check(e); err != nil {
		return nil, err
	}
	if c.Seqs = slices.Compact(slices.Sorted(slices.Values(c.Seqs))); !c.DryRun {
		err = e.finishErasures(ctx, true) // So that a repeat after a crash lists nothing twice.
	}
	var records []journal.Record
	if err == nil {
		records, err = c.choose(ctx, e)
	}
	if err == nil {
		c.plan, err = e.planErasure(ctx, records)
	}
	return c, err
}

func (c Erase) choose(ctx context.Context, e *Engine) (records []journal.Record, err error) {
	seqs := c.Seqs
	if !c.IsZero() {
		records, err = e.Records(ctx, RecordQuery{Subject: c.Subject, unaccounted: true})
	}
	if errors.Is(err, NotFound) {
		return nil, c.unlessQuarantined(e, err)
	} else if err == nil && c.Task != "" {
		seqs, err = e.copiesOfDescription(ctx, c.Task)
	}
	for i := 0; i < len(seqs) && err == nil; i++ {
		var r journal.Record
		r, err = e.log.Record(ctx, seqs[i])
		records = append(records, r)
	}
	return records, err
}

// unlessQuarantined lets a subject be erased that a repair has cut from the log.
func (c Erase) unlessQuarantined(e *Engine, notFound error) error {
	log, _ := e.log.(erasingLog)
	records, err := log.Quarantined()
	if stream, _ := c.stream(); err == nil && !slices.ContainsFunc(records, func(r journal.Record) bool { return r.Stream == stream }) {
		return notFound
	}
	return err
}

// copiesOfDescription returns the records of other streams that hold a task's description.
func (e *Engine) copiesOfDescription(ctx context.Context, id string) (seqs []uint64, err error) {
	t, err := e.State(ctx, id)
	if packet := t.Terms().PacketSeq; packet != 0 {
		seqs = append(seqs, packet)
	}
	for _, next := range []func(projection.Work) string{
		func(w projection.Work) string { return w.RetryOf }, func(w projection.Work) string { return w.RetriedAs },
	} {
		for other := t; err == nil && next(other.Terms()) != ""; {
			other, err = e.State(ctx, next(other.Terms()))
			seqs = append(seqs, other.FirstSeq)
		}
	}
	return seqs, err
}

// planErasure picks the records that still have something to lose, or have lost it unaccountably.
func (e *Engine) planErasure(ctx context.Context, records []journal.Record) (*erasurePlan, error) {
	var plan *erasurePlan
	var namedHere map[journal.Hash]uint64
	chosen := map[uint64]bool{}
	err := e.inspect(ctx, func(tx *projection.Tx, _ time.Time) error {
		plan, namedHere = &erasurePlan{blobs: map[journal.Hash]uint64{}, sharers: map[journal.Hash][]uint64{}}, map[journal.Hash]uint64{}
		for i := range records {
			r, blob := &records[i], projection.BlobOf(&records[i])
			by, err := tx.ErasedAt(r.Seq)
			if chosen[r.Seq] = true; err == nil && !blob.IsZero() {
				err = plan.noteBlob(tx, blob.Digest, namedHere)
			}
			if err != nil {
				return err
			} else if r.Body != nil || by == 0 && (r.Erased || !blob.IsZero()) {
				plan.seqs = append(plan.seqs, r.Seq)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	} else if slices.Sort(plan.seqs); len(plan.seqs) > maxErased {
		return nil, tooMuchToErase()
	}
	doubtful := maps.Clone(plan.blobs)
	if maps.DeleteFunc(doubtful, func(digest journal.Hash, count uint64) bool { return namedHere[digest] == count }); len(doubtful) > 0 {
		err = e.findShared(ctx, plan, doubtful, chosen)
	}
	return plan, err
}

func (p *erasurePlan) noteBlob(tx *projection.Tx, digest journal.Hash, namedHere map[journal.Hash]uint64) error {
	if gone, err := tx.BlobErased(digest); gone || err != nil {
		return err
	}
	use, err := tx.BlobUse(digest)
	p.blobs[digest], namedHere[digest] = use.Count, namedHere[digest]+1
	return err
}

// findShared reads the whole log, for the other records that name some blobs. A blob
// stays unless all of those have been erased.
func (e *Engine) findShared(ctx context.Context, plan *erasurePlan, doubtful map[journal.Hash]uint64, chosen map[uint64]bool) error {
	others := map[uint64]journal.Hash{}
	err := e.log.Scan(ctx, journal.Position{}, e.state.Position().Seq, func(r *journal.Record) error {
		if blob := projection.BlobOf(r); doubtful[blob.Digest] != 0 && !chosen[r.Seq] {
			others[r.Seq] = blob.Digest
		}
		for _, seq := range r.Erases() {
			delete(others, seq)
		}
		return nil
	})
	for seq, digest := range others {
		plan.sharers[digest] = append(plan.sharers[digest], seq)
	}
	return err
}

// shared runs under the lock, since records may have been added or erased meanwhile.
func (p *erasurePlan) shared(tx *projection.Tx, digest journal.Hash) (bool, error) {
	for _, seq := range p.sharers[digest] {
		if by, err := tx.ErasedAt(seq); by == 0 {
			return true, err
		}
	}
	use, err := tx.BlobUse(digest)
	return use.Count != p.blobs[digest], err
}

type eraseStep struct {
	Erase
	body []byte
}

func (c Erase) prepare(p *preparation) (step, error) {
	return &eraseStep{c, p.reasonBody(p.text("reason", c.Reason))}, identify(p, "erase", c)
}

func (s *eraseStep) run(b *batch, reply *Reply) error {
	data := projection.Erasure{Seqs: s.plan.seqs, Task: s.Task, Mission: s.Mission, Stream: s.Stream}
	reply.Erased = &Erased{Records: len(data.Seqs)}
	for _, digest := range slices.SortedFunc(maps.Keys(s.plan.blobs), func(a, b journal.Hash) int { return slices.Compare(a[:], b[:]) }) {
		switch shared, err := s.plan.shared(b.tx, digest); {
		case err != nil:
			return err
		case shared:
			reply.Erased.Shared = append(reply.Erased.Shared, digest)
		default:
			data.Blobs = append(data.Blobs, digest)
		}
	}
	var err error
	// Even with nothing to list, there may be text in quarantine/ or in a blob that has no record.
	if reply.Erased.Blobs = len(data.Blobs); !s.DryRun {
		err = emitData(b, journal.Stream, journal.TypeErased, data, s.body)
	}
	reply.Seq = b.seq()
	return err
}

func (s *eraseStep) recall(r *recollection) (Reply, error) {
	record, err := r.next(journal.TypeErased)
	var data projection.Erasure
	if err == nil {
		err = json.Unmarshal(record.Data, &data)
	}
	return Reply{Seq: record.Seq, Erased: &Erased{Records: len(data.Seqs), Blobs: len(data.Blobs)}}, err
}

func (s *eraseStep) complete(ctx context.Context, e *Engine) error {
	if s.DryRun {
		return nil
	} else if err := e.finishErasures(ctx, true); err != nil {
		return fmt.Errorf("the erasure is on record, and the text may still be on disk: %w; the next writer finishes it, as does this command if you repeat it", err)
	}
	return nil
}
