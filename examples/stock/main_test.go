package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
)

const asProgram = "STOCK_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

// together runs the program once for each line of arguments, all at once, and counts the runs that succeed.
func together(t *testing.T, dir string, lines ...string) (succeeded int) {
	t.Helper()
	var started []*exec.Cmd
	for _, line := range lines {
		cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{dir}, strings.Fields(line)...)...)
		cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		started = append(started, cmd)
	}
	for _, cmd := range started {
		if cmd.Wait() == nil {
			succeeded++
		}
	}
	return succeeded
}

func TestProcessesNeverOversellAndTheBuyerGetsOneTask(t *testing.T) {
	dir := t.TempDir()
	e, err := engine.Create(t.Context(), dir, engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	var orders []string
	for i := range 8 {
		orders = append(orders, fmt.Sprint("order bolt 2 order-", i))
	}
	counts := []int{together(t, dir, "receive bolt 11"), together(t, dir, orders...), together(t, dir, orders...), together(t, dir, "reorder", "reorder", "reorder")}
	var list strings.Builder
	listErr := run(t.Context(), &list, []string{dir, "list"})
	for _, agent := range []string{"packer", "buyer"} {
		page, err := e.Tasks(t.Context(), engine.TaskListQuery{Agent: agent})
		counts, listErr = append(counts, len(page.Tasks)), errors.Join(listErr, err)
	}
	if fmt.Sprint(counts) != "[1 5 5 3 5 1]" || list.String() != "bolt 1\n" || listErr != nil {
		t.Errorf("the counts are %v, and the stock is %q (%v)", counts, list.String(), listErr)
	}
	if err := run(t.Context(), io.Discard, []string{dir, "order", "bolt", "2", "late"}); !errors.Is(err, errSoldOut) {
		t.Errorf("got %v", err)
	}
}
