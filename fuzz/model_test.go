package fuzz

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/taskjournal/taskjournal/engine"
)

// world is the plain model. It shares no code with the engine, not even the machine.
type world struct {
	seq   uint64
	tasks map[string]modelTask
	order []string
}

type modelTask struct {
	State, From, To string
	Rev             uint64
	Messages        int
	Pruned          bool
}

var edges = map[string][]string{
	"created":        {"working", "failed", "canceled"},
	"working":        {"input-required", "completed", "failed", "canceled"},
	"input-required": {"working", "failed", "canceled"},
}

func (t modelTask) open() bool { return edges[t.State] != nil }

func (w world) clone() world { return world{w.seq, maps.Clone(w.tasks), slices.Clone(w.order)} }

// apply returns the code with which a command is refused, or changes the world.
func (w *world) apply(command engine.Command, keyed bool) engine.Code {
	change := func(id string, expect *uint64, edit func(*modelTask) engine.Code) engine.Code {
		t, exists := w.tasks[id]
		if !exists {
			return engine.NotFound
		} else if expect != nil && *expect != t.Rev {
			return engine.StaleRev
		}
		code := edit(&t)
		t.Rev++
		w.tasks[id], w.seq = t, w.seq+1
		return code
	}
	switch c := command.(type) {
	case engine.CreateTask:
		if _, exists := w.tasks[c.ID]; exists {
			return engine.TaskExists
		}
		w.tasks[c.ID], w.order, w.seq = modelTask{State: "created", From: c.From, To: c.To, Rev: 1}, append(w.order, c.ID), w.seq+1
	case engine.MoveTask:
		return change(c.ID, c.ExpectRev, func(t *modelTask) (code engine.Code) {
			if !slices.Contains(edges[t.State], c.State) {
				code = engine.IllegalTransition
			}
			t.State = c.State
			return code
		})
	case engine.AddMessage:
		return change(c.ID, c.ExpectRev, func(t *modelTask) engine.Code { t.Messages++; return "" })
	case engine.Prune:
		before := w.seq
		for id, t := range w.tasks {
			if !t.open() && !t.Pruned {
				t.Pruned, t.Rev = true, t.Rev+1
				w.tasks[id], w.seq = t, w.seq+1
			}
		}
		if w.seq > before || keyed {
			w.seq++
		}
	case engine.Batch:
		for _, inner := range c.Commands {
			if code := w.apply(inner, keyed); code != "" {
				return code
			}
		}
	}
	return ""
}

// machine drives two handles, so that each builds on the other's records and snapshots.
type machine struct {
	sim     *scenario
	handles [2]*engine.Engine
	now     world
	past    []world
	keyed   []keyedRequest
}

type keyedRequest struct {
	engine.Request
	reply engine.Reply
}

