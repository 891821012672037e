package importer_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/importer"
)

const (
	leanTask = `{"id": "k1", "from_agent": "ada", "to_agent": "bot", "state": "Failed", "description": "Index the wiki",
  "messages": [
   {"role": "ada", "parts": [{"type": "text", "text": "Grüße\n"}, {"type": "text", "text": ""}], "timestamp": "2026-03-01T07:00:00.000000001Z"},
   {"role": "bot", "parts": [{"type": "data", "mime_type": "text/csv", "data": "a,b"},
     {"type": "file", "name": "n", "mime_type": "text/plain", "data": "xyz", "uri": "file:///n"}], "timestamp": "2026-03-01T07:00:00.000000003Z"}],
  "artifacts": [{"type": "file", "name": "empty", "mime_type": null, "data": null, "uri": null}],
  "history": [
   {"from": "Created", "to": "Created", "timestamp": "2026-03-01T07:00:00.000000001Z", "reason": "task created"},
   {"from": "Created", "to": "Working", "timestamp": "2026-03-01T07:00:00.000000002Z", "reason": null},
   {"from": "Working", "to": "Failed", "timestamp": "2026-03-01T07:00:00.000000004Z", "reason": "no access"}],
  "metadata": {"area": "wiki", "blank": ""}, "tenant_id": "north", "project_id": null,
  "created_at": "2026-03-01T07:00:00.000000001Z", "updated_at": "2026-03-01T07:00:00.000000009Z"}`
	leanStore = `{"tasks": [` + leanTask + `],
 "updated_at": "2026-03-01T08:00:00Z",
 "idempotency": [{"key": "once", "task_id": "k1"}, {"key": "expired", "task_id": "k0"}]}`
)

// tell lists what a task's events say, with their nanoseconds.
func tell(t *testing.T, events ...[]engine.Event) string {
	t.Helper()
	var lines []string
	for _, list := range events {
		for _, ev := range list {
			parts, err := json.Marshal(ev.Parts)
			must(t, err)
			lines = append(lines, fmt.Sprintf("%d %s %s", ev.Occurred.Nanosecond(), strings.TrimSpace(ev.Role+ev.Name+ev.To+" "+ev.Reason), parts))
		}
	}
	return strings.Join(lines, "\n")
}

func TestALeanCtxStoreKeepsEveryMessagePartTransitionAndNanosecond(t *testing.T) {
	e := start(t)
	counts, found := load(t, e, leanStore, importer.Reading{To: "other"})
	if want := (importer.Counts{Format: importer.LeanCtx, Read: 3, Clean: 3, Tasks: 1, Transitions: 2, Messages: 2, Artifacts: 1, Notes: 5}); counts != want {
		t.Errorf("got %+v, with %s", counts, found)
	}
	k := task(t, e, "k1")
	equal(t, tell(t, k.History, k.Messages, k.Artifacts), `2 working []
4 failed no access []
1 ada [{"type":"text","text":"Grüße\n"},{"type":"text"}]
3 bot [{"type":"data","data":"a,b","media_type":"text/csv"},{"type":"file","media_type":"text/plain","name":"n","content":"eHl6","uri":"file:///n"}]
0 empty [{"type":"file","name":"empty"}]`)
	equal(t, fmt.Sprint(k.From, k.To, k.Description, k.Metadata, k.Notes[0].Text, k.CreatedAt.Format(time.RFC3339Nano), k.UpdatedAt.Format(time.RFC3339Nano)),
		"adabotIndex the wikimap[area:wiki blank: tenant:north]task created2026-03-01T07:00:00.000000001Z2026-03-01T07:00:00.000000009Z")
	if k.History[0].Seq > k.Messages[1].Seq || k.Messages[1].Seq > k.History[1].Seq {
		t.Error("messages and transitions are not in the order of their times")
	}
	for key, want := range map[string]error{"once": engine.IdempotencyConflict, "expired": nil} {
		if _, err := e.Do(t.Context(), engine.Request{Key: key, Command: engine.CreateTask{To: "bot", Description: "again"}}); !errors.Is(err, want) {
			t.Errorf("the key %s gives %v", key, err)
		}
	}
}

