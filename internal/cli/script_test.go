package cli

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this test binary on the PATH as journalctl and jctl.
func TestMain(m *testing.M) {
	// The race detector otherwise keeps each process alive for a second.
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	testscript.Main(m, map[string]func(){"journalctl": Main, "jctl": Main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("TASKJOURNAL_ACTOR", "ops")
			env.Setenv("XDG_DATA_HOME", env.WorkDir+"/data")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "blank": blank, "capture": capture, "serve": serve, "same": same},
	})
}

// serve starts a server on the script's journal, and sets a variable to its URL. At the
// script's end it must stop cleanly.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	cmd := exec.Command("journalctl", "serve", "--listen", ":0", "--actor", "ops", "--journal", ts.MkAbs(".journal"))
	out, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Defer(func() { ts.Check(errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait())) })
	line, err := bufio.NewReader(out).ReadString('\n')
	ts.Check(err)
	ts.Setenv(args[0], regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(line))
}

// same requires that a command prints the same for $TASKJOURNAL and for $LOCAL.
func same(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("journalctl", append(args, "--journal", ts.Getenv("LOCAL"))...))
	want := ts.ReadFile("stdout")
	if ts.Check(ts.Exec("journalctl", args...)); want == "" || ts.ReadFile("stdout") != want {
		ts.Fatalf("the outputs differ, or are empty")
	}
}

// capture sets a variable to a pattern's first group in the last output: capture ID '"id":"(.*?)"'.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// blank replaces one line of a file with 512 NULs: blank FILE 5.
func blank(ts *testscript.TestScript, _ bool, args []string) {
	lines := strings.SplitAfter(ts.ReadFile(args[0]), "\n")
	n, err := strconv.Atoi(args[1])
	ts.Check(err)
	lines[n-1] = string(make([]byte, 512))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Join(lines, "")), 0o600))
}

// exits runs journalctl and requires an exit status: exits 3 task move t1 working.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if err := ts.Exec("journalctl", args[1:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
