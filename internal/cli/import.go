package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/importer"
)

func (a *app) importCommand() *cobra.Command {
	var format string
	var dryRun bool
	var events importer.EventLog
	c := a.command(spec{
		use: "import FILE", short: "Import another system's event log",
		long: `FILE, or - for standard input, is JSONL or a JSON array. A task is created when
its id is first seen. A record whose value is a state, or maps to one, is a
transition; any other is a note. What breaks a rule is kept as a finding, which
changes no state. Importing a file again adds only what is new in it.`,
		examples: `import fleet.jsonl --format events --id-field job --state-field event \
    --actor-field worker --time-field ts --map claim=working,done=completed`,
		run: func(ctx context.Context, args []string) error {
			if format != "events" {
				return usage("the format %.40q is unknown; this release imports events", format)
			}
			if dryRun {
				return a.tryImport(ctx, args[0], events)
			}
			return a.importEvents(ctx, args[0], events)
		},
	})
	f := c.Flags()
	f.StringVar(&format, "format", "events", "the file's `format`")
	f.BoolVar(&dryRun, "dry-run", false, "count what the file would give in an empty journal, and keep nothing")
	f.StringVar(&events.IDField, "id-field", "", "the `field` with the task's id; a dotted path works (default \"id\")")
	f.StringVar(&events.StateField, "state-field", "", "the `field` with the state or the event's name (default \"state\")")
	f.StringVar(&events.ActorField, "actor-field", "", "the `field` that says who did it (default \"actor\")")
	f.StringVar(&events.TimeField, "time-field", "", "the `field` that says when (default \"time\")")
	f.Var(pairsFlag{pairs: &events.Map, lists: true}, "map", "turn values into states, as in claim=working,done=completed")
	f.StringVar(&events.To, "to", "", "the `agent` to address new tasks to")
	f.StringVar(&events.Machine, "machine", "", "the `name` of new tasks' machine (default \"task\")")
	return c
}

// tryImport imports into a journal that it then throws away.
func (a *app) tryImport(ctx context.Context, name string, format importer.EventLog) (err error) {
	if a.journal, err = os.MkdirTemp("", "taskjournal-dry-run-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(a.journal)) }()
	e, err := engine.Create(ctx, a.journal, a.options())
	if err != nil {
		return err
	}
	defer e.Close()
	_, err = a.importInto(ctx, e, name, format)
	a.note("this was a dry run, and nothing was kept")
	return err
}

func (a *app) importEvents(ctx context.Context, name string, format importer.EventLog) error {
	e, err := a.open(ctx)
	if err != nil {
		return err
	}
	counts, err := a.importInto(ctx, e, name, format)
	if counts.Findings > 0 {
		a.note("see the findings with '%s log --type import.finding', or a task's with '%s task history ID'", a.name, a.name)
	}
	return err
}

func (a *app) importInto(ctx context.Context, e *engine.Engine, name string, format importer.EventLog) (counts importer.Counts, err error) {
	file, err := a.openInput(name)
	if err != nil {
		return counts, err
	}
	in := &meter{Reader: file, report: a.progress("importing")}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		// A read of a pipe may wait for ever, so there Ctrl-C just ends the process.
		var stop context.CancelFunc
		ctx, stop = interruptible(ctx)
		defer stop()
		in.total = uint64(info.Size())
	}
	format.Warn = a.warn
	counts, err = importer.Events(ctx, e, in, format)
	if a.endProgress(); err != nil && counts.Read == 0 {
		return counts, err
	}
	if counts.Notes > 0 && counts.Transitions == 0 && counts.Duplicates == 0 {
		a.warn(errors.New("no record was a transition; --map turns the file's values into states, and --dry-run tries it out"))
	}
	if a.json {
		return counts, errors.Join(err, writeJSON(a.out, counts))
	}
	a.printf("read %s: %s, %s, %s, %s, %s\n", plural(counts.Read, "record"), plural(counts.Tasks, "new task"),
		plural(counts.Transitions, "transition"), plural(counts.Notes, "note"), plural(counts.Findings, "finding"), plural(counts.Duplicates, "duplicate"))
	_ = a.out.Flush() // So that the notes follow it. main reports a failure.
	if counts.Masked > 0 {
		a.note("masked what looked like credentials in %s", plural(counts.Masked, "record"))
	}
	return counts, err
}
