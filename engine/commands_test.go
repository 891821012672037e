package engine_test

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/statemachine"
)

func TestARefusedMoveGivesTheStateAndTheLegalNextOnes(t *testing.T) {
	f := start(t, busy())
	f.do(create("t1"))
	if e := f.refused(engine.IllegalTransition, "", move("t1", "completed")); e.State != "created" || !slices.Equal(e.Allowed, []string{"working", "failed", "canceled"}) {
		t.Errorf("got %+v", e)
	}
	if e := f.refused(engine.StaleRev, "", engine.MoveTask{ID: "t1", State: "working", ExpectRev: new(uint64(2))}); e.Rev != 1 || e.State != "created" {
		t.Errorf("got %+v", e)
	}
	f.refused(engine.UnknownState, "", move("t1", "done"))
	f.refused(engine.NotFound, "", engine.MoveTask{ID: "t2", State: "working", ExpectRev: new(uint64(1))})
	f.refused(engine.TaskExists, "", create("t1"))
	f.do(move("t1", "Cancelled"), engine.AddMessage{ID: "t1", Text: "a message may follow the end"})
	f.refused(engine.IllegalTransition, "", move("t1", "working"))
}

func TestBadInputNamesItsFieldAndWritesNothing(t *testing.T) {
	f := start(t, busy())
	f.do(create("t1"))
	long := func(n int) string { return strings.Repeat("x", n) }
	nested := func(n int) []byte { return []byte(strings.Repeat(`{"a":`, n) + "1" + strings.Repeat("}", n)) }
	parts := func(p ...engine.Part) engine.Command { return engine.AddMessage{ID: "t1", Parts: p} }
	for _, c := range []struct {
		code    engine.Code
		field   string
		command engine.Command
	}{
		{engine.TooLarge, "id", create(long(257))},
		{engine.InvalidArgument, "id", create("a\nb")},
		{engine.InvalidArgument, "to", engine.CreateTask{Description: "d"}},
		{engine.InvalidArgument, "description", engine.CreateTask{To: "b", Description: " "}},
		{engine.InvalidArgument, "description", engine.CreateTask{To: "b", Description: "\xff"}},
		{engine.TooLarge, "description", engine.CreateTask{To: "b", Description: long(64<<10 + 1)}},
		{engine.InvalidArgument, "priority", engine.CreateTask{To: "b", Description: "d", Priority: new(-1)}},
		{engine.TooLarge, "metadata.k", engine.CreateTask{To: "b", Description: "d", Metadata: map[string]string{"k": long(64<<10 + 1)}}},
		{engine.TooLarge, "text", engine.AddMessage{ID: "t1", Text: long(1<<20 + 1)}},
		{engine.TooLarge, "parts", parts(make([]engine.Part, 257)...)},
		{engine.InvalidArgument, "parts[1]", parts(engine.Part{Text: "a"}, engine.Part{Name: "f"})},
		{engine.TooLarge, "data", parts(engine.Part{Data: nested(129)})},
		{engine.InvalidArgument, "data", engine.Append{Stream: "s", Type: "t", Data: []byte(`[1]`)}},
		{engine.InvalidArgument, "data", engine.Append{Stream: "s", Type: "t", Data: []byte(`{"a":1,"a":2}`)}},
		{engine.DirectMutation, "task", engine.Append{Stream: "task/t1", Type: "task.moved"}},
		{engine.InvalidArgument, "admission", engine.SetConfig{Name: "admission", Value: "maybe"}},
		{engine.InvalidArgument, "older_than", engine.Prune{}},
	} {
		if e := f.refused(c.code, "k", c.command); !strings.Contains(e.Message, c.field) {
			t.Errorf("%q does not name %s", e.Message, c.field)
		}
	}
	f.do(create(long(256)), parts(engine.Part{Text: long(1 << 20)}, engine.Part{Data: nested(128)}, engine.Part{Name: "f", Content: []byte{0xff}}))
	if got := f.reopen().task(engine.TaskQuery{ID: "t1"}).Messages[0].Parts; len(got[0].Text) != 1<<20 || !slices.Equal(got[1].Data, nested(128)) || got[2].Content[0] != 0xff {
		t.Error("what was accepted at the limits is not read back")
	}
	f.sound()
}

