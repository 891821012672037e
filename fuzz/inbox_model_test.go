package fuzz

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

// plainInbox is the model of a journal's inboxes. It has no index and keeps no count, and
// finds everything by looking at all tasks. It shares no rule with the engine.
type plainInbox struct {
	now   time.Time
	tasks []*plainTask // in order of creation
	byID  map[string]*plainTask

	allPaused bool
	paused    map[string]bool // what has been said of single agents since the last word for all
	limits    map[string]int  // by agent or by concurrency key, whose names differ
	schedules []plainSchedule // in order of creation
	claims    int             // how many have been given

	// reached counts the cases that the model has met, by name. Its clones share it.
	reached map[string]int
}

type plainTask struct {
	id, agent, key, parent, state string
	priority, attempts, failures  int
	needs                         []string // as they were named; each stands for its latest retry
	retriedAs                     string

	backoff   time.Duration // after its first failure
	notBefore time.Time
	scheduled bool // notBefore was asked for, and is no back-off
	awaiting  bool
	awaitedOf int  // how many children it had at its last await
	byHand    bool // a person has made its last move

	claim       string // that holds it
	claimNumber int
	expires     time.Time
	lostClaim   string // that held it when it was ended by hand

	// seen is what the engine said of it at the last check. The model takes only its times from there.
	seen projection.Task
}

type plainSchedule struct {
	name   string
	period time.Duration
	next   time.Time
	task   engine.CreateTask
}

const modelLease = 20 * time.Second

func (t *plainTask) open() bool { return edges[t.state] != nil }

func (t *plainTask) retryable() bool {
	return !t.open() && t.state != "completed" && t.retriedAs == ""
}

func (p *plainInbox) clone() *plainInbox {
	c := *p
	c.tasks, c.byID = nil, map[string]*plainTask{}
	for _, t := range p.tasks {
		c.add(new(*t))
	}
	c.paused, c.limits, c.schedules = maps.Clone(p.paused), maps.Clone(p.limits), slices.Clone(p.schedules)
	return &c
}

func (p *plainInbox) add(t *plainTask) { p.tasks, p.byID[t.id] = append(p.tasks, t), t }

func (p *plainInbox) where(fits func(*plainTask) bool) (found []*plainTask) {
	for _, t := range p.tasks {
		if fits(t) {
			found = append(found, t)
		}
	}
	return found
}

func idsOf(tasks []*plainTask) (ids []string) {
	for _, t := range tasks {
		ids = append(ids, t.id)
	}
	return ids
}

func (p *plainInbox) latest(id string) *plainTask {
	t := p.byID[id]
	for t.retriedAs != "" {
		t = p.byID[t.retriedAs]
	}
	return t
}

func (p *plainInbox) children(parent *plainTask) []*plainTask {
	return p.where(func(t *plainTask) bool { return t.parent == parent.id })
}

func (p *plainInbox) descendants(ancestor *plainTask) (all []*plainTask) {
	for _, child := range p.children(ancestor) {
		all = append(append(all, child), p.descendants(child)...)
	}
	return all
}

func (p *plainInbox) unmetNeeds(t *plainTask) (unmet []*plainTask) {
	for _, id := range t.needs {
		if need := p.latest(id); need.state != "completed" {
			unmet = append(unmet, need)
		}
	}
	return unmet
}

func (p *plainInbox) awaited(t *plainTask) []*plainTask {
	if !t.awaiting || !t.open() {
		return nil
	}
	return slices.DeleteFunc(p.children(t), func(child *plainTask) bool { return !child.open() })
}

// cycle returns some tasks that wait for each other in a ring, or would once those that have ended are retried.
func (p *plainInbox) cycle() (ring []*plainTask) {
	cleared := map[*plainTask]bool{}
	var visit func(t *plainTask, path []*plainTask)
	visit = func(t *plainTask, path []*plainTask) {
		if i := slices.Index(path, t); i >= 0 {
			ring = slices.Clone(path[i:])
		}
		if ring != nil || cleared[t] {
			return
		}
		for _, other := range append(p.unmetNeeds(t), p.awaited(t)...) {
			visit(other, append(path, t))
		}
		cleared[t] = true
	}
	for _, t := range p.tasks {
		visit(t, nil)
	}
	return ring
}

func (p *plainInbox) isPaused(agent string) bool {
	if own, said := p.paused[agent]; said {
		return own
	}
	return p.allPaused
}

// holders returns the held tasks of an agent or of a concurrency key.
func (p *plainInbox) holders(name string) []*plainTask {
	return p.where(func(t *plainTask) bool { return t.claim != "" && (t.agent == name || t.key == name) })
}

// wait returns the length of the back-off that follows t's latest failure.
func (t *plainTask) wait() time.Duration { return t.backoff << max(t.failures-1, 0) }

func (p *plainInbox) standing(t *plainTask) projection.Standing {
	left := t.notBefore.Sub(p.now)
	switch {
	case !t.open():
		return projection.Ended
	case t.claim != "":
		return projection.Held
	case t.state == "input-required":
		return projection.NeedsInput
	case t.byHand:
		return projection.TakenOver
	case len(p.unmetNeeds(t)) > 0:
		return projection.Blocked
	case len(p.awaited(t)) > 0:
		return projection.AwaitingChildren
	case left > 0 && t.scheduled:
		return projection.Scheduled
	case left > 0 && left <= t.wait()+time.Second: // A longer one was set by a clock that was ahead.
		return projection.BackingOff
	case p.isPaused(t.agent):
		return projection.InboxPaused
	case p.limits[t.agent] > 0 && len(p.holders(t.agent)) >= p.limits[t.agent]:
		return projection.AtLimit
	case t.key != "" && len(p.holders(t.key)) >= max(p.limits[t.key], 1):
		return projection.AtLimit
	}
	return projection.Ready
}

// The standings of tasks that are due, and of those that wait for others.
var (
	dueStandings     = []projection.Standing{projection.Ready, projection.InboxPaused, projection.AtLimit}
	blockedStandings = []projection.Standing{projection.Blocked, projection.AwaitingChildren}
)

// inbox returns an agent's tasks that have any of some standings, in the order of claiming.
func (p *plainInbox) inbox(agent string, standings ...projection.Standing) []*plainTask {
	tasks := p.where(func(t *plainTask) bool { return t.agent == agent && slices.Contains(standings, p.standing(t)) })
	slices.SortStableFunc(tasks, func(a, b *plainTask) int { return cmp.Compare(a.priority, b.priority) })
	return tasks
}

// list returns the tasks of a listing, all pages together.
func (p *plainInbox) list(q engine.TaskListQuery) []*plainTask {
	when := func(t *plainTask) time.Time {
		if q.Sort == engine.ByUpdate {
			return t.seen.UpdatedAt
		}
		return t.seen.CreatedAt
	}
	tasks := p.where(func(t *plainTask) bool {
		return (q.State == "" || t.state == q.State) && (q.Agent == "" || t.agent == q.Agent) && (q.Parent == "" || t.parent == q.Parent) &&
			(!q.Pending || t.open()) && (!q.Unresolved || t.state == "failed" && t.retriedAs == "") &&
			(q.Since.IsZero() || !when(t).Before(q.Since)) && (q.Until.IsZero() || !when(t).After(q.Until))
	})
	if q.Sort == engine.ByUpdate {
		slices.SortStableFunc(tasks, func(a, b *plainTask) int { return when(a).Compare(when(b)) })
	}
	if q.Newest {
		slices.Reverse(tasks)
	}
	return tasks
}
