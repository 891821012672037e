package fuzz

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

// effect is the part of a command's result that the model predicts.
type effect struct {
	Code        engine.Code
	Claimed     string   // the task
	Descendants int      // that were canceled with a task
	Created     int      // by schedules, at an Expire
	Changed     []string // by a selection, sorted
	Skipped     []string
}

func effectOf(result engine.Result) (e effect) {
	if result.Err != nil {
		return effect{Code: engine.AsError(result.Err).Code}
	}
	reply := result.Reply
	e.Descendants, e.Created = reply.Descendants, reply.Created
	if reply.Spawn != nil {
		e.Claimed = reply.Task.ID
	}
	if reply.Selected != nil {
		e.Changed, e.Skipped = selectedIDs(reply.Selected.Tasks), selectedIDs(reply.Selected.Skipped)
	}
	return e
}

func selectedIDs(tasks []engine.SelectedTask) (ids []string) {
	for _, t := range tasks {
		ids = append(ids, t.ID)
	}
	slices.Sort(ids)
	return ids
}

// apply carries out a command. From the engine's reply it takes only the ids that the engine makes up.
func (p *plainInbox) apply(command engine.Command, reply engine.Reply) effect {
	switch c := command.(type) {
	case engine.ClaimTask:
		p.upkeep()
		return p.claim(c, reply)
	case engine.Expire:
		return effect{Created: p.upkeep()}
	case engine.CancelTasks:
		return p.cancelMany(c.Selection)
	case engine.RetryTasks:
		return p.retryMany(c, reply)
	case engine.Batch:
		return p.atomically(func() effect {
			for _, inner := range c.Commands {
				e := p.changeWithoutCycle(inner)
				if e.Code != "" {
					return e
				}
			}
			return effect{}
		})
	}
	return p.atomically(func() effect { return p.changeWithoutCycle(command) })
}

func (p *plainInbox) changeWithoutCycle(command engine.Command) effect {
	e := p.change(command)
	if e.Code == "" && p.checkAcyclic(command) != "" {
		return effect{Code: engine.DependencyCycle}
	}
	return e
}

// atomically takes a change back if it ends in a refusal.
func (p *plainInbox) atomically(change func() effect) effect {
	before := p.clone()
	e := change()
	if e.Code != "" {
		*p = *before
	}
	return e
}

// checkAcyclic is the model's one rule about cycles: no command leaves any.
func (p *plainInbox) checkAcyclic(cause engine.Command) engine.Code {
	ring := p.cycle()
	if ring == nil {
		return ""
	}
	p.reached[fmt.Sprintf("a cycle by %T", cause)]++
	if slices.ContainsFunc(ring, func(t *plainTask) bool { return !t.open() }) {
		p.reached["a cycle through an ended task"]++
	}
	return engine.DependencyCycle
}

// change carries out a command that may be in a batch. After a refusal the model must be restored.
func (p *plainInbox) change(command engine.Command) (e effect) {
	switch c := command.(type) {
	case engine.CreateTask:
		e.Code = p.create(c)
	case engine.UpdateTask:
		e.Code = p.update(p.byID[c.ID], c)
	case engine.MoveTask:
		return p.move(p.byID[c.ID], c.State)
	case engine.AnswerTask:
		t := p.byID[c.ID]
		if t.state != "input-required" {
			return effect{Code: engine.IllegalTransition}
		}
		t.state, t.byHand = "working", false
	case engine.RetryTask:
		e.Code = p.retry(p.byID[c.ID], c.NewID, c.Attempts)
	case engine.PauseInbox:
		p.setPaused(c.Agent, true)
	case engine.ResumeInbox:
		p.setPaused(c.Agent, false)
	case engine.LimitInbox:
		p.limits[c.Agent+c.ConcurrencyKey] = *c.Limit
	case engine.CreateSchedule:
		e.Code = p.createSchedule(c)
	case engine.DeleteSchedule:
		i := slices.IndexFunc(p.schedules, func(s plainSchedule) bool { return s.name == c.Name })
		if i < 0 {
			return effect{Code: engine.NotFound}
		}
		p.schedules = slices.Delete(p.schedules, i, i+1)
	default:
		e.Code = p.report(command)
	}
	return e
}

