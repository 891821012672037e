package cli

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
)

func (a *app) verifyCommand() *cobra.Command {
	return a.command(spec{
		use: "verify", short: "Check every byte, the hash chain, the rules, the snapshots and the artifacts",
		long: `It starts from the first record, writes nothing, and exits 5 if it finds a problem.
A chain cannot show that a log was rewritten whole: for that, compare the head
hash with one that you kept elsewhere.`,
		examples: "verify\nverify --journal /mnt/copy --json",
		run: func(ctx context.Context, _ []string) error {
			dir, err := a.locate(ctx)
			if err != nil {
				return err
			}
			expectLargeState()
			report, err := engine.Verify(ctx, dir, a.options(), a.progress("verifying"))
			if a.endProgress(); err != nil {
				return a.explain(dir, err)
			}
			if a.json {
				err = writeJSON(a.out, report)
			} else {
				a.printReport(report)
			}
			if err != nil || report.OK {
				return err
			}
			return &engine.Error{Code: report.Problems[0].Code, Message: report.Problems[0].Message}
		},
	})
}

// expectLargeState suits a full replay, whose heap is nearly all live state. Go
// would otherwise let the process grow to twice that.
func expectLargeState() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
}

func (a *app) printReport(r engine.Report) {
	if r.OK {
		a.printf("%s: %s checked for form, chain and rules; %s equal to a replay", a.paint(green, "ok"), plural(r.Records, "record"), plural(r.Snapshots, "snapshot"))
		if r.Blobs > 0 {
			a.printf("; %s and %s match", plural(r.Blobs, "blob"), plural(r.HMACs, "HMAC"))
		}
		a.printf("\nhead: seq %d, hash %s\n", r.Head.Seq, r.Head.Hash)
	} else {
		a.printf("%s: %s; %s passed\n", a.paint(red, "FAILED"), plural(len(r.Problems), "problem"), plural(r.Records, "record"))
	}
	for _, p := range r.Problems {
		a.printf("%s: %s\n", a.paint(red, "problem"), safe(p.Message))
	}
	a.printNotes(r.Notes)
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
			dir, err := a.locate(ctx)
			if err != nil {
				return err
			}
			r, err := engine.Replay(ctx, dir, a.options(), how)
			if err != nil {
				return a.explain(dir, err)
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
