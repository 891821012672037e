package a2astore_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv/eventqueue"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"

	"github.com/taskjournal/taskjournal/engine"
)

func TestPullGoesOnFromItsCursor(t *testing.T) {
	f, ctx := start(t), as(t, "alice")
	f.create("t")
	f.update("t", status(info("t"), a2a.TaskStateInputRequired, ""))
	puller, err := open(t, f.dir).Puller(ctx, "t")
	check(t, err)
	pull := func(cursor eventqueue.PullCursor, want string) eventqueue.PullCursor {
		t.Helper()
		got, err := puller.Pull(t.Context(), "t", cursor)
		check(t, err)
		var events []string
		for _, m := range got.Messages {
			events = append(events, fmt.Sprint(m.TaskVersion, " ", brief(m.Event)))
		}
		equal(t, fmt.Sprintf("%q", events), want)
		return got.Cursor
	}
	f.update("t", said(a2a.MessageRoleUser, "not streamed"), status(info("t"), a2a.TaskStateWorking, "busy"))
	cursor := pull(nil, `["6 working:busy"]`)
	f.local(engine.AttachArtifact{ID: "t", Name: "n", Parts: []engine.Part{{Text: "a"}}})
	cursor = pull(cursor, `["7 +a"]`)
	pull(taskstore.TaskVersionMissing, `["2 submitted [write] []" "3 input_required" "6 working:busy" "7 +a"]`)

	ended, end := context.WithCancel(ctx)
	end()
	_, err = puller.Pull(ended, "t", cursor)
	wantError(t, err, context.Canceled)
	_, err = puller.Pull(ctx, "t", "7")
	wantError(t, err, a2a.ErrInvalidParams)
}

func TestOnlyTheOwnerReadsEvents(t *testing.T) {
	f, bob := start(t), as(t, "bob")
	early, err := f.Queues().CreateReader(bob, "t")
	check(t, err)
	f.create("t")
	_, err = early.Read(bob)
	wantError(t, err, a2a.ErrTaskNotFound)
	_, err = f.Queues().CreateReader(bob, "t")
	wantError(t, err, a2a.ErrTaskNotFound)
	_, err = f.Puller(bob, "t")
	wantError(t, err, a2a.ErrTaskNotFound)
}

func TestAFinalEventThatWasPassedOverComesOnceMore(t *testing.T) {
	f, ctx := start(t), as(t, "alice")
	f.create("t")
	queues := f.Queues()
	reader, err := queues.CreateReader(ctx, "t")
	check(t, err)
	read := func(want string) {
		t.Helper()
		m, err := reader.Read(ctx)
		check(t, err)
		equal(t, fmt.Sprint(m.TaskVersion, " ", brief(m.Event)), want)
	}
	f.update("t", status(info("t"), a2a.TaskStateInputRequired, ""))
	read("3 input_required")
	read("0 input_required")

	f.update("t", status(info("t"), a2a.TaskStateWorking, ""))
	check(t, queues.Destroy(ctx, "t"))
	read("4 working")
	_, err = reader.Read(ctx)
	wantError(t, err, eventqueue.ErrQueueClosed)
}

func TestClosingAReaderEndsItsRead(t *testing.T) {
	f, ctx := start(t), as(t, "alice")
	reader, err := f.Queues().CreateReader(ctx, "t")
	check(t, err)
	ended := make(chan error)
	go func() {
		_, err := reader.Read(ctx)
		ended <- err
	}()
	f.create("another")
	check(t, reader.Close())
	wantError(t, <-ended, eventqueue.ErrQueueClosed)
}
