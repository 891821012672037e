package audit_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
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

	if err := audit.Timeline(ctx, e, audit.Query{Subject: engine.Subject{Task: "t1"}}, func(entry audit.Entry) error {
		fmt.Println(entry.Actor, entry.Sentence)
		return nil
	}); err != nil {
		log.Panic(err)
	}

	// Keep the checkpoint and the public key elsewhere, and verify against them later.
	key, err := audit.GenerateKey("example.org/audit")
	if err != nil {
		log.Panic(err)
	}
	checkpoint, err := audit.Sign(ctx, e.Log(), key, nil)
	if err != nil {
		log.Panic(err)
	}
	verdict, err := audit.Verify(ctx, dir, engine.Options{}, audit.Trust{Checkpoints: []audit.Checkpoint{checkpoint}, PublicKey: key.Public()}, nil)
	fmt.Println(verdict.OK, verdict.Records, err)
	// Output:
	// planner created task "t1" for "builder"
	// true 2 <nil>
}
