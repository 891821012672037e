package engine_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/taskjournal/taskjournal/engine"
)

const secret = "hunter2-was-here"

// holding returns the files of the journal that hold some text, packed or not.
func (f *fixture) holding(text string) (files []string) {
	f.t.Helper()
	dec, _ := zstd.NewReader(nil)
	defer dec.Close()
	check(f.t, filepath.WalkDir(f.dir, func(name string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(name)
		if unpacked, _ := dec.DecodeAll(content, nil); bytes.Contains(append(unpacked, content...), []byte(text)) {
			files = append(files, name)
		}
		return err
	}))
	return files
}

func (f *fixture) digest() string {
	f.t.Helper()
	r, err := engine.Replay(f.t.Context(), f.dir, f.opts, engine.ReplayOptions{})
	check(f.t, err)
	return r.StateDigest.String()
}

func (f *fixture) leave(name, content string) {
	f.t.Helper()
	name, old := filepath.Join(f.dir, name), time.Now().Add(-time.Minute)
	check(f.t, os.WriteFile(name, []byte(content), 0o600))
	check(f.t, os.Chtimes(name, old, old))
}

func eraseTask(id string) engine.Erase {
	return engine.Erase{Subject: engine.Subject{Task: id}, Reason: "asked"}
}

func TestErasedTextIsInNoFileAndNoStateChanges(t *testing.T) {
	f := start(t, busy())
	keyed := engine.CreateTask{ID: "t", To: "builder", Description: secret, Metadata: map[string]string{"k": secret}}
	_, err := f.try("k", keyed)
	check(t, err)
	claim := f.claim()
	f.do(submit(claim, "patch", secret), move("t", "canceled"), engine.RetryTask{ID: "t", NewID: "again"}, create("kept"))
	_, _ = f.try("", engine.FinishAttempt{Claim: claim, ExitStatus: new(1), Reason: secret, Trace: []engine.TraceLine{{Text: secret}}})
	for range 30 {
		f.do(engine.AddMessage{ID: "t", Text: secret}, engine.AddMessage{ID: "kept", Text: "innocent"})
	}
	check(t, f.Close())
	active := f.files("log/*.jsonl")[0]
	f.edit(active, func(b []byte) []byte { return append(b, `{"seq":999,"body":{"text":"`+secret...) })
	f.leave("blobs/.incoming-1", secret)
	f.leave("blobs/"+strings.Repeat("0", 64), "refused: "+secret)
	f.leave("log/.sealing", secret)
	f = f.open(f.opts)
	f.do(create("repairs"))
	backup, reader := f.twin(), f.open(f.opts)
	before, _ := f.digest(), reader.task(engine.TaskQuery{ID: "t"})

	dry := eraseTask("t")
	dry.DryRun = true
	if planned := f.do(dry).Erased; len(f.holding(secret)) < 7 || planned.Blobs != 2 || f.do(eraseTask("t")).Erased.Records != planned.Records {
		t.Fatalf("%+v, in %v", planned, f.holding(secret))
	}
	_, err = engine.Backup(t.Context(), f.dir, backup.dir, f.opts, nil)
	check(t, err)
	for _, g := range []*fixture{f, reader, backup} {
		g.sound()
		if left := g.holding(secret); left != nil || g.digest() != before || len(g.files("log/.*")) > 0 || g.task(engine.TaskQuery{ID: "t"}).Description != "" {
			t.Errorf("the text is in %v, or the state has changed", left)
		}
		if kept := g.task(engine.TaskQuery{ID: "kept"}); kept.Messages[29].Parts[0].Text != "innocent" {
			t.Errorf("%+v", kept)
		}
	}
	_, err = f.Trace(t.Context(), claim)
	wantCode(t, err, engine.ErasedContent)
	f.leave("quarantine/2-0.torn", secret)
	if again, err := f.try("k", keyed); err != nil || !again.Deduplicated || f.do(eraseTask("t")).Erased.Records != 0 || f.holding(secret) != nil {
		t.Errorf("%+v, %v", again, err)
	}
}

