package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
)

func (a *app) initCommand() *cobra.Command {
	return a.command(spec{
		use: "init [DIR]", short: "Create a journal",
		long: `DIR must be missing or empty, or be a postgres:// URL. The default is
--journal or $TASKJOURNAL, or else .journal here, which commands find from any
directory below. On an existing journal, init changes nothing.`,
		examples: "init\ninit /srv/fleet/journal",
		run: func(ctx context.Context, args []string) error {
			dir, err := a.newJournalDir(args)
			if err != nil {
				return err
			}
			return a.init(ctx, dir)
		},
	})
}

func (a *app) init(ctx context.Context, dir string) error {
	e, err := engine.Create(ctx, dir, a.options())
	existed := errors.Is(err, engine.JournalExists)
	if existed {
		e, err = engine.Open(ctx, dir, a.options())
	}
	if err != nil {
		return err
	}
	switch a.engine = e; {
	case a.json:
		return writeJSON(a.out, struct {
			Path    string `json:"path"`
			ID      string `json:"id"`
			Created bool   `json:"created"`
		}{a.show(dir), a.engine.Log().ID(), !existed})
	case existed:
		a.printf("%s is a journal already; nothing was changed\n", safe(a.show(dir)))
	default:
		a.printf("created a journal in %s\n", safe(a.show(dir)))
	}
	return nil
}
