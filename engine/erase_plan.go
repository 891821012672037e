package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// erasurePlan is what an Erase found outside the lock.
type erasurePlan struct {
	// erasures has the data of a record for each subject, or of one for the seqs. A record
	// that several subjects cover is listed by the first. The blobs are added under the lock.
	erasures  []projection.Erasure
	chosen    map[uint64]bool           // the seqs of all that they cover
	blobs     map[journal.Hash]uint64   // with how many records named each
	lastNamer map[journal.Hash]int      // the last of the erasures to cover such a record, which is to list the blob
	sharers   map[journal.Hash][]uint64 // those of the records that are neither chosen nor erased
	untraced  []string                  // the claims whose live output it covers, and that had no trace
}

// chosenRecord is what a plan needs to know of a record. It holds none of the text.
type chosenRecord struct {
	seq             uint64
	erasure         int // an index of erasurePlan.erasures
	hasBody, erased bool
	blob            projection.Blob
}

// planErasure finds the records of all that a command names, and fails if any subject has none.
func (e *Engine) planErasure(ctx context.Context, c Erase) (*erasurePlan, error) {
	subjects := c.Subjects
	if len(subjects) == 0 {
		subjects = []Subject{c.Subject} // It is zero if the command has seqs.
	}
	untraced, err := e.untracedOutput(ctx, subjects)
	if err != nil {
		return nil, err
	}
	var records []chosenRecord
	chosen := map[uint64]bool{}
	for i, subject := range subjects {
		err := e.visitErasable(ctx, subject, c.Seqs, func(r *journal.Record) {
			if !chosen[r.Seq] {
				chosen[r.Seq] = true
				records = append(records, chosenRecord{seq: r.Seq, erasure: i, hasBody: r.Body != nil, erased: r.Erased, blob: projection.BlobOf(r)})
			}
		})
		if err != nil {
			return nil, err
		}
	}
	var plan *erasurePlan
	err = e.inspect(ctx, func(tx *projection.Tx, _ time.Time) (err error) {
		plan, err = newErasurePlan(tx, subjects, records)
		return err
	})
	if err != nil {
		return nil, err
	}
	plan.chosen, plan.untraced = chosen, untraced
	// A blob is in doubt if more records name it than were chosen.
	doubtful := maps.Clone(plan.blobs)
	for _, r := range records {
		if doubtful[r.blob.Digest] > 0 {
			doubtful[r.blob.Digest]--
		}
	}
	maps.DeleteFunc(doubtful, func(_ journal.Hash, others uint64) bool { return others == 0 })
	if len(doubtful) > 0 {
		err = e.findShared(ctx, plan, doubtful, chosen)
	}
	return plan, err
}

// visitErasable visits the records that a subject covers, or if that is zero, those at some seqs.
func (e *Engine) visitErasable(ctx context.Context, subject Subject, seqs []uint64, visit func(*journal.Record)) error {
	if len(seqs) == 0 {
		records, err := e.ScanRecords(ctx, RecordQuery{Subject: subject, unaccounted: true})
		if errors.Is(err, NotFound) {
			return e.unlessQuarantined(subject, err)
		} else if err != nil {
			return err
		}
		for r, err := range records {
			if err != nil {
				return err
			}
			visit(r)
		}
	}
	if subject.Task != "" {
		copies, err := e.copiesOfDescription(ctx, subject.Task)
		if err != nil {
			return err
		}
		seqs = copies
	}
	for _, seq := range seqs {
		r, err := e.log.Record(ctx, seq)
		if err != nil {
			return err
		}
		visit(&r)
	}
	return nil
}

// unlessQuarantined lets a subject be erased that a repair has cut from the log.
func (e *Engine) unlessQuarantined(subject Subject, notFound error) error {
	log, _ := e.log.(erasingLog)
	records, err := log.Quarantined()
	if stream, _ := subject.stream(); err == nil && !slices.ContainsFunc(records, func(r journal.Record) bool { return r.Stream == stream }) {
		return notFound
	}
	return err
}

