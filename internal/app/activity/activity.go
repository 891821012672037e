// Package activity sums up what a fleet has done over intervals of time, for charts. It reads the log, so
// that writers keep no counters for it, and a Cache reads each record once for all who ask.
package activity

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

const maxPeriod = 24 * time.Hour

// Query asks for some intervals, the last of which has the present time, or that of At.
type Query struct {
	Step  engine.Duration // the length of one, in whole minutes; default: 1m
	Steps int             // default: 60
	At    engine.Point
}

// Series has intervals of one length, in order.
type Series struct {
	Intervals []Interval `json:"intervals"`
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

func (i *Interval) add(other *Interval) {
	i.Completed += other.Completed
	i.Failed += other.Failed
	i.Started += other.Started
	i.WaitedMS += other.WaitedMS
	i.Usage = i.Usage.Add(other.Usage)
}

// Cache keeps a journal's sums for each minute of up to a day. It does nothing until it is asked.
type Cache struct {
	engine *engine.Engine
	lock   chan struct{} // has an element while sums is in use
	sums   *sums
}

// NewCache returns an empty Cache.
func NewCache(e *engine.Engine) *Cache { return &Cache{engine: e, lock: make(chan struct{}, 1)} }

// Sum costs a read of each record of the period that no earlier call has read. The past is not kept.
func (c *Cache) Sum(ctx context.Context, q Query, now time.Time) (Series, error) {
	step, steps := cmp.Or(time.Duration(q.Step), time.Minute), cmp.Or(q.Steps, 60)
	if step < time.Minute || step%time.Minute != 0 || steps < 0 || steps > int(maxPeriod/step) {
		return Series{}, engine.Errorf(engine.InvalidArgument, "give a step of whole minutes, and no more steps than make a day")
	}
	end, err := c.engine.Resolve(ctx, q.At)
	if err != nil {
		return Series{}, err
	}
	if !q.At.IsZero() {
		last, err := c.engine.Log().Record(ctx, end)
		if err != nil {
			return Series{}, err
		}
		now = cmp.Or(q.At.Time, last.Time)
	}
	since := now.UTC().Truncate(step).Add(-time.Duration(steps-1) * step)
	s := newSums(since)
	if q.At.IsZero() {
		select {
		case c.lock <- struct{}{}:
			defer func() { <-c.lock }()
		case <-ctx.Done():
			return Series{}, ctx.Err()
		}
		if c.sums == nil || since.Before(c.sums.since) {
			c.sums = s
		}
		s = c.sums
		s.forgetBefore(now.Add(-maxPeriod).Truncate(time.Minute))
	}
	if err := s.readThrough(ctx, c.engine, end); err != nil {
		return Series{}, err
	}
	return s.series(since, step, steps), nil
}

func (s *sums) forgetBefore(t time.Time) {
	if s.since.Before(t) {
		s.since = t
		maps.DeleteFunc(s.minutes, func(start time.Time, _ *Interval) bool { return start.Before(t) })
	}
}

func (s *sums) series(since time.Time, step time.Duration, steps int) Series {
	intervals := make([]Interval, steps)
	for i := range intervals {
		intervals[i].Start = since.Add(time.Duration(i) * step)
	}
	for start, minute := range s.minutes {
		if i := int(start.Sub(since) / step); !start.Before(since) && i < steps {
			intervals[i].add(minute)
		}
	}
	return Series{intervals}
}
