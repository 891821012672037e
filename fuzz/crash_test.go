package fuzz

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/base/vfs"
	"github.com/taskjournal/taskjournal/internal/testkit/simdisk"
)

var (
	schedules = flag.Uint64("schedules", 200, "how many random crash schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
)

var fates = []simdisk.Fate{simdisk.PowerLoss, simdisk.Kill, simdisk.Fail}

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

func TestASeedReproducesARun(t *testing.T) {
	for seed := range uint64(12) {
		if !slices.Equal(trace(t, seed), trace(t, seed)) {
			t.Errorf("seed %d gave two runs", seed)
		}
	}
}

func TestAFaultAtEveryOperationLosesNothing(t *testing.T) {
	const seed = 3
	ops := trace(t, seed)
	for _, want := range [][2]string{{"truncate", "*.jsonl"}, {"rename", "*.zst"}, {"rename", "*.manifest"}, {"sync", "merging.tmp"}, {"remove", "*.layer"}} {
		if !slices.ContainsFunc(ops, func(op simdisk.Op) bool { return matches(op, want[0], want[1]) }) {
			t.Fatalf("the scenario never reaches %v", want)
		}
	}
	for name, fate := range map[string]simdisk.Fate{"power loss": simdisk.PowerLoss, "kill": simdisk.Kill, "failure": simdisk.Fail} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for at, op := range ops {
				if !sampled(at+int(fate), len(fates)) {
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
		return fates[random.IntN(len(fates))]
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

// Random schedules reach this only once in some hundred thousand.
func TestAMetaFileThatCannotBeReadIsNotTakenForLost(t *testing.T) {
	s := newScenario(0, func(int, simdisk.Op) simdisk.Fate { return simdisk.Succeed })
	check(t, s.fill(2))
	opts := s.options(s.disk.Start())
	opts.Rig.FS = &fickleMeta{FS: opts.Rig.FS, errs: []error{fs.ErrNotExist, syscall.EIO}}
	if _, err := engine.Open(t.Context(), dir, opts); !errors.Is(err, syscall.EIO) {
		t.Error(err)
	}
}

// fickleMeta fails the first opens of meta.json.
type fickleMeta struct {
	vfs.FS
	errs []error
}

func (f *fickleMeta) Open(name string, mode vfs.Mode) (_ vfs.File, err error) {
	if filepath.Base(name) != "meta.json" || len(f.errs) == 0 {
		return f.FS.Open(name, mode)
	}
	err, f.errs = f.errs[0], f.errs[1:]
	return nil, err
}

// Random schedules reach this only once in some ten thousand.
func TestNoSnapshotRestsOnRecordsWhoseSyncFailed(t *testing.T) {
	failing := false
	s := newScenario(0, func(_ int, op simdisk.Op) simdisk.Fate {
		if failing && matches(op, "sync", "*.jsonl") {
			return simdisk.Fail
		}
		return simdisk.Succeed
	})
	check(t, s.fill(2))
	if failing = true; !errors.Is(s.append(dir), engine.OutcomeUnknown) {
		t.Fatal("the sync did not fail")
	}
	failing = false
	reader, err := s.open(s.disk.Start())
	check(t, err)
	check(t, reader.Snapshot(t.Context(), false))
	s.disk.PowerLoss()
	check(t, verify(s, dir))
}
