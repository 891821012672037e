// Command bench measures Task Journal's commits and recovery beside SQLite,
// Pebble and bbolt, in one run on one machine. docs/performance.md gives the
// method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// scale sets how much work a run does.
type scale struct {
	name     string
	rounds   int           // samples of each figure
	slice    time.Duration // of one commit sample
	launches int           // processes whose median is one sample of an open
	preload  int           // events in a store before its commits are timed
	sizes    []int         // of the histories, in records; a tenth as many tasks
	tails    []int
	inbox    int // tasks in a large inbox
}

// The last size is ours alone, and the one before it is where peers are compared.
var (
	long  = scale{"long", 5, time.Second, 9, 45_000, full.sizes, full.tails, 1_000_000}
	full  = scale{"full", 3, time.Second, 9, 45_000, []int{10_000, 100_000, 1_000_000, 10_000_000}, []int{47, 1024, 8192, 65536}, 100_000}
	quick = scale{"quick", 3, 100 * time.Millisecond, 3, 4_000, []int{10_000, 30_000, 100_000}, []int{47, 1024, 8192}, 20_000}
	tiny  = scale{"tiny", 1, 20 * time.Millisecond, 1, 200, []int{300, 1000, 2000}, []int{100}, 1000}
)

func (s scale) main() int    { return s.sizes[len(s.sizes)-2] }
func (s scale) tenth() int   { return s.sizes[len(s.sizes)-3] }
func (s scale) largest() int { return s.sizes[len(s.sizes)-1] }

// bench is one run.
type bench struct {
	scale
	dir      string
	only     []string
	progress io.Writer
	began    time.Time
	saying   sync.Mutex

	machine     machine
	rows        []row
	tailFigures []figure
	recovery    chart
	commits     chart
}

var rowNames = []string{
	"commit-1", "commit-16", "commit-256", "commit-8-processes", "decide-16", "open-clean", "open-killed", "open-flat", "open-projection", "open-dependents", "replay", "size", "memory", "long-history",
	"claim-flat", "claim-held-back", "claim-8-processes", "claim-32-processes", "claim-wake", "runner", "run-programs", "timeline-flat", "query-flat", "checkpoint", "import", "http", "start-process", "postgres",
}

// extraRows take long to set up, and are of unusual histories. The default run leaves them out, so
// that it takes under ten minutes.
var extraRows = []string{"open-dependents", "long-history", "claim-held-back"}

// isDefault reports whether no flag has chosen the scale or the rows.
func (b *bench) isDefault() bool { return b.name == full.name && len(b.only) == 0 }

// wants reports whether any of some rows is to be measured.
func (b *bench) wants(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		if b.isDefault() {
			return !slices.Contains(extraRows, name)
		}
		return len(b.only) == 0 || slices.Contains(b.only, name)
	})
}

func (b *bench) say(format string, args ...any) {
	b.saying.Lock()
	defer b.saying.Unlock()
	fmt.Fprintf(b.progress, "[%3.0fs] %s\n", time.Since(b.began).Seconds(), fmt.Sprintf(format, args...))
}

func main() {
	runIfChild()
	if err := run(os.Args[1:], os.Stdout, os.Stderr); errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	isQuick := flags.Bool("quick", false, "take about two minutes, with smaller histories and shorter samples")
	isLong := flags.Bool("long", false, "take five rounds for three, inboxes of a million tasks, and the rows that the default run leaves out")
	isTiny := flags.Bool("tiny", false, "only show that everything runs; the figures mean nothing")
	asJSON := flags.Bool("json", false, "print one JSON object a row, with the raw samples")
	only := flags.String("only", "", "measure only these `rows`, of "+strings.Join(rowNames, ","))
	parent := flags.String("dir", os.TempDir(), "a `directory` on the disk to measure; a full run needs 3 GB")
	out := flags.String("out", "", "the `directory` for the charts (default results/SCALE)")
	if err := flags.Parse(args); err != nil {
		return err
	}
	b := &bench{scale: full, progress: stderr, began: time.Now(), only: strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })}
	for _, name := range append(flags.Args(), b.only...) {
		if !slices.Contains(rowNames, name) || flags.NArg() > 0 {
			return fmt.Errorf("%q is not understood; give --only with some of %s", name, strings.Join(rowNames, ","))
		}
	}
	switch {
	case *isTiny:
		b.scale = tiny
	case *isQuick:
		b.scale = quick
	case *isLong:
		b.scale = long
	}
	if *out == "" {
		*out = filepath.Join("results", b.name)
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	// What was measured before an error is still reported.
	err := b.measure(*parent)
	slices.SortFunc(b.rows, func(x, y row) int { return slices.Index(rowNames, x.Name) - slices.Index(rowNames, y.Name) })
	if len(b.rows) == 0 {
		return err
	} else if *asJSON {
		return errors.Join(err, b.printJSON(stdout), b.draw(*out))
	}
	return errors.Join(err, b.printTable(stdout), b.draw(*out))
}

func (b *bench) program() string { return filepath.Join(b.dir, "journalctl") }

// buildProgram builds the command line from the module above this one.
func (b *bench) buildProgram() error {
	if !b.wants("memory", "long-history", "query-flat", "import", "http", "run-programs") {
		return nil
	}
	build := exec.Command("go", "build", "-o", b.program(), "./cmd/journalctl")
	build.Dir = ".."
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("journalctl could not be built; run this from the bench directory: %w: %s", err, out)
	}
	return nil
}

func (b *bench) measure(parent string) (err error) {
	b.dir, err = os.MkdirTemp(parent, "taskjournal-bench-")
	if err != nil {
		return err
	}
	b.dir, err = filepath.Abs(b.dir)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupts)
	go func() {
		<-interrupts
		// Writers lose their paths first. Children die with this process.
		_ = os.Rename(b.dir, b.dir+"-gone")
		_ = os.RemoveAll(b.dir + "-gone")
		os.Exit(1)
	}()
	b.machine = describeMachine(b.dir, b.scale)
	b.say("%s", b.machine)
	for _, step := range []func() error{b.buildProgram, b.measureCommits, b.measureProcesses, b.measureDecisions, b.measureProjectionOpens, b.measureInbox, b.measureDependents, b.measureLongHistory, b.measureQueries, b.measureImports, b.measureServer, b.measureStart, b.measurePostgres, b.measureHistories} {
		if err := step(); err != nil {
			return err
		}
	}
	b.say("done")
	return nil
}

// scratch returns a new, empty directory.
func (b *bench) scratch(name string) (string, error) { return os.MkdirTemp(b.dir, name+"-") }