func TestAKeyGivesTheFirstReplyForEver(t *testing.T) {
	f := start(t, busy())
	commands := []engine.Command{
		engine.CreateTask{To: "b", Description: "with a generated id"}, create("t1"), move("t1", "working"),
		engine.AddMessage{ID: "t1", Text: "key AKIA" + strings.Repeat("A", 16)},
		engine.AttachArtifact{ID: "t1", Name: "out", Parts: []engine.Part{{Text: "x"}}},
		engine.Append{Stream: "s", Type: "t", Data: []byte(`{"a":1}`)},
		batch(move("t1", "completed"), engine.Prune{OlderThan: new(engine.Duration(0))}, create("t2")),
		engine.Prune{OlderThan: new(engine.Duration(0))}, engine.SetConfig{Name: "admission", Value: "refuse"},
	}
	var first []engine.Reply
	for i, c := range commands {
		reply, err := f.try(fmt.Sprint(i), c)
		check(t, err)
		first = append(first, reply)
	}
	for i := range 60 { // Enough for a seal and several snapshots.
		f.do(create(fmt.Sprint("filler", i)))
	}
	f.do(move("t2", "failed"))
	f = f.reopen()
	head := f.status().Head
	for i, c := range commands {
		reply, err := f.try(fmt.Sprint(i), c)
		if first[i].Deduplicated = true; err != nil || !reflect.DeepEqual(reply, first[i]) || f.status().Head != head {
			t.Errorf("command %d: got %+v, %v\nwant %+v", i, reply, err, first[i])
		}
		f.refused(engine.IdempotencyConflict, fmt.Sprint(i), commands[(i+1)%len(commands)])
	}
	_, err := f.Do(t.Context(), engine.Request{Command: commands[1], Key: "1", Actor: "other"})
	wantCode(t, err, engine.IdempotencyConflict)
}

func TestARetryMayBeSpelledDifferently(t *testing.T) {
	f := start(t, busy())
	for _, pair := range [][2]string{
		{`{"action":"task.create","id":"t","to":"b","description":"é","key":"1"}`,
			`{ "key":"1", "description":"\u00e9", "priority":2.0, "expect_rev":null, "machine":"task", "metadata":{}, "to":"b", "id":"t", "action":"task.create", "request_id":"r" }`},
		{`{"action":"task.move","id":"t","state":"working","key":"2"}`, `{"action":"task.move","id":"t","state":"WORKING","key":"2"}`},
		{`{"action":"task.message","id":"t","text":"hi","key":"3"}`, `{"action":"task.message","id":"t","parts":[{"type":"text","text":"hi"}],"key":"3"}`},
		{`{"action":"append","stream":"s","type":"t","data":{"a":1,"b":"x"},"key":"4"}`, `{"action":"append","stream":"s","type":"t","data":{"b":"\u0078", "a":1.0},"key":"4"}`},
	} {
		var requests []engine.Request
		for _, text := range pair {
			req, err := engine.ParseRequest([]byte(text))
			check(t, err)
			requests = append(requests, req)
		}
		if r := f.DoEach(t.Context(), requests); r[0].Err != nil || r[1].Err != nil || !r[1].Reply.Deduplicated || r[1].Reply.Seq != r[0].Reply.Seq {
			t.Errorf("%s: %+v", pair[1], r)
		}
	}
}

