// Package activity sums up what a fleet has done over intervals of time, for charts. It reads the log, so
// that writers keep no counters for it. Sums add up, and so a caller that stays asks only for what is new.
package activity

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

const (
	maxIntervals = 1000
	// pageRecords bounds the records that one call reads.
	pageRecords = 200_000
)

// Query asks for the sums of some records.
type Query struct {
	// Since and Until bound a record's time, and must be given. Until is not included.
	Since, Until time.Time
	Step         engine.Duration // the length of an interval; default: 1m
	From         uint64          // the first seq
	At           engine.Point
}

// Page has the intervals in which anything happened, in order.
type Page struct {
	Intervals []Interval `json:"intervals"`
	// Next is the first seq that has not been read. More is set if the log has that record already.
	Next uint64 `json:"next"`
	More bool   `json:"more"`
}

// Interval has the sums of one step of time. Imported events are left out.
type Interval struct {
	Start time.Time `json:"start"`
	// Completed and Failed count the tasks that ended so.
	Completed int `json:"completed"`
	Failed    int `json:"failed"`
	// Started counts the tasks that were claimed for the first time. WaitedMS is the sum of their waits,
	// each from the latest of its creation, its not-before time and the completion of its needs.
	Started  int              `json:"started"`
	WaitedMS int64            `json:"waited_ms"`
	Usage    projection.Usage `json:"usage,omitzero"`
}

// errPageFull stops a search, and is never reported.
var errPageFull = errors.New("the page is full")

// Sum costs a read of each record between the query's times, and of the earlier records of each task that starts.
func Sum(ctx context.Context, e *engine.Engine, q Query) (Page, error) {
	s := sums{since: q.Since, until: q.Until, step: cmp.Or(time.Duration(q.Step), time.Minute), intervals: map[time.Duration]*Interval{}}
	if q.Since.IsZero() || !q.Until.After(q.Since) || s.step < 0 || q.Until.Sub(q.Since)/s.step > maxIntervals {
		return Page{}, engine.Errorf(engine.InvalidArgument, "give since, a later until, and a step that makes at most %d intervals of that time", maxIntervals)
	}
	end, err := e.Resolve(ctx, q.At)
	if err != nil {
		return Page{}, err
	}
	s.log = e.Log()
	s.index, err = e.LogIndex(ctx)
	if err != nil {
		return Page{}, err
	}
	page, room := Page{Next: end + 1}, uint64(pageRecords)
	err = s.index.Find(ctx, projection.Search{From: q.From, To: end, Since: q.Since, Until: q.Until}, func(span projection.Span) error {
		if room == 0 {
			page.Next, page.More = span.First, true
			return errPageFull
		}
		if span.Last-span.First >= room {
			span.Last = span.First + room - 1
			page.Next, page.More = span.Last+1, true
		}
		room -= span.Last - span.First + 1
		if err := span.Scan(ctx, s.log, func(r *journal.Record) error { return s.add(ctx, r) }); err != nil || !page.More {
			return err
		}
		return errPageFull
	})
	if err != nil && !errors.Is(err, errPageFull) {
		return Page{}, engine.AsError(err)
	}
	for _, offset := range slices.Sorted(maps.Keys(s.intervals)) {
		page.Intervals = append(page.Intervals, *s.intervals[offset])
	}
	return page, nil
}

// sums is the work of one call of Sum.
type sums struct {
	log          journal.Log
	index        projection.LogIndex
	since, until time.Time
	step         time.Duration
	intervals    map[time.Duration]*Interval // by the time from since to their start
}

func (s *sums) at(t time.Time) *Interval {
	offset := t.Sub(s.since).Truncate(s.step)
	if s.intervals[offset] == nil {
		s.intervals[offset] = &Interval{Start: s.since.Add(offset).UTC()}
	}
	return s.intervals[offset]
}

// decode returns the data of a record, which the rules have checked.
func decode[Data any](r *journal.Record) (data Data) {
	_ = json.Unmarshal(r.Data, &data)
	return data
}

func (s *sums) add(ctx context.Context, r *journal.Record) error {
	if r.Time.Before(s.since) || !r.Time.Before(s.until) || !projection.Reserved(r.Stream) {
		return nil
	}
	switch r.Type {
	case projection.TypeTaskMoved:
		if bytes.Contains(r.Data, []byte(`"to":"working"`)) { // Half of all moves need no decoding.
			return nil
		}
		switch move := decode[projection.TaskMoved](r); {
		case move.Imported:
		case statemachine.Fold(move.To) == statemachine.Completed:
			s.at(r.Time).Completed++
		case statemachine.Fold(move.To) == statemachine.Failed:
			s.at(r.Time).Failed++
		}
	case projection.TypeTaskClaimed:
		if decode[projection.TaskClaimed](r).Attempt > 1 {
			return nil
		}
		ready, err := s.readySince(ctx, r)
		if err != nil {
			return err
		}
		interval := s.at(r.Time)
		interval.Started++
		interval.WaitedMS += max(r.Time.Sub(ready).Milliseconds(), 0)
	case projection.TypeClaimUsage:
		interval := s.at(r.Time)
		interval.Usage = interval.Usage.Add(decode[projection.ClaimUsage](r).Usage)
	}
	return nil
}

// readySince returns the time from which a task could have had its first claim. A claim
// clears the not-before time in the state, so that is read from the records before it.
func (s *sums) readySince(ctx context.Context, claim *journal.Record) (ready time.Time, err error) {
	var notBefore time.Time
	hasNeeds := false
	for seq := claim.After; seq != 0; {
		r, err := s.log.Record(ctx, seq)
		if err != nil {
			return ready, err
		}
		ready, seq = r.Time, r.After
		if r.Type != projection.TypeTaskCreated && r.Type != projection.TypeTaskUpdated {
			continue
		}
		hasNeeds = hasNeeds || bytes.Contains(r.Data, []byte(`needs"`))
		if notBefore.IsZero() && bytes.Contains(r.Data, []byte(`"not_before"`)) {
			notBefore = decode[projection.TaskUpdated](&r).NotBefore // A creation has the same field.
		}
	}
	if notBefore.After(ready) {
		ready = notBefore
	}
	if !hasNeeds {
		return ready, nil
	}
	met, err := s.needsMet(ctx, claim)
	if met.After(ready) {
		ready = met
	}
	return ready, err
}

// needsMet returns when the last of a claimed task's needs completed.
func (s *sums) needsMet(ctx context.Context, claim *journal.Record) (last time.Time, err error) {
	t, err := s.index.Task(ctx, strings.TrimPrefix(claim.Stream, projection.TaskStreams))
	if err != nil {
		return last, err
	}
	for _, id := range t.Terms().Needs {
		need, err := s.index.Task(ctx, id)
		for err == nil && need.Terms().RetriedAs != "" {
			need, err = s.index.Task(ctx, need.Terms().RetriedAs)
		}
		if err != nil {
			return last, err
		}
		moved, err := s.lastMove(ctx, &need)
		if err != nil {
			return last, err
		}
		if moved.Seq < claim.Seq && moved.Time.After(last) { // Otherwise the need was added later.
			last = moved.Time
		}
	}
	return last, nil
}

// lastMove returns a task's latest transition, or else its creation.
func (s *sums) lastMove(ctx context.Context, t *projection.Task) (journal.Record, error) {
	r, err := s.log.Record(ctx, t.LastSeq)
	for err == nil && r.Type != projection.TypeTaskMoved && r.After != 0 {
		r, err = s.log.Record(ctx, r.After)
	}
	return r, err
}
