package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/internal/app/server"
)

// largeItems is how many items of about 1 MiB a large answer has.
const largeItems = 24

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only moves what pools hold aside.
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// addLongHistory makes the task long, each of whose messages starts with its number.
func (s *site) addLongHistory() {
	do(s.T, s.local, engine.CreateTask{ID: "long", To: "bot", Description: "d"})
	for i := range largeItems {
		do(s.T, s.local, engine.AddMessage{ID: "long", Text: fmt.Sprintf("message %d.", i) + strings.Repeat(".", 1<<20-100)})
	}
}

func TestTheServerHoldsLittleOfALargeAnswer(t *testing.T) {
	s := start(t, server.Options{})
	s.addLongHistory()
	metadata := map[string]string{}
	for i := range 16 {
		metadata[fmt.Sprint(i)] = strings.Repeat(".", engine.MaxTextBytes)
	}
	for i := range largeItems {
		do(t, s.local, engine.CreateTask{To: "other", Description: "d", Metadata: metadata},
			engine.SubmitArtifact{Run: "r", Type: "log", Name: fmt.Sprint(i), Text: new("text"), Metadata: metadata})
	}
	s.call(s.admin, "GET /v1/tasks/long?last=1", "") // The server catches up with the log.
	for _, line := range []string{
		"GET /v1/records?task=long", "GET /v1/artifacts", "GET /v1/tasks", "GET /v1/tasks/long", "GET /v1/tasks/long/history",
		"GET /v1/timeline?task=long", "GET /v1/timeline", "POST /v1/commands",
	} {
		before := liveHeap()
		resp := s.open(s.admin, line, strings.NewReader(`{"action":"inbox.claim","agent":"bot"}`))
		// The answer has begun, and is far more than the connection's buffers take. Until those
		// are full the server is at work, and what it allocates during a collection counts as live.
		const most = largeItems << 20 * 2 / 3
		held := liveHeap() - before
		for try := 0; try < 100 && held > most; try++ {
			held = liveHeap() - before
		}
		text, err := io.ReadAll(resp.Body)
		must(t, errors.Join(err, resp.Body.Close()))
		if held > most || len(text) < (largeItems-1)<<20 || !bytes.HasSuffix(text, []byte("}\n")) {
			t.Errorf("%s holds %d MiB for an answer of %d MiB", line, held>>20, len(text)>>20)
		}
	}

	// What does not fit in memory is read again, here and by the client, and must come out the same.
	want, err := s.local.Task(t.Context(), engine.TaskQuery{ID: "long"})
	must(t, err)
	task, release, err := api.ReadTask(t.Context(), s.client(s.admin), engine.TaskQuery{ID: "long"})
	must(t, err)
	defer release()
	var got strings.Builder
	must(t, task.WriteJSON(&got))
	if got.String()+"\n" != encoded(t, want) {
		t.Error("a downloaded task differs from the whole one")
	}
	page, err := s.local.Tasks(t.Context(), engine.TaskListQuery{})
	must(t, err)
	if s.call(s.admin, "GET /v1/tasks", "").text != encoded(t, page) {
		t.Error("a streamed page of tasks differs from the whole one")
	}
}

func encoded[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(&value, json.Deterministic(true))
	must(t, err)
	return string(text) + "\n"
}

// reencoded decodes an answer into the type that its route declares, and encodes that again.
func reencoded[T any](t *testing.T, text string) string {
	t.Helper()
	var value T
	must(t, json.Unmarshal([]byte(text), &value, json.RejectUnknownMembers(true)))
	return encoded(t, value)
}

func TestAStreamedAnswerIsTheJSONOfItsType(t *testing.T) {
	s := start(t, server.Options{})
	blanks := s.furnish()
	do(t, s.local, engine.SubmitArtifact{Run: "r", Type: "log", Text: new("text")}, engine.AddMessage{ID: "t", Text: "hello"}, engine.CreateTask{To: "new", Description: "d"})
	for line, again := range map[string]func(*testing.T, string) string{
		"GET /v1/records?mission=m": reencoded[api.RecordList], "GET /v1/artifacts?limit=1": reencoded[api.ArtifactPage],
		"GET /v1/artifacts?type=none": reencoded[api.ArtifactPage], "GET /v1/tasks?limit=1": reencoded[engine.TaskPage],
		"GET /v1/tasks/t?last=3": reencoded[engine.Task], "GET /v1/tasks/m@1": reencoded[engine.Task], "GET /v1/tasks/t/history": reencoded[api.EventList],
		"GET /v1/timeline?limit=2": reencoded[api.TimelinePage], "GET /v1/findings": reencoded[api.FindingPage],
		"GET /v1/traces/TRACE": reencoded[api.TraceList], "GET /v1/claims/CLAIM/trace": reencoded[api.TraceList], "POST /v1/commands": reencoded[claimReply],
	} {
		a := s.call(s.admin, blanks.Replace(line), `{"action":"inbox.claim","agent":"new"}`)
		if want := again(t, a.text); a.status != http.StatusOK || a.text != want || strings.Contains(line, "limit") != strings.Contains(a.text, `],"next":`) {
			t.Errorf("%s gives\n%swant\n%s", line, a.text, want)
		}
	}
	s.want(s.call(s.admin, blanks.Replace("GET /v1/traces/DIGEST"), ""), http.StatusInternalServerError, engine.Failed)
}

func TestAnAnswerThatFailsHalfwayCannotPassForWhole(t *testing.T) {
	warnings := make(chan error, 10)
	s := start(t, server.Options{Engine: engine.Options{Warn: func(err error) { warnings <- err }}})
	s.addLongHistory()
	resp := s.open(s.admin, "GET /v1/records?task=long", nil)
	defer resp.Body.Close()
	// The server keeps the last few records in memory, and has not yet come to this one.
	s.damage(fmt.Sprintf("message %d.", largeItems-6))
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK || !errors.Is(err, io.ErrUnexpectedEOF) || json.Unmarshal(text, new(api.RecordList)) == nil {
		t.Fatalf("the answer has the status %d and %d bytes, and ends with %v", resp.StatusCode, len(text), err)
	}
	if err := <-warnings; !errors.Is(err, engine.Corrupt) {
		t.Errorf("the server logs %v", err)
	}
	// Damage that is met before the answer begins is a refusal, and later damage an error of the client.
	s.want(s.call(s.admin, "GET /v1/records?task=long", ""), http.StatusInternalServerError, engine.Corrupt)
	if err := audit.Timeline(t.Context(), s.client(s.admin), audit.Query{Subject: engine.Subject{Task: "long"}}, func(audit.Entry) error { return nil }); !errors.Is(err, engine.Corrupt) {
		t.Errorf("a timeline gives %v", err)
	}
}

// damage changes one letter of some text in the log, in place.
func (s *site) damage(text string) {
	names, err := filepath.Glob(filepath.Join(s.dir, "log", "*.jsonl"))
	must(s.T, err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		must(s.T, err)
		if at := bytes.Index(content, []byte(text)); at >= 0 {
			f, err := os.OpenFile(name, os.O_WRONLY, 0)
			must(s.T, err)
			_, err = f.WriteAt([]byte{'X'}, int64(at))
			must(s.T, errors.Join(err, f.Close()))
			return
		}
	}
	s.Fatalf("no plain segment has %q", text)
}

// claimReply has its fields in the order in which the server writes them.
type claimReply struct {
	engine.Reply
	Task engine.Task `json:"task"`
}
