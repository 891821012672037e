// Package demo shows a journal surviving a killed worker. Everything that it
// prints it has observed.
package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

const (
	taskCount   = 200
	workerCount = 4
	// The doomed worker finishes so many tasks, and dies holding the next.
	doomedAfter = 3
)

// Outcome is what happened.
type Outcome struct {
	Path         string `json:"path"`
	Killed       string `json:"killed"`     // the worker
	TakenOver    string `json:"taken_over"` // the task that it held
	Acknowledged int    `json:"acknowledged"`
	Completed    int64  `json:"completed"`
	Records      uint64 `json:"records"`
	OK           bool   `json:"ok"`
}

// ack is a commit that a worker was told is durable.
type ack struct {
	step, task string
	seq        uint64
}

type worker struct {
	name    string
	cmd     *exec.Cmd
	permits io.WriteCloser
	report  *bufio.Scanner
	acks    []ack
}

type demo struct {
	Outcome
	story   io.Writer
	workers []*worker
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.story, format+"\n", args...) }

// Run plays the demo in an empty directory. command makes a process that calls Work.
func Run(ctx context.Context, dir string, story io.Writer, command func(name string) *exec.Cmd) (Outcome, error) {
	d := &demo{Outcome: Outcome{Path: dir}, story: story}
	err := d.plan(ctx)
	if err == nil {
		err = d.work(command)
	}
	if err == nil {
		err = d.recover(ctx)
	}
	if err == nil {
		err = d.verify(ctx)
	}
	return d.Outcome, err
}

func (d *demo) plan(ctx context.Context) error {
	e, err := engine.Create(ctx, d.Path, engine.Options{Actor: "planner"})
	if err != nil {
		return err
	}
	var all engine.Batch
	for i := 1; i <= taskCount; i++ {
		all.Commands = append(all.Commands, engine.CreateTask{ID: fmt.Sprintf("t%d", i), To: "builder", Description: fmt.Sprintf("Rebuild page %d", i)})
	}
	reply, err := e.Do(ctx, engine.Request{Command: all})
	if err == nil {
		d.say("1. Created %d tasks in one atomic batch.", len(reply.Replies))
	}
	return errors.Join(err, e.Close())
}

func start(cmd *exec.Cmd, name string) (w *worker, err error) {
	w = &worker{name: name, cmd: cmd}
	cmd.Stderr = os.Stderr
	if w.permits, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	report, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.report = bufio.NewScanner(report)
	return w, cmd.Start()
}

// hear reads a worker's reports until it has started n more tasks, or has ended.
func (w *worker) hear(n int) bool {
	for n != 0 && w.report.Scan() {
		var a ack
		if _, err := fmt.Sscan(w.report.Text(), &a.step, &a.task, &a.seq); err != nil {
			return false
		}
		if w.acks = append(w.acks, a); a.step == stepNoted {
			n--
		}
	}
	return n == 0
}

func (d *demo) work(command func(name string) *exec.Cmd) (err error) {
	defer func() {
		for _, w := range d.workers {
			if w.cmd.ProcessState == nil {
				_ = w.cmd.Process.Kill()
				_ = w.cmd.Wait()
			}
		}
	}()
	for i := 1; i <= workerCount; i++ {
		name := fmt.Sprintf("worker-%d", i)
		w, err := start(command(name), name)
		if err != nil {
			return err
		}
		d.workers = append(d.workers, w)
	}
	doomed, others := d.workers[0], d.workers[1:]
	if _, err := doomed.permits.Write(make([]byte, doomedAfter)); err != nil || !doomed.hear(doomedAfter+1) {
		return errors.Join(errors.New("the demo's first worker ended early"), err)
	}
	d.say("2. Started %d worker processes, which share the journal with no daemon.", len(d.workers))
	for _, w := range others {
		_ = w.permits.Close()
	}
	others[0].hear(2) // The others are now at full speed.
	if err := doomed.cmd.Process.Kill(); err != nil {
		return err
	}
	_ = doomed.cmd.Wait()
	d.Killed, d.TakenOver = doomed.name, doomed.acks[len(doomed.acks)-1].task
	d.say("3. Sent SIGKILL to %s (pid %d, %v) while it held task %s.", doomed.name, doomed.cmd.Process.Pid, doomed.cmd.ProcessState, d.TakenOver)
	for _, w := range others {
		w.hear(-1)
		if err := w.cmd.Wait(); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		d.say("   %s went on, and finished %d tasks.", w.name, len(w.acks)/3)
	}
	return nil
}

func (d *demo) recover(ctx context.Context) error {
	began := time.Now()
	e, err := engine.Open(ctx, d.Path, engine.Options{Actor: "supervisor"})
	if err != nil {
		return err
	}
	defer e.Close()
	d.say("4. Reopened the journal in %v, with no repair step.", time.Since(began).Round(10*time.Microsecond))
	for _, w := range d.workers {
		for _, a := range w.acks {
			r, err := e.Log().Record(ctx, a.seq)
			if err != nil || r.Actor != w.name || r.Stream != projection.TaskStreams+a.task {
				return errors.Join(fmt.Errorf("seq %d is not the commit that %s was told of", a.seq, w.name), err)
			}
			d.Acknowledged++
		}
	}
	d.say("   All %d commits that workers were told of are there, %d of them %s's.", d.Acknowledged, len(d.workers[0].acks), d.Killed)
	held, err := e.State(ctx, d.TakenOver)
	if err != nil {
		return err
	}
	finish := engine.MoveTask{ID: held.ID, State: statemachine.Completed, Reason: "taken over from " + d.Killed + ", which was killed"}
	if _, err := e.Do(ctx, engine.Request{Command: finish}); err != nil {
		return err
	}
	status, err := e.Status(ctx)
	if err != nil {
		return err
	}
	d.Completed = status.Tasks[statemachine.Completed]
	d.say("5. Task %s was still %s, so a supervisor finished it. %d of %d tasks are completed.", held.ID, held.State, d.Completed, taskCount)
	if _, err = e.Do(ctx, engine.Request{Command: engine.MoveTask{ID: held.ID, State: statemachine.Working}}); !errors.Is(err, engine.IllegalTransition) {
		return errors.Join(errors.New("starting a finished task again was not refused"), err)
	}
	d.say("   Starting it again is refused: %v.", err)
	return nil
}

func (d *demo) verify(ctx context.Context) error {
	report, err := engine.Verify(ctx, d.Path, engine.Options{}, nil)
	if err != nil {
		return err
	}
	if d.Records, d.OK = report.Records, report.OK; !d.OK {
		return &engine.Error{Code: report.Problems[0].Code, Message: report.Problems[0].Message}
	}
	d.say("6. Verified %d records from the first: bytes, hash chain, rules, and %d snapshots against a replay.", report.Records, report.Snapshots)
	return nil
}
