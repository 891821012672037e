package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

func TestAParentAwaitsItsChildrenAndGetsTheirResults(t *testing.T) {
	f := start(t, busy())
	f.do(create("p"))
	first := f.claims("p")
	f.refused(engine.NoChildren, "", engine.AwaitChildren{Claim: first})
	f.do(child("a", "p"), child("b", "p"))
	early := f.do(engine.AwaitChildren{Claim: first}).Seq
	f.do(child("late", "p"))

	a := f.claims("a")
	f.do(submit(a, "report", "draft"), submit(a, "report", "final"), finish(a, 0), finish(f.claims("b"), 1))
	f.wantStanding("p", projection.AwaitingChildren)
	f.do(engine.RetryTask{ID: "b", NewID: "b2"}, move("late", "canceled"))
	f = f.reopen()
	f.do(finish(f.claims("b2"), 0))

	// A child that has come since the last await allows another, although it has ended.
	f.do(engine.AwaitChildren{Claim: f.claims("p")})
	f = f.reopen()
	second := f.claims("p")
	f.refused(engine.NoChildren, "awaited all", engine.AwaitChildren{Claim: second})
	describe := func(task engine.Task) (text string) {
		for _, c := range task.Children {
			text += fmt.Sprintf("%s:%s%s", c.ID, c.State, c.RetriedAs)
			for _, r := range c.Artifacts {
				text += fmt.Sprintf(",%s.v%d", r.Type, r.Version)
			}
			text += " "
		}
		return text
	}
	if got := describe(f.task(engine.TaskQuery{ID: "p"})); got != "a:completed,report.v2 b:failedb2 late:canceled b2:completed " {
		t.Errorf("the children are %q", got)
	}
	if got := describe(f.task(engine.TaskQuery{ID: "p", At: engine.Point{Seq: early}})); got != "a:created b:created " {
		t.Errorf("the children were %q", got)
	}
	if task := f.do(finish(second, 0)).Task; task.State != "completed" || task.Work.Failures != 0 {
		t.Errorf("%+v", task)
	}
	if got := f.list(engine.TaskListQuery{Parent: "p", Newest: true}); got != "b2 late b a" {
		t.Errorf("the listing has %q", got)
	}
	f.sound()
}

func TestCancelingATaskCancelsItsOpenDescendants(t *testing.T) {
	for name, cancel := range map[string]engine.Command{
		"a move":      move("m@1", "canceled"),
		"an abort":    engine.AbortMission{ID: "m", Reason: "No"},
		"a selection": engine.CancelTasks{Selection: engine.Selection{Filter: engine.TaskFilter{Agents: []string{"builder"}}}},
	} {
		f := start(t, busy())
		f.do(engine.OpenMission{ID: "m", Target: "docs", Packet: []byte(`"p"`), Dispatch: "builder"})
		f.claims("m@1")
		f.do(child("done", "m@1"), child("held", "m@1"), child("below", "done"))
		f.do(finish(f.claims("done"), 0))
		held := f.claims("held")
		reply, err := f.try("k", cancel)
		check(t, err)
		if reply.Selected == nil && reply.Descendants != 2 || reply.Selected != nil && reply.Selected.Count != 3 {
			t.Errorf("%s: %+v", name, reply)
		}
		_, err = f.try("k", cancel)
		check(t, err)
		if got := f.list(engine.TaskListQuery{State: "canceled"}); got != "m@1 held below" || f.attempt(held) != projection.AttemptCanceled {
			t.Errorf("%s cancels %q", name, got)
		}
		f.refused(engine.InvalidParent, "", child("more", "held"))
		f.sound()
	}
}

func TestARunnerCreatesOnlyChildrenOfWhatItHolds(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("held"), create("theirs"), create("queued"), with(create("foreign"), func(c *engine.CreateTask) { c.To = "other" }))
	_, err := f.tryAsRunner("", claimNext)
	check(t, err)
	f.claims("theirs")
	for name, c := range map[string]engine.CreateTask{
		"no parent":               create("c"),
		"a parent that waits":     child("c", "queued"),
		"another runner's parent": child("c", "theirs"),
		"another agent's parent":  child("c", "foreign"),
		"a missing parent":        child("c", "missing"),
		"another agent":           with(child("c", "held"), func(c *engine.CreateTask) { c.To = "other" }),
		"another sender":          with(child("c", "held"), func(c *engine.CreateTask) { c.From = "boss" }),
		"another agent's need":    with(child("c", "held"), func(c *engine.CreateTask) { c.Needs = []string{"foreign"} }),
	} {
		if _, err := f.tryAsRunner("", c); engine.AsError(err) == nil || engine.AsError(err).Code != engine.WrongRole {
			t.Errorf("%s gives %v", name, err)
		}
	}
	reply, err := f.tryAsRunner("", batch(child("a", "held"), with(child("b", "held"), func(c *engine.CreateTask) { c.Needs = []string{"a"} })))
	if err != nil || reply.Replies[1].Task.To != "builder" {
		t.Errorf("%+v, %v", reply, err)
	}
}

