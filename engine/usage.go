package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/taskjournal/taskjournal/projection"
)

// maxCounterDigits bounds a reported number on each side of its point.
const maxCounterDigits = 30

// AddUsage adds to the counters of an attempt, even one that has ended. Give it a key if
// you may have to repeat it.
type AddUsage struct {
	_ incomparable

	Claim string           `json:"claim"`
	Usage projection.Usage `json:"usage"`
}

func (c AddUsage) check() error {
	switch n := c.Usage.Len(); {
	case n == 0:
		return Errorf(InvalidArgument, "usage is empty; give a counter, such as tokens with 1200")
	case n > projection.MaxAttemptCounters:
		return tooMany("usage", projection.MaxAttemptCounters)
	}
	for name, number := range c.Usage.All() {
		if err := checkName("a counter's name", name); err != nil {
			return err
		}
		if strings.ContainsFunc(name, func(r rune) bool { return r == '=' || unicode.IsSpace(r) }) {
			return Errorf(InvalidArgument, "the counter's name %q holds white space or =; give one such as input_tokens", name)
		}
		if whole, fraction, _ := strings.Cut(number, "."); len(whole) > maxCounterDigits || len(fraction) > maxCounterDigits {
			return Errorf(TooLarge, "the counter %q has more than %d digits before or after its point; round it", name, maxCounterDigits)
		}
	}
	return checkName("claim", c.Claim)
}

func (c AddUsage) prepare(*preparation) (step, error) {
	s := &holderStep{claim: c.Claim, types: []string{projection.TypeClaimUsage}}
	s.do = func(b *builder, _ *projection.Claim) (bool, error) {
		return true, emitData(b, projection.ClaimStreams+c.Claim, projection.TypeClaimUsage, projection.ClaimUsage{Usage: c.Usage}, nil)
	}
	return s, c.check()
}

// readUsage returns the sum over the attempts of a task and of all its descendants, at a point.
func (e *Engine) readUsage(ctx context.Context, id string, at Point) (sum projection.Usage, err error) {
	var spenders []string
	err = e.state.Inspect(ctx, func(tx *projection.Tx) error {
		sum, spenders = projection.Usage{}, nil
		if level, _, err := tx.Level(); level == 1 || err != nil {
			return err
		}
		t, err := tx.Task(projection.TaskStreams + id)
		if err != nil {
			return err
		}
		descendants, err := tx.Descendants(t)
		for _, member := range append(descendants, t) {
			own, err := tx.TaskUsage(member.ID)
			if err != nil {
				return err
			}
			if !own.IsZero() {
				sum, spenders = sum.Add(own), append(spenders, member.ID)
			}
		}
		return err
	})
	if err != nil || at.IsZero() {
		return sum, err
	}
	return e.pastUsage(ctx, spenders, at)
}

// pastUsage adds up what the attempts of some tasks had reported by a point.
func (e *Engine) pastUsage(ctx context.Context, ids []string, at Point) (sum projection.Usage, err error) {
	for _, id := range ids {
		h, err := e.readHistory(ctx, TaskQuery{ID: id, At: at}, scanBytes)
		if errors.Is(err, NotFound) { // It did not exist yet.
			continue
		} else if err != nil {
			return sum, err
		}
		attempts, err := h.attempts(ctx)
		if err != nil {
			return sum, err
		}
		sum = sum.Add(usageOf(attempts))
	}
	return sum, nil
}

func usageOf(attempts []projection.Claim) (sum projection.Usage) {
	for _, c := range attempts {
		sum = sum.Add(c.Usage)
	}
	return sum
}

// UsageGrouping says what a row of [Engine.Usage] stands for.
type UsageGrouping string

// The groupings. The default is UsageByAgent.
const (
	UsageByAgent   UsageGrouping = "agent"
	UsageByTask    UsageGrouping = "task"    // without its children, so that the rows add up
	UsageByMission UsageGrouping = "mission" // its dispatches and their descendants; other tasks are in no row
	UsageByDay     UsageGrouping = "day"
)

// UsageQuery picks and groups what attempts have reported, however they ended.
type UsageQuery struct {
	_ incomparable

	By UsageGrouping
	// Since and Until bound the time of a report. Both are included.
	Since, Until time.Time
	// Zone is the IANA name of the zone in which a day begins. The default is UTC.
	Zone string
}

// UsageRow is the sum for one agent, task, mission or day. Only that one of the first four fields is set.
type UsageRow struct {
	Agent   string `json:"agent,omitzero"`
	Task    string `json:"task,omitzero"`
	Mission string `json:"mission,omitzero"`
	Day     string `json:"day,omitzero"` // such as 2026-12-25

	Usage projection.Usage `json:"usage"`
}

// Name returns what the row stands for.
func (r UsageRow) Name() string { return cmp.Or(r.Agent, r.Task, r.Mission, r.Day) }

// Usage returns the sums in order of their names. It costs a little for each report between the two times.
func (e *Engine) Usage(ctx context.Context, q UsageQuery) ([]UsageRow, error) {
	rowOf, err := q.grouping()
	if err != nil {
		return nil, err
	}
	if err := e.refresh(ctx); err != nil {
		return nil, wrap(err)
	}
	sums := map[UsageRow]projection.Usage{}
	err = e.state.UsageReports(ctx, q.Since, q.Until, func() { clear(sums) }, func(r *projection.UsageReport) {
		if row := rowOf(r); row.Name() != "" {
			sums[row] = sums[row].Add(r.Usage)
		}
	})
	if err != nil {
		return nil, wrap(err)
	}
	rows := slices.AppendSeq([]UsageRow{}, maps.Keys(sums))
	for i, row := range rows {
		rows[i].Usage = sums[row]
	}
	slices.SortFunc(rows, func(a, b UsageRow) int { return strings.Compare(a.Name(), b.Name()) })
	return rows, nil
}

// grouping checks the query, and returns the function that gives a report's row, with no usage.
func (q UsageQuery) grouping() (func(*projection.UsageReport) UsageRow, error) {
	zone, err := time.LoadLocation(q.Zone)
	if err != nil || q.Zone == "Local" {
		return nil, Errorf(InvalidArgument, "the zone %.60q is unknown; give an IANA name, such as Europe/Berlin", q.Zone)
	}
	if err := checkTimeRange(q.Since, q.Until); err != nil {
		return nil, err
	}
	switch cmp.Or(q.By, UsageByAgent) {
	case UsageByAgent:
		return func(r *projection.UsageReport) UsageRow { return UsageRow{Agent: r.Agent} }, nil
	case UsageByTask:
		return func(r *projection.UsageReport) UsageRow { return UsageRow{Task: r.Task} }, nil
	case UsageByMission:
		return func(r *projection.UsageReport) UsageRow { return UsageRow{Mission: r.Mission} }, nil
	case UsageByDay:
		return func(r *projection.UsageReport) UsageRow { return UsageRow{Day: r.Time.In(zone).Format(time.DateOnly)} }, nil
	}
	return nil, Errorf(InvalidArgument, "by is %.40q; give agent, task, mission or day", q.By)
}
