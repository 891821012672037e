package engine_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
)

func ids(list ...string) engine.Selection { return engine.Selection{IDs: list} }

func selected(tasks []engine.SelectedTask) string {
	var words []string
	for _, t := range tasks {
		words = append(words, t.ID)
	}
	return strings.Join(words, " ")
}

func TestASelectionNamesItsTasksInOneWay(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("a"))
	for _, s := range []engine.Selection{
		{}, {DryRun: true}, {Filter: engine.TaskFilter{Sort: engine.ByUpdate}}, {Filter: engine.TaskFilter{Agents: []string{""}}},
		{Filter: engine.TaskFilter{MetadataIn: map[string][]string{"k": nil}}}, {IDs: []string{"a"}, Filter: engine.TaskFilter{Pending: true}},
		{IDs: []string{}, Filter: engine.TaskFilter{Pending: true}}, {Filter: engine.TaskFilter{Pending: true, Agents: []string{}}},
		{Filter: engine.TaskFilter{Pending: true, States: []string{}}}, {Filter: engine.TaskFilter{Pending: true, Parents: []string{}}},
		{Filter: engine.TaskFilter{Pending: true, Texts: []string{}}}, {Filter: engine.TaskFilter{Pending: true, Metadata: map[string]string{}}},
		{Filter: engine.TaskFilter{Pending: true, MetadataIn: map[string][]string{}}}, {Filter: engine.TaskFilter{Metadata: map[string]string{"k": ""}}},
		{Filter: engine.TaskFilter{MetadataIn: map[string][]string{"k": {""}}}}, {Filter: engine.TaskFilter{MetadataIn: map[string][]string{"": {"v"}}}},
	} {
		f.refused(engine.InvalidArgument, "", engine.CancelTasks{Selection: s})
		f.refused(engine.InvalidArgument, "", engine.RetryTasks{Selection: s})
		// A client sends it to a server in this way.
		text, err := engine.FormatRequest(engine.Request{Command: engine.CancelTasks{Selection: s}})
		check(t, err)
		sent, err := engine.ParseRequest(text)
		check(t, err)
		f.refused(engine.InvalidArgument, "", sent.Command)
	}
	f.refused(engine.NotFound, "", engine.CancelTasks{Selection: ids("a", "missing")})
	f.refused(engine.UnknownState, "", engine.CancelTasks{Selection: engine.Selection{Filter: engine.TaskFilter{States: []string{"craeted"}}}})
}

func TestAFilterInJSONIsSpelledAsAListingIsAndTakesNoNull(t *testing.T) {
	parse := func(filter string) (engine.Request, error) {
		return engine.ParseRequest([]byte(`{"action":"task.cancel","filter":` + filter + `}`))
	}
	req, err := parse(`{"state":"created","agent":["a","b"],"metadata":{"k":"v"},"metadata_in":{"n":["1","2"]}}`)
	check(t, err)
	want := engine.TaskFilter{States: []string{"created"}, Agents: []string{"a", "b"}, Metadata: map[string]string{"k": "v"}, MetadataIn: map[string][]string{"n": {"1", "2"}}}
	if !reflect.DeepEqual(req.Command, engine.CancelTasks{Selection: engine.Selection{Filter: want}}) {
		t.Errorf("got %+v", req.Command)
	}
	for _, member := range []string{`"agent":null`, `"agent":[null]`, `"until":null`, `"unresolved":null`, `"metadata":null`, `"metadata":{"k":null}`} {
		if _, err := parse(`{"pending":true,` + member + `}`); err == nil || !strings.Contains(err.Error(), "takes no null") {
			t.Errorf("%s gives %v", member, err)
		}
	}
	for _, rest := range []string{`{"pending":true},"dry_run":null`, `{"pending":true},"ids":null`, `{"pending":true,"until":"0001-01-01T00:00:00Z"}`} {
		if _, err := parse(rest); err == nil || !strings.Contains(err.Error(), "leave it out") {
			t.Errorf("%s gives %v", rest, err)
		}
	}
}

