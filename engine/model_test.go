package engine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Three handles take turns, so each builds on the others' records and snapshots.
func TestQueriesAgreeWithRepliesThroughSnapshotsAndReopenings(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, first := rand.New(rand.NewPCG(seed, 0)), start(t, busy())
			handles := []*fixture{first, first.open(busy()), first.open(busy())}
			m := &model{random: random, tasks: map[string]projection.Task{}}
			past := map[uint64]*model{}
			for step := range 500 {
				i := random.IntN(len(handles))
				if random.IntN(40) == 0 {
					handles[i] = handles[i].reopen()
				}
				if seq := m.step(handles[i]); step%50 == 49 {
					m.compare(handles[random.IntN(len(handles))], engine.Point{})
					past[seq] = &model{random: random, tasks: maps.Clone(m.tasks), order: m.order}
				}
			}
			for seq, then := range past {
				then.compare(handles[0], engine.Point{Seq: seq})
			}
			if handles[0].sound(); handles[0].status().SnapshotSeq == 0 || handles[0].warnings != "" {
				t.Errorf("status %+v, warnings %s", handles[0].status(), handles[0].warnings)
			}
		})
	}
}

type model struct {
	random *rand.Rand
	tasks  map[string]projection.Task
	order  []string
}

func (m *model) pick(from ...string) string { return from[m.random.IntN(len(from))] }

func (m *model) step(f *fixture) uint64 {
	id := fmt.Sprint("t", m.random.IntN(len(m.order)+8))
	t, exists := m.tasks[id]
	switch roll := m.random.IntN(40); {
	case !exists:
		m.tasks[id] = f.do(engine.CreateTask{ID: id, From: m.pick("a", "b"), To: m.pick("a", "b", "c"), Description: "Do " + id}).Task
		m.order = append(m.order, id)
	case roll == 0:
		f.do(engine.Prune{OlderThan: new(engine.Age(0))})
		for id, t := range m.tasks {
			if t.Terminal && !t.Pruned {
				t.Pruned, t.Rev = true, t.Rev+1
				m.tasks[id] = t
			}
		}
	case roll < 10 || t.Terminal:
		m.tasks[id] = f.do(engine.AddMessage{ID: id, Text: "hello", ExpectRev: &t.Rev}).Task
	default:
		m.tasks[id] = f.do(engine.MoveTask{ID: id, State: m.pick(statemachine.Task().Next(t.State)...), ExpectRev: &t.Rev}).Task
	}
	return f.status().Head.Seq
}

func (m *model) compare(f *fixture, at engine.Point) {
	f.t.Helper()
	for range 12 {
		q := engine.ListQuery{State: m.pick("", "", "working", "failed"), Agent: m.pick("", "a", "c"), Pending: m.random.IntN(3) == 0, Pruned: m.random.IntN(6) == 0, At: at}
		var want []string
		for _, id := range m.order {
			if t := m.tasks[id]; t.Pruned == q.Pruned && (q.State == "" || q.State == t.State) && (!q.Pending || !t.Terminal) &&
				(q.Agent == "" || q.Agent == t.To || q.Agent == t.From && !q.Pending) {
				want = append(want, id)
			}
		}
		if got := f.list(q); got != strings.Join(want, " ") {
			f.t.Fatalf("%+v lists %s, want %v", q, got, want)
		}
	}
	counts := map[string]int64{}
	for id, want := range m.tasks {
		if got := f.task(engine.TaskQuery{ID: id, At: at}); got.State != want.State || got.Rev != want.Rev || len(got.Messages) != int(want.MessageCount) || got.Description != "Do "+id {
			f.t.Fatalf("at %v: got %+v, want %+v", at, got, want)
		}
		if !want.Pruned {
			counts[want.State]++
		}
	}
	if got := f.status().Tasks; at.IsZero() && !maps.Equal(got, counts) {
		f.t.Fatalf("counts are %v, want %v", got, counts)
	}
}
