// Command go is a worker that counts the words in each task's description, four
// tasks at a time, and ends when none is left.
//
//	go run ./examples/go .journal counter
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/runner"
)

func count(ctx context.Context, job *runner.Job) error {
	words := len(strings.Fields(job.Task.Description))
	fmt.Fprintf(job.Stdout, "task %s has %d words\n", job.Task.ID, words)
	_, err := job.Submit(ctx, "count", strings.NewReader(fmt.Sprintf(`{"words":%d}`, words)))
	return err
}

func work(dir, agent string) error {
	// At Ctrl-C the runner takes no more tasks, and lets the running ones finish.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	e, err := engine.Open(ctx, dir, engine.Options{})
	if err != nil {
		return err
	}
	defer e.Close()
	r := runner.Runner{Journal: e, Agent: agent, Handler: runner.Func(count), Jobs: 4, Mode: runner.Drain}
	return r.Run(ctx)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("give a journal's directory and an agent")
	}
	if err := work(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