func TestEachBreakOfLeanCtxsCheckIsAFindingThatNamesTaskAndRule(t *testing.T) {
	for _, c := range []struct{ old, broken, found, state string }{
		{`"Created", "to": "Created"`, `"Working", "to": "Created"`, "bad_origin broken_chain", "failed"},
		{`{"from": "Created", "to": "Created", "timestamp": "2026-03-01T07:00:00.000000001Z", "reason": "task created"},`, "", "bad_origin", "failed"},
		{`"from": "Working"`, `"from": "InputRequired"`, "broken_chain", "working"},
		{`"Working", "to": "Failed"`, `"Working", "to": "Working"`, "illegal_transition state_mismatch", "working"},
		{`"Working", "to": "Failed"`, `"Working", "to": "Lost"`, "unknown_state state_mismatch", "working"},
		{"000000004Z", "000000001Z", "time_fell", "failed"},
		{`000000001Z", "reason": "task created"`, `000000003Z", "reason": "task created"`, "time_fell", "failed"},
		{`"state": "Failed"`, `"state": "Completed"`, "state_mismatch", "failed"},
		{"000000004Z", "000000010Z", "time_out_of_range", "failed"},
		{`000000003Z`, `000000000Z`, "time_out_of_range", "failed"},
		{`"created_at": "2026-03-01T07:00:00.000000001Z"`, `"created_at": "2026-03-01T07:00:00.000000002Z"`, "time_out_of_range time_out_of_range", "failed"},
		{`"tasks": [`, `"tasks": [` + strings.ReplaceAll(leanTask, "\n", "") + ",", "duplicate_id", "failed"},
	} {
		e := start(t)
		_, found := load(t, e, edit(t, leanStore, c.old, c.broken), importer.Reading{})
		equal(t, found, "1 k1 "+strings.ReplaceAll(c.found, " ", ", 1 k1 "))
		if k := task(t, e, "k1"); k.State != c.state || len(k.Findings) != len(strings.Fields(c.found)) || k.Findings[0].Source == nil {
			t.Errorf("%s leaves %+v", c.found, k)
		}
	}
}

func TestAnEndedTaskWithABrokenHistoryIsNotRunAgain(t *testing.T) {
	e := start(t)
	load(t, e, edit(t, leanStore, `"Created", "to": "Working"`, `"Created", "to": "Completed"`), importer.Reading{To: "bot"})
	if _, err := e.Do(t.Context(), engine.Request{Command: engine.ClaimTask{Agent: "bot"}}); !errors.Is(err, engine.NothingToClaim) {
		t.Errorf("got %v", err)
	}
}

func TestAStoreThatHasGrownAddsOnlyWhatIsNew(t *testing.T) {
	e := start(t)
	load(t, e, edit(t, leanStore, `"state": "Failed"`, `"state": "Working"`, "000000009Z", "000000003Z", `,
   {"from": "Working", "to": "Failed", "timestamp": "2026-03-01T07:00:00.000000004Z", "reason": "no access"}`, ""), importer.Reading{})
	want := importer.Counts{Format: importer.LeanCtx, Read: 3, Clean: 1, Duplicates: 2, Transitions: 1, Notes: 1}
	if got, _ := load(t, e, leanStore, importer.Reading{}); got != want || task(t, e, "k1").State != "failed" {
		t.Errorf("got %+v", got)
	}
}

func TestATornStoreGivesTheTasksBeforeTheTear(t *testing.T) {
	c, found := load(t, start(t), "// saved by hand\n"+`{"tasks": [`+leanTask+",\n "+leanTask[:200], importer.Reading{})
	if equal(t, found, "1 malformed, 14 malformed, 0 cut_short"); c.Tasks != 1 || c.Read != 3 {
		t.Errorf("got %+v", c)
	}
}