func TestASharedBlobGoesWithTheLastRecordThatNamesIt(t *testing.T) {
	f := start(t, engine.Options{})
	for _, id := range []string{"a", "b", "c"} {
		f.do(create(id))
	}
	f.do(submit(f.claim(), "t", secret), submit(f.claim(), "t", secret))
	if first := f.do(eraseTask("a")).Erased; first.Blobs != 0 || len(first.Shared) != 1 || len(f.holding(secret)) != 1 {
		t.Errorf("%+v", first)
	}
	if second := f.do(eraseTask("b")).Erased; second.Blobs != 1 || f.holding(secret) != nil {
		t.Errorf("%+v", second)
	}
	f.sound()
	f.do(submit(f.claim(), "t", secret))
	if twin := f.twin(); len(twin.holding(secret)) != 1 || !twin.report().OK {
		t.Error("a backup has lost content that was stored again after its erasure")
	}
	check(t, os.Remove(f.holding(secret)[0]))
	if f.report().OK {
		t.Error("an earlier erasure excuses a later record's blob")
	}
}

func TestErasingBySeqWarnsOfTheTracesThatItLeaves(t *testing.T) {
	f := start(t, engine.Options{})
	bySeq := engine.Request{Key: "k", Command: engine.Erase{Seqs: []uint64{f.do(create("a")).Seq}, Reason: "asked"}}
	for range 2 { // The second is a repeat.
		if reply, err := f.Do(t.Context(), bySeq); err != nil || len(reply.Warnings) != 1 || !strings.Contains(reply.Warnings[0], "trace") {
			t.Errorf("it warns %q, %v", reply.Warnings, err)
		}
	}
	if got := f.do(eraseTask("a")).Warnings; len(got) != 0 {
		t.Errorf("erasing a whole task warns %q", got)
	}
}

func TestTwoErasuresAtOnceLeaveNoBlobThatOnlyTheyShared(t *testing.T) {
	f := start(t, engine.Options{})
	for round := range 8 {
		var wg sync.WaitGroup
		ids := []string{fmt.Sprint("a", round), fmt.Sprint("b", round)}
		for _, id := range ids {
			f.do(create(id))
			f.do(submit(f.claim(), "t", fmt.Sprint(secret, round)))
		}
		for _, id := range ids {
			wg.Go(func() { _, _ = f.try("", eraseTask(id)) })
		}
		if wg.Wait(); f.holding(secret) != nil {
			t.Fatal(f.holding(secret))
		}
	}
}

func TestErasureReachesWhatARepairSetAsideAndSparesTheRest(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(engine.CreateTask{ID: "t", To: "builder", Description: secret}, create("broken"), create("lost"), engine.AddMessage{ID: "t", Text: secret})
	claim := f.claim()
	f.do(move("t", "canceled"), engine.RetryTask{ID: "t"}, engine.CreateTask{ID: "cut", To: "x", Description: "cut whole"})
	_, _ = f.try("", engine.FinishAttempt{Claim: claim, ExitStatus: new(1), Reason: secret, Trace: []engine.TraceLine{{Text: secret}}})
	f.do(engine.SubmitArtifact{Run: "r", Type: "t", Text: new("only copy")})
	check(t, f.Close())
	f.edit(f.files("log/*")[0], func(b []byte) []byte { return bytes.Replace(b, []byte("Do broken"), []byte("Do BROKEN"), 1) })
	_, err := engine.Repair(t.Context(), f.dir, f.opts, true, nil)
	check(t, err)
	f = f.open(f.opts)
	for _, name := range f.files("blobs/*") {
		check(t, os.Chtimes(name, time.Time{}, time.Now().Add(-time.Minute)))
	}
	f.refused(engine.NotFound, "", eraseTask("never"))
	if f.do(eraseTask("t"), eraseTask("cut")); f.holding(secret) != nil || f.holding("cut whole") != nil || len(f.holding("Do lost")) != 2 || len(f.holding("only copy")) != 1 {
		t.Errorf("%v, %v, %v", f.holding(secret), f.holding("Do lost"), f.holding("only copy"))
	}
	f.sound()
}

