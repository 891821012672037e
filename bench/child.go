package main

import (
	"bufio"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/workload"
	"github.com/taskjournal/taskjournal/journal"
)

// A child is this program again, with its order in the environment. It decodes
// the order with encoding/json, so that the decoder which we use is not warm.
const orderVariable = "TASKJOURNAL_BENCH_ORDER"

const (
	doOpen       = "open"     // open and read one task; with Prefix, also commit once
	doTidy       = "tidy"     // open for writing, and close
	doWrite      = "write"    // report ready, wait, and commit for Length
	doWork       = "work"     // report ready, wait, and claim and finish tasks for Length
	doClaim      = "claim"    // time the claims of so many Tasks
	doAwait      = "await"    // report each task that it has waited for and claimed
	doFollow     = "follow"   // report each record as it arrives
	doReplay     = "replay"   // read the whole history
	doHistory    = "history"  // read many tasks' events
	doTimeline   = "timeline" // tell one task's story
	doCheckpoint = "checkpoint"
	doAccount    = "account" // open with a projection, and read one of its keys
	doStream     = "stream"  // open without, and read one stream's head
	doMeasure    = "measure" // run Command, and report its time and peak memory
)

type order struct {
	Do, Store, Dir string
	Task, Prefix   string
	Writers, Tasks int
	Length         int64 // nanoseconds
	Command        []string
	Acks           bool // the first writer reports each commit
}

type answer struct {
	Nanos, DigestNanos, CPUNanos int64
	Task                         string
	Count                        int64
	Burst                        burst
	Census                       census
}

type child struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	answers *bufio.Scanner
}

func spawn(o order) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(self)}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), orderVariable+"="+string(text)), os.Stderr
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	c.stdin, err = c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = bufio.NewScanner(stdout)
	return c, c.cmd.Start()
}

const patience = 10 * time.Minute

func (c *child) hear() (a answer, err error) {
	defer time.AfterFunc(patience, func() { _ = c.cmd.Process.Kill() }).Stop()
	if !c.answers.Scan() {
		return a, fmt.Errorf("a child process ended, or gave no answer in %v", patience)
	}
	err = json.Unmarshal(c.answers.Bytes(), &a)
	return a, err
}

func (c *child) proceed() { _ = c.stdin.Close() }

func (c *child) wait() error {
	c.proceed()
	return c.cmd.Wait()
}

// kill fails if the child had ended by itself.
func (c *child) kill() error {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
	if c.cmd.ProcessState.Exited() {
		return fmt.Errorf("a child process ended before it was killed: %v", c.cmd.ProcessState)
	}
	return nil
}

// ask runs a child to its end, and returns its one answer.
func ask(o order) (answer, error) {
	c, err := spawn(o)
	if err != nil {
		return answer{}, err
	}
	a, err := c.hear()
	err = errors.Join(err, c.wait())
	if err != nil {
		err = fmt.Errorf("%s %s: %w", o.Do, o.Store, err)
	}
	return a, err
}

func runIfChild() {
	text := os.Getenv(orderVariable)
	if text == "" {
		return
	}
	var o order
	err := stdjson.Unmarshal([]byte(text), &o)
	if err == nil {
		err = o.obey()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "bench: %s %s: %v\n", o.Do, o.Store, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func tell(a answer) error { return stdjson.NewEncoder(os.Stdout).Encode(a) }

func (o order) obey() error {
	if o.Do == doMeasure {
		return o.measure()
	}
	if o.Do == doAccount || o.Do == doStream {
		return o.readAccount()
	}
	if o.Do == doReplay && o.Store == ours {
		start := time.Now()
		r, err := engine.Replay(context.Background(), o.Dir, engine.Options{}, engine.ReplayOptions{NoSnapshot: true})
		digest := int64(r.Stats.Digest) // It runs on one core.
		a := answer{Nanos: int64(time.Since(start)) - digest, DigestNanos: digest, CPUNanos: int64(cpuTime()) - digest, Count: int64(r.Replayed)}
		return errors.Join(err, tell(a))
	}
	var writers []*writer
	if o.Prefix != "" {
		writers = newWriters(max(o.Writers, 1), o.Prefix)
	}
	start := time.Now()
	s, err := open(o.Store, o.Dir, writers == nil && o.Do != doTidy)
	if err != nil {
		return err
	}
	a, err := o.use(s, writers, start)
	if err != nil {
		return err
	}
	return errors.Join(tell(a), s.close())
}

func (o order) use(s store, writers []*writer, start time.Time) (a answer, err error) {
	if db, ok := s.(*sqliteStore); ok && (o.Do == doReplay || o.Do == doHistory) {
		if err := db.mapFile(); err != nil {
			return a, err
		}
	}
	switch o.Do {
	case doOpen:
		var rev uint64
		_, rev, err = s.state(o.Task)
		if err == nil && writers != nil {
			err = writers[0].run(s, start)
		}
		a.Count = int64(rev)
	case doReplay:
		db, _ := s.(*sqliteStore)
		var n int
		n, err = db.scan()
		a.Count, a.CPUNanos = int64(n), int64(cpuTime())
	case doHistory:
		start = time.Now()
		for i := 0; i < historiesRead && err == nil; i++ {
			var n int
			n, err = s.history(taskID(1 + (i*7919)%o.Tasks))
			a.Count += int64(n)
		}
	case doWrite:
		if err := tell(a); err != nil {
			return a, err
		}
		_, _ = io.ReadAll(os.Stdin)
		if o.Acks {
			writers[0].acked = func(op workload.Op) { _ = tell(answer{Task: op.ID, Count: int64(op.Rev + 1)}) }
		}
		a.Burst, err = drive(s, writers, time.Duration(o.Length))
		a.Census = writers[0].done
	case doWork:
		q, _ := s.(queue)
		err = tell(a)
		_, _ = io.ReadAll(os.Stdin)
		for start = time.Now(); err == nil && (a.Burst.Commits == 0 || time.Since(start) < time.Duration(o.Length)); a.Burst.Commits++ {
			err = q.work()
		}
	case doClaim:
		e, _ := s.(journalStore)
		return timeClaims(e, o.Tasks, start)
	case doTimeline, doCheckpoint:
		e, _ := s.(journalStore)
		return o.review(e, start)
	case doAwait:
		e, _ := s.(journalStore)
		err = awaitClaims(e)
	case doFollow:
		e, _ := s.(journalStore)
		err = e.Subscribe(context.Background(), journal.Cursor{}, func(*journal.Record, journal.Cursor) error {
			return tell(answer{Nanos: time.Now().UnixNano()})
		})
	}
	a.Nanos = int64(time.Since(start))
	return a, err
}

// measure runs in a process of its own because Linux starts a child's peak at
// its parent's, and the bench's is large. Ours is then the least it can report.
func (o order) measure() error {
	cmd := exec.Command(o.Command[0], o.Command[1:]...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return err
	}
	usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	return tell(answer{Count: usage.Maxrss << 10, Nanos: int64(time.Since(start))})
}
