package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/importer"
)

func (a *app) importCommand() *cobra.Command {
	var format string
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
			return a.importEvents(ctx, args[0], events)
		},
	})
	f := c.Flags()
	f.StringVar(&format, "format", "events", "the file's `format`")
	f.StringVar(&events.IDField, "id-field", "", "the `field` with the task's id; a dotted path works (default \"id\")")
	f.StringVar(&events.StateField, "state-field", "", "the `field` with the state or the event's name (default \"state\")")
	f.StringVar(&events.ActorField, "actor-field", "", "the `field` that says who did it (default \"actor\")")
	f.StringVar(&events.TimeField, "time-field", "", "the `field` that says when (default \"time\")")
	f.Var(pairsFlag{pairs: &events.Map, lists: true}, "map", "turn values into states, as in claim=working,done=completed")
	f.StringVar(&events.To, "to", "", "the `agent` to address new tasks to")
	f.StringVar(&events.Machine, "machine", "", "the `name` of new tasks' machine (default \"task\")")
	return c
}

func (a *app) importEvents(ctx context.Context, name string, format importer.EventLog) error {
	file, err := a.openInput(name)
	if err != nil {
		return err
	}
	e, err := a.open(ctx)
	if err != nil {
		return err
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
	counts, err := importer.Events(ctx, e, in, format)
	if a.endProgress(); err != nil && counts.Read == 0 {
		return err
	}
	if a.json {
		if printErr := writeJSON(a.out, counts); err == nil {
			err = printErr
		}
		return err
	}
	a.printf("read %s: %s, %s, %s, %s, %s\n", plural(counts.Read, "record"), plural(counts.Tasks, "new task"),
		plural(counts.Transitions, "transition"), plural(counts.Notes, "note"), plural(counts.Findings, "finding"), plural(counts.Duplicates, "duplicate"))
	_ = a.out.Flush() // So that the notes follow it. main reports a failure.
	if counts.Masked > 0 {
		a.note("masked what looked like credentials in %s", plural(counts.Masked, "record"))
	}
	if counts.Findings > 0 {
		a.note("see the findings with '%s log --type import.finding', or a task's with '%s task history ID'", a.name, a.name)
	}
	return err
}
