package a2astore_test

import (
	"context"
	"fmt"
	"iter"
	"os"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/taskjournal/taskjournal/a2astore"
	"github.com/taskjournal/taskjournal/engine"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "journal")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	e, err := engine.Create(ctx, dir, engine.Options{})
	if err != nil {
		panic(err)
	}
	defer e.Close()

	echo := a2asrv.AgentExecutorFunc(func(_ context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			_ = yield(a2a.NewSubmittedTask(call, call.Message), nil) &&
				yield(a2a.NewArtifactEvent(call, call.Message.Parts...), nil) &&
				yield(a2a.NewStatusUpdateEvent(call, a2a.TaskStateCompleted, nil), nil)
		}
	})
	// a2asrv.NewJSONRPCHandler puts this handler on HTTP.
	handler := a2asrv.NewHandler(echo, a2asrv.WithTaskStore(a2astore.New(e, a2astore.Options{Agent: "echo"})))
	result, err := handler.SendMessage(ctx, &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart("Say this"))})
	if err != nil {
		panic(err)
	}

	// The A2A task is a task of the journal.
	task, err := e.Task(ctx, engine.TaskQuery{ID: string(result.TaskInfo().TaskID)})
	if err != nil {
		panic(err)
	}
	fmt.Println(task.To, task.State, task.Artifacts[0].Parts[0].Text)
	// Output: echo completed Say this
}
