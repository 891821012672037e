package demo

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/runner"
)

// Work is one runner, which drains the demo's inbox. With stall set it reports the
// task that it has started once it has finished a few, and never finishes that one.
func Work(ctx context.Context, e *engine.Engine, stall bool, report io.Writer) error {
	finished := 0
	r := runner.Runner{Journal: e, Agent: agent, Mode: runner.Drain, Lease: lease}
	r.Handler = runner.Func(func(ctx context.Context, job *runner.Job) error {
		if stall && finished == doomedAfter {
			fmt.Fprintln(report, job.Task.ID)
			select {
			case <-ctx.Done():
			case <-time.After(time.Minute): // The demo that was to kill us is gone.
			}
			return context.Canceled
		}
		finished++
		fmt.Fprintf(job.Stdout, "%s: done\n", job.Task.Description)
		_, err := job.Submit(ctx, artifactType, strings.NewReader(fmt.Sprintf(`{"page":%q,"attempt":%d}`, job.Task.ID, job.Claim.Attempt)))
		return err
	})
	return r.Run(ctx)
}
