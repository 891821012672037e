package a2astore_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"

	"github.com/taskjournal/taskjournal/engine"
)

// filesHold searches a journal that is too short to have a compressed segment.
func (f *fixture) filesHold(text string) (found bool) {
	f.t.Helper()
	check(f.t, filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		found = found || bytes.Contains(content, []byte(text))
		return err
	}))
	return found
}

func TestALocalMoveIsAStatusUpdateAndAConflict(t *testing.T) {
	f := start(t)
	f.create("t")
	version := f.update("t", status(info("t"), a2a.TaskStateWorking, "busy"))
	open(t, f.dir).local(engine.MoveTask{ID: "t", State: "auth-required", Reason: "log in"})
	_, err := f.try("t", version, chunk(info("t"), "a", false))
	wantError(t, err, taskstore.ErrConcurrentModification)

	task := f.get("t").Task
	equal(t, brief(task), "auth_required:log in [write busy] []")
	state, err := f.engine.State(t.Context(), "t")
	check(t, err)
	equal(t, task.Status.Timestamp.Equal(state.UpdatedAt), true)
}

func TestLocalAdditionsShowAndDoNotConflict(t *testing.T) {
	f := start(t)
	version, other := f.create("t"), open(t, f.dir)
	other.local(engine.AddMessage{ID: "t", Text: "hurry"}, engine.AttachArtifact{ID: "t", Name: "notes", Parts: []engine.Part{{Text: "n"}}})
	_, err := f.try("t", version, status(info("t"), a2a.TaskStateCompleted, ""))
	check(t, err)
	other.local(engine.AddMessage{ID: "t", Role: "user", Text: "thanks"}, engine.AttachArtifact{ID: "t", Name: "late", Parts: []engine.Part{{Text: "l"}}})

	task := f.get("t").Task
	equal(t, brief(task), "completed [write hurry thanks] [n l]")
	equal(t, asJSON(task.History[1]), `{"messageId":"t-3","contextId":"talk","parts":[{"text":"hurry"}],"role":"ROLE_AGENT","taskId":"t"}`)
	equal(t, task.History[2].Role, a2a.MessageRoleUser)
	equal(t, asJSON(task.Artifacts[0]), `{"artifactId":"t-4","name":"notes","parts":[{"text":"n"}]}`)
}

func TestErasureLeavesNoTextAndTheAgentGoesOn(t *testing.T) {
	f, about := start(t), a2a.TaskInfo{TaskID: "t", ContextID: "private context"}
	metadata := map[string]any{"private key": "private value"}
	message := &a2a.Message{
		ID: "private id", Role: "private role", Metadata: metadata, Extensions: []string{"private extension"},
		Parts: a2a.ContentParts{{Content: a2a.Text("private text"), Filename: "private name", MediaType: "private/type"}},
	}
	_, err := f.Create(as(t, "alice"), a2a.NewSubmittedTask(about, message))
	check(t, err)
	working := status(about, a2a.TaskStateWorking, "private status")
	working.Metadata = metadata
	version := f.update("t", working, chunk(about, "private chunk", false))
	equal(t, f.filesHold("private"), true)

	open(t, f.dir).local(engine.Erase{Subject: engine.Subject{Task: "t"}, Reason: "asked to"})
	equal(t, f.filesHold("private"), false)
	task := f.get("t").Task
	task.Status.Timestamp = nil
	equal(t, asJSON(task), `{"id":"t","contextId":"","status":{"state":"TASK_STATE_WORKING"}}`)

	_, err = f.try("t", version, chunk(about, "more", true))
	check(t, err)
	equal(t, brief(f.get("t").Task), "working [] [more]")
	f.verify()
}

func TestErasingOneRecordTakesOnlyItsText(t *testing.T) {
	f := start(t)
	f.create("t")
	f.update("t", status(info("t"), a2a.TaskStateInputRequired, "which?"))
	whole := f.get("t").Task
	f.update("t", whole, chunk(info("t"), "a", false))
	task, err := f.engine.Task(t.Context(), engine.TaskQuery{ID: "t"})
	check(t, err)
	f.local(engine.Erase{Seqs: []uint64{task.Messages[1].Seq}, Reason: "asked to"})
	equal(t, brief(f.get("t").Task), "input_required [write] [a]")
}

func TestAPrunedTaskIsFoundButNotListed(t *testing.T) {
	f := start(t)
	f.create("t")
	f.create("open")
	f.update("t", status(info("t"), a2a.TaskStateCompleted, ""))
	f.local(engine.Prune{OlderThan: new(engine.Duration(0))})
	page, err := f.List(as(t, "alice"), &a2a.ListTasksRequest{})
	check(t, err)
	equal(t, page.TotalSize, 1)
	equal(t, brief(f.get("t").Task), "completed [write] []")
	equal(t, asJSON(page.Tasks[0]), asJSON(f.get("open").Task))
}