func (p *plainInbox) setPaused(agent string, paused bool) {
	if agent == "" {
		p.allPaused, p.paused = paused, map[string]bool{}
	} else {
		p.paused[agent] = paused
	}
}

// endOf returns when a delay is over, or zero if there is none or it is over already.
func (p *plainInbox) endOf(d *engine.Delay) time.Time {
	switch {
	case d != nil && d.For > 0:
		return p.now.Add(d.For)
	case d != nil && d.Until.After(p.now):
		return d.Until
	}
	return time.Time{}
}

func (p *plainInbox) create(c engine.CreateTask) engine.Code {
	t := &plainTask{
		id: c.ID, agent: c.To, key: c.ConcurrencyKey, parent: c.Parent, state: "created", priority: *c.Priority,
		attempts: c.Attempts, needs: c.Needs, backoff: time.Duration(*c.Backoff), notBefore: p.endOf(c.NotBefore),
	}
	t.scheduled = !t.notBefore.IsZero()
	if parent := p.byID[c.Parent]; parent != nil {
		if !parent.open() {
			return engine.InvalidParent
		}
		t.agent = cmp.Or(t.agent, parent.agent)
	}
	p.add(t)
	return ""
}

func (p *plainInbox) update(t *plainTask, c engine.UpdateTask) engine.Code {
	needs := slices.Clone(t.needs)
	for _, id := range c.DropNeeds {
		before := len(needs)
		needs = slices.DeleteFunc(needs, func(need string) bool { return p.latest(need) == p.latest(id) })
		if len(needs) == before {
			return engine.NotFound
		}
	}
	switch {
	case !t.open():
		return engine.NotUpdatable
	case c.To != "" && c.To != t.agent && t.claim != "":
		return engine.AlreadyClaimed
	case c.Attempts != 0 && c.Attempts <= t.failures:
		p.reached["too few attempts"]++
		return engine.NotUpdatable
	}
	t.agent, t.attempts, t.needs = cmp.Or(c.To, t.agent), cmp.Or(c.Attempts, t.attempts), slices.Concat(needs, c.AddNeeds)
	if c.Priority != nil {
		t.priority = *c.Priority
	}
	if end := p.endOf(c.NotBefore); !end.IsZero() {
		t.notBefore, t.scheduled = end, true
	} else if c.NotBefore != nil && t.notBefore.After(p.now) {
		t.notBefore, t.scheduled = p.now, true
	}
	return ""
}

func (p *plainInbox) move(t *plainTask, state string) (e effect) {
	switch {
	case t.claim != "" && state != "canceled" && state != "failed":
		return effect{Code: engine.AlreadyClaimed}
	case !slices.Contains(edges[t.state], state):
		return effect{Code: engine.IllegalTransition}
	}
	t.state, t.byHand, t.lostClaim, t.claim = state, true, t.claim, ""
	for _, d := range p.descendants(t) {
		if state == "canceled" && d.open() {
			d.state, d.lostClaim, d.claim = state, d.claim, ""
			e.Descendants++
			p.reached["a descendant canceled"]++
		}
	}
	return e
}

func (p *plainInbox) retry(old *plainTask, id string, attempts int) engine.Code {
	if !old.retryable() {
		return engine.NotRetryable
	}
	if old.parent != "" {
		p.reached["a child retried"]++
	}
	old.retriedAs = id
	p.add(&plainTask{
		id: id, agent: old.agent, key: old.key, parent: old.parent, state: "created", priority: old.priority,
		attempts: cmp.Or(attempts, old.attempts), needs: old.needs, backoff: old.backoff,
	})
	return ""
}

