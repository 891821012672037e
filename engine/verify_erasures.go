package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/taskjournal/taskjournal/journal"
)

// erasureAudit holds what is gone from records, until a later journal.erased
// record accounts for it.
type erasureAudit struct {
	bodies  []uint64            // a bit for each record that has its body
	lost    map[uint64]*Problem // of a record's blob, or nil for its body
	excused int
	left    int // bodies that are listed, and still there
}

func (a *erasureAudit) see(r *journal.Record) {
	if r.Seq/64 >= uint64(len(a.bodies)) {
		a.bodies = append(a.bodies, 0)
	}
	if r.Body != nil {
		a.bodies[r.Seq/64] |= 1 << (r.Seq % 64)
	} else if r.Erased {
		a.lost[r.Seq] = nil
	}
	for _, seq := range r.Erases() {
		if bit := uint64(1) << (seq % 64); a.bodies[seq/64]&bit != 0 {
			a.bodies[seq/64] &^= bit
			a.left++
		}
	}
	a.excuse(r)
}

func (a *erasureAudit) excuse(r *journal.Record) {
	for _, seq := range r.Erases() {
		if _, lost := a.lost[seq]; lost {
			delete(a.lost, seq)
			a.excused++
		}
	}
}

// finish leaves only the missing blobs in lost. Without the whole log it cannot judge bodies.
func (a *erasureAudit) finish(ctx context.Context, log journal.Log, report *Report, whole bool) error {
	if whole && len(a.lost) > 0 { // An erasure may have overtaken the replay.
		head, err := log.Head(ctx)
		if err == nil {
			err = log.Scan(ctx, report.Head, head.Seq, func(r *journal.Record) error { a.excuse(r); return nil })
		}
		if err != nil {
			return err
		}
	}
	var bodies []uint64
	for seq, blob := range a.lost {
		if blob == nil {
			bodies = append(bodies, seq)
			delete(a.lost, seq)
		}
	}
	if report.Erased = a.excused; whole && len(bodies) > 0 {
		report.Problems = append(report.Problems, Problem{Code: Corrupt, Seq: slices.Min(bodies), Message: fmt.Sprintf(
			"%d record(s), the first at seq %d, have lost their body with no %s record to say why; compare them with a backup. If a repair has cut their erasure, erase them again",
			len(bodies), slices.Min(bodies), journal.TypeErased)})
	}
	if a.left > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("%d record(s) that an erasure lists still have their body; run that erase again", a.left))
	}
	return nil
}
