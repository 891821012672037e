package fuzz

import (
	"flag"
	"os"
	"runtime/debug"
	"testing"
)

// children are the programs that tests run as real processes, by starting this
// test binary again.
var children = map[string]func(){}

const childVariable = "TASKJOURNAL_FUZZ_CHILD"

func TestMain(m *testing.M) {
	if child := children[os.Getenv(childVariable)]; child != nil {
		child()
		return
	}
	// Defaults, which the command line may replace.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	// The race detector otherwise keeps each child alive for a second.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	// A simulation has a tiny heap and much garbage, so collecting would take a third of the time.
	debug.SetGCPercent(800)
	m.Run()
}

var thorough = flag.Bool("thorough", false, "try every case of a sweep, and not a sample")

// sampled picks one case in so many, fewer with -short, and all with -thorough.
func sampled(n, every int) bool {
	if testing.Short() {
		every = 8*every + 1
	}
	return *thorough || n%every == 0
}

func check(t *testing.T, err error, context ...any) {
	t.Helper()
	if err != nil {
		t.Fatal(context, err)
	}
}
