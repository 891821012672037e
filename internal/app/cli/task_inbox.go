package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/projection"
)

func (a *app) taskAnswer() *cobra.Command {
	var answer engine.AnswerTask
	var key string
	c := a.command(spec{
		use: "answer ID TEXT", short: "Answer a task's question, and make it ready again", examples: `task answer t1 "Use the main branch"`,
		run: func(ctx context.Context, args []string) (err error) {
			answer.ID = args[0]
			answer.Text, err = a.text("text", args[1], engine.MaxPartBytes)
			if err != nil {
				return err
			}
			return a.do(ctx, answer, key, a.taskSummary)
		},
	})
	writeFlags(c, &key, &answer.ExpectRev)
	return c
}

func (a *app) taskWhy() *cobra.Command {
	return a.command(spec{
		use: "why ID", short: "Say why a task is, or is not, being worked on",
		long: `It names the pause, the holders, or the task at the root of a chain of needs, and
ends with the command that lets the task go on, if there is one.`,
		examples: "task why t1",
		run: func(ctx context.Context, args []string) error {
			e, err := a.open(ctx)
			if err != nil {
				return err
			}
			why, err := api.Why.Ask(ctx, e, api.Named{ID: args[0]})
			if err != nil {
				return err
			} else if a.json {
				return writeJSON(a.out, why)
			}
			a.printf("%s %s (%s): %s\n", safe(why.Task.ID), a.state(why.Task.State), strings.ReplaceAll(string(why.Standing), "_", " "), safe(why.Reason))
			a.printCauses(ctx, e, &why)
			return nil
		},
	})
}

// printCauses prints what a standing's sentence has no room for, and the command that lets the task go on.
func (a *app) printCauses(ctx context.Context, e api.Journal, why *engine.Why) {
	if why.Pause != nil && why.Standing != projection.InboxPaused {
		a.printText("Its inbox is paused too", describePause(why.Pause))
	}
	a.printQuestion("Question", why.Question)
	a.printText("Reason", why.Failure)
	if c := why.Cause; c != nil && (c.Standing == projection.Ended || c.Standing == projection.NeedsInput) {
		// A runner's token may not reach that task, and the sentence has named it.
		if cause, err := api.Why.Ask(ctx, e, api.Named{ID: c.Task}); err == nil {
			a.printQuestion(fmt.Sprintf("Question of %q", c.Task), cause.Question)
			a.printText(fmt.Sprintf("Reason of %q", c.Task), cause.Failure)
		}
	}
	if len(why.Next) > 0 {
		a.printf("%s\n", a.paint(bold, "Next"))
	}
	for _, words := range why.Next {
		a.printf("  %s\n", a.commandLine(words...))
	}
}

// printText prints text of any length under a title, unless it is empty.
func (a *app) printText(title, text string) {
	if text != "" {
		a.printf("%s\n  %s\n", a.paint(bold, safe(title)), indented(text, "  "))
	}
}

// printQuestion prints the whole of a pending question, which may be nil.
func (a *app) printQuestion(title string, question *engine.Event) {
	if question == nil {
		return
	}
	text := labelEvent(question).Text
	if question.Erased {
		text = erasedText(question.ErasedBy)
	}
	a.printText(title, text)
}
