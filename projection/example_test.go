package projection_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

// A projection of your own checks each append before it is written.
func ExampleCustom() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "journal")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	deploys := projection.Custom{Name: "deploys", Version: 1, Streams: "deploy/", Apply: func(s projection.Store, e projection.Event) error {
		if e.Type == "started" && string(s.Get(e.Stream)) == "started" {
			return errors.New("a deploy is under way")
		}
		s.Set(e.Stream, []byte(e.Type))
		return nil
	}}
	e, err := engine.Create(ctx, dir, engine.Options{Projections: []projection.Custom{deploys}})
	if err != nil {
		log.Panic(err)
	}
	defer e.Close()

	for range 2 {
		_, err := e.Do(ctx, engine.Request{Command: engine.Append{Stream: "deploy/web", Type: "started"}})
		fmt.Println(err)
	}
	last, err := e.Get(ctx, "deploys", "deploy/web")
	fmt.Printf("%s %v\n", last, err)
	head, err := e.Stream(ctx, "deploy/web")
	fmt.Println("rev", head.Rev, err)
	// Output:
	// <nil>
	// projection deploys refuses the event: a deploy is under way
	// started <nil>
	// rev 1 <nil>
}
