package engine

import (
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/statemachine"
)

// Grant is the authority that a program in front of the Engine has established for
// a request's actor. It never comes from the request's own text.
type Grant struct {
	// Roles are those whose edges the actor may take.
	Roles []string
}

func (r *Request) checkGrant() error {
	if r.Grant != nil && (r.Actor == "" || len(r.Grant.Roles) == 0) {
		return refuse(MissingAuthority, "the request has no authenticated actor with a role; authenticate, and send it again")
	}
	return nil
}

// allows takes "" for an edge that is anyone's. With no Grant, a command takes its edge's role.
func (g *Grant) allows(role string) error {
	if g == nil || role == "" || slices.Contains(g.Roles, role) {
		return nil
	}
	return refuse(WrongRole, "this step takes the role %s, and the actor has only %s; leave it to one who has that role", role, strings.Join(g.Roles, ", "))
}

// edge returns an edge between two states that g allows.
func (g *Grant) edge(m *statemachine.Machine, from, to string) (statemachine.Edge, error) {
	e, err := m.Edge(from, to)
	if err != nil || g.allows(e.Role) == nil {
		return e, err
	}
	for _, role := range g.Roles {
		if e := (statemachine.Edge{From: from, To: to, Role: role}); m.Check(e) == nil {
			return e, nil
		}
	}
	return e, g.allows(e.Role)
}