func TestRequestsAreStrict(t *testing.T) {
	for text, want := range map[string]engine.Code{
		`{"request_id":"r","action":"task.move","id":"a","id":"b"}`:               engine.InvalidRequest,
		`{"request_id":"r","action":"task.move","ID":"a"}`:                        engine.InvalidRequest,
		`{"request_id":"r","action":"task.move","actor":"root"}`:                  engine.InvalidRequest,
		`{"request_id":"r","action":"task.move","expect_rev":"1"}`:                engine.InvalidRequest,
		`{"request_id":"r","action":"task.move","expect_rev":1.5}`:                engine.InvalidRequest,
		`{"request_id":"r","action":"task.fly"}`:                                  engine.InvalidRequest,
		`{"request_id":"r","action":"batch","commands":[{"action":"batch"}]}`:     engine.InvalidRequest,
		`{"request_id":"r","action":"task.move","schema":"v9","new_field":1}`:     engine.SchemaMismatch,
		`{"request_id":"r","action":"landed","anything":[]}`:                      engine.DirectMutation,
		`{"request_id":"r","action":"task.move","id":"a","state":"b","key":""}`:   engine.InvalidArgument,
		`{"request_id":"r","action":"task.prune","older_than":"about two weeks"}`: engine.InvalidRequest,
	} {
		if _, err := engine.ParseRequest([]byte(text)); wantCode(t, err, want).RequestID != "r" {
			t.Errorf("%s: the refusal has no request id", text)
		}
	}
}

func TestABatchIsStoredWholeOrNotAtAll(t *testing.T) {
	f := start(t, busy())
	if e := f.refused(engine.IllegalTransition, "k", batch(create("a"), create("b"), move("a", "completed"))); !strings.HasPrefix(e.Message, "commands[2]") {
		t.Errorf("got %v", e)
	}
	reply, err := f.try("k", batch(create("a"), move("a", "working"), create("b")))
	if err != nil || len(reply.Replies) != 3 || reply.Replies[1].Task.State != "working" || reply.Seq != 4 {
		t.Fatalf("got %+v, %v", reply, err)
	}
	_, err = f.Task(t.Context(), engine.TaskQuery{ID: "a", At: engine.Point{Seq: 3}}) // Inside the batch.
	wantCode(t, err, engine.NotFound)
}

func TestAdmissionMasksRefusesOrLetsThrough(t *testing.T) {
	f := start(t, engine.Options{})
	fill := func(n int) string { return strings.Repeat("Zq7", n)[:n] }
	secrets := []string{
		"AKIA" + strings.Repeat("Q", 16), "ghp_" + fill(36), "sk-ant-api03-" + fill(40), "xoxb-" + fill(24), "AIza" + fill(35),
		"-----BEGIN RSA PRIVATE" + " KEY-----\n" + fill(60), "aws_secret_access_key = " + fill(40), "postgres://u:" + fill(9) + "@db/x",
	}
	other := f.open(engine.Options{}) // Its commands are prepared under a policy that is out of date.
	f.do(create("t"), engine.SetConfig{Name: "admission.patterns", Value: `ACME-(Zq7)+`})
	for _, secret := range append([]string{"ACME-" + fill(9)}, secrets...) {
		text, quoted := "use "+secret, fmt.Appendf(nil, `{"k":[%q]}`, secret)
		for _, c := range []engine.Command{
			engine.CreateTask{To: "b", Description: text}, engine.CreateTask{To: "b", Description: "d", Metadata: map[string]string{"k": text}},
			engine.AddMessage{ID: "t", Text: text}, engine.AddMessage{ID: "t", Parts: []engine.Part{{Data: quoted}, {Name: "f", Content: []byte(text)}}},
			engine.Append{Stream: "s", Type: "t", Data: quoted, Body: quoted},
		} {
			if reply := other.do(c); len(reply.Masked) != 1 {
				t.Errorf("%+v: masked %v", c, reply.Masked)
			}
		}
	}
	if reply := f.do(engine.AddMessage{ID: "t", Text: "task-runner-for-the-nightly-build at https://example.com:8080/a@b and https://example.com:8080?to=a@b"}); reply.Masked != nil {
		t.Errorf("plain text was masked as %v", reply.Masked)
	}
	f.do(engine.SetConfig{Name: "admission", Value: "refuse"})
	if e := other.refused(engine.AdmissionRefused, "k", engine.MoveTask{ID: "t", State: "failed", Reason: secrets[1]}); strings.Contains(e.Message, "Zq7") {
		t.Errorf("the refusal repeats the text: %v", e)
	}
	stored, err := os.ReadFile(f.files("log/*")[0])
	if err != nil || strings.Contains(string(stored), "Zq7Zq7") || strings.Contains(string(stored), "QQQQQQ") {
		t.Errorf("a secret is in the log (%v)", err)
	}
	f.do(engine.SetConfig{Name: "admission", Value: "off"})
	if _, err := other.try("k", engine.CreateTask{ID: "raw", To: "b", Description: secrets[1]}); err != nil || f.task(engine.TaskQuery{ID: "raw"}).Description != secrets[1] {
		t.Errorf("with admission off, and the refused key: %v", err)
	}
}

