package journaltest_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/journal/journaltest"
)

// An Opener gives a new handle to the same journal each time. Run takes a function
// that creates a journal and returns its Opener.
func ExampleOpener() {
	dir, err := os.MkdirTemp("", "journal")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	first, err := journal.Create(context.Background(), dir, "", journal.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer first.Close()

	var open journaltest.Opener = func() (journal.Log, error) { return journal.Open(dir, journal.Options{}) }
	second, err := open()
	if err != nil {
		log.Panic(err)
	}
	defer second.Close()
	fmt.Println(second.ID() == first.ID())
	// Output: true
}
