//go:build unix

package cli

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

func newJournal(t *testing.T, commands ...engine.Command) (*engine.Engine, string) {
	t.Helper()
	dir := t.TempDir()
	e, err := engine.Create(t.Context(), dir, engine.Options{})
	check(t, err)
	t.Cleanup(func() { _ = e.Close() })
	_, err = e.Do(t.Context(), engine.Request{Command: engine.Batch{Commands: commands}})
	check(t, err)
	return e, dir
}

func getTask(t *testing.T, e *engine.Engine, id string) engine.Task {
	t.Helper()
	task, err := e.Task(t.Context(), engine.TaskQuery{ID: id})
	check(t, err)
	return task
}

// running is a run whose program has started a child that ignores SIGTERM.
type running struct {
	*exec.Cmd
	stderr *bufio.Reader
	// alive ends when the program and its child have both gone.
	alive io.Reader
	// proceed lets the program exit with status 0.
	proceed func()
}

func startRun(t *testing.T, dir string, flags ...string) running {
	t.Helper()
	alive, gate := filepath.Join(t.TempDir(), "alive"), filepath.Join(t.TempDir(), "gate")
	check(t, syscall.Mkfifo(alive, 0o600))
	check(t, syscall.Mkfifo(gate, 0o600))
	const script = `exec 3>"$0"; (trap '' TERM; echo >&3; exec sleep 1000) & echo working; read -r _ <"$1"`
	r := running{Cmd: journalctl(dir, append(append([]string{"run", "--agent", "b", "--grace", "100ms"}, flags...), "--", "sh", "-c", script, alive, gate)...)}
	stderr, _ := r.StderrPipe()
	check(t, r.Start())
	t.Cleanup(func() { _ = r.Process.Kill(); _ = r.Wait() })
	f, err := os.Open(alive)
	check(t, err)
	t.Cleanup(func() { _ = f.Close() })
	_, err = f.Read(make([]byte, 1))
	check(t, err)
	r.stderr, r.alive, r.proceed = bufio.NewReader(stderr), f, func() { check(t, os.WriteFile(gate, []byte("\n"), 0o600)) }
	return r
}

func (r running) awaitGroupGone(t *testing.T) {
	t.Helper()
	_, err := io.ReadAll(r.alive)
	check(t, err)
}

func TestRunEndsTheWholeGroup(t *testing.T) {
	task := engine.CreateTask{ID: "t", To: "b", Description: "d"}
	for name, c := range map[string]struct {
		flags []string
		act   func(*testing.T, *engine.Engine, running)
		want  projection.AttemptState
	}{
		"when the program exits": {[]string{"--once"}, func(_ *testing.T, _ *engine.Engine, r running) { r.proceed() }, projection.AttemptSucceeded},
		"on a timeout":           {[]string{"--once", "--timeout", "1s"}, func(*testing.T, *engine.Engine, running) {}, projection.AttemptFailed},
		"on a cancellation": {[]string{"--once"}, func(t *testing.T, e *engine.Engine, _ running) {
			t.Helper()
			_, err := e.Do(t.Context(), engine.Request{Command: engine.MoveTask{ID: "t", State: "canceled"}})
			check(t, err)
		}, projection.AttemptCanceled},
		"on a release by somebody else": {[]string{"--once"}, func(t *testing.T, e *engine.Engine, _ running) {
			t.Helper()
			_, err := e.Do(t.Context(), engine.Request{Command: engine.ReleaseClaim{Claim: getTask(t, e, "t").Work.Claim}})
			check(t, err)
		}, projection.AttemptReleased},
		"after draining on an interrupt": {nil, func(t *testing.T, _ *engine.Engine, r running) {
			t.Helper()
			check(t, r.Process.Signal(os.Interrupt))
			_, _ = r.stderr.ReadString('\n')
			r.proceed()
		}, projection.AttemptSucceeded},
		"after draining on hangups": {nil, func(t *testing.T, _ *engine.Engine, r running) {
			t.Helper()
			if signal.Ignored(syscall.SIGHUP) {
				t.Skip("the tests run under nohup")
			}
			check(t, r.Process.Signal(syscall.SIGHUP))
			_, _ = r.stderr.ReadString('\n')
			check(t, r.Process.Signal(syscall.SIGHUP))
			r.proceed()
		}, projection.AttemptSucceeded},
		"on a second interrupt": {nil, func(t *testing.T, _ *engine.Engine, r running) {
			t.Helper()
			check(t, r.Process.Signal(os.Interrupt))
			_, _ = r.stderr.ReadString('\n')
			check(t, r.Process.Signal(os.Interrupt))
		}, projection.AttemptFailed},
		"when run is killed": {nil, func(_ *testing.T, _ *engine.Engine, r running) { _ = r.Process.Kill() }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e, dir := newJournal(t, task)
			r := startRun(t, dir, c.flags...)
			c.act(t, e, r)
			r.awaitGroupGone(t)
			_ = r.Wait()
			claim := getTask(t, e, "t").Attempts[0]
			if c.want == "" && !claim.Live() || c.want != "" && (claim.State != c.want || claim.ExitStatus == nil) {
				t.Errorf("%+v", claim)
			}
		})
	}
}

