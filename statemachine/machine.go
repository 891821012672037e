// Package statemachine defines state machines as data: states, the edges
// between them, and the role that takes each edge. It does no I/O.
//
// A [Definition] is plain data, and marshals as the JSON that users write:
//
//	{"name": "article", "initial": ["draft"], "terminal": ["published"],
//	 "edges": [{"from": "draft", "to": "in-review"},
//	           {"from": "in-review", "to": "draft"},
//	           {"from": "in-review", "to": "published", "role": "reviewer"}]}
//
// [New] checks it and returns a [Machine], which never changes.
package statemachine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Definition describes a machine. Its states are those that it mentions.
type Definition struct {
	Name     string   `json:"name"`
	Initial  []string `json:"initial"`  // where a task may start; the first is the default
	Terminal []string `json:"terminal"` // states that no edge leaves
	Edges    []Edge   `json:"edges"`
}

// Edge is one legal transition.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	Role string `json:"role,omitzero"` // who takes it; empty means anyone
}

// Machine is a checked Definition. It is safe for many goroutines.
type Machine struct {
	def    Definition
	states []string
	out    map[string][]Edge // has an entry for every state
}

// Fold returns the form in which state names are compared: lower case, with no
// hyphen or underscore, and "cancelled" spelled "canceled".
func Fold(name string) string {
	switch name { // Nearly every name is one of these.
	case Created, Working, Completed, Failed, Canceled:
		return name
	}
	name = strings.Map(func(r rune) rune {
		if r == '-' || r == '_' {
			return -1
		}
		return r
	}, strings.ToLower(name))
	if name == "cancelled" {
		return "canceled"
	}
	return name
}

// Name returns the machine's name.
func (m *Machine) Name() string { return m.def.Name }

// Definition returns a copy of the machine's definition.
func (m *Machine) Definition() Definition { return m.def.clone() }

func (d Definition) clone() Definition {
	return Definition{d.Name, slices.Clone(d.Initial), slices.Clone(d.Terminal), slices.Clone(d.Edges)}
}

// States returns every state, open ones first.
func (m *Machine) States() []string { return slices.Clone(m.states) }

// Lookup returns the machine's own spelling of a state name. See Fold.
func (m *Machine) Lookup(name string) (state string, ok bool) {
	if i := slices.Index(m.states, name); i >= 0 {
		return m.states[i], true
	}
	folded := Fold(name)
	for _, state := range m.states {
		if Fold(state) == folded {
			return state, true
		}
	}
	return "", false
}

// Terminal reports whether state is one that nothing leaves.
func (m *Machine) Terminal(state string) bool { return slices.Contains(m.def.Terminal, state) }

// Next returns the states that may follow state.
func (m *Machine) Next(state string) []string {
	next := []string{}
	for _, e := range m.out[state] {
		if !slices.Contains(next, e.To) {
			next = append(next, e.To)
		}
	}
	return next
}

// Start returns the state in which a task begins if it asks for state, or for
// nothing. A refusal is a *TransitionError.
func (m *Machine) Start(state string) (string, error) {
	if state == "" {
		return m.def.Initial[0], nil
	}
	if i := slices.Index(m.def.Initial, state); i >= 0 {
		return m.def.Initial[i], nil
	}
	return "", m.refuse("", state, slices.Clone(m.def.Initial))
}

// Edge returns the first edge between two states. A refusal is a *TransitionError.
func (m *Machine) Edge(from, to string) (Edge, error) {
	for _, e := range m.out[from] {
		if e.To == to {
			return e, nil
		}
	}
	return Edge{}, m.refuse(from, to, m.Next(from))
}

// ErrWrongRole occurs when an edge exists, but not for the role that takes it.
var ErrWrongRole = errors.New("wrong role")

// Check returns nil if the machine has the edge, for its role or for anyone.
func (m *Machine) Check(take Edge) error {
	for _, e := range m.out[take.From] {
		if e.To == take.To && (e.Role == "" || e.Role == take.Role) {
			return nil
		}
	}
	e, err := m.Edge(take.From, take.To)
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: going from %s to %s takes the role %s, not %q", ErrWrongRole, e.From, e.To, e.Role, take.Role)
}

// TransitionError refuses a move, and says what would be legal.
type TransitionError struct {
	Machine string
	From    string   // the current state; empty for a start
	To      string   // the state asked for
	Unknown bool     // To is no state of the machine
	Allowed []string // the legal next states
}

func (m *Machine) refuse(from, to string, allowed []string) error {
	_, known := m.out[to]
	return &TransitionError{Machine: m.def.Name, From: from, To: to, Unknown: !known, Allowed: allowed}
}

func (e *TransitionError) Error() string {
	allowed := strings.Join(e.Allowed, ", ")
	problem := "cannot go to " + e.To
	if e.Unknown {
		problem = fmt.Sprintf("machine %s has no state %q", e.Machine, e.To)
	}
	switch {
	case e.From == "":
		return fmt.Sprintf("cannot start in %q: machine %s starts in %s", e.To, e.Machine, allowed)
	case len(e.Allowed) == 0:
		return fmt.Sprintf("%s: the state is %s, which is terminal", problem, e.From)
	}
	return fmt.Sprintf("%s: the state is %s, and the legal next states are %s", problem, e.From, allowed)
}
