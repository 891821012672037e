package postgres_test

import (
	"fmt"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/postgres"
)

// With these options, engine.Create, engine.Open and the rest take such a URL as they
// take a directory. Messages name the journal without its password.
func ExampleBackends() {
	opts := engine.Options{Backends: postgres.Backends("")}
	fmt.Println(opts.Describe("postgres://fleet:secret@db1:5432,db2:5432/work?journal=builds"))
	// Output: postgres://fleet@db1:5432,db2:5432/work?journal=builds
}
