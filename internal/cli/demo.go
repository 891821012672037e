package cli

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	var worker bool
	c := a.command(spec{
		use: "demo", short: "Watch a journal survive a killed worker",
		long: `In a new temporary journal, child processes work through tasks. One is killed
with SIGKILL; the journal is then recovered and verified, and left for you to explore.`,
		examples: "demo",
		run: func(ctx context.Context, _ []string) error {
			if !worker {
				return a.demo(ctx)
			}
			e, err := a.open(ctx)
			if err != nil {
				return err
			}
			return demo.Work(ctx, e, a.actor, a.stdin, os.Stdout)
		},
	})
	c.Flags().BoolVar(&worker, "worker", false, "be one of the demo's workers")
	_ = c.Flags().MarkHidden("worker")
	return c
}

func (a *app) demo(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "taskjournal-demo-")
	if err != nil {
		return err
	}
	story := io.Writer(os.Stdout)
	if a.json {
		story = io.Discard
	}
	outcome, err := demo.Run(ctx, dir, story, func(name string) *exec.Cmd {
		return exec.CommandContext(ctx, self, "demo", "--worker", "--journal", dir, "--actor", name)
	})
	if err != nil {
		return err
	}
	if a.json {
		return writeJSON(a.out, outcome)
	}
	program := os.Args[0]
	if strings.Contains(self, string(filepath.Separator)+"go-build") { // Started by go run.
		program = "go run ./cmd/" + a.name
	}
	a.printf("\nThe journal is in %s. Explore it:\n\n  export TASKJOURNAL=%s\n", safe(dir), shellWord(dir))
	for _, command := range []string{"task history " + outcome.TakenOver, "task list", "log --actor " + outcome.Killed, "verify"} {
		a.printf("  %s %s\n", safe(program), command)
	}
	return nil
}

func shellWord(s string) string {
	if strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return s
	}
	return "'" + safe(strings.ReplaceAll(s, "'", `'\''`)) + "'"
}
