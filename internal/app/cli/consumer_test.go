package cli

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
)

// consumingProgram is a running log --consumer --follow.
type consumingProgram struct {
	*exec.Cmd
	out, warnings *bufio.Reader
}

func startConsuming(t *testing.T, where ...string) consumingProgram {
	t.Helper()
	c := exec.CommandContext(t.Context(), "journalctl", append([]string{"log", "--consumer", "c", "--follow", "--stream", "s", "--lease", "2s"}, where...)...)
	out, err := c.StdoutPipe()
	check(t, err)
	warnings, err := c.StderrPipe()
	check(t, err)
	check(t, c.Start())
	t.Cleanup(func() { _ = c.Wait() }) // It has been killed.
	return consumingProgram{c, bufio.NewReader(out), bufio.NewReader(warnings)}
}

func wantLine(t *testing.T, from *bufio.Reader, text string) {
	t.Helper()
	if line, err := from.ReadString('\n'); !strings.Contains(line, text) {
		t.Fatalf("the next line is %q (%v), and lacks %q", line, err, text)
	}
}

func TestAConsumerIsTakenOverThroughAServerAndSurvivesARestore(t *testing.T) {
	t.Parallel()
	s := serveJournal(t, engine.Options{})
	secret, err := exec.Command("journalctl", "token", "create", "--journal", s.dir, "--for", "billing", "--role", "reader").Output()
	check(t, err)
	s.run(t, "", "append s one")
	first := startConsuming(t, "--journal", s.dir)
	wantLine(t, first.out, `"type":"one"`)
	stored := exec.CommandContext(t.Context(), "journalctl", "log", "--journal", s.dir, "--follow", "--type", "consumer.advanced", "--limit", "2")
	check(t, stored.Run())

	check(t, first.Process.Kill())
	if rest, _ := io.ReadAll(first.out); len(rest) > 0 {
		t.Errorf("the first reader also printed %s", rest)
	}
	s.run(t, "", "append s two")
	if metrics := string(s.get(t, "/metrics")); !strings.Contains(metrics, "taskjournal_consumer_lag{name=\"c\"} 1\n") {
		t.Errorf("the metrics are\n%s", metrics)
	}
	second := startConsuming(t, "--journal", s.url, "--token="+strings.TrimSpace(string(secret)), "--limit", "1")
	wantLine(t, second.warnings, "takes over")
	wantLine(t, second.out, `"type":"two"`)
	_, _ = io.Copy(io.Discard, second.out)
	check(t, second.Wait())

	s.run(t, "", "append s three")
	backup, restored := t.TempDir(), t.TempDir()
	check(t, exec.Command("journalctl", "backup", "--journal", s.dir, backup).Run())
	check(t, exec.Command("journalctl", "restore", backup, restored).Run())
	wantLine(t, startConsuming(t, "--journal", restored).out, `"type":"three"`)
}

func TestAConsumerWhosePipeClosesGivesUpItsName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e, err := engine.Create(t.Context(), dir, engine.Options{})
	check(t, err)
	defer e.Close()
	gone, pipe, err := os.Pipe()
	check(t, err)
	defer pipe.Close()
	check(t, gone.Close())
	var stderr strings.Builder
	reader := exec.CommandContext(t.Context(), "journalctl", "log", "--journal", dir, "--consumer", "c", "--follow")
	reader.Stdout, reader.Stderr = pipe, &stderr
	ended := reader.Run()
	c, err := e.Consumer(t.Context(), "c")
	if err != nil || c.Reader != "" || c.Position != 0 || ended == nil || strings.Contains(stderr.String(), "error") {
		t.Errorf("it ends with %v and %q, and leaves %+v (%v)", ended, stderr.String(), c, err)
	}
}
