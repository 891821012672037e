package a2astore_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"

	"github.com/taskjournal/taskjournal/a2astore"
	"github.com/taskjournal/taskjournal/engine"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("\n got %v\nwant %v", got, want)
	}
}

func asJSON[T any](v T) string {
	text, err := json.Marshal(v)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// as returns the context of a user's call. Its deadline turns a hang into a failure.
func as(t *testing.T, user string) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	ctx, call := a2asrv.NewCallContext(ctx, nil)
	call.User = a2asrv.NewAuthenticatedUser(user, nil)
	return ctx
}

// fixture is one process's hold on a journal. Its methods act for the user alice.
type fixture struct {
	*a2astore.Store
	t      *testing.T
	dir    string
	engine *engine.Engine
}

func start(t *testing.T) *fixture {
	t.Helper()
	dir := t.TempDir()
	e, err := engine.Create(t.Context(), dir, engine.Options{})
	check(t, err)
	check(t, e.Close())
	return open(t, dir)
}

func open(t *testing.T, dir string) *fixture {
	t.Helper()
	e, err := engine.Open(t.Context(), dir, engine.Options{Actor: "operator"})
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return &fixture{Store: a2astore.New(e, a2astore.Options{Agent: "poet"}), t: t, dir: dir, engine: e}
}

// local writes through the engine, as jctl does.
func (f *fixture) local(commands ...engine.Command) {
	f.t.Helper()
	for _, c := range commands {
		_, err := f.engine.Do(f.t.Context(), engine.Request{Command: c})
		check(f.t, err)
	}
}

func (f *fixture) create(id a2a.TaskID) taskstore.TaskVersion {
	f.t.Helper()
	version, err := f.Create(as(f.t, "alice"), submitted(id))
	check(f.t, err)
	return version
}

// try gives the event alone, as a server with a no-op materializer does.
func (f *fixture) try(id a2a.TaskID, prev taskstore.TaskVersion, event a2a.Event) (taskstore.TaskVersion, error) {
	return f.Update(as(f.t, "alice"), &taskstore.UpdateRequest{Task: &a2a.Task{ID: id}, Event: event, PrevVersion: prev})
}

func (f *fixture) update(id a2a.TaskID, events ...a2a.Event) (version taskstore.TaskVersion) {
	f.t.Helper()
	for _, event := range events {
		var err error
		version, err = f.try(id, version, event)
		check(f.t, err)
	}
	return version
}

func (f *fixture) get(id a2a.TaskID) *taskstore.StoredTask {
	f.t.Helper()
	stored, err := f.Get(as(f.t, "alice"), id)
	check(f.t, err)
	return stored
}

// journal returns a task's records in brief.
func (f *fixture) journal(id a2a.TaskID) string {
	f.t.Helper()
	events, err := f.engine.History(f.t.Context(), engine.TaskQuery{ID: string(id)})
	check(f.t, err)
	var lines []string
	for _, e := range events {
		lines = append(lines, e.Actor+" "+strings.TrimPrefix(e.Type, "task.")+" "+e.To+e.Role+e.Name)
	}
	return strings.Join(lines, "; ")
}

func (f *fixture) verify() {
	f.t.Helper()
	if report, err := engine.Verify(f.t.Context(), f.dir, engine.Options{}, nil); err != nil || !report.OK {
		f.t.Fatalf("verify gives %+v, %v", report, err)
	}
}

func info(id a2a.TaskID) a2a.TaskInfo { return a2a.TaskInfo{TaskID: id, ContextID: "talk"} }

func said(role a2a.MessageRole, text string) *a2a.Message {
	return a2a.NewMessage(role, a2a.NewTextPart(text))
}

func submitted(id a2a.TaskID) *a2a.Task {
	return a2a.NewSubmittedTask(info(id), said(a2a.MessageRoleUser, "write"))
}

func status(task a2a.TaskInfoProvider, state a2a.TaskState, text string) *a2a.TaskStatusUpdateEvent {
	if text == "" {
		return a2a.NewStatusUpdateEvent(task, state, nil)
	}
	return a2a.NewStatusUpdateEvent(task, state, said(a2a.MessageRoleAgent, text))
}

func chunk(task a2a.TaskInfoProvider, text string, appended bool) *a2a.TaskArtifactUpdateEvent {
	e := a2a.NewArtifactUpdateEvent(task, "poem", a2a.NewTextPart(text))
	e.Append = appended
	return e
}

func texts(parts a2a.ContentParts) (all string) {
	for _, p := range parts {
		all += p.Text()
	}
	return all
}

func briefStatus(s a2a.TaskStatus) string {
	state := strings.ToLower(strings.TrimPrefix(s.State.String(), "TASK_STATE_"))
	if s.Message != nil {
		state += ":" + texts(s.Message.Parts)
	}
	return state
}

// brief gives a task as its status, history and artifacts, and any other event by its text.
func brief(event a2a.Event) string {
	switch e := event.(type) {
	case *a2a.Task:
		var history, artifacts []string
		for _, m := range e.History {
			history = append(history, texts(m.Parts))
		}
		for _, a := range e.Artifacts {
			artifacts = append(artifacts, texts(a.Parts))
		}
		return fmt.Sprint(briefStatus(e.Status), " ", history, " ", artifacts)
	case *a2a.TaskStatusUpdateEvent:
		return briefStatus(e.Status)
	case *a2a.TaskArtifactUpdateEvent:
		return "+" + texts(e.Artifact.Parts)
	case *a2a.Message:
		return "reply " + texts(e.Parts)
	}
	return fmt.Sprint(event)
}
