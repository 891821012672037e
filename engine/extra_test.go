package engine_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
)

func TestExtraIsScreenedAndStoredInTheBody(t *testing.T) {
	f := start(t, engine.Options{})
	extra := json.RawMessage(`{ "n": 1, "token": "ghp_` + strings.Repeat("a", 36) + `" }`)
	parts := []engine.Part{{Text: "hello"}}
	f.do(
		engine.CreateTask{ID: "t", To: "b", Description: "d", Extra: extra},
		engine.MoveTask{ID: "t", State: "working", Extra: extra},
		engine.MoveTask{ID: "t", State: "failed", Reason: "why", Extra: extra},
		engine.AddMessage{ID: "t", Text: "hello", Extra: extra},
		engine.AddMessage{ID: "t", Text: "hello", Metadata: map[string]string{"k": "v"}, Extra: extra},
		engine.AttachArtifact{ID: "t", Name: "a", Parts: parts, Extra: extra},
	)
	records, err := f.Records(t.Context(), engine.RecordQuery{Subject: engine.Subject{Task: "t"}})
	check(t, err)
	for _, r := range records {
		if !strings.HasSuffix(string(r.Body), `,"extra":{"n":1,"token":"[masked:github-token]"}}`) {
			t.Errorf("rev %d has the body %s", r.Rev, r.Body)
		}
	}
	if task := f.task(engine.TaskQuery{ID: "t"}); len(records) != 6 || task.History[1].Reason != "why" || task.Messages[1].Metadata["k"] != "v" {
		t.Errorf("%d records give %+v", len(records), task)
	}
	f.refused(engine.InvalidArgument, "", engine.AddMessage{ID: "t", Text: "x", Extra: json.RawMessage(`[1]`)})
	f.refused(engine.InvalidArgument, "", engine.AddMessage{ID: "t", Text: "x", Metadata: map[string]string{"": "v"}})
	f.refused(engine.TooLarge, "", engine.AddMessage{ID: "t", Text: "x", Extra: json.RawMessage(`{"a":"` + strings.Repeat("a", engine.MaxPartBytes) + `"}`)})
	f.sound()
}

func TestARetryMaySpellItsExtraAnotherWay(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("t"))
	message := func(extra string) engine.Command {
		return engine.AddMessage{ID: "t", Text: "x", Extra: json.RawMessage(extra)}
	}
	for key, spellings := range map[string][2]string{"some": {`{"a":1,"b":2}`, `{"b": 2, "a": 1}`}, "none": {``, `{ }`}} {
		for i, extra := range spellings {
			if reply, err := f.try(key, message(extra)); err != nil || reply.Deduplicated != (i == 1) {
				t.Errorf("%q gives %+v, %v", extra, reply, err)
			}
		}
		f.refused(engine.IdempotencyConflict, key, message(`{"a":3}`))
	}
}

func TestRecordsAfterARevision(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("t"), move("t", "working"), move("t", "completed"))
	q := engine.RecordQuery{Subject: engine.Subject{Stream: "task/t"}, AfterRev: 1}
	if records, err := f.Records(t.Context(), q); err != nil || len(records) != 2 || records[0].Rev != 2 {
		t.Errorf("got %+v, %v", records, err)
	}
	q.AfterRev = 3
	_, err := f.Records(t.Context(), q)
	wantCode(t, err, engine.NotFound)
}
