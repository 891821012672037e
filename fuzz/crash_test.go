package fuzz

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/taskjournal/taskjournal/internal/vfs/simdisk"
)

var (
	schedules = flag.Uint64("schedules", 200, "how many random crash schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
)

func trace(t *testing.T, seed uint64) (ops []simdisk.Op) {
	t.Helper()
	if err := newScenario(seed, func(_ int, op simdisk.Op) simdisk.Fate { ops = append(ops, op); return simdisk.Succeed }).run(); err != nil {
		t.Fatal(err)
	}
	return ops
}

func matches(op simdisk.Op, kind, pattern string) bool {
	ok, _ := filepath.Match(pattern, filepath.Base(op.Path))
	return ok && op.Kind == kind
}

func TestAFaultAtEveryOperationLosesNothing(t *testing.T) {
	const seed = 3
	ops := trace(t, seed)
	if !slices.Equal(ops, trace(t, seed)) {
		t.Fatal("one seed gave two runs")
	}
	for _, want := range [][2]string{{"truncate", "*.jsonl"}, {"rename", "*.zst"}, {"rename", "*.manifest"}, {"sync", "merging.tmp"}, {"remove", "*.layer"}} {
		if !slices.ContainsFunc(ops, func(op simdisk.Op) bool { return matches(op, want[0], want[1]) }) {
			t.Fatalf("the scenario never reaches %v", want)
		}
	}
	for name, fate := range map[string]simdisk.Fate{"power loss": simdisk.PowerLoss, "kill": simdisk.Kill, "failure": simdisk.Fail} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for at, op := range ops {
				if testing.Short() && at%8 != 0 {
					continue
				}
				err := newScenario(seed, func(n int, _ simdisk.Op) simdisk.Fate {
					if n == at+1 {
						return fate
					}
					return simdisk.Succeed
				}).run()
				if err != nil {
					t.Fatalf("at operation %d, %v: %v", at+1, op, err)
				}
			}
		})
	}
}

// randomFaults come in bursts, so that recovery itself is often cut short.
func randomFaults(seed uint64) func(int, simdisk.Op) simdisk.Fate {
	random, last := rand.New(rand.NewPCG(seed, 3)), -100
	return func(n int, _ simdisk.Op) simdisk.Fate {
		odds := 50
		if n-last < 12 {
			odds = 10
		}
		if random.IntN(odds) > 0 {
			return simdisk.Succeed
		}
		last = n
		return []simdisk.Fate{simdisk.PowerLoss, simdisk.Kill, simdisk.Fail}[random.IntN(3)]
	}
}

func TestRandomSchedulesLoseNothing(t *testing.T) {
	const shards = 4
	for shard := range uint64(shards) {
		t.Run(fmt.Sprint(shard), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + shard; seed < *firstSeed+*schedules; seed += shards {
				if err := newScenario(seed, randomFaults(seed)).run(); err != nil {
					t.Fatalf("-seed %d -schedules 1: %v", seed, err)
				}
			}
		})
	}
}

// The simulation can fail: with any one of these steps left out, it does.
func TestEachSkippedStepIsCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the same code as the other tests")
	}
	for _, step := range [][2]string{
		{"sync", "*.jsonl"}, {"sync", "head"}, {"sync", "meta.json.tmp"}, {"sync", ".sealing"},
		{"sync", "taking.tmp"}, {"sync", "merging.tmp"}, {"sync", "manifest.tmp"},
		{"syncdir", "data"}, {"syncdir", "journal"}, {"syncdir", "log"}, {"syncdir", "snapshots"},
		{"write", "lock"}, {"truncate", "*.jsonl"},
	} {
		t.Run(step[0]+" "+step[1], func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(2000) {
				faults := randomFaults(seed)
				err := newScenario(seed, func(n int, op simdisk.Op) simdisk.Fate {
					if matches(op, step[0], step[1]) {
						return simdisk.Skip
					}
					return faults(n, op)
				}).run()
				if err != nil {
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Error("no schedule noticed")
		})
	}
}