func TestARunnerKeepsItsTaskWhileItRenewsAndLosesItWhilePaused(t *testing.T) {
	t.Parallel()
	e, dir := newJournal(t, engine.CreateTask{ID: "t", To: "b", Description: "d", Attempts: 2})
	r := startRun(t, dir, "--once", "--lease", "1500ms")
	taken := make(chan engine.Reply, 1)
	go func() {
		reply, _ := e.AwaitClaim(t.Context(), engine.Request{Command: engine.ClaimTask{Agent: "b"}}, false)
		taken <- reply
	}()
	first := getTask(t, e, "t").Attempts[0]
	for c := first; c.Live() && c.Expires.Sub(c.ClaimedAt) < 2*c.Lease(); {
		head, err := e.Log().Head(t.Context())
		check(t, err)
		if c, err = e.Claim(t.Context(), first.ID); err != nil || !c.Live() {
			t.Fatalf("%+v, %v", c, err)
		}
		_, err = e.Log().Wait(t.Context(), head.Seq)
		check(t, err)
	}
	// Holding both locks makes sure that the runner is not paused with either.
	tx, err := e.Log().Begin(t.Context())
	check(t, err)
	head, err := os.Open(filepath.Join(dir, "head"))
	check(t, err)
	check(t, syscall.Flock(int(head.Fd()), syscall.LOCK_EX))
	check(t, r.Process.Signal(syscall.SIGSTOP))
	_, err = syscall.Wait4(r.Process.Pid, nil, syscall.WUNTRACED, nil)
	check(t, err)
	check(t, head.Close())
	tx.Abort()
	second := <-taken
	check(t, r.Process.Signal(syscall.SIGCONT))
	r.awaitGroupGone(t)
	check(t, r.Wait())
	if all := getTask(t, e, "t").Attempts; len(all) != 2 || all[0].State != projection.AttemptExpired || !all[0].Late || all[1].ID != second.Claim.ID || !all[1].Live() {
		t.Errorf("%+v", all)
	}
}

func TestAProgramAsksAndGetsItsAnswerAndItsTextStaysText(t *testing.T) {
	t.Parallel()
	const text = "$(touch pwned); `false` \"'\n"
	e, dir := newJournal(t, engine.CreateTask{ID: "$(exit 1) x", To: "b", Description: text})
	const script = `cat; [ "$TASKJOURNAL_ATTEMPT" = 1 ] || exit 0; journalctl inbox ask "$TASKJOURNAL_CLAIM" 'Which?' >/dev/null; exit 9`
	run := func() engine.Task {
		output(t, journalctl(dir, "run", "--agent", "b", "--drain", "sh", "-c", script))
		return getTask(t, e, "$(exit 1) x")
	}
	if task := run(); task.State != "input-required" || task.Attempts[0].Late || task.Attempts[0].Trace.IsZero() {
		t.Fatalf("%+v", task)
	}
	output(t, journalctl(dir, "task", "answer", "$(exit 1) x", "That one"))
	task := run()
	trace, err := e.Trace(t.Context(), task.Work.Claim)
	if check(t, err); task.State != "completed" || !strings.Contains(trace[0].Text, fmt.Sprintf(`"description":%q`, text)) || !strings.Contains(trace[0].Text, "That one") {
		t.Errorf("%s, with the input %v", task.State, trace)
	}
}