// selected returns the ids of a selection: those that it names, or those of its filter that wants accepts.
func (p *plainInbox) selected(s engine.Selection, wants func(*plainTask) bool) []string {
	if len(s.IDs) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(s.IDs)))
	}
	passes := func(values []string, value string) bool { return len(values) == 0 || slices.Contains(values, value) }
	f := s.Filter
	return idsOf(p.where(func(t *plainTask) bool {
		return wants(t) && passes(f.Agents, t.agent) && passes(f.States, t.state) && passes(f.Parents, t.parent) && (!f.Unresolved || t.state == "failed")
	}))
}

func (p *plainInbox) cancelMany(s engine.Selection) (e effect) {
	after := p.clone()
	for _, id := range p.selected(s, (*plainTask).open) {
		if !p.byID[id].open() {
			e.Skipped = append(e.Skipped, id)
		}
		after.move(after.byID[id], "canceled")
	}
	e.Changed = idsOf(p.where(func(t *plainTask) bool { return t.open() && !after.byID[t.id].open() }))
	slices.Sort(e.Changed)
	if !s.DryRun {
		*p = *after
	}
	return e
}

func (p *plainInbox) retryMany(c engine.RetryTasks, reply engine.Reply) (e effect) {
	newIDs := map[string]string{}
	if reply.Selected != nil {
		for _, t := range reply.Selected.Tasks {
			newIDs[t.ID] = t.RetriedAs
		}
	}
	for _, id := range p.selected(c.Selection, (*plainTask).retryable) {
		after := p.clone()
		code := after.retry(after.byID[id], cmp.Or(newIDs[id], "a retry of "+id), c.Attempts)
		if code != "" || after.checkAcyclic(c) != "" {
			e.Skipped = append(e.Skipped, id)
			continue
		}
		e.Changed = append(e.Changed, id)
		if !c.DryRun {
			*p = *after
		}
	}
	slices.Sort(e.Changed)
	slices.Sort(e.Skipped)
	return e
}

// nextTick returns the first tick after a time. Each period divides a minute.
func (s *plainSchedule) nextTick(after time.Time) time.Time {
	return after.Truncate(s.period).Add(s.period)
}

func (p *plainInbox) createSchedule(c engine.CreateSchedule) engine.Code {
	if slices.ContainsFunc(p.schedules, func(s plainSchedule) bool { return s.name == c.Name }) {
		return engine.ScheduleExists
	}
	var seconds time.Duration
	_, _ = fmt.Sscanf(c.Cron, "*/%d", &seconds)
	s := plainSchedule{name: c.Name, period: seconds * time.Second}
	s.task = engine.CreateTask{To: c.To, Priority: c.Priority, Attempts: c.Attempts, Backoff: c.Backoff, Needs: c.Needs, ConcurrencyKey: c.ConcurrencyKey}
	s.next = s.nextTick(p.now)
	p.schedules = append(p.schedules, s)
	return ""
}

// upkeep expires the lapsed leases, and creates the tasks of due schedules, whose number it returns.
func (p *plainInbox) upkeep() (created int) {
	for _, t := range p.tasks {
		if t.claim != "" && !p.now.Before(t.expires) {
			p.reached["a lease expired"]++
			p.fail(t, false)
		}
	}
	var longestDue []*plainSchedule
	for i := range p.schedules {
		longestDue = append(longestDue, &p.schedules[i])
	}
	slices.SortStableFunc(longestDue, func(a, b *plainSchedule) int { return a.next.Compare(b.next) })
	for _, s := range longestDue {
		switch tick := p.now.Truncate(s.period); {
		case s.next.Sub(p.now) > 4*time.Hour:
			p.reached["a schedule set by a clock that was ahead"]++
			s.next = s.nextTick(p.now)
		case !p.now.Before(s.next):
			if tick.After(s.next) {
				p.reached["a tick after a gap"]++
			} else {
				p.reached["a tick on time"]++
			}
			s.task.ID, s.next = s.name+tick.UTC().Format("-20060102T150405Z"), s.nextTick(tick)
			_ = p.create(s.task) // Only a parent can refuse it.
			created++
		}
	}
	return created
}

