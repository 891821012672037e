package fuzz

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/taskjournal/taskjournal/engine"
)

// queued is a task in the plain model of an inbox, which finds everything by looking at all.
type queued struct {
	id, agent, state, claim string
	priority, left          int
	needs                   []*queued
	notBefore, expires      time.Time
	retried                 bool
}

func (q *queued) open() bool { return edges[q.state] != nil }

func (q *queued) ready(now time.Time) bool {
	return q.open() && q.state != "input-required" && q.claim == "" && !now.Before(q.notBefore) &&
		!slices.ContainsFunc(q.needs, func(need *queued) bool { return need.state != "completed" })
}

// fail uses up an attempt.
func (q *queued) fail() {
	if q.claim, q.left = "", q.left-1; q.left == 0 {
		q.state = "failed"
	}
}

type inboxMachine struct {
	base  machine
	tasks []*queued
}

const modelLease = 10 * time.Second

func (m *inboxMachine) do(t *rapid.T, c engine.Command) engine.Reply {
	reply, err := m.base.pick(t).Do(context.Background(), engine.Request{Command: c})
	must(t, err)
	return reply
}

func (m *inboxMachine) some(t *rapid.T, fits func(*queued) bool) *queued {
	all := slices.DeleteFunc(slices.Clone(m.tasks), func(q *queued) bool { return !fits(q) })
	if len(all) == 0 {
		t.Skip()
	}
	return all[rapid.IntRange(0, len(all)-1).Draw(t, "task")]
}

func (m *inboxMachine) Create(t *rapid.T) {
	for range rapid.IntRange(1, 4).Draw(t, "count") {
		q := &queued{id: fmt.Sprint("t", len(m.tasks)), agent: oneOf(t, "agent", "a", "b"), state: "created", priority: 300 * rapid.IntRange(0, 2).Draw(t, "priority"), left: 2}
		c := engine.CreateTask{ID: q.id, To: q.agent, Description: "d", Priority: &q.priority, Attempts: 2, Backoff: new(engine.Duration(5 * time.Second))}
		for range min(len(m.tasks), rapid.IntRange(0, 2).Draw(t, "needs")) {
			if need := m.tasks[len(m.tasks)-1-rapid.IntRange(0, len(m.tasks)-1).Draw(t, "need")]; !need.retried {
				q.needs, c.Needs = append(q.needs, need), append(c.Needs, need.id)
			}
		}
		m.do(t, c)
		m.tasks = append(m.tasks, q)
	}
}

func (m *inboxMachine) inbox(agent string) []*queued {
	ready := slices.DeleteFunc(slices.Clone(m.tasks), func(q *queued) bool { return q.agent != agent || !q.ready(m.base.sim.now) })
	slices.SortStableFunc(ready, func(a, b *queued) int { return a.priority - b.priority })
	return ready
}

// Claim makes two claims in one turn, so that the second sees what is not yet written.
func (m *inboxMachine) Claim(t *rapid.T) {
	agent, now := oneOf(t, "agent", "a", "b"), m.base.sim.now
	for _, q := range m.tasks {
		if q.claim != "" && !now.Before(q.expires) {
			q.fail()
		}
	}
	req := engine.Request{Command: engine.ClaimTask{Agent: agent, Lease: engine.Duration(modelLease)}}
	for _, got := range m.base.pick(t).DoEach(context.Background(), []engine.Request{req, req}) {
		ready := m.inbox(agent)
		if len(ready) == 0 && got.Err != nil && engine.AsError(got.Err).Code == engine.NothingToClaim {
			continue
		} else if len(ready) == 0 || got.Reply.Task.ID != ready[0].id {
			t.Fatalf("the claim gives %+v, and the model has %d tasks ready", got, len(ready))
		}
		ready[0].state, ready[0].claim, ready[0].expires = "working", got.Reply.Claim.ID, now.Add(modelLease)
	}
}

func (m *inboxMachine) Report(t *rapid.T) {
	q := m.some(t, func(q *queued) bool { return q.claim != "" })
	switch claim := q.claim; oneOf(t, "report", "succeed", "succeed", "fail", "renew", "release", "ask") {
	case "succeed":
		m.do(t, engine.FinishAttempt{Claim: claim, ExitStatus: new(0)})
		q.claim, q.state = "", "completed"
	case "fail":
		m.do(t, engine.FinishAttempt{Claim: claim, ExitStatus: new(1)})
		q.fail()
		q.notBefore = m.base.sim.now.Add(5 * time.Second)
	case "renew":
		m.do(t, engine.RenewClaim{Claim: claim})
		q.expires = m.base.sim.now.Add(modelLease)
	case "release":
		m.do(t, engine.ReleaseClaim{Claim: claim})
		q.claim = ""
	default:
		m.do(t, engine.AskInput{Claim: claim, Text: "?"})
		q.claim, q.state = "", "input-required"
	}
}

func (m *inboxMachine) Answer(t *rapid.T) {
	q := m.some(t, func(q *queued) bool { return q.state == "input-required" })
	m.do(t, engine.AnswerTask{ID: q.id, Text: "!"})
	q.state = "working"
}

func (m *inboxMachine) Cancel(t *rapid.T) {
	q := m.some(t, (*queued).open)
	m.do(t, engine.MoveTask{ID: q.id, State: "canceled"})
	q.claim, q.state = "", "canceled"
}

func (m *inboxMachine) Retry(t *rapid.T) {
	old := m.some(t, func(q *queued) bool { return !q.open() && q.state != "completed" && !q.retried })
	q := &queued{id: fmt.Sprint("t", len(m.tasks)), agent: old.agent, state: "created", priority: old.priority, left: 2, needs: slices.Clone(old.needs)}
	m.do(t, engine.RetryTask{ID: old.id, NewID: q.id})
	for _, other := range m.tasks {
		for i := range other.needs {
			if other.needs[i] == old {
				other.needs[i] = q
			}
		}
	}
	old.retried, m.tasks = true, append(m.tasks, q)
}

func (m *inboxMachine) Wait(t *rapid.T) {
	m.base.sim.now = m.base.sim.now.Add(time.Duration(rapid.IntRange(1, 6).Draw(t, "seconds")) * time.Second)
}

func (m *inboxMachine) Reopen(t *rapid.T) { m.base.Reopen(t) }

func (m *inboxMachine) Check(t *rapid.T) {
	agent := oneOf(t, "agent", "a", "b")
	page, err := m.base.pick(t).Inbox(context.Background(), engine.InboxQuery{Agent: agent, Limit: 1000})
	must(t, err)
	var got, want []string
	for _, why := range page.Tasks {
		if why.Standing == "ready" {
			got = append(got, why.Task.ID)
		}
	}
	for _, q := range m.inbox(agent) {
		want = append(want, q.id)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the inbox of %s is %v, want %v", agent, got, want)
	}
}

func TestTheInboxAgreesWithAPlainModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		m := &inboxMachine{base: machine{sim: newScenario(rapid.Uint64().Draw(t, "disk"), noFaults)}}
		t.Repeat(rapid.StateMachineActions(m))
		must(t, verify(m.base.sim, dir))
		for _, q := range m.tasks {
			if task, err := m.base.pick(t).State(context.Background(), q.id); err != nil || task.State != q.state {
				t.Fatalf("%s is %s, want %s: %v", q.id, task.State, q.state, err)
			}
		}
	})
}