func must(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func oneOf(t *rapid.T, label string, from ...string) string {
	return rapid.SampledFrom(from).Draw(t, label)
}

func (m *machine) pick(t *rapid.T) *engine.Engine {
	i := rapid.IntRange(0, len(m.handles)-1).Draw(t, "handle")
	if m.handles[i] == nil {
		var err error
		m.handles[i], err = m.sim.open(m.sim.disk.Start())
		must(t, err)
	}
	return m.handles[i]
}

func (m *machine) command(t *rapid.T) engine.Command {
	// Counted from the newest, since rapid favours small numbers.
	id := fmt.Sprint("t", len(m.now.order)-rapid.IntRange(0, len(m.now.order)).Draw(t, "task"))
	var expect *uint64
	if off := rapid.IntRange(0, 5).Draw(t, "expect"); off > 0 {
		expect = new(m.now.tasks[id].Rev + uint64(off/5))
	}
	switch oneOf(t, "action", "move", "create", "move", "message") {
	case "create":
		return engine.CreateTask{ID: id, From: oneOf(t, "from", "a", "b"), To: oneOf(t, "to", "a", "b", "c"), Description: "Do " + id}
	case "move":
		return engine.MoveTask{ID: id, State: oneOf(t, "state", "working", "input-required", "completed", "failed", "canceled", "created"), ExpectRev: expect}
	}
	return engine.AddMessage{ID: id, Text: "hello", ExpectRev: expect}
}

func (m *machine) do(t *rapid.T, command engine.Command) {
	req := engine.Request{Command: command}
	if rapid.Bool().Draw(t, "keyed") {
		req.Key = fmt.Sprint("k", len(m.keyed)) // A refusal leaves its key free for the next.
	}
	next := m.now.clone()
	want := next.apply(command, req.Key != "")
	reply, err := m.pick(t).Do(context.Background(), req)
	if err != nil && engine.AsError(err).Code != want || err == nil && (want != "" || reply.Seq != next.seq || reply.Deduplicated) {
		t.Fatalf("%+v gives %+v, %v; want code %q or seq %d", req, reply, err, want, next.seq)
	}
	if err == nil {
		if m.past, m.now = append(m.past, m.now), next; req.Key != "" {
			m.keyed = append(m.keyed, keyedRequest{req, reply})
		}
	}
}

func (m *machine) Command(t *rapid.T) { m.do(t, m.command(t)) }
func (m *machine) Prune(t *rapid.T)   { m.do(t, engine.Prune{OlderThan: new(engine.Duration(0))}) }

func (m *machine) Create(t *rapid.T) {
	id := fmt.Sprint("t", len(m.now.order))
	m.do(t, engine.CreateTask{ID: id, From: "a", To: oneOf(t, "to", "a", "b", "c"), Description: "Do " + id})
}

func (m *machine) Batch(t *rapid.T) {
	m.do(t, engine.Batch{Commands: []engine.Command{m.command(t), m.command(t)}})
}

func (m *machine) Commands(t *rapid.T) {
	for range 6 {
		m.Command(t)
	}
}

func (m *machine) Retry(t *rapid.T) {
	if len(m.keyed) == 0 {
		t.Skip()
	}
	first := m.keyed[rapid.IntRange(0, len(m.keyed)-1).Draw(t, "request")]
	reply, err := m.pick(t).Do(context.Background(), first.Request)
	if must(t, err); !reply.Deduplicated || reply.Seq != first.reply.Seq || !reflect.DeepEqual(reply.Task, first.reply.Task) {
		t.Fatalf("%+v gave %+v, and now gives %+v", first.Request, first.reply, reply)
	}
	_, err = m.pick(t).Do(context.Background(), engine.Request{Key: first.Key, Command: engine.AddMessage{ID: "t0", Text: "something else"}})
	if err == nil || engine.AsError(err).Code != engine.IdempotencyConflict {
		t.Fatalf("another command with key %s gives %v", first.Key, err)
	}
}

func (m *machine) Reopen(t *rapid.T) {
	e := m.pick(t)
	must(t, e.Close())
	m.handles[slices.Index(m.handles[:], e)] = nil
}

func (m *machine) PowerLoss(*rapid.T) {
	m.sim.disk.PowerLoss()
	clear(m.handles[:])
}

func (m *machine) Snapshot(t *rapid.T) {
	must(t, m.pick(t).Snapshot(context.Background(), rapid.Bool().Draw(t, "rebuild")))
}

func (m *machine) LookBack(t *rapid.T) {
	if len(m.past) == 0 {
		t.Skip()
	}
	then := m.past[rapid.IntRange(0, len(m.past)-1).Draw(t, "moment")]
	then.compare(t, m.pick(t), engine.Point{Seq: then.seq})
}

func (m *machine) Check(t *rapid.T) {
	e := m.pick(t)
	m.now.compare(t, e, engine.Point{})
	counts := map[string]int64{}
	for _, task := range m.now.tasks {
		if !task.Pruned {
			counts[task.State]++
		}
	}
	status, err := e.Status(context.Background())
	if must(t, err); status.Head.Seq != m.now.seq || !maps.Equal(status.Tasks, counts) {
		t.Fatalf("status is %+v; want seq %d and %v", status, m.now.seq, counts)
	}
}

// compare checks one listing, on all its pages, and one task.
func (w world) compare(t *rapid.T, e *engine.Engine, at engine.Point) {
	q := engine.TaskListQuery{
		State: oneOf(t, "state", "", "working", "failed"), Agent: oneOf(t, "agent", "", "a", "c"),
		Pending: oneOf(t, "pending", "", "", "yes") != "", Pruned: oneOf(t, "pruned", "", "", "yes") != "", Limit: 4,
	}
	want := slices.DeleteFunc(slices.Clone(w.order), func(id string) bool {
		task := w.tasks[id]
		return task.Pruned != q.Pruned || q.State != "" && q.State != task.State || q.Pending && !task.open() ||
			q.Agent != "" && q.Agent != task.To && (q.Agent != task.From || q.Pending)
	})
	var got []string
	then := e
	if !at.IsZero() {
		var err error
		then, err = e.At(context.Background(), at)
		must(t, err)
		defer then.Close()
	}
	for more := true; more; more = q.After != 0 {
		page, err := then.Tasks(context.Background(), q)
		must(t, err)
		for _, task := range page.Tasks {
			got = append(got, task.ID)
		}
		q.After = page.Next
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%+v lists %v, want %v", q, got, want)
	}
	if len(w.order) > 0 {
		id := oneOf(t, "task", w.order...)
		task, err := e.Task(context.Background(), engine.TaskQuery{ID: id, At: at})
		if must(t, err); (modelTask{task.State, task.From, task.To, task.Rev, len(task.Messages), task.Pruned}) != w.tasks[id] || task.Description != "Do "+id {
			t.Fatalf("at %v, %s is %+v, want %+v", at, id, task, w.tasks[id])
		}
	}
}

func TestRandomCommandsAgreeWithAPlainModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		sim := newScenario(rapid.Uint64().Draw(t, "disk"), noFaults)
		m := &machine{sim: sim, now: world{seq: 1, tasks: map[string]modelTask{}}}
		t.Repeat(rapid.StateMachineActions(m))
		must(t, verify(sim, dir))
	})
}
