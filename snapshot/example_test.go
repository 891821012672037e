package snapshot_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/snapshot"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "snapshots")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store := snapshot.NewStore(snapshot.Options{Dir: dir, Identity: snapshot.Identity{Journal: "j", Projection: "stock", Version: 1}})

	// Each snapshot writes only what has changed. A nil value deletes its key.
	var base *snapshot.Snapshot
	for i, changes := range [][]snapshot.Entry{
		{{Key: "bolts", Value: []byte("40")}, {Key: "nuts", Value: []byte("12")}},
		{{Key: "bolts"}, {Key: "washers", Value: []byte("7")}},
	} {
		base, err = store.Take(ctx, snapshot.Update{
			At: journal.Position{Seq: uint64(i + 1)}, Base: base,
			Changes: func(*snapshot.Snapshot) ([]snapshot.Entry, error) { return changes, nil },
		})
		if err != nil {
			log.Panic(err)
		}
		defer base.Close()
	}

	err = base.Scan("", nil, func(key, value []byte) bool {
		fmt.Printf("%s=%s\n", key, value)
		return true
	})
	fmt.Println("at seq", base.Position().Seq, err)
	// Output:
	// nuts=12
	// washers=7
	// at seq 2 <nil>
}
