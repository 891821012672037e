package activity

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

// maxCreations bounds those that are remembered. A task that is never claimed would stay for good.
const maxCreations = 200_000

// sums has what the records from some time on add up to, in each minute.
type sums struct {
	since   time.Time
	next    uint64 // the first seq that has not been added
	minutes map[time.Time]*Interval
	// created has the time of each creation that has been read, has no need and no not-before time, and has
	// no claim yet. It is by seq, and spares most claims a read of the log.
	created map[uint64]time.Time

	log   journal.Log
	index projection.LogIndex
}

func newSums(since time.Time) *sums {
	return &sums{since: since, minutes: map[time.Time]*Interval{}, created: map[uint64]time.Time{}}
}

// readThrough adds the records up to a seq. If it fails, the next call goes on where it stopped.
func (s *sums) readThrough(ctx context.Context, e *engine.Engine, end uint64) (err error) {
	s.log = e.Log()
	s.index, err = e.LogIndex(ctx)
	if err != nil {
		return err
	}
	err = s.index.Find(ctx, projection.Search{From: s.next, To: end, Since: s.since}, func(span projection.Span) error {
		return span.Scan(ctx, s.log, func(r *journal.Record) error {
			s.next = r.Seq
			err := s.add(ctx, r)
			if err == nil {
				s.next++
			}
			return err
		})
	})
	if err == nil {
		s.next = max(s.next, end+1)
	}
	return err
}

func (s *sums) at(t time.Time) *Interval {
	start := t.UTC().Truncate(time.Minute)
	interval := s.minutes[start]
	if interval == nil {
		interval = new(Interval)
		s.minutes[start] = interval
	}
	return interval
}

// decode returns the data of a record, which the rules have checked.
func decode[Data any](r *journal.Record) (data Data) {
	_ = json.Unmarshal(r.Data, &data)
	return data
}

// mentions looks for a field in a record's data, and is much faster than decoding. A quote within a string is escaped, so no name can pass for a field.
func mentions(r *journal.Record, text string) bool { return bytes.Contains(r.Data, []byte(text)) }

func mentionsNeeds(r *journal.Record) bool { return mentions(r, `needs":`) }

func (s *sums) add(ctx context.Context, r *journal.Record) error {
	if r.Time.Before(s.since) || !projection.Reserved(r.Stream) {
		return nil
	}
	switch r.Type {
	case projection.TypeTaskCreated:
		if len(s.created) == maxCreations {
			clear(s.created)
		}
		if !mentionsNeeds(r) && !mentions(r, `"not_before"`) {
			s.created[r.Seq] = r.Time
		}
	case projection.TypeTaskMoved:
		s.addMove(r)
	case projection.TypeTaskClaimed:
		return s.addClaim(ctx, r)
	case projection.TypeClaimUsage:
		interval := s.at(r.Time)
		interval.Usage = interval.Usage.Add(decode[projection.ClaimUsage](r).Usage)
	}
	return nil
}

func (s *sums) addMove(r *journal.Record) {
	var state string
	switch {
	case mentions(r, `"to":"working"`), mentions(r, `"imported":true`):
	case mentions(r, `"to":"completed"`):
		state = statemachine.Completed
	default:
		state = statemachine.Fold(decode[projection.TaskMoved](r).To)
	}
	switch state {
	case statemachine.Completed:
		s.at(r.Time).Completed++
	case statemachine.Failed:
		s.at(r.Time).Failed++
	}
}

func (s *sums) addClaim(ctx context.Context, r *journal.Record) (err error) {
	ready, followsCreation := s.created[r.After]
	delete(s.created, r.After)
	if !followsCreation {
		if decode[projection.TaskClaimed](r).Attempt > 1 {
			return nil
		}
		ready, err = s.readySince(ctx, r)
		if err != nil {
			return err
		}
	}
	interval := s.at(r.Time)
	interval.Started++
	interval.WaitedMS += max(r.Time.Sub(ready).Milliseconds(), 0)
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
		hasNeeds = hasNeeds || mentionsNeeds(&r)
		if notBefore.IsZero() && mentions(&r, `"not_before"`) {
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
