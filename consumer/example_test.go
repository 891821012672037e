package consumer_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/taskjournal/taskjournal/consumer"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
)

// triage gives each task that fails a task of its own.
func triage(_ context.Context, r *journal.Record) ([]engine.Command, error) {
	if ev, ok := engine.TaskEvent(r); ok && ev.To == "failed" {
		return []engine.Command{engine.CreateTask{To: "triage", Description: "Find out why " + ev.Task + " failed"}}, nil
	}
	return nil, nil
}

func ExampleRun() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "triage")
	e, err := engine.Create(ctx, dir, engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	defer e.Close()
	_, err = e.Do(ctx, engine.Request{Command: engine.Batch{Commands: []engine.Command{
		engine.CreateTask{ID: "deploy", To: "builder", Description: "Deploy the site"}, engine.MoveTask{ID: "deploy", State: "failed"},
	}}})
	fmt.Println(err)

	for range 2 { // The second run finds nothing new.
		fmt.Println(consumer.Run(ctx, e, consumer.Options{Name: "triage", Drain: true}, triage))
	}
	page, err := e.Tasks(ctx, engine.TaskListQuery{Agent: "triage"})
	fmt.Println(len(page.Tasks), page.Tasks[0].Description, err)
	// Output:
	// <nil>
	// <nil>
	// <nil>
	// 1 Find out why deploy failed <nil>
}
