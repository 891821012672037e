package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
)

// inMemoryAndSnapshot runs a check on the tail, and again when a snapshot's indexes have taken its place.
func (f *fixture) inMemoryAndSnapshot(t *testing.T, test func()) {
	t.Helper()
	test()
	check(t, f.Snapshot(t.Context(), false))
	test()
	f.sound()
}

func (f *fixture) wantList(t *testing.T, q engine.TaskListQuery, want string) {
	t.Helper()
	if got := f.list(q); got != want {
		t.Errorf("%+v lists %q, want %q", q, got, want)
	}
}

func TestSearchMatchesWordsInAnyOrder(t *testing.T) {
	t.Parallel()
	f := start(t, engine.Options{})
	f.do(engine.CreateTask{ID: "a", To: "builder", Description: "Fix the flaky Upload test"}, engine.CreateTask{ID: "b", To: "writer", Description: "Upload the ÉTUDE"})
	for search, want := range map[string]string{" UPLOAD\tflaky ": "a", "upload": "a b", "étude writer": "b", "étude builder": "", " ": "a b"} {
		f.wantList(t, engine.TaskListQuery{Search: search}, want)
	}
	f.wantList(t, engine.TaskListQuery{Text: "upload flaky"}, "")
	f.wantList(t, engine.TaskListQuery{Text: "flaky upload", Search: "test fix"}, "a")

	cancel := func(search string) engine.Command {
		return engine.CancelTasks{Selection: engine.Selection{Filter: engine.TaskFilter{Searches: []string{search}}}}
	}
	f.refused(engine.InvalidArgument, "", cancel(" "))
	f.do(cancel("test upload"))
	f.wantList(t, engine.TaskListQuery{Pending: true}, "b")
}

func TestDependentsFollowUpdatesRetriesAndPruning(t *testing.T) {
	t.Parallel()
	f := start(t, engine.Options{})
	f.do(needing("done"), move("done", "working"), move("done", "completed"), needing("a"), needing("x", "a", "done"), needing("y", "a"), needing("z"))
	f.inMemoryAndSnapshot(t, func() {
		f.wantList(t, engine.TaskListQuery{Needs: "done"}, "x")
		f.wantList(t, engine.TaskListQuery{NeedsAny: engine.Any("a", "done")}, "x y")
		f.wantList(t, engine.TaskListQuery{Needs: "a"}, "x y")
	})
	f.do(engine.UpdateTask{ID: "x", DropNeeds: []string{"a"}}, engine.UpdateTask{ID: "z", AddNeeds: []string{"a"}}, engine.AddMessage{ID: "y", Text: "later"})
	f.inMemoryAndSnapshot(t, func() {
		f.wantList(t, engine.TaskListQuery{Needs: "a"}, "y z")
		f.wantList(t, engine.TaskListQuery{Needs: "a", Sort: engine.ByUpdate}, "z y")
	})
	f.do(move("a", "failed"), engine.RetryTask{ID: "a", NewID: "again"}, move("x", "canceled"), engine.Prune{OlderThan: new(engine.Duration(0))})
	f.inMemoryAndSnapshot(t, func() {
		f.wantList(t, engine.TaskListQuery{Needs: "again"}, "y z")
		f.wantList(t, engine.TaskListQuery{Needs: "done"}, "")
		f.wantList(t, engine.TaskListQuery{Needs: "done", Pruned: true}, "x")
	})
	_, err := f.Tasks(t.Context(), engine.TaskListQuery{Needs: "absent"})
	wantCode(t, err, engine.NotFound)
}

func TestGraphShowsFirstWhatHoldsUpTheRest(t *testing.T) {
	t.Parallel()
	f := start(t, engine.Options{})
	var needs []string
	for i := range 12 {
		needs = append(needs, fmt.Sprint("n", i))
		f.do(needing(needs[i]))
	}
	hub := needing("hub", needs...)
	hub.Parent = "top"
	f.do(engine.CreateTask{ID: "top", To: "bot", Description: strings.Repeat("é", 1000)}, hub, needing("after", "hub"), engine.CreateTask{ID: "child", Parent: "hub", Description: "d"},
		move("n0", "working"), move("n0", "completed"), move("n11", "failed"), engine.ClaimTask{Agent: "builder", Task: "n10"})
	f.inMemoryAndSnapshot(t, func() {
		g, err := f.Graph(t.Context(), "hub")
		check(t, err)
		var got []string
		for _, group := range []engine.GraphGroup{g.Parent, g.Needs, g.Dependents, g.Children} {
			for _, task := range group.Tasks {
				got = append(got, task.ID)
			}
			got = append(got, fmt.Sprint(group.States))
		}
		const want = "top map[created:1] n11 n10 n1 n2 n3 n4 n5 n6 map[completed:1 created:9 failed:1 working:1] after map[created:1] child map[created:1]"
		if strings.Join(got, " ") != want || g.Parent.Tasks[0].Description != strings.Repeat("é", 200) {
			t.Errorf("the graph has %s, and the description %q", got, g.Parent.Tasks[0].Description)
		}
	})
}

func TestAgentsAreThoseOfListedTasks(t *testing.T) {
	t.Parallel()
	f := start(t, engine.Options{})
	want := func(names string) func() {
		return func() {
			list, err := f.Agents(t.Context())
			if got := strings.Join(list.Agents, " "); got != names || err != nil || list.More {
				t.Errorf("the agents are %q (%v), want %q", got, err, names)
			}
		}
	}
	for _, to := range []string{"b", "ab", "a", "c"} {
		f.do(engine.CreateTask{ID: to, From: "lead", To: to, Description: "d"})
	}
	f.do(move("c", "canceled"))
	f.inMemoryAndSnapshot(t, want("a ab b c lead"))
	f.do(engine.UpdateTask{ID: "ab", To: "d"}, engine.Prune{OlderThan: new(engine.Duration(0))})
	f.inMemoryAndSnapshot(t, want("a b d lead"))
}
