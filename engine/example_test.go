package engine_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/taskjournal/taskjournal/engine"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "journal")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	e, err := engine.Create(ctx, dir, engine.Options{Actor: "planner"})
	if err != nil {
		panic(err)
	}
	defer e.Close()

	// A key makes a retry safe.
	create := engine.Request{Key: "k1", Command: engine.CreateTask{ID: "t1", To: "builder", Description: "Tidy the changelog"}}
	for range 2 {
		reply, err := e.Do(ctx, create)
		fmt.Println(reply.Seq, reply.Task.State, reply.Deduplicated, err)
	}

	// A refusal says what would be legal.
	_, err = e.Do(ctx, engine.Request{Command: engine.MoveTask{ID: "t1", State: "completed"}})
	if errors.Is(err, engine.IllegalTransition) {
		fmt.Println(err)
	}

	page, err := e.Tasks(ctx, engine.TaskListQuery{Agent: "builder", Pending: true})
	fmt.Println(page.Tasks[0].Description, err)
	// Output:
	// 2 created false <nil>
	// 2 created true <nil>
	// task "t1": cannot go to completed: the state is created, and the legal next states are working, failed, canceled
	// Tidy the changelog <nil>
}