func TestPruneSparesTheArtifactsOfAnOpenParentsChildren(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(with(create("p"), func(c *engine.CreateTask) { c.To = "other" }), with(child("c", "p"), func(c *engine.CreateTask) { c.To = "builder" }))
	claim := f.claims("c")
	f.do(submit(claim, "report", "text"), finish(claim, 0))
	f.drops(dropping(engine.DropArtifacts, 0), 0)
	f.do(move("p", "failed"))
	f.drops(dropping(engine.DropArtifacts, 0), 1)
}

func TestARetryShowsTheEarlierMessagesUntilTheyAreErased(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("a"))
	f.do(engine.AskInput{Claim: f.claim(), Text: "Which?"}, engine.AnswerTask{ID: "a", Text: "main"})
	f.do(finish(f.claim(), 1), engine.RetryTask{ID: "a", NewID: "b"}, engine.AddMessage{ID: "b", Text: "Hurry"})
	f.do(finish(f.claim(), 1), engine.RetryTask{ID: "b", NewID: "c"})
	messages := func(q engine.TaskQuery) (text string) {
		for _, m := range f.task(q).Messages {
			text += m.Task + ":"
			if !m.Erased {
				text += m.Parts[0].Text
			}
			text += " "
		}
		return text
	}
	if got := messages(engine.TaskQuery{ID: "c"}); got != "a:Which? a:main b:Hurry " {
		t.Errorf("the messages are %q", got)
	}
	if got := messages(engine.TaskQuery{ID: "c", Last: 3}); got != "a:main b:Hurry " {
		t.Errorf("the last messages are %q", got)
	}
	reader, err := f.ReadTask(t.Context(), engine.TaskQuery{ID: "c"})
	check(t, err)
	var streamed strings.Builder
	if err := reader.WriteJSON(&streamed); err != nil || !strings.Contains(streamed.String(), `"text":"main"`) {
		t.Errorf("%s, %v", &streamed, err)
	}
	if latest, err := f.Latest(t.Context(), "a"); err != nil || latest.ID != "c" || f.status().Level != 1 {
		t.Errorf("%+v, %v", latest, err)
	}
	f.do(engine.Erase{Subject: engine.Subject{Task: "a"}, Reason: "private"})
	if got := messages(engine.TaskQuery{ID: "c"}); got != "a: a: b:Hurry " {
		t.Errorf("after an erasure the messages are %q", got)
	}
}

func TestAtLevel2ManyDependentsFollowARetryWithNoRecords(t *testing.T) {
	const count = 1001
	f := start(t, engine.Options{})
	f.do(keyed("root", "k"))
	var dependents engine.Batch
	for i := range count {
		dependents.Commands = append(dependents.Commands, with(needing(fmt.Sprint("d", i), "root"), func(c *engine.CreateTask) { c.To = "other" }))
	}
	f.do(dependents)
	for _, ids := range [][2]string{{"root", "second"}, {"second", "third"}} {
		before := f.do(finish(f.claims(ids[0]), 1)).Seq
		if records := f.do(engine.RetryTask{ID: ids[0], NewID: ids[1]}).Seq - before; records != 2 {
			t.Errorf("the retry takes %d records", records)
		}
	}
	if why := f.why("d0"); len(why.BlockedBy) != 1 || why.BlockedBy[0].ID != "third" {
		t.Errorf("%+v", why)
	}
	f.refused(engine.DependencyCycle, "", engine.UpdateTask{ID: "third", AddNeeds: []string{"d0"}})
	f.do(engine.UpdateTask{ID: "d0", DropNeeds: []string{"third"}}, engine.UpdateTask{ID: "d0", AddNeeds: []string{"root"}})
	f = f.reopen()
	f.do(finish(f.claims("third"), 0))
	if s := f.status().Inboxes; len(s) != 1 || s[0].Ready != count || s[0].Blocked != 0 {
		t.Errorf("%+v", s)
	}
	f.sound()
}
