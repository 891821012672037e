package projection

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/snapshot"
)

// TasksWith is Tasks for a caller who wants only those whose metadata has, under each key, one of
// some values. It passes over tasks that index rules out. It may visit others, so the caller still
// checks each. The index may be ahead of the state.
func (s *State) TasksWith(ctx context.Context, index LogIndex, metadata map[string][]string, filter Filter, after uint64, visit func(Task) bool) error {
	pass := func(t Task) bool {
		after, filter.AfterTime = t.FirstSeq, t.UpdatedAt // Where to go on if the snapshot is damaged.
		return visit(t)
	}
	return s.view(ctx, coreName, func(f frozenTable) error {
		// The candidates are found after the tasks have been frozen, and so cover them.
		among, err := index.state.findCandidates(ctx, metadata)
		if err != nil {
			return err
		}
		if among == nil {
			return scanTasks(ctx, f, s.recentTasks(f), filter, after, pass)
		}
		defer among.base.Close()
		return scanPicked(ctx, f, s.recentTasks(f), filter, after, among, pass)
	})
}

// candidates are the tasks that may have some metadata. They must meet all conditions.
type candidates struct {
	base       *snapshot.Snapshot // the metadata index, or nil
	conditions []condition
	// warn hears of the first failure to read base. From then on every task is a candidate.
	warn   func(error)
	failed bool
}

// condition is a choice of values for one key.
type condition struct {
	key    string
	values []string
	lists  []list   // of those values
	recent []uint64 // the tasks that have got one of them since the index was written, sorted
	runs   []*taskRun
}

// findCandidates returns nil if there is no condition, or if too much of the log has no index.
func (s *State) findCandidates(ctx context.Context, metadata map[string][]string) (*candidates, error) {
	c := &candidates{warn: func(err error) {
		s.warn(fmt.Errorf("%w; the log is used instead. If this keeps happening, run snapshot create --rebuild", err))
	}}
	for key, values := range metadata {
		if len(values) == 0 {
			continue
		}
		cond := condition{key: key, values: values}
		for _, value := range values {
			cond.lists = append(cond.lists, pairList(key, value))
		}
		c.conditions = append(c.conditions, cond)
	}
	if len(c.conditions) == 0 {
		return nil, nil
	}
	erasure, err := s.latestErasure(ctx)
	if err != nil {
		return nil, err
	}
	if s.opts.Dir != "" {
		c.base, _ = s.metadataStore(erasure).Latest(math.MaxUint64) // One that cannot be read is done without.
	}
	spans, records, _, err := s.metadataSpans(ctx, c.base.Position().Seq)
	usable := err == nil && records <= s.tuning.MaxTail
	if usable {
		err = c.readRecent(ctx, s, spans)
	}
	if usable && err == nil {
		return c, nil
	}
	c.base.Close()
	if errors.Is(err, errUnindexed) || isCorrupt(err) { // The listing reports damage to the records that it needs.
		err = nil
	}
	return nil, err
}

// readRecent finds the tasks that meet each condition by records that the index lacks.
func (c *candidates) readRecent(ctx context.Context, s *State, spans []Span) error {
	reader := metadataReader{state: s, wants: func(_ uint64, body []byte) bool {
		// Without an escape, a value is in the body letter for letter.
		return bytes.IndexByte(body, '\\') >= 0 || slices.ContainsFunc(c.conditions, func(cond condition) bool {
			return slices.ContainsFunc(cond.values, func(value string) bool { return bytes.Contains(body, []byte(value)) })
		})
	}}
	for _, span := range spans {
		err := span.Scan(ctx, s.log, func(r *journal.Record) error {
			metadata, task, err := reader.read(ctx, r)
			for i := range c.conditions {
				cond := &c.conditions[i]
				if value, has := metadata[cond.key]; has && slices.Contains(cond.values, value) {
					cond.recent = append(cond.recent, task)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for i := range c.conditions {
		slices.Sort(c.conditions[i].recent)
	}
	return nil
}

// admits reports whether a listing's next task is a candidate. If it is not, a listing by creation
// has its runs moved on to where the next one may be.
func (c *candidates) admits(seq uint64, filter *Filter, runs []*taskRun) bool {
	if filter.ByUpdate {
		return c.has(seq)
	}
	next := c.seek(seq, filter.Newest)
	if next == seq {
		return true
	}
	for _, r := range runs {
		if next == 0 {
			r.ahead, r.page = nil, 0
		} else {
			r.skipTo(next, filter.Newest)
		}
	}
	return false
}

// rewind prepares for calls of seek in one direction.
func (c *candidates) rewind(newest bool) {
	for i := range c.conditions {
		cond, recent := &c.conditions[i], new(taskRun)
		for _, seq := range cond.recent {
			recent.ahead = append(recent.ahead, listed{at: position{seq: seq}})
		}
		if newest {
			slices.Reverse(recent.ahead)
		}
		cond.runs = []*taskRun{recent}
		for _, l := range cond.lists {
			cond.runs = append(cond.runs, &taskRun{base: c.base, list: l, high: position{seq: math.MaxUint64}, page: firstListPage})
		}
	}
}

// seek returns seq if that task is a candidate. Otherwise it returns a seq further on before which there
// is none, or 0 if there is none at all. Each call must be further on than the last.
func (c *candidates) seek(seq uint64, newest bool) uint64 {
	for i := 0; i < len(c.conditions) && !c.failed; i++ {
		runs := c.conditions[i].runs
		for _, r := range runs {
			r.skipTo(seq, newest)
		}
		first, err := firstRun(runs, newest)
		switch {
		case err != nil:
			c.fail(err)
		case first == nil:
			return 0
		case first.ahead[0].at.seq != seq:
			return first.ahead[0].at.seq
		}
	}
	return seq
}

// has reports whether a task is a candidate, for a caller who asks in no order.
func (c *candidates) has(seq uint64) bool {
	for _, cond := range c.conditions {
		_, found := slices.BinarySearch(cond.recent, seq)
		for i := 0; i < len(cond.lists) && !found && !c.failed; i++ {
			value, err := c.base.Get(cond.lists[i].key(position{seq: seq}))
			if err != nil {
				c.fail(err)
			}
			found = value != nil
		}
		if !found {
			return c.failed
		}
	}
	return true
}

func (c *candidates) fail(err error) {
	c.failed = true
	c.warn(err)
}
