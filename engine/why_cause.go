package engine

import (
	"fmt"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/projection"
)

// Cause is the task at the end of a chain of waiting tasks, which holds them all up.
type Cause struct {
	Task     string              `json:"task"`
	State    string              `json:"state"`
	Standing projection.Standing `json:"standing"`
	// Distance counts the steps to it, and is 1 for a task's own need or child.
	Distance int `json:"distance"`
	// Waiter is the task on the way that needs or awaits it.
	Waiter string `json:"waiter"`

	next    []string
	urgency urgency
}

// urgency orders causes. The one that is least likely to pass by itself is reported.
type urgency int

const (
	underWay urgency = iota
	needsTime
	needsPerson
	deadEnd
)

// maxCauseSteps bounds the tasks that one query looks through, since commits wait meanwhile.
const maxCauseSteps = 100_000

// causeFinder finds the causes of several tasks at one moment, and looks at no task twice.
type causeFinder struct {
	tx    *projection.Tx
	now   time.Time
	found map[string]*Cause // for each waiting task that has been looked at; nil for none
	steps int
}

func newCauseFinder(tx *projection.Tx, now time.Time) *causeFinder {
	return &causeFinder{tx: tx, now: now, found: map[string]*Cause{}}
}

// explainWait fills in what a task waits for, the cause behind that, and the command that mends it.
func (f *causeFinder) explainWait(why *Why, t *projection.Task) error {
	others, err := f.tx.WaitsFor(t)
	if err != nil {
		return err
	}
	for _, other := range others {
		why.BlockedBy = append(why.BlockedBy, *other)
	}
	if why.Standing != projection.Blocked && why.Standing != projection.AwaitingChildren {
		return nil
	}
	why.Cause, err = f.causeAmong(t, others)
	if why.Cause != nil {
		why.offer(why.Cause.next)
	}
	return err
}

// causeAmong returns the most urgent cause behind the tasks that t waits for, and of those the nearest.
func (f *causeFinder) causeAmong(t *projection.Task, others []*projection.Task) (worst *Cause, err error) {
	for _, other := range others {
		cause, err := f.causeThrough(t, other)
		if err != nil {
			return nil, err
		}
		if cause != nil && (worst == nil || cause.urgency > worst.urgency || cause.urgency == worst.urgency && cause.Distance < worst.Distance) {
			worst = cause
		}
	}
	return worst, nil
}

// causeThrough returns the cause that one of the tasks which a waiter waits for is, or has behind it.
func (f *causeFinder) causeThrough(waiter, t *projection.Task) (*Cause, error) {
	f.steps++
	standing, err := f.tx.Standing(t, f.now)
	if err != nil {
		return nil, err
	}
	if standing != projection.Blocked && standing != projection.AwaitingChildren {
		return causeAt(waiter, t, standing), nil
	}
	behind, known := f.found[t.ID]
	if !known && f.steps < maxCauseSteps {
		others, err := f.tx.WaitsFor(t)
		if err == nil {
			behind, err = f.causeAmong(t, others)
		}
		if err != nil {
			return nil, err
		}
		f.found[t.ID] = behind
	}
	if behind == nil {
		return nil, nil
	}
	cause := *behind
	cause.Distance++
	return &cause, nil
}

// causeAt returns a task that waits for no other as a cause, or nil if it is under way.
func causeAt(waiter, t *projection.Task, standing projection.Standing) *Cause {
	cause := &Cause{Task: t.ID, State: t.State, Standing: standing, Distance: 1, Waiter: waiter.ID, next: nextCommand(t, standing)}
	switch standing {
	case projection.Ended:
		cause.urgency = deadEnd
		if cause.next == nil {
			cause.next = withOperands([]string{"task", "update", "--drop-need=" + t.ID}, waiter.ID)
		}
	case projection.NeedsInput, projection.InboxPaused, projection.NoInbox, projection.TakenOver:
		cause.urgency = needsPerson
	case projection.Scheduled:
		cause.urgency = needsTime
	default:
		return nil
	}
	return cause
}

// clause returns the end of a sentence about a waiting task. c may be nil.
func (c *Cause) clause() string {
	if c == nil || c.Distance == 1 && c.Standing == projection.Ended { // The sentence has said that.
		return ""
	}
	what := "is " + c.State
	switch c.Standing {
	case projection.InboxPaused:
		what = "is in a paused inbox"
	case projection.NoInbox:
		what = "is in no inbox"
	case projection.NeedsInput:
		what = "waits for an answer"
	case projection.Scheduled, projection.TakenOver:
		what = "is " + strings.ReplaceAll(string(c.Standing), "_", " ")
	default:
	}
	if c.Distance == 1 {
		return fmt.Sprintf(". The cause is that %q %s", c.Task, what)
	}
	return fmt.Sprintf(". The cause is %d steps away: %q waits for %q, which %s", c.Distance, c.Waiter, c.Task, what)
}