func TestAProgramThatIsStoppedGetsItsGraceAndPromotesNothing(t *testing.T) {
	t.Parallel()
	e, dir := newJournal(t, engine.DefineArtifactType{Type: "report", SingleShot: true}, engine.CreateTask{ID: "t", To: "b", Description: "d"})
	const script = `echo half >"$TASKJOURNAL_OUT/report.md"; (trap 'sleep 0.1; echo cleaned; exit' TERM; echo ready; sleep 1000 & wait); true`
	cmd := journalctl(dir, "run", "--agent", "b", "--once", "--timeout", "2s", "--grace", "1m", "sh", "-c", script)
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	output(t, cmd)
	trace := string(output(t, journalctl(dir, "task", "trace", "t")))
	if task := getTask(t, e, "t"); task.State != "failed" || len(task.Artifacts) > 0 || strings.Contains(trace, "ready") != strings.Contains(trace, "cleaned") {
		t.Errorf("%s, with the trace %s", task.State, trace)
	}
}

func TestRunUnderNohupIgnoresAHangupAndSoDoesItsProgram(t *testing.T) {
	t.Parallel()
	e, dir := newJournal(t, engine.CreateTask{ID: "t1", To: "b", Description: "d"}, engine.CreateTask{ID: "t2", To: "b", Description: "d"})
	output(t, exec.Command("nohup", "journalctl", "--journal", dir, "run", "--agent", "b", "--drain", "sh", "-c", `kill -HUP $PPID $$`))
	if task := getTask(t, e, "t2"); task.State != "completed" {
		t.Errorf("the second task is %s", task.State)
	}
}

func TestARawTraceHasTheBytesThatWerePrinted(t *testing.T) {
	t.Parallel()
	_, dir := newJournal(t, engine.CreateTask{ID: "t", To: "b", Description: "d", Require: []string{"patch"}})
	output(t, journalctl(dir, "run", "--agent", "b", "--once", "--promote", "*.diff", "sh", "-c", `printf 'a\tb\r\n\033[1m\377'; echo + >"$TASKJOURNAL_OUT/patch.diff"`))
	raw, patch := output(t, journalctl(dir, "task", "trace", "t", "--raw")), output(t, journalctl(dir, "artifact", "get", "--task", "t"))
	if string(raw) != "a\tb\r\n\x1b[1m\xff" || string(patch) != "+\n" {
		t.Errorf("the trace is %q, and the patch %q", raw, patch)
	}
}

func TestRunOutlivesTheReaderOfItsOutput(t *testing.T) {
	t.Parallel()
	e, dir := newJournal(t, engine.CreateTask{ID: "t1", To: "b", Description: "d"}, engine.CreateTask{ID: "t2", To: "b", Description: "d"})
	cmd := journalctl(dir, "run", "--agent", "b", "--drain", "true")
	out, _ := cmd.StdoutPipe()
	check(t, out.Close())
	if _ = cmd.Run(); getTask(t, e, "t2").State != "completed" {
		t.Errorf("run ended with %v", cmd.ProcessState)
	}
}

func TestTheExamplesDoATask(t *testing.T) {
	t.Parallel()
	for program, args := range map[string][]string{
		"jq":      {"jctl", "run", "--agent", "counter", "--drain", "--", "../../../examples/shell/worker.sh"},
		"python3": {"python3", "../../../examples/python/worker.py", "counter"},
	} {
		t.Run(program, func(t *testing.T) {
			need(t, program)
			e, dir := newJournal(t, engine.CreateTask{ID: "t", To: "counter", Description: "one twö three", Require: []string{"count"}})
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Env = append(os.Environ(), "TASKJOURNAL="+dir, "PYTHONPATH=../../../clients/python/src", "PYTHONDONTWRITEBYTECODE=1")
			output(t, cmd)
			count := output(t, journalctl(dir, "artifact", "get", "--task", "t"))
			if state := getTask(t, e, "t").State; state != "completed" || string(bytes.TrimSpace(count)) != `{"words":3}` {
				t.Errorf("%s, with %s", state, count)
			}
		})
	}
}

func TestThePipelineExample(t *testing.T) {
	t.Parallel()
	need(t, "jq")
	e, dir := newJournal(t, engine.CreateTask{To: "other", Description: "d"})
	cmd := exec.Command("../../../examples/pipeline/pipeline.sh")
	cmd.Env = append(os.Environ(), "TASKJOURNAL="+dir)
	out := strings.Join(strings.Fields(string(output(t, cmd))), " ")
	for _, want := range []string{"(attempt 1 released: exit status 75", "# a page about journals", "editor 300 0.02 writer 1400 0.07 (total) 1700 0.09"} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is not in: %s", want, out)
		}
	}
	draft := getTask(t, e, "draft")
	if draft.Work.Failures != 0 || draft.Attempts[0].Trace.IsZero() || !bytes.Contains(draft.Input, []byte("9007199254740993")) {
		t.Errorf("%+v", draft)
	}
}

