package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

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

func (a *app) statusCommand() *cobra.Command {
	return a.command(spec{
		use: "status", short: "Show the journal's head, size, tasks and anything that needs attention",
		examples: "status\nstatus --json | jq .head",
		run: func(ctx context.Context, _ []string) (err error) {
			if url := a.serverURL(); url != "" {
				a.journal = url
			} else if a.journal, err = a.locate(ctx); err != nil {
				return err
			}
			e, err := a.open(ctx)
			if err != nil {
				return err
			}
			status, err := e.Status(ctx)
			if err != nil {
				return err
			}
			if a.json {
				return writeJSON(a.out, struct {
					Path string `json:"path"`
					engine.Status
				}{a.show(a.journal), status})
			}
			a.printStatus(status)
			return nil
		},
	})
}

func (a *app) printStatus(s engine.Status) {
	snapshot := "none yet"
	if s.SnapshotSeq != 0 {
		snapshot = fmt.Sprintf("seq %d, %s, %v old", s.SnapshotSeq, formatBytes(s.SnapshotBytes), max(0, time.Since(s.SnapshotTime).Round(time.Second)))
	}
	log := formatBytes(s.LogBytes)
	if s.Segments > 0 {
		log += " in " + plural(s.Segments, "segment")
	}
	var tasks []string
	for _, state := range slices.Sorted(maps.Keys(s.Tasks)) {
		tasks = append(tasks, fmt.Sprintf("%d %s", s.Tasks[state], state))
	}
	if s.Pruned > 0 {
		tasks = append(tasks, fmt.Sprintf("%d pruned", s.Pruned))
	}
	rows := a.table()
	for _, fact := range [][2]string{
		{"journal", a.show(a.journal)},
		{"id", s.ID},
		{"head", fmt.Sprintf("seq %d, hash %s", s.Head.Seq, s.Head.Hash)},
		{"log", log},
		{"snapshot", snapshot},
		{"tail", plural(s.Tail, "record") + " to replay at each start"},
		{"tasks", cmp.Or(strings.Join(tasks, ", "), "none")},
	} {
		rows.add([]cell{{fact[0], dim}, {text: fact[1]}})
	}
	for _, text := range s.Attention {
		rows.add([]cell{{"attention", yellow}, {text: text}})
	}
	rows.flush()
}

// version is what the Go toolchain recorded: a tag, or a pseudo-version that names
// the commit, with "+dirty" after either if the checkout had changes. It is
// "devel" where nothing is recorded, as under go run.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "devel"
	}
	// Under a replace directive, the required version is not the code that was built.
	if built := cmp.Or(info.Main.Replace, &info.Main); strings.HasPrefix(built.Version, "v") {
		return built.Version
	}
	return "devel"
}

func (a *app) versionCommand() *cobra.Command {
	return a.command(spec{
		use: "version", short: "Print the version", examples: "version --json",
		run: func(context.Context, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			if a.json {
				return writeJSON(a.out, map[string]string{"version": version(), "go": runtime.Version(), "platform": platform})
			}
			a.printf("%s %s (Task Journal, %s, %s)\n", a.name, version(), runtime.Version(), platform)
			return nil
		},
	})
}
