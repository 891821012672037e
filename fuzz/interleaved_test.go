package fuzz

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/internal/testkit/sched"
	"github.com/taskjournal/taskjournal/internal/testkit/simdisk"
)

// defaultCalls is enough for a schedule to seal, snapshot and merge several times. Shorter ones try
// more orders of the first steps in the same time.
const defaultCalls = 48

var (
	interleavings    = flag.Uint64("interleavings", 60, "how many interleaved schedules to run")
	interleavedCalls = flag.Int("calls", defaultCalls, "how many calls the writers of one interleaved schedule make in all")
	underLoad        = flag.Bool("load", false, "keep the processors and the collector busy while traces are taken")
)

// TestInterleavedGoroutines builds the engine for the seeded scheduler, and runs
// the tests below, whose names begin with TestRewritten, in that program.
func TestInterleavedGoroutines(t *testing.T) {
	t.Parallel()
	all := engineSources(t)
	program := buildRewritten(t, all)

	t.Run("a seed reproduces a run", func(t *testing.T) {
		other := program
		if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			other = buildRewritten(t, all, "-race")
		}
		calm, err := runBuilt(t, program, "TestRewrittenTraces", "-test.cpu=1")
		check(t, err, calm)
		loaded, err := runBuilt(t, other, "TestRewrittenTraces", "-test.cpu=4", "-load")
		check(t, err, loaded)
		traces := regexp.MustCompile(`seed \d+ has the trace .*`)
		if want := traces.FindAllString(calm, -1); len(want) == 0 || !slices.Equal(want, traces.FindAllString(loaded, -1)) {
			t.Errorf("one processor gave\n%s\nand four busy ones\n%s", calm, loaded)
		}
	})

	// A process runs one schedule at a time, so each shard has its own.
	const shards = 2
	for shard := range uint64(shards) {
		from, to := *interleavings*shard/shards, *interleavings*(shard+1)/shards
		t.Run(fmt.Sprint("nothing is lost ", shard), func(t *testing.T) {
			t.Parallel()
			output, err := runBuilt(t, program, "TestRewrittenSchedules", fmt.Sprint("-seed=", *firstSeed+from), fmt.Sprint("-interleavings=", to-from), fmt.Sprint("-calls=", *interleavedCalls))
			check(t, err, output)
			t.Log(output)
		})
	}
}

// interleavedFaults gives each quarter of the seeds its own kind of disk. An
// engine must live a while to get busy, so most have fewer faults than randomFaults.
func interleavedFaults(seed uint64) func(int, simdisk.Op) simdisk.Fate {
	faults, random := randomFaults(seed), rand.New(rand.NewPCG(seed, 7))
	return func(n int, op simdisk.Op) simdisk.Fate {
		switch kind := seed % 4; {
		case kind == 1 && random.IntN(4) == 0, kind == 2:
			return faults(n, op)
		case kind == 3 && (matches(op, "write", "*.jsonl") || matches(op, "sync", "*.jsonl")) && random.IntN(8) == 0:
			return simdisk.Fail // It meets a whole group, and those who wait behind it.
		}
		return simdisk.Succeed
	}
}

// scheduleFailed begins the report of a schedule that went wrong.
const scheduleFailed = "go test ./fuzz -run Interleaved -interleavings 1 -seed "

func TestRewrittenSchedules(t *testing.T) {
	onlyRewritten(t)
	reached := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*interleavings; seed++ {
		s := newInterleaving(seed, counted(interleavedFaults(seed), reached))
		if err := s.run(seed); err != nil {
			t.Fatalf("%s%d -calls %d: %v", scheduleFailed, seed, *interleavedCalls, err)
		}
		s.steering.addReached(reached)
	}
	cases := slices.Concat(steeringCases, diskCases)
	if *interleavings >= 300 { // Only one schedule in five is steered, so fewer may well miss it.
		cases = append(cases, rareSteeringCase)
	}
	requireReached(t, reached, cases, *interleavings >= 30 && *interleavedCalls >= defaultCalls)
}

// diskCases are what counted counts.
var diskCases = []string{"a power loss before the end", "a kill", "a failed operation", "a seal", "a snapshot"}

// counted adds the faults of a run, and the background work that it does, to reached.
func counted(faults func(int, simdisk.Op) simdisk.Fate, reached map[string]int) func(int, simdisk.Op) simdisk.Fate {
	return func(n int, op simdisk.Op) simdisk.Fate {
		fate := faults(n, op)
		for i, happens := range [...]bool{
			fate == simdisk.PowerLoss, fate == simdisk.Kill, fate == simdisk.Fail,
			op.Kind == "rename" && strings.Contains(op.Path, ".zst"), op.Kind == "rename" && strings.Contains(op.Path, ".manifest"),
		} {
			if happens {
				reached[diskCases[i]]++
			}
		}
		return fate
	}
}

// interleavedTrace lists a run's operations on the disk, each with its goroutine
// and its time. The time counts every lock and read that came before.
func interleavedTrace(t *testing.T, seed uint64) string {
	t.Helper()
	var trace strings.Builder
	faults := interleavedFaults(seed)
	err := newInterleaving(seed, func(n int, op simdisk.Op) simdisk.Fate {
		fmt.Fprintln(&trace, sched.Now().UnixNano(), sched.ID(), op.Kind, op.Path)
		return faults(n, op)
	}).run(seed)
	if err != nil {
		t.Fatalf("%s%d: %v", scheduleFailed, seed, err)
	}
	return trace.String()
}

// TestRewrittenTraces prints a digest of some seeds' traces. Under load it takes
// them in the opposite order, so a run that depends on an earlier one shows too.
func TestRewrittenTraces(t *testing.T) {
	onlyRewritten(t)
	seeds := []uint64{1, 2, 3, 4, 5, 6, 9}
	order := slices.Clone(seeds)
	if *underLoad {
		slices.Reverse(order)
		for range 2 {
			go func() {
				for t.Context().Err() == nil {
					runtime.GC()
				}
			}()
		}
	}
	traces := map[uint64]string{}
	for _, seed := range order {
		traces[seed] = interleavedTrace(t, seed)
	}
	for _, seed := range seeds {
		t.Logf("seed %d has the trace %x, of %d operations", seed, sha256.Sum256([]byte(traces[seed])), strings.Count(traces[seed], "\n"))
	}
}