func (p *plainInbox) claim(c engine.ClaimTask, reply engine.Reply) effect {
	ready := p.inbox(c.Agent, projection.Ready)
	if t := p.byID[c.Task]; t != nil {
		standing := p.standing(t)
		if t.agent != c.Agent {
			return effect{Code: engine.NotReady}
		}
		p.reached["a claim by id: "+string(standing)]++
		switch standing {
		case projection.Ready:
			ready = []*plainTask{t}
		case projection.Held:
			return effect{Code: engine.AlreadyClaimed}
		case projection.InboxPaused, projection.AtLimit:
			return effect{Code: engine.NothingToClaim}
		default:
			return effect{Code: engine.NotReady}
		}
	}
	if len(ready) == 0 {
		return effect{Code: engine.NothingToClaim}
	}
	t := ready[0]
	if c.Task == "" && p.inbox(c.Agent, dueStandings...)[0] != t {
		p.reached["a claim past a busy key"]++
	}
	p.claims++
	t.claim, t.claimNumber, t.expires = "one that the engine has not given", p.claims, p.now.Add(modelLease)
	t.state, t.byHand, t.awaiting, t.notBefore, t.scheduled = "working", false, false, time.Time{}, false
	if reply.Claim != nil {
		t.claim = reply.Claim.ID
	}
	return effect{Claimed: t.id}
}

// fail uses up an attempt. If the task was delayed while it was held, the later time stands.
func (p *plainInbox) fail(t *plainTask, backsOff bool) {
	t.claim = ""
	t.failures++
	if t.failures >= t.attempts {
		t.state = "failed"
	} else if end := p.now.Add(t.wait()); backsOff && t.backoff > 0 && end.After(t.notBefore) {
		t.notBefore, t.scheduled = end, false
	}
}

// report carries out a command of a claim's holder.
func (p *plainInbox) report(command engine.Command) engine.Code {
	holding := func(claim string, change func(*plainTask) engine.Code) engine.Code {
		held := p.where(func(t *plainTask) bool { return t.claim == claim })
		if len(held) == 0 {
			return engine.StaleClaim
		}
		t := held[0]
		if t.notBefore.After(p.now) {
			p.reached["a delay while held"]++
		}
		t.claim = ""
		return change(t)
	}
	switch c := command.(type) {
	case engine.FinishAttempt:
		return holding(c.Claim, func(t *plainTask) engine.Code {
			if *c.ExitStatus == 0 {
				t.state = "completed"
			} else {
				p.fail(t, true)
			}
			return ""
		})
	case engine.RenewClaim:
		if slices.ContainsFunc(p.tasks, func(t *plainTask) bool { return t.lostClaim == c.Claim }) {
			return ""
		}
		return holding(c.Claim, func(t *plainTask) engine.Code {
			t.claim, t.expires = c.Claim, p.now.Add(modelLease)
			return ""
		})
	case engine.ReleaseClaim:
		return holding(c.Claim, func(t *plainTask) engine.Code {
			if end := p.endOf(c.NotBefore); end.After(t.notBefore) {
				t.notBefore, t.scheduled = end, true
			}
			return ""
		})
	case engine.AskInput:
		return holding(c.Claim, func(t *plainTask) engine.Code {
			t.state = "input-required"
			return ""
		})
	case engine.AwaitChildren:
		return holding(c.Claim, func(t *plainTask) engine.Code {
			children := p.children(t)
			if len(children) == t.awaitedOf && !slices.ContainsFunc(children, (*plainTask).open) {
				return engine.NoChildren
			}
			t.awaiting, t.awaitedOf = true, len(children)
			return ""
		})
	}
	panic(fmt.Sprintf("the model has no rule for %T", command))
}