func TestErasureWorksWhileOthersWriteSealAndVerify(t *testing.T) {
	t.Parallel()
	opts := busy()
	opts.Rig.Inline = false
	f, done := start(t, opts), make(chan struct{})
	var wg sync.WaitGroup
	repeat := func(g *fixture, work func(g *fixture, i int) error) {
		wg.Go(func() {
			for i := 0; ; i++ {
				select {
				case <-done:
					return
				default:
				}
				if err := work(g, i); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	f.do(create("kept"))
	// Writers with no limit can fill these tiny segments faster than they are sealed, and an
	// erasure then times out waiting for seal.lock. So each round allows only so many writes.
	writes := make(chan struct{}, 150)
	for range 2 {
		repeat(f.open(opts), func(g *fixture, _ int) (err error) {
			select {
			case <-writes:
				_, err = g.try("", engine.AddMessage{ID: "kept", Text: "innocent"})
			case <-done:
			}
			return err
		})
	}
	repeat(f, func(g *fixture, _ int) error {
		report, err := engine.Verify(t.Context(), g.dir, opts, nil)
		if err == nil && !report.OK {
			err = fmt.Errorf("%+v", report)
		}
		return err
	})
	content, feed := io.Pipe()
	wg.Go(func() {
		if _, err := f.try("", engine.SubmitArtifact{Run: "slow", Type: "t", From: content}); err != nil {
			t.Error(err)
		}
	})
	_, _ = feed.Write([]byte("still arriving"))
	for i := range 15 {
		id := fmt.Sprint(i)
		f.do(engine.CreateTask{ID: id, To: "builder", Description: secret}, engine.ClaimTask{Agent: "builder", Task: id})
		f.do(submit(f.task(engine.TaskQuery{ID: id}).Work.Claim, "t", secret+id))
		for range cap(writes) - len(writes) {
			writes <- struct{}{}
		}
		f.do(eraseTask(id))
		if task := f.task(engine.TaskQuery{ID: id}); task.Description != "" {
			t.Errorf("%+v", task)
		}
	}
	close(done)
	_ = feed.Close()
	wg.Wait()
	if f.sound(); f.holding(secret) != nil {
		t.Error(f.holding(secret))
	}
}

func TestReadingABodyThatIsGoneWithNoErasureIsCorruption(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("t"))
	r := f.records()[1]
	check(t, f.Close())
	f.edit(f.files("log/*")[0], func(b []byte) []byte { return bytes.Replace(b, r.Line, r.WithoutBody(), 1) })
	f = f.open(f.opts)
	_, err := f.Task(t.Context(), engine.TaskQuery{ID: "t"})
	wantCode(t, err, engine.Corrupt)
	f.do(eraseTask("t")) // As after a repair that has cut the erasure.
	f.sound()
}

func TestARetryKeepsTheTextThatAnErasureHasLeft(t *testing.T) {
	f := start(t, engine.Options{})
	for _, id := range []string{"one", "many"} {
		f.do(with(create(id), func(c *engine.CreateTask) { c.Description = secret }), eraseTask(id))
		f.do(engine.UpdateTask{ID: id, Description: "Deploy", Metadata: map[string]string{"repo": "site"}}, move(id, "canceled"))
	}
	f.do(engine.RetryTask{ID: "one", NewID: "again"})
	for _, id := range []string{"again", f.do(engine.RetryTasks{Selection: ids("many")}).Selected.Tasks[0].RetriedAs} {
		if task := f.task(engine.TaskQuery{ID: id}); task.Description != "Deploy" || task.Metadata["repo"] != "site" {
			t.Errorf("the retry has %q and %v", task.Description, task.Metadata)
		}
	}
}
