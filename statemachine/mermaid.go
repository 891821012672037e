package statemachine

import (
	"fmt"
	"slices"
	"strings"
)

// Mermaid draws the machine as a Mermaid state diagram. States get numbered
// ids, since a name may hold a hyphen or be one of Mermaid's keywords.
func (m *Machine) Mermaid() string {
	var b strings.Builder
	id := func(state string) int { return slices.Index(m.states, state) }
	b.WriteString("stateDiagram-v2\n")
	for i, state := range m.states {
		fmt.Fprintf(&b, "    state \"%s\" as s%d\n", state, i)
	}
	for _, state := range m.def.Initial {
		fmt.Fprintf(&b, "    [*] --> s%d\n", id(state))
	}
	for _, e := range m.def.Edges {
		fmt.Fprintf(&b, "    s%d --> s%d", id(e.From), id(e.To))
		if e.Role != "" {
			b.WriteString(": " + e.Role)
		}
		b.WriteByte('\n')
	}
	for _, state := range m.def.Terminal {
		fmt.Fprintf(&b, "    s%d --> [*]\n", id(state))
	}
	return b.String()
}