// copiesOfDescription returns the records that hold a task's description and input: its own, its packet and
// feedback or its schedule's, and those of the tasks that it is a retry of or was retried as.
func (e *Engine) copiesOfDescription(ctx context.Context, id string) (seqs []uint64, err error) {
	t, err := e.State(ctx, id)
	if err != nil {
		return nil, err
	}
	feedback, err := e.findFeedback(ctx, &t)
	if err != nil {
		return nil, err
	}
	seqs, err = e.textSeqs(ctx, &t)
	if feedback != nil {
		seqs = append(seqs, feedback.seqs...)
	}
	for _, seq := range []uint64{t.Terms().PacketSeq, t.InputSeq} {
		if seq != 0 {
			seqs = append(seqs, seq)
		}
	}
	for _, next := range []func(projection.Work) string{
		func(w projection.Work) string { return w.RetryOf }, func(w projection.Work) string { return w.RetriedAs },
	} {
		for other := t; err == nil && next(other.Terms()) != ""; {
			var more []uint64
			other, err = e.State(ctx, next(other.Terms()))
			if err == nil {
				more, err = e.textSeqs(ctx, &other)
			}
			seqs = append(seqs, more...)
		}
	}
	return seqs, err
}

// newErasurePlan lists the records that still have something to lose, or have lost it unaccountably.
func newErasurePlan(tx *projection.Tx, subjects []Subject, records []chosenRecord) (*erasurePlan, error) {
	plan := &erasurePlan{blobs: map[journal.Hash]uint64{}, lastNamer: map[journal.Hash]int{}, sharers: map[journal.Hash][]uint64{}}
	for _, s := range subjects {
		plan.erasures = append(plan.erasures, projection.Erasure{Task: s.Task, Mission: s.Mission, Stream: s.Stream})
	}
	listed := 0
	for _, r := range records {
		by, err := tx.ErasedAt(r.seq)
		if err == nil && !r.blob.IsZero() {
			err = plan.noteBlob(tx, r)
		}
		if err != nil {
			return nil, err
		}
		if r.hasBody || by == 0 && (r.erased || !r.blob.IsZero()) {
			plan.erasures[r.erasure].Seqs = append(plan.erasures[r.erasure].Seqs, r.seq)
			listed++
		}
	}
	if listed > maxErased {
		return nil, tooMuchToErase()
	}
	for _, erasure := range plan.erasures {
		slices.Sort(erasure.Seqs)
	}
	return plan, nil
}

func (p *erasurePlan) noteBlob(tx *projection.Tx, r chosenRecord) error {
	digest := r.blob.Digest
	if gone, err := tx.BlobErased(digest); gone || err != nil {
		return err
	}
	use, err := tx.BlobUse(digest)
	p.blobs[digest], p.lastNamer[digest] = use.Count, r.erasure
	return err
}

// findShared reads the whole log, for the other records that name some blobs. A blob
// stays unless all of those have been erased, or dropped by a prune.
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

// withNewRetries returns the plan's erasures, and adds the copies of a description that retries
// have made since it was drawn up. It runs under the lock.
func (p *erasurePlan) withNewRetries(tx *projection.Tx) ([]projection.Erasure, error) {
	erasures := slices.Clone(p.erasures)
	added := map[uint64]bool{}
	for i := range erasures {
		data := &erasures[i]
		for id := data.Task; id != ""; {
			t, err := tx.Task(projection.TaskStreams + id)
			if errors.Is(err, projection.ErrNoTask) { // It is only in quarantine/.
				break
			} else if err != nil {
				return nil, err
			}
			if id != data.Task && !p.chosen[t.FirstSeq] && !added[t.FirstSeq] {
				data.Seqs = append(slices.Clip(data.Seqs), t.FirstSeq)
				added[t.FirstSeq] = true
			}
			id = t.Terms().RetriedAs
		}
	}
	return erasures, nil
}

// shared runs under the lock, since records may have been added or erased meanwhile.
func (p *erasurePlan) shared(tx *projection.Tx, digest journal.Hash) (bool, error) {
	for _, seq := range p.sharers[digest] {
		if released, err := blobReleased(tx, seq); !released {
			return true, err
		}
	}
	use, err := tx.BlobUse(digest)
	return use.Count != p.blobs[digest], err
}
