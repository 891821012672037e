package cli

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/statemachine"
)

// selectionFlags are those of a command that changes one task or many.
type selectionFlags struct {
	filter    taskFilter
	dryRun    bool
	key       string
	expectRev *uint64
}

func (s *selectionFlags) add(c *cobra.Command) {
	s.filter.addFlags(c)
	c.Flags().BoolVar(&s.dryRun, "dry-run", false, "list what it would do, and write nothing")
	writeFlags(c, &s.key, &s.expectRev)
}

// selection returns the tasks that the flags and some ids name, or nil if that is just one
// id to be changed. One task has a command of its own, which every server knows.
func (s *selectionFlags) selection(ids []string) (*engine.Selection, error) {
	q, err := s.filter.query()
	if err != nil {
		return nil, err
	}
	filter := engine.TaskFilter{
		States: q.States.Values(), Agents: q.Agents.Values(), Parents: q.Parents.Values(), Texts: q.Texts.Values(),
		Pending: q.Pending, Unresolved: q.Unresolved, Since: q.Since, Until: q.Until, Sort: q.Sort, Searches: q.Searches.Values(), Needs: q.NeedsAny.Values(),
	}
	if len(q.Metadata) > 0 {
		filter.Metadata = q.Metadata
	}
	if len(q.MetadataIn) > 0 {
		filter.MetadataIn = q.MetadataIn
	}
	switch {
	case len(ids) == 1 && !s.dryRun && reflect.ValueOf(filter).IsZero():
		return nil, nil
	case s.expectRev != nil:
		return nil, usage("--expect-rev is for one id, with no filter and no --dry-run; leave it out")
	}
	if len(ids) == 0 {
		ids = nil // An empty list would be refused.
	}
	return &engine.Selection{IDs: ids, Filter: filter, DryRun: s.dryRun}, nil
}

// selectedSummary returns the summary of a command for many tasks. verb is what it does, and done is its participle.
func (a *app) selectedSummary(verb, done string) func(engine.Reply) string {
	return func(r engine.Reply) string {
		s := r.Selected
		for _, t := range s.Skipped {
			a.note("skipped %s: %s", t.ID, t.Reason)
		}
		outcome, total := done, fmt.Sprintf("%s %s (seq %d)", done, plural(s.Count, "task"), r.Seq)
		if s.DryRun {
			outcome, total = "would be "+done, fmt.Sprintf("would %s %s; nothing was written", verb, plural(s.Count, "task"))
		}
		var lines strings.Builder
		for _, t := range s.Tasks {
			lines.WriteString(safe(t.ID) + " " + outcome)
			if t.RetriedAs != "" {
				lines.WriteString(" as " + safe(t.RetriedAs))
			}
			if t.Ancestor != "" {
				lines.WriteString(" with its ancestor " + safe(t.Ancestor))
			}
			lines.WriteString("\n")
		}
		return lines.String() + total
	}
}

func (a *app) taskCancel() *cobra.Command {
	var flags selectionFlags
	var reason string
	c := a.command(spec{
		use: "cancel [ID]...", short: "Cancel tasks, by their ids or by a filter, with their open descendants",
		long: `None of them starts while the others are being canceled. Of several ids, one that
cannot be canceled is skipped, with a note. With no id and no filter it refuses.
--agent also picks the tasks that an agent has asked for, unless --pending is given.`,
		examples: `task cancel t1 t2 t3 --reason "The release is off"
task cancel --agent builder --pending --dry-run`,
		run: func(ctx context.Context, ids []string) error {
			many, err := flags.selection(ids)
			if err != nil {
				return err
			}
			reason, err = a.text("reason", reason, engine.MaxTextBytes)
			if err != nil {
				return err
			}
			if many == nil {
				return a.do(ctx, engine.MoveTask{ID: ids[0], State: statemachine.Canceled, Reason: reason, ExpectRev: flags.expectRev}, flags.key, a.taskSummary)
			}
			return a.do(ctx, engine.CancelTasks{Selection: *many, Reason: reason}, flags.key, a.selectedSummary("cancel", "canceled"))
		},
	})
	flags.add(c)
	reasonFlag(c, &reason)
	return c
}

func (a *app) taskRetry() *cobra.Command {
	var flags selectionFlags
	var retry engine.RetryTask
	c := a.command(spec{
		use: "retry [ID]...", short: "Make new tasks in the place of those that failed or were canceled",
		long: `Each has the same description and terms, and shows the old one's messages. The tasks
that needed the old one now need it. Of several ids, one that cannot be retried is
skipped, with a note. With no id and no filter it refuses.`,
		examples: "task retry t1\ntask retry t1 --new-id t1b --attempts 3\ntask retry --unresolved --sort updated --since 2h --dry-run",
		run: func(ctx context.Context, ids []string) error {
			many, err := flags.selection(ids)
			switch {
			case err != nil:
				return err
			case many == nil:
				retry.ID, retry.ExpectRev = ids[0], flags.expectRev
				return a.do(ctx, retry, flags.key, a.taskSummary)
			case retry.NewID != "":
				return usage("--new-id is for one id, with no filter and no --dry-run; leave it out")
			}
			return a.do(ctx, engine.RetryTasks{Selection: *many, Attempts: retry.Attempts}, flags.key, a.selectedSummary("retry", "retried"))
		},
	})
	flags.add(c)
	c.Flags().StringVar(&retry.NewID, "new-id", "", "the new task's `id` (default: a new UUID)")
	c.Flags().Var(positiveFlag{&retry.Attempts}, "attempts", "how many it may use (default: as before)")
	return c
}
