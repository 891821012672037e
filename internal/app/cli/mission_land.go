package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/runner"
	"github.com/taskjournal/taskjournal/statemachine"
)

const refHelp = "a `name` for the receipt that says what was merged, such as a commit id; it is never erased"

func (a *app) missionLand() *cobra.Command {
	var land engine.LandMission
	var timeout engine.Duration
	var echo bool
	var c *cobra.Command
	c = a.missionWrite(spec{
		use: "land ID [CMD]...", short: "Land a mission, by a merge or on record alone, and get its one receipt",
		long: `It checks again all that mission intent did. A repeat gives the same receipt.

After --, CMD is the merge. It is run as mission gate runs a check, and meanwhile
nothing else lands on the target. If it exits with 0 the mission lands, and the last
line of its standard output is the receipt's ref. After any other status the mission
awaits its landing as before, and the exit status is 3.

If the merge is killed, interrupted or timed out, or this process dies, it may or may
not have happened. It is never run again by itself: look at the target, and use
mission settle.`,
		examples: `PROGRAM mission land m1 --intent "$(PROGRAM mission intent m1 --json | jq -r .digest)"
mission land m1 --intent DIGEST -- sh -c 'git merge -q m1 && git rev-parse HEAD'
mission land m1 --intent DIGEST --ref 4f2a9c1`,
	}, func(ctx context.Context, f missionFlags, program []string) error {
		land.ID, land.Reason, land.Expect = f.id, f.reason, f.expect
		req := engine.Request{Command: land, Key: f.key}
		switch dash := c.ArgsLenAtDash(); {
		case len(program) > 0 && dash != 1 || len(program) == 0 && dash == 1:
			return usage("give one mission's id, and for a merge, -- and then the command to run")
		case len(program) == 0 && (timeout > 0 || echo):
			return usage("--timeout and --echo are for a merge; give one after --")
		}
		return a.doOrRun(ctx, req, program, echo, func(command runner.Command) error {
			return a.runMerge(ctx, runner.Merge{Command: command, Timeout: time.Duration(timeout)}, req)
		})
	})
	c.Flags().Var(digestFlag{&land.Intent}, "intent", "what mission intent has printed (required)")
	c.Flags().StringVar(&land.Ref, "ref", "", refHelp)
	c.Flags().Var(spanFlag{&timeout}, "timeout", "stop the merge after this long, which leaves it to be settled (default: never)")
	c.Flags().BoolVar(&echo, "echo", false, "also print the merge's output on standard error, unmasked")
	return c
}

func (a *app) runMerge(ctx context.Context, g runner.Merge, req engine.Request) error {
	reply, err := a.runOnMission(ctx, func(ctx context.Context, e api.Journal) (engine.Reply, error) {
		g.Journal = warningJournal{e, a} // The reply to the merge's beginning is not printed.
		reply, err := g.Run(ctx, req)
		reply.Warnings = nil
		return reply, err
	})
	if err != nil || reply.Receipt != nil {
		return err
	}
	a.noteFailure(ctx, "merge", &reply)
	if reply.Mission.State == statemachine.Landing {
		a.note("it may or may not have happened; look at the target, and then run %s, or not-landed", a.commandLine("mission", "settle", reply.Mission.ID, "landed"))
	}
	return exitRefused
}

func (a *app) missionSettle() *cobra.Command {
	var settle engine.SettleMerge
	c := a.missionStep(spec{
		use: "settle ID OUTCOME", short: "Say whether a merge that was cut off has happened",
		long: `Look at the target first. OUTCOME is landed, which writes the receipt, or not-landed,
after which the mission awaits its landing as before. Either frees the target. A merge
that is still running is stopped within a few seconds, so wait for one that is.`,
		examples: "mission settle m1 landed --ref 4f2a9c1\nmission settle m1 not-landed",
	}, func(f missionFlags, args []string) (engine.Command, error) {
		settle.ID, settle.Outcome, settle.Reason, settle.Expect = f.id, args[0], f.reason, f.expect
		return settle, nil
	})
	c.Flags().StringVar(&settle.Ref, "ref", "", refHelp)
	return c
}
