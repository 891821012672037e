//go:build unix

package cli

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

// openApply is an apply that a test talks to.
type openApply struct {
	*testing.T
	cmd      *exec.Cmd
	requests io.WriteCloser
	pipe     io.ReadCloser
	answers  *bufio.Reader
}

func startApply(t *testing.T, cmd *exec.Cmd) *openApply {
	t.Helper()
	requests, err := cmd.StdinPipe()
	check(t, err)
	pipe, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &openApply{t, cmd, requests, pipe, bufio.NewReader(pipe)}
}

func (a *openApply) send(line string) {
	a.Helper()
	_, err := fmt.Fprintln(a.requests, line)
	check(a.T, err)
}

// next requires that the next answer matches a pattern, and returns the pattern's last group.
func (a *openApply) next(pattern string) string {
	a.Helper()
	line, err := a.answers.ReadString('\n')
	check(a.T, err)
	match := regexp.MustCompile(pattern).FindStringSubmatch(line)
	if match == nil {
		a.Fatalf("got %s, want %s", line, pattern)
	}
	return match[len(match)-1]
}

func TestAWaitingClaimHoldsUpNoRenewal(t *testing.T) {
	t.Parallel()
	for _, served := range []bool{false, true} {
		s := serveJournal(t, engine.Options{})
		cmd := journalctl(s.dir, "apply")
		if served {
			cmd = exec.Command("journalctl", "apply", "--journal", s.url, "--token="+s.token)
		}
		a := startApply(t, cmd)
		a.send(`{"action":"task.create","id":"first","to":"bot","description":"d"}`)
		a.send(`{"action":"inbox.claim","agent":"bot"}`)
		a.next(`"created"`)
		claim := a.next(`"claim":\{"id":"(.*?)"`)
		a.send(`{"action":"inbox.claim","agent":"bot","wait":"5m","request_id":"c"}`)
		a.send(`{"action":"task.state","id":"first","wait":"5m","request_id":"w"}`)
		a.send(`{"action":"inbox.renew","claim":"` + claim + `","request_id":"r"}`)
		a.next(`^\{"request_id":"r".*"canceled":false`)
		check(t, a.requests.Close()) // The waits go on.
		s.run(t, t.TempDir(), "task create --id second --to bot More")
		a.next(`^\{"request_id":"c".*"spawn":true.*"description":"More"`)
		s.run(t, t.TempDir(), "task cancel first")
		a.next(`^\{"request_id":"w","id":"first","state":"canceled"`)
		check(t, a.cmd.Wait())
	}
}

func TestATaskIsReleasedIfItsWaitingClaimerHasGone(t *testing.T) {
	t.Parallel()
	e, dir := newJournal(t, engine.CreateTask{To: "other", Description: "d"})
	a := startApply(t, journalctl(dir, "apply"))
	a.send(`{"action":"inbox.claim","agent":"bot","wait":"5m","request_id":"c"}`)
	check(t, a.requests.Close())
	check(t, a.pipe.Close())
	_, err := e.Do(t.Context(), engine.Request{Command: engine.CreateTask{ID: "t", To: "bot", Description: "d"}})
	check(t, err)
	if a.cmd.Wait() == nil {
		t.Error("apply has succeeded, though its answer was not read")
	}
	if attempts := getTask(t, e, "t").Attempts; len(attempts) != 1 || attempts[0].State != projection.AttemptReleased {
		t.Errorf("the attempts are %+v", attempts)
	}
}
