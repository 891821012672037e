package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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
	// Either subjects or Seqs are given. A task includes the copies of its
	// description in its retries, and a dispatch its mission's packet.
	Subject
	Seqs   []uint64 `json:"seq,omitempty"`
	Reason string   `json:"reason"`
	// DryRun only counts.
	DryRun bool `json:"dry_run,omitzero"`
	// Subjects are erased beside any Subject, up to MaxEntries in all. Each gets a record
	// of its own, and those are stored together or not at all.
	Subjects []Subject `json:"subjects,omitempty"`

	plan *erasurePlan
}

// Erased tells what an Erase removed.
type Erased struct {
	Records int `json:"records"`
	Blobs   int `json:"blobs"`
	// Shared are the blobs that stay, because other records name them too. A repeated reply has none.
	Shared []journal.Hash `json:"shared,omitempty"`
}

// subjects returns the Subject and the Subjects together, each once and in one order.
func (c Erase) subjects() []Subject {
	all := slices.Clone(c.Subjects)
	if !c.IsZero() {
		all = append(all, c.Subject)
	}
	slices.SortFunc(all, func(a, b Subject) int {
		return cmp.Or(cmp.Compare(a.Stream, b.Stream), cmp.Compare(a.Mission, b.Mission), cmp.Compare(a.Task, b.Task))
	})
	return slices.Compact(all)
}

func (c Erase) check(e *Engine) error {
	_, able := e.log.(erasingLog)
	switch subjects := c.subjects(); {
	case !able:
		return Errorf(InvalidArgument, "this kind of log cannot erase")
	case (len(subjects) == 0) == (len(c.Seqs) == 0):
		return Errorf(InvalidArgument, "name what to erase: some tasks, some missions, some streams, or some seqs")
	case strings.TrimSpace(c.Reason) == "":
		return Errorf(InvalidArgument, "reason is missing; say why, without repeating the text")
	case len(c.Seqs) > maxErased:
		return tooMuchToErase()
	case len(subjects) > MaxEntries:
		return Errorf(TooLarge, "one erasure covers at most %d tasks, missions or streams, and this names %d; give them in parts", MaxEntries, len(subjects))
	}
	return checkText("reason", c.Reason, MaxTextBytes)
}

func tooMuchToErase() error {
	return Errorf(TooLarge, "one erasure covers at most %d records; give their seqs in parts", maxErased)
}

// stage finds the records and the blobs to erase, which may take a read of the whole log.
func (c Erase) stage(ctx context.Context, e *Engine) (_ Command, err error) {
	if err := c.check(e); err != nil {
		return nil, err
	}
	// The command takes its one spelling, so that a keyed repeat matches in any order. A lone
	// subject is always the Subject, as it is in the digests that journals already hold.
	c.Seqs = slices.Compact(slices.Sorted(slices.Values(c.Seqs)))
	c.Subject, c.Subjects = Subject{}, c.subjects()
	if len(c.Subjects) == 1 {
		c.Subject, c.Subjects = c.Subjects[0], nil
	}
	if !c.DryRun { // So that a repeat after a crash lists nothing twice.
		if err := e.finishErasures(ctx, true); err != nil {
			return nil, err
		}
	}
	c.plan, err = e.planErasure(ctx, c)
	return c, err
}

// eraseStep is an Erase that has its plan, with the body that gives its reason.
type eraseStep struct {
	Erase
	body []byte
}

func (c Erase) prepare(p *preparation) (step, error) {
	return &eraseStep{c, p.reasonBody(p.screen.Text("reason", c.Reason))}, nil
}

func (s *eraseStep) run(b *builder, reply *Reply) error {
	if err := checkUntraced(b.tx, s.plan.untraced); err != nil {
		return err
	}
	erasures, err := s.plan.withNewRetries(b.tx)
	if err != nil {
		return err
	}
	if err := s.warnOfSchedules(b.tx, reply); err != nil {
		return err
	}
	reply.Erased = &Erased{}
	for _, digest := range slices.SortedFunc(maps.Keys(s.plan.blobs), func(a, b journal.Hash) int { return slices.Compare(a[:], b[:]) }) {
		switch shared, err := s.plan.shared(b.tx, digest); {
		case err != nil:
			return err
		case shared:
			reply.Erased.Shared = append(reply.Erased.Shared, digest)
		default:
			last := &erasures[s.plan.lastNamer[digest]]
			last.Blobs = append(last.Blobs, digest)
		}
	}
	for _, data := range erasures {
		if s.DryRun { // There is no record to count them from.
			reply.Erased.count(data)
			continue
		}
		// Even with nothing to list, there may be text in quarantine/ or in a blob that has no record.
		if err := emitData(b, journal.Stream, journal.TypeErased, data, s.body); err != nil {
			return err
		}
	}
	return nil
}

// warnOfSchedules names each schedule that loses its text and goes on making tasks.
func (s *eraseStep) warnOfSchedules(tx *projection.Tx, reply *Reply) error {
	return eachSchedule(tx, time.Time{}, func(schedule *projection.Schedule) bool {
		if s.plan.chosen[schedule.Seq] {
			reply.Warnings = append(reply.Warnings, fmt.Sprintf(
				"this covers the text of schedule %q, which all of its tasks share, also those to come; delete the schedule, and create it again if it should go on", schedule.Name))
		}
		return len(reply.Warnings) < maxWarnings
	})
}

func (e *Erased) count(data projection.Erasure) {
	e.Records += len(data.Seqs)
	e.Blobs += len(data.Blobs)
}

func (s *eraseStep) describe(r *commandRecords, reply *Reply) error {
	if len(s.Seqs) > 0 {
		reply.Warnings = append(reply.Warnings,
			"this covers only the records with these seqs; a program that was given their text may have put it in a trace or an artifact, which erasing its task removes")
	}
	if s.DryRun {
		return nil
	}
	reply.Erased = cmp.Or(reply.Erased, &Erased{})
	for range s.plan.erasures {
		_, data, err := nextData[projection.Erasure](r, journal.TypeErased)
		if err != nil {
			return err
		}
		reply.Erased.count(data)
	}
	return nil
}

// complete removes the text from the files, once the erasure is on record.
func (s *eraseStep) complete(ctx context.Context, e *Engine, _ *pending) error {
	if s.DryRun {
		return nil
	} else if err := e.finishErasures(ctx, true); err != nil {
		return fmt.Errorf("the erasure is on record, and the text may still be on disk: %w; the next writer finishes it, as does this command if you repeat it", err)
	}
	return nil
}
