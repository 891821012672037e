package statemachine_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/statemachine"
)

func TestTheTaskMachineHasExactlyItsEdges(t *testing.T) {
	want := map[string]string{
		"created": "working failed canceled", "working": "input-required completed failed canceled", "input-required": "working failed canceled",
	}
	m := statemachine.Task()
	for _, from := range m.States() {
		next := strings.Fields(want[from])
		for _, to := range m.States() {
			_, err := m.Edge(from, to)
			refusal, refused := errors.AsType[*statemachine.TransitionError](err)
			if refused == slices.Contains(next, to) || refused && (refusal.From != from || !slices.Equal(refusal.Allowed, next)) {
				t.Errorf("%s to %s: %v", from, to, err)
			}
		}
		if m.Terminal(from) != (len(next) == 0) {
			t.Errorf("%s: terminal is %v", from, m.Terminal(from))
		}
	}
}

func TestA2AStartsAnywhereAndLeavesOnlyOpenStates(t *testing.T) {
	m := statemachine.A2A()
	for i, state := range m.States() {
		if _, err := m.Start(state); err != nil || len(m.Next(state)) != 8*(1-i/4) {
			t.Errorf("%s: %v, next %v", state, err, m.Next(state))
		}
	}
}

func TestStateNamesAreReadInAnySpelling(t *testing.T) {
	for name, want := range map[string]string{
		"InputRequired": "input-required", "INPUT_REQUIRED": "input-required", "Cancelled": "canceled", "done": "",
	} {
		if got, _ := statemachine.Task().Lookup(name); got != want {
			t.Errorf("%s is read as %q, want %q", name, got, want)
		}
	}
}

func article() statemachine.Definition {
	return statemachine.Definition{
		Name: "article", Initial: []string{"draft"}, Terminal: []string{"published"},
		Edges: []statemachine.Edge{{From: "draft", To: "in-review"}, {From: "in-review", To: "published", Role: "reviewer"}},
	}
}

func TestABadDefinitionNamesItsFault(t *testing.T) {
	for want, spoil := range map[string]func(*statemachine.Definition){
		"initial":                    func(d *statemachine.Definition) { d.Initial = nil },
		"read as the same state":     func(d *statemachine.Definition) { d.Edges[1].From = "In_Review" },
		`no edge leaves "on-review"`: func(d *statemachine.Definition) { d.Edges[0].To = "on-review" },
		"is terminal, but":           func(d *statemachine.Definition) { d.Terminal = append(d.Terminal, "draft") },
		`nothing leads to "lost"`:    func(d *statemachine.Definition) { d.Terminal = append(d.Terminal, "lost") },
		"listed twice":               func(d *statemachine.Definition) { d.Edges = append(d.Edges, d.Edges[0]) },
		"edges[0].to":                func(d *statemachine.Definition) { d.Edges[0].To = `a"b` },
	} {
		def := article()
		spoil(&def)
		if _, err := statemachine.New(def); !errors.Is(err, statemachine.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func ExampleMachine_Mermaid() {
	m, err := statemachine.New(article())
	if err != nil {
		panic(err)
	}
	fmt.Println(m.Check(statemachine.Edge{From: "draft", To: "published"}))
	fmt.Println(m.Check(statemachine.Edge{From: "in-review", To: "published", Role: "author"}))
	fmt.Print(m.Mermaid())
	// Output:
	// cannot go to published: the state is draft, and the legal next states are in-review
	// wrong role: going from in-review to published takes the role reviewer, not "author"
	// stateDiagram-v2
	//     state "draft" as s0
	//     state "in-review" as s1
	//     state "published" as s2
	//     [*] --> s0
	//     s0 --> s1
	//     s1 --> s2: reviewer
	//     s2 --> [*]
}
