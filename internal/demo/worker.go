package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Work takes tasks until none is left, and reports each acknowledged commit as
// a line "STEP TASK SEQ". Each byte of permits lets it finish one task, and the
// end of permits lets it finish all.
func Work(ctx context.Context, e *engine.Engine, name string, permits io.Reader, report io.Writer) error {
	do := func(step string, command engine.Command) error {
		reply, err := e.Do(ctx, engine.Request{Command: command})
		if err == nil {
			_, err = fmt.Fprintln(report, step, reply.Task.ID, reply.Seq)
		}
		return err
	}
	for {
		page, err := e.Tasks(ctx, engine.ListQuery{State: statemachine.Created, Limit: 1})
		if err != nil || len(page.Tasks) == 0 {
			return err
		}
		// The expected revision lets exactly one worker take the task.
		t := page.Tasks[0]
		if err := do(stepTook, engine.MoveTask{ID: t.ID, State: statemachine.Working, ExpectRev: &t.Rev}); errors.Is(err, engine.StaleRev) {
			continue
		} else if err != nil {
			return err
		}
		if err := do(stepNoted, engine.AddMessage{ID: t.ID, Text: name + " has started"}); err != nil {
			return err
		}
		_, _ = permits.Read(make([]byte, 1))
		if err := do(stepFinished, engine.MoveTask{ID: t.ID, State: statemachine.Completed}); err != nil {
			return err
		}
	}
}

const (
	stepTook     = "took"
	stepNoted    = "noted"
	stepFinished = "finished"
)