func TestADryRunTellsWhatTheCommandThenDoes(t *testing.T) {
	f := start(t, busy())
	tagged := func(id string) engine.CreateTask {
		return with(create(id), func(c *engine.CreateTask) { c.Metadata = map[string]string{"wave": "1"} })
	}
	f.do(tagged("done"), tagged("held"), tagged("a"), create("other"), child("c", "a"), needing("after", "a"))
	f.do(finish(f.claims("done"), 0))
	f.claims("held")
	wave := engine.Selection{Filter: engine.TaskFilter{Metadata: map[string]string{"wave": "1"}}}
	for _, c := range []struct {
		command       func(engine.Selection) engine.Command
		selection     engine.Selection
		want, skipped string
	}{
		{func(s engine.Selection) engine.Command { return engine.CancelTasks{Selection: s} }, wave, "a c held", ""},
		{func(s engine.Selection) engine.Command { return engine.CancelTasks{Selection: s} }, ids("other", "done", "other"), "other", "done"},
		{func(s engine.Selection) engine.Command { return engine.RetryTasks{Selection: s} }, wave, "held a", ""},
		{func(s engine.Selection) engine.Command { return engine.RetryTasks{Selection: s} }, ids("a", "other"), "other", "a"},
	} {
		for _, dry := range []bool{true, false} {
			before := f.status().Head.Seq
			c.selection.DryRun = dry
			reply := f.do(c.command(c.selection))
			if s := reply.Selected; selected(s.Tasks) != c.want || selected(s.Skipped) != c.skipped || s.Count != len(s.Tasks) || (reply.Seq == before) != dry {
				t.Errorf("%+v gives %+v at seq %d", c.command(c.selection), s, reply.Seq)
			}
		}
	}
	if why := f.why("after"); len(why.BlockedBy) != 1 || why.BlockedBy[0].Work.RetryOf != "a" {
		t.Errorf("%+v", why)
	}
	f.sound()
}

func TestALargeSelectionTakesSeveralBatchesAndOneKey(t *testing.T) {
	opts := busy()
	opts.Rig.SelectionBytes = 3000
	f := start(t, opts)
	for i := range 40 {
		f.do(create(fmt.Sprint("t", i)))
	}
	f.claims("t0")
	for _, c := range []engine.Command{
		engine.CancelTasks{Selection: engine.Selection{Filter: engine.TaskFilter{Pending: true}}},
		engine.RetryTasks{Selection: engine.Selection{Filter: engine.TaskFilter{States: []string{"canceled"}}}},
	} {
		key := fmt.Sprintf("%T", c)
		reply, err := f.try(key, c)
		check(t, err)
		if s := reply.Selected; s.Count != 40 || s.Batches < 3 || len(reply.Warnings) != 1 {
			t.Errorf("%+v, %+v", reply, s)
		}
		if _, cancels := c.(engine.CancelTasks); cancels && reply.Selected.Tasks[39].ID != "t0" {
			t.Errorf("the held task is not the last of %s", selected(reply.Selected.Tasks))
		}
		if again, err := f.try(key, c); err != nil || !again.Deduplicated || again.Seq != reply.Seq {
			t.Errorf("%+v, %v", again, err)
		}
	}
	if s := f.status(); s.Tasks["canceled"] != 40 || s.Tasks["created"] != 40 || s.Level != 1 {
		t.Errorf("%+v", s)
	}
	f.sound()
}

func TestListingsByUpdateAndNewestFirst(t *testing.T) {
	opts, advance := withClock(busy())
	f := start(t, opts)
	var created, updated []string
	for i := range 30 {
		created = append(created, fmt.Sprint(i))
		f.do(create(created[i]))
		advance(time.Second)
	}
	middle := opts.Clock()
	for i := range 30 {
		updated = append(updated, created[i*7%30])
		f.do(move(updated[i], []string{"failed", "working", "canceled"}[i%3]))
		advance(time.Duration(1+i%2) * time.Second)
	}
	list := func(q engine.TaskListQuery) (got []string) {
		for q.Limit = 4; ; {
			page, err := f.Tasks(t.Context(), q)
			check(t, err)
			for _, task := range page.Tasks {
				got = append(got, task.ID)
			}
			if q.After, q.AfterTime = page.Next, page.NextTime; page.Next == 0 {
				return got
			}
		}
	}
	want := func(q engine.TaskListQuery, ids ...string) {
		t.Helper()
		oldest := list(q)
		q.Newest = true
		newest := list(q)
		for i, id := range ids {
			if len(oldest) != len(ids) || len(newest) != len(ids) || oldest[i] != id || newest[len(ids)-1-i] != id {
				t.Fatalf("%+v gives %v and %v, want %v", q, oldest, newest, ids)
			}
		}
	}
	want(engine.TaskListQuery{}, created...)
	want(engine.TaskListQuery{Sort: engine.ByUpdate}, updated...)
	want(engine.TaskListQuery{Since: middle.Add(-5 * time.Second), Until: middle.Add(-3 * time.Second)}, "25", "26", "27")
	want(engine.TaskListQuery{Sort: engine.ByUpdate, Since: middle.Add(time.Second), Until: middle.Add(4 * time.Second)}, updated[1:4]...)
	want(engine.TaskListQuery{Sort: engine.ByUpdate, State: "failed", Until: middle.Add(9 * time.Second)}, "0", "21", "12")
	f.do(engine.RetryTask{ID: "21"})
	want(engine.TaskListQuery{Sort: engine.ByUpdate, Unresolved: true, Until: middle.Add(9 * time.Second)}, "0", "12")
	want(engine.TaskListQuery{Unresolved: true, Since: middle.Add(-12 * time.Second)}, "18", "24", "27")
	f.sound()
}