func TestAMachineOfOnesOwnOutlivesASnapshotAndNeverChanges(t *testing.T) {
	f := start(t, busy())
	def := statemachine.Definition{
		Name: "doc", Initial: []string{"draft"}, Terminal: []string{"signed-off"}, Edges: []statemachine.Edge{{From: "draft", To: "signed-off", Role: "reviewer"}},
	}
	f.refused(engine.NotFound, "", engine.CreateTask{To: "b", Description: "d", Machine: "doc"})
	f.do(engine.DefineMachine{Definition: def}, engine.DefineMachine{Definition: def}, engine.CreateTask{ID: "d", To: "b", Description: "d", Machine: "doc"})
	f = f.reopen()
	if got := f.do(move("d", "SignedOff")).Task; !got.Terminal || f.task(engine.TaskQuery{ID: "d"}).History[0].Role != "reviewer" || f.list(engine.TaskListQuery{State: "signed_off"}) != "d" {
		t.Errorf("got %+v", got)
	}
	def.Edges[0].Role = ""
	f.refused(engine.MachineExists, "", engine.DefineMachine{Definition: def})
	def.Name = "task"
	f.refused(engine.MachineExists, "", engine.DefineMachine{Definition: def})
	f.sound()
}

func TestAClockThatJumpsHarmsNoOtherStream(t *testing.T) {
	ten := time.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC)
	now, opts := ten, busy()
	opts.Clock = func() time.Time { return now }
	f := start(t, opts)
	f.do(create("a"))
	now = ten.Add(-time.Hour)
	f.do(batch(create("b"), move("a", "working")))
	now = ten.AddDate(73, 0, 0)
	f.do(create("c"))
	now = ten.Add(time.Minute)
	f.do(create("d"), move("c", "working"))
	for id, want := range map[string]time.Time{"a": ten, "b": ten, "c": ten.AddDate(73, 0, 0), "d": now} {
		if got := f.task(engine.TaskQuery{ID: id}).UpdatedAt; !got.Equal(want) {
			t.Errorf("%s was updated at %v, want %v", id, got, want)
		}
	}
	for at, want := range map[time.Time]string{ten: "a b", now: "a b c d"} {
		if got := f.at(engine.Point{Time: at}).list(engine.TaskListQuery{}); got != want {
			t.Errorf("at %v the tasks are %q, want %q", at, got, want)
		}
	}
	f.do(move("a", "failed"), move("d", "failed"))
	now = now.Add(time.Hour)
	f.do(move("b", "failed"))
	if got := f.do(engine.Prune{OlderThan: new(engine.Duration(30 * time.Minute))}).Pruned; got.Count != 2 || f.list(engine.TaskListQuery{}) != "b c" || len(f.task(engine.TaskQuery{ID: "a"}).History) != 2 {
		t.Errorf("pruned %+v, leaving %s", got, f.list(engine.TaskListQuery{}))
	}
	f.sound()
}
