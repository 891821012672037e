package engine

import "context"

// stager is a Command with slow work to do once, before it is prepared, such as
// storing a blob. It checks its arguments first.
type stager interface {
	stage(ctx context.Context, e *Engine) (Command, error)
	// reads says what of the state stage looks at.
	reads() reach
}

// reach is a part of the state. Each includes the one before.
type reach int

const (
	noState     reach = iota
	definitions       // settings and artifact types
	allState
)

// definer is a Command that may change definitions.
type definer interface{ defines() bool }

func stage(ctx context.Context, e *Engine, c Command) (Command, error) {
	if s, ok := c.(stager); ok {
		return s.stage(ctx, e)
	}
	return c, nil
}

func reads(c Command) reach {
	if s, ok := c.(stager); ok {
		return s.reads()
	}
	return noState
}

func defines(c Command) bool {
	d, ok := c.(definer)
	return ok && d.defines()
}

// together counts the items that can be staged before any of them is committed.
func together(items []item) int {
	redefined := false
	for i := range items {
		c := items[i].request.Command
		if r := reads(c); i > 0 && (r == allState || r == definitions && redefined) {
			return i
		}
		redefined = redefined || defines(c)
	}
	return len(items)
}