var thorough = flag.Bool("thorough", false, "drain 2,000 tasks under kills and pauses, and not 500")

// The program notes its own spawning in one file, so the order there is what really happened.
func TestEightRunnersDrainDependentTasksWhileKilledAndPaused(t *testing.T) {
	count := 500
	if testing.Short() {
		count = 200
	} else if *thorough {
		count = 2000
	}
	random, needs := rand.New(rand.NewPCG(1, 1)), map[string][]string{}
	var commands []engine.Command
	for i := range count {
		id := fmt.Sprint("t", i)
		for range min(i, random.IntN(3)) {
			needs[id] = append(needs[id], fmt.Sprint("t", random.IntN(i)))
		}
		commands = append(commands, engine.CreateTask{ID: id, To: "b", Description: "d", Needs: needs[id], Attempts: 100, Priority: new(random.IntN(3))})
	}
	e, dir := newJournal(t, commands...)
	spawnLog := filepath.Join(t.TempDir(), "spawned")
	start := func() *exec.Cmd {
		cmd := journalctl(dir, "run", "--agent", "b", "--drain", "--lease", "1s", "sh", "-c", `echo "$TASKJOURNAL_TASK $TASKJOURNAL_ATTEMPT" >>"$0"`, spawnLog)
		cmd.Env, cmd.Stderr = append(os.Environ(), "TMPDIR="+filepath.Dir(spawnLog)), os.Stderr
		check(t, cmd.Start())
		return cmd
	}
	var runners [8]*exec.Cmd
	for i := range runners {
		runners[i] = start()
	}
	// A task takes five records. The troubles are spread over the first three quarters.
	seq := uint64(count)
	await := func() {
		seq += uint64(count / 8)
		// The log stands still if a paused runner has the lock.
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		_, _ = e.Log().Wait(ctx, seq)
	}
	for round := range 20 {
		i := random.IntN(len(runners))
		if round%2 == 0 {
			await()
			_ = runners[i].Process.Kill()
			_ = runners[i].Wait()
			runners[i] = start()
		} else {
			_ = runners[i].Process.Signal(syscall.SIGSTOP)
			await()
			_ = runners[i].Process.Signal(syscall.SIGCONT)
		}
	}
	for _, cmd := range runners {
		check(t, cmd.Wait())
	}

	text, err := os.ReadFile(spawnLog)
	check(t, err)
	spawned, ran := map[string]bool{}, map[string]bool{}
	for line := range strings.Lines(string(text)) {
		id, _, _ := strings.Cut(line, " ")
		for _, need := range needs[id] {
			if !ran[need] {
				t.Errorf("%s started before %s", id, need)
			}
		}
		if spawned[line] {
			t.Errorf("spawned twice: %s", line)
		}
		spawned[line], ran[id] = true, true
	}
	for id, all := range needs {
		for _, need := range all {
			if done, err := e.State(t.Context(), need); err != nil || getTask(t, e, id).Attempts[0].Seq < done.LastSeq {
				t.Errorf("%s was claimed before %s had completed: %v", id, need, err)
			}
		}
	}
	status, err := e.Status(t.Context())
	check(t, err)
	expired := bytes.Count(output(t, journalctl(dir, "log", "--type", "attempt.ended")), []byte(`"expired"`))
	t.Logf("%d spawns, %d leases expired", len(spawned), expired)
	if len(ran) != count || status.Tasks["completed"] != int64(count) || expired == 0 {
		t.Errorf("%d tasks ran, %d leases expired, and the states are %v", len(ran), expired, status.Tasks)
	}
	output(t, journalctl(dir, "verify"))
}

func TestAScriptThatCannotStartSaysWhy(t *testing.T) {
	for script, want := range map[string]string{
		"#!/usr/bin/env sh\r\n": "cannot be started", "#!/bin/echo works\r\n": "t completed", "#!/bin/sh -e\r\n": "CRLF",
		"#!/bin/sh\r\ntrue\r\n": "CRLF", "\ufeff#!/bin/sh\n": "byte order mark", "true\n": "needs a first line", "#!/no/such/shell\n": "needs a first line",
	} {
		_, dir := newJournal(t, engine.CreateTask{ID: "t", To: "b", Description: "d"})
		path := filepath.Join(t.TempDir(), "agent")
		check(t, os.WriteFile(path, []byte(script), 0o700))
		if out, _ := journalctl(dir, "run", "--agent", "b", "--once", "--", path).CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("%q gives %s", script, out)
		}
	}
}
