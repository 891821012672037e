package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/runner"
)

func (a *app) missionGate() *cobra.Command {
	var gate engine.GateMission
	var timeout engine.Duration
	var echo bool
	var c *cobra.Command
	c = a.missionWrite(spec{
		use: "gate ID [VERDICT] [CMD]...", short: "Decide on a mission's candidate, or run a check that does",
		long: `VERDICT is pass, which lets the mission land; review, which asks a reviewer; or fail.

After --, CMD is a check. It is started with no shell, and gets the mission as JSON on
standard input, and TASKJOURNAL, TASKJOURNAL_MISSION, TASKJOURNAL_TARGET,
TASKJOURNAL_CANDIDATE, TASKJOURNAL_TASK and TASKJOURNAL_RUN. artifact get --run
"$TASKJOURNAL_RUN" reads the candidate. If the check exits with 0, VERDICT holds, which
is pass by default. Otherwise the gate fails, and the exit status is 3. Its status and
its output are kept as evidence: see mission trace. Ctrl-C records nothing.

A failed gate fails the mission, unless that was opened with --on-gate-fail revise.`,
		examples: "mission gate m1 review -- make test\nmission gate m1 pass\nmission gate m1 fail --reason \"It breaks the build\"",
	}, func(ctx context.Context, f missionFlags, args []string) error {
		var program []string
		dash := c.ArgsLenAtDash()
		if dash > 0 {
			args, program = args[:dash-1], args[dash-1:]
		}
		gate.ID, gate.Reason, gate.Expect = f.id, f.reason, f.expect
		switch {
		case len(args) > 1 || len(args)+len(program) == 0 || dash > 0 && len(program) == 0:
			return usage("give pass, review or fail after the id, or -- and then a check to run")
		case program == nil && (timeout > 0 || echo):
			return usage("--timeout and --echo are for a check; give one after --")
		case len(args) == 1:
			gate.Verdict = args[0]
		}
		req := engine.Request{Command: gate, Key: f.key}
		return a.doOrRun(ctx, req, program, echo, func(command runner.Command) error {
			return a.runCheck(ctx, runner.Gate{Command: command, Timeout: time.Duration(timeout)}, req)
		})
	})
	c.Flags().Var(digestFlag{&gate.Candidate}, "candidate", "refuse unless this is the mission's candidate")
	c.Flags().Var(spanFlag{&timeout}, "timeout", "stop the check after this long, which fails the gate (default: never)")
	c.Flags().BoolVar(&echo, "echo", false, "also print the check's output on standard error, unmasked")
	return c
}

func (a *app) runCheck(ctx context.Context, g runner.Gate, req engine.Request) error {
	reply, err := a.runOnMission(ctx, func(ctx context.Context, e api.Journal) (engine.Reply, error) {
		g.Journal = e
		return g.Run(ctx, req)
	})
	if err != nil || reply.Mission.Step != projection.StepFail {
		return err
	}
	a.noteFailure(ctx, "check", &reply)
	return exitRefused
}

// doOrRun gives a mission's command as it is, or if a program was named, leaves it to run.
func (a *app) doOrRun(ctx context.Context, req engine.Request, program []string, echo bool, run func(runner.Command) error) error {
	if len(program) == 0 {
		return a.doMission(ctx, func(e api.Journal) (engine.Reply, error) { return e.Do(ctx, req) })
	}
	command, err := a.program(ctx, program, echo)
	if err != nil {
		return err
	}
	return run(command)
}

// runOnMission is doMission for a step that runs a program. Ctrl-C or a hangup ends run's context.
func (a *app) runOnMission(ctx context.Context, run func(context.Context, api.Journal) (engine.Reply, error)) (reply engine.Reply, err error) {
	running, stop := interruptible(ctx)
	defer stop()
	hangups := notifyOfHangup()
	go func() {
		select {
		case <-hangups:
			stop()
		case <-running.Done():
		}
	}()
	err = a.doMission(ctx, func(e api.Journal) (_ engine.Reply, err error) {
		runner.ReapOrphans() // From here on, this process starts only that program.
		reply, err = run(running, e)
		return reply, err
	})
	return reply, err
}

// noteFailure says how the program of a reply's step has ended, and where its output is.
func (a *app) noteFailure(ctx context.Context, noun string, reply *engine.Reply) {
	ending := "did not succeed"
	m, _ := a.engine.Mission(ctx, reply.Mission.ID) // Without its history there is only less to say.
	for _, ev := range m.History {
		switch {
		case ev.Seq != reply.Mission.LastSeq || ev.MissionMoved == nil:
		case ev.TimedOut:
			ending = "timed out"
		case ev.Evidence.Check.ExitStatus != nil:
			ending = fmt.Sprint("ended with exit status ", *ev.Evidence.Check.ExitStatus)
		}
	}
	a.note("the %s %s; for its output, run %s", noun, ending, a.commandLine("mission", "trace", reply.Mission.ID))
}
