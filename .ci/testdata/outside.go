// Command outside uses the engine from a module of its own.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/taskjournal/taskjournal/engine"
)

func main() {
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string) error {
	e, err := engine.Create(ctx, dir, engine.Options{Actor: "planner"})
	if err != nil {
		return err
	}
	defer e.Close()
	if _, err := e.Do(ctx, engine.Request{Command: engine.CreateTask{ID: "t1", To: "builder", Description: "Tidy the changelog"}}); err != nil {
		return err
	}
	reply, err := e.Do(ctx, engine.Request{Command: engine.MoveTask{ID: "t1", State: "working"}})
	if err != nil {
		return err
	}
	fmt.Println(reply.Task.ID, "is", reply.Task.State)
	return nil
}
