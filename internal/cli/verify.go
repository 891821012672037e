package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
)

func (a *app) verifyCommand() *cobra.Command {
	var flags trustFlags
	c := a.command(spec{
		use: "verify [BUNDLE]", short: "Check every byte, the hash chain, the rules, the snapshots and the artifacts",
		long: `It starts from the first record, writes nothing, says what it checked and what it
could not, and exits 5 if it finds a problem. A chain cannot show that a log was cut
short or rewritten whole: that takes --checkpoint. With BUNDLE it checks that file,
and needs no journal.`,
		examples: "verify\nverify --journal /mnt/copy --checkpoint monday.checkpoint --public-key audit.key.pub\nverify m1.zip --public-key audit.key.pub",
		run: func(ctx context.Context, args []string) error {
			trust, err := a.readTrust(flags)
			if err != nil {
				return err
			}
			verdict, err := a.verify(ctx, args, trust)
			if err != nil {
				return err
			}
			return a.printVerdict(verdict)
		},
	})
	flags.add(c)
	return c
}

func (a *app) verify(ctx context.Context, args []string, trust audit.Trust) (verdict audit.Verdict, err error) {
	if len(args) > 0 {
		if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
			return verdict, usage("%q is a directory, and a bundle is a file; a journal is named with --journal", args[0])
		} else if len(trust.Checkpoints) > 0 {
			return verdict, usage("a bundle brings its own checkpoint; give --public-key to say whose signature to trust")
		}
		err = a.withBundle(args[0], func(b *audit.Bundle) (err error) {
			verdict, err = b.Verify(ctx, trust.PublicKey)
			return err
		})
		return verdict, err
	}
	defer a.endProgress()
	if a.serverURL() != "" {
		c, err := a.connect(ctx)
		if err != nil {
			return verdict, err
		}
		return c.Verify(ctx, trust, a.progress("verifying"))
	}
	dir, err := a.locate(ctx)
	if err != nil {
		return verdict, err
	}
	expectLargeState()
	verdict, err = audit.Verify(ctx, dir, a.options(), trust, a.progress("verifying"))
	return verdict, a.explain(dir, err)
}

func firstProblem(r engine.Report) error {
	if r.OK {
		return nil
	}
	return &engine.Error{Code: r.Problems[0].Code, Message: r.Problems[0].Message}
}

// expectLargeState suits a full replay, whose heap is nearly all live state. Go
// would otherwise let the process grow to twice that.
func expectLargeState() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}

// printVerdict returns the first problem.
func (a *app) printVerdict(v audit.Verdict) error {
	if a.json {
		return cmp.Or(writeJSON(a.out, v), firstProblem(v.Report))
	}
	if v.OK {
		a.printf("%s: %s, through seq %d with hash %s\n", a.paint(green, "ok"), plural(v.Records, "record"), v.Head.Seq, v.Head.Hash)
	} else {
		a.printf("%s: %s; %s passed\n", a.paint(red, "FAILED"), plural(len(v.Problems), "problem"), plural(v.Records, "record"))
	}
	for _, p := range v.Problems {
		a.printf("%s: %s\n", a.paint(red, "problem"), safe(p.Message))
	}
	for _, text := range v.Checked {
		a.printf("checked: %s\n", safe(text))
	}
	for _, text := range v.Unchecked {
		a.printf("%s: %s\n", a.paint(yellow, "not checked"), safe(text))
	}
	a.printNotes(v.Notes)
	return firstProblem(v.Report)
}

func (a *app) printNotes(notes []string) {
	for _, note := range notes {
		a.printf("%s: %s\n", a.paint(yellow, "note"), safe(note))
	}
}

func (a *app) replayCommand() *cobra.Command {
	var how engine.ReplayOptions
	var stats bool
	c := a.command(spec{
		use: "replay", short: "Recover the state, and print its digest",
		long:     "The digest is the same with and without a snapshot. Nothing is written.",
		examples: "replay\nreplay --no-snapshot --stats\nreplay --at 1200 --json",
		run: func(ctx context.Context, _ []string) error {
			r, err := a.replay(ctx, how)
			if err != nil {
				return err
			}
			if !a.json {
				a.printReplayed(r, stats)
				return nil
			}
			if !stats {
				r.Stats = engine.ReplayStats{}
			}
			return writeJSON(a.out, r)
		},
	})
	c.Flags().BoolVar(&how.NoSnapshot, "no-snapshot", false, "start from the first record")
	c.Flags().BoolVar(&stats, "stats", false, "show what was read, and the time of each phase")
	atFlag(c, &how.At)
	return c
}

func (a *app) replay(ctx context.Context, how engine.ReplayOptions) (r engine.Replayed, err error) {
	if a.serverURL() != "" {
		c, err := a.connect(ctx)
		if err != nil {
			return r, err
		}
		return c.Replay(ctx, how)
	}
	dir, err := a.locate(ctx)
	if err == nil {
		r, err = engine.Replay(ctx, dir, a.options(), how)
	}
	return r, a.explain(dir, err)
}

func (a *app) printReplayed(r engine.Replayed, stats bool) {
	snapshot := fmt.Sprintf("seq %d", r.SnapshotSeq)
	if r.SnapshotSeq == 0 {
		snapshot = "not used: " + r.Stats.NoSnapshot
	}
	facts := [][2]string{
		{"seq", fmt.Sprint(r.Seq)}, {"state digest", r.StateDigest.String()}, {"snapshot", snapshot}, {"replayed", plural(r.Replayed, "record")},
	}
	if s := r.Stats; stats {
		for _, why := range s.PassedOver {
			facts = append(facts, [2]string{"passed over", why})
		}
		took := func(n engine.Nanos) string { return time.Duration(n).Round(time.Microsecond).String() }
		facts = append(facts, [][2]string{
			{"read", formatBytes(s.DiskBytes) + " from files; " + formatBytes(s.Bytes) + " of records"},
			{"open log", took(s.OpenLog)},
			{"open snapshot", took(s.OpenSnapshot)},
			{"fold", took(s.Fold)},
			{"recovery", took(s.OpenLog + s.OpenSnapshot + s.Fold)},
			{"digest", took(s.Digest) + ", which a normal start skips"},
		}...)
	}
	a.printFacts(facts)
}
