package runner_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/runner"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "journal")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	e, err := engine.Create(ctx, dir, engine.Options{Actor: "planner"})
	if err != nil {
		log.Panic(err)
	}
	defer e.Close()
	if _, err := e.Do(ctx, engine.Request{Command: engine.CreateTask{ID: "t1", To: "builder", Description: "Tidy the changelog"}}); err != nil {
		log.Panic(err)
	}

	r := runner.Runner{
		Journal: e, Agent: "builder", Mode: runner.Drain,
		Handler: runner.Func(func(ctx context.Context, job *runner.Job) error {
			fmt.Println("working on:", job.Task.Description)
			_, err := job.Submit(ctx, "report", strings.NewReader("Done."))
			return err
		}),
		Report: func(o runner.Outcome) { fmt.Println(o.Task.ID, o.Task.State) },
	}
	fmt.Println(r.Run(ctx))
	// Output:
	// working on: Tidy the changelog
	// t1 completed
	// <nil>
}
