package server

import (
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
)

// writeOutput stores live output, for the runner whose claim it is.
func (c *call) writeOutput() error {
	text, err := c.readBody()
	if err != nil {
		return err
	}
	w, err := api.ParseOutput(text, func(claim string) error {
		return c.engine.CheckScope(c.r.Context(), c.actor, c.grant, engine.Scope{Claim: claim})
	})
	if err != nil {
		return err
	}
	receipt, err := c.engine.WriteOutput(c.r.Context(), w)
	if err != nil {
		return err
	}
	return answer(c, &receipt)
}
