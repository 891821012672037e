package importer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/importer"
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

	const events = `{"id":"t1","state":"working"}
{"id":"t1","state":"completed"}
{"id":"t1","state":"working"}`
	for range 2 { // The second time adds nothing.
		counts, err := importer.Import(ctx, e, strings.NewReader(events), importer.Options{Found: func(f importer.Finding) { fmt.Println(f) }})
		fmt.Println(counts.Clean, "clean,", counts.Flawed, "flawed,", counts.Duplicates, "duplicates", err)
	}
	// Output:
	// line 3: task "t1": illegal_transition: cannot go to working: the state is completed, which is terminal
	// 2 clean, 1 flawed, 0 duplicates <nil>
	// 0 clean, 0 flawed, 3 duplicates <nil>
}
