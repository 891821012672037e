package statemachine_test

import (
	"fmt"
	"log"

	"github.com/taskjournal/taskjournal/statemachine"
)

func Example() {
	m, err := statemachine.New(statemachine.Definition{
		Name: "article", Initial: []string{"draft"}, Terminal: []string{"published"},
		Edges: []statemachine.Edge{
			{From: "draft", To: "in-review"},
			{From: "in-review", To: "draft"},
			{From: "in-review", To: "published", Role: "reviewer"},
		},
	})
	if err != nil {
		log.Panic(err)
	}
	state, _ := m.Lookup("IN_REVIEW")
	fmt.Println(state, m.Next(state))
	fmt.Println(m.Check(statemachine.Edge{From: state, To: "published", Role: "author"}))
	// Output:
	// in-review [draft published]
	// wrong role: going from in-review to published takes the role reviewer, not "author"
}
