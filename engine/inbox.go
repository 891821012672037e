package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/projection"
)

// InboxQuery picks what Inbox lists.
type InboxQuery struct {
	Agent string // empty: only the held tasks, of all agents
	Limit int    // for each of the kinds; default 100, at most 1000
	// Agents lists several inboxes as one.
	Agents AnyOf `param:"agent"`
	// Describe gives each task the start of its description, at the cost of a read of the log.
	Describe bool
}

// InboxPage is the front of an inbox.
type InboxPage struct {
	Tasks []Why `json:"tasks"`
	More  bool  `json:"more"` // the limit left some out
	// Inboxes has the counts of each agent that the query names.
	Inboxes []InboxStatus `json:"inboxes,omitempty"`
}

// InboxStatus counts the open tasks of one agent, and says what holds them back.
type InboxStatus struct {
	Agent string `json:"agent"`
	projection.Backlog
	// OldestWaitMS is the time since ReadySince. Only Status sets it.
	OldestWaitMS int64 `json:"oldest_wait_ms,omitzero"`
	// Lapsed counts the held tasks whose leases have run out.
	Lapsed int    `json:"lapsed"`
	Pause  *Pause `json:"pause,omitzero"`
	Limit  int    `json:"limit,omitzero"` // on held tasks; 0 for none
}

// Inbox lists an agent's tasks that are held; then those that are due or backing off, in the order
// of claiming; then those that are scheduled, the earliest first; and then those that wait for others.
func (e *Engine) Inbox(ctx context.Context, q InboxQuery) (page InboxPage, err error) {
	if err := checkLimit(q.Limit); err != nil {
		return page, err
	}
	agents, limit := q.Agents.with(q.Agent), cmp.Or(q.Limit, defaultPage)
	err = e.explainEach(ctx, func(tx *projection.Tx, now time.Time) (tasks []*projection.Task, err error) {
		page.More = false
		page.Inboxes, err = inboxStatuses(tx, agents, now)
		if err != nil {
			return nil, err
		}
		kinds, err := frontOfInboxes(tx, agents, now, limit+1) // One over the limit shows that there are more.
		for _, kind := range kinds {
			page.More = page.More || len(kind) > limit
			tasks = append(tasks, kind[:min(len(kind), limit)]...)
		}
		return tasks, err
	}, func(_ int, why *Why) { page.Tasks = append(page.Tasks, *why) })
	if err != nil {
		return InboxPage{}, err
	}
	for i := 0; q.Describe && i < len(page.Tasks); i++ {
		t := Task{Task: page.Tasks[i].Task}
		if err := e.readShortDescription(ctx, &t); err != nil {
			return InboxPage{}, wrap(err)
		}
		page.Tasks[i].Description = t.Description
	}
	return page, wrap(e.readPauses(ctx, page.Inboxes))
}

// frontOfInboxes returns the first n tasks of each kind that Inbox lists.
func frontOfInboxes(tx *projection.Tx, agents filter, now time.Time, n int) ([][]*projection.Task, error) {
	held, err := heldTasks(tx, agents, n)
	if err != nil {
		return nil, err
	}
	var due, scheduled, blocked []*projection.Task
	for _, agent := range agents {
		dueErr := tx.InboxDue(agent, now, upTo(n, &due))
		backoffErr := tx.Delayed(agent, projection.BackingOff, now, upTo(n, &due))
		scheduledErr := tx.Delayed(agent, projection.Scheduled, now, upTo(n, &scheduled))
		blockedErr := tx.Blocked(agent, upTo(n, &blocked))
		if err := errors.Join(dueErr, backoffErr, scheduledErr, blockedErr); err != nil {
			return nil, err
		}
		due, scheduled, blocked = firstOf(due, n, inClaimOrder), firstOf(scheduled, n, inDueOrder), firstOf(blocked, n, inClaimOrder)
	}
	return [][]*projection.Task{held, due, scheduled, blocked}, nil
}

func firstOf(tasks []*projection.Task, n int, compare func(a, b *projection.Task) int) []*projection.Task {
	slices.SortFunc(tasks, compare)
	return tasks[:min(len(tasks), n)]
}

func inClaimOrder(a, b *projection.Task) int {
	return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.FirstSeq, b.FirstSeq))
}

func inDueOrder(a, b *projection.Task) int {
	return cmp.Or(a.Work.NotBefore.Compare(b.Work.NotBefore), cmp.Compare(a.FirstSeq, b.FirstSeq))
}

// heldTasks returns up to n tasks that some agents hold, the first to lapse first.
func heldTasks(tx *projection.Tx, agents filter, n int) (tasks []*projection.Task, err error) {
	var failure error
	err = tx.Leases(func(c *projection.Claim) bool {
		if !agents.passes(c.Agent) {
			return true
		}
		var t *projection.Task
		t, failure = tx.Task(projection.TaskStreams + c.Task)
		tasks = append(tasks, t)
		return failure == nil && len(tasks) < n
	})
	return tasks, errors.Join(err, failure)
}

// inboxStatuses counts the tasks of some agents. The pauses lack their reasons.
func inboxStatuses(tx *projection.Tx, agents []string, now time.Time) (statuses []InboxStatus, err error) {
	lapsed := map[string]int{}
	err = tx.Leases(func(c *projection.Claim) bool {
		if now.Before(c.Expires) {
			return false
		}
		lapsed[c.Agent]++
		return true
	})
	if err != nil {
		return nil, err
	}
	for _, agent := range agents {
		s, err := inboxStatus(tx, agent, now)
		if err != nil {
			return nil, err
		}
		s.Lapsed = lapsed[agent]
		statuses = append(statuses, s)
	}
	return statuses, nil
}

// inboxStatus leaves Lapsed at 0.
func inboxStatus(tx *projection.Tx, agent string, now time.Time) (InboxStatus, error) {
	backlog, err := tx.Backlog(agent, now)
	if err != nil {
		return InboxStatus{}, err
	}
	control, err := tx.Control(agent, "")
	return InboxStatus{Agent: agent, Backlog: backlog, Pause: pauseOf(control), Limit: control.Limit}, err
}

// readPauses fills in the reasons of the pauses.
func (e *Engine) readPauses(ctx context.Context, statuses []InboxStatus) error {
	known := pauseReasons{}
	for _, s := range statuses {
		if err := known.read(ctx, e, s.Pause); err != nil {
			return err
		}
	}
	return nil
}

// nothingToClaim returns the refusal of a claim that has found no task, with what the agent has instead.
func nothingToClaim(tx *projection.Tx, agent string, now time.Time) error {
	s, err := inboxStatus(tx, agent, now)
	if err != nil {
		return err
	}
	var causes []string
	switch {
	case s.Pause != nil:
		causes = append(causes, s.Pause.sentence(agent, now))
	case s.Limit > 0 && s.Held >= s.Limit:
		causes = append(causes, fmt.Sprintf("it is at its limit of %d", s.Limit))
	case s.Ready > 0:
		causes = append(causes, fmt.Sprintf("%d waiting for a concurrency key", s.Ready))
	}
	if s.Scheduled > 0 {
		causes = append(causes, fmt.Sprintf("%d scheduled for later", s.Scheduled))
	}
	if agent != strings.TrimSpace(agent) {
		causes = append(causes, "the name has white space at an end")
	}
	detail := ""
	if len(causes) > 0 {
		detail = " (" + strings.Join(causes, "; ") + ")"
	}
	return Errorf(NothingToClaim, "no task is ready for %q%s; wait for one, or see what holds them up with inbox list", agent, detail)
}
