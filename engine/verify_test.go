package engine_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/snapshot"
)

// forge appends a correctly hashed batch past the rules.
func (f *fixture) forge(records ...journal.Record) {
	f.t.Helper()
	tx, err := f.Log().Begin(f.t.Context())
	check(f.t, err)
	defer tx.Abort()
	var g journal.Group
	g.Reset(tx.End())
	check(f.t, g.Add(records))
	end, err := tx.Append(&g)
	check(f.t, err)
	check(f.t, f.Log().Sync(end))
}

func TestReplayRefusesAHistoryThatBreaksARule(t *testing.T) {
	for want, spoil := range map[string]func(*journal.Record){
		"":                     func(*journal.Record) {},
		"its state is created": func(r *journal.Record) { r.Data = []byte(`{"from":"working","to":"completed"}`) },
		"cannot go to":         func(r *journal.Record) { r.Data = []byte(`{"from":"created","to":"completed"}`) },
		"unknown object":       func(r *journal.Record) { r.Data = []byte(`{"from":"created","to":"working","x":1}`) },
		"has rev 3":            func(r *journal.Record) { r.Rev = 3 },
		"after seq 1":          func(r *journal.Record) { r.After = 1 },
		"time is earlier":      func(r *journal.Record) { r.Time = time.Unix(0, 0) },
		"key was used":         func(r *journal.Record) { r.Key = "k" },
		"exists already":       func(r *journal.Record) { r.Type = "task.created" },
		"no task":              func(r *journal.Record) { r.Stream = "task/b" },
		"pruned while open":    func(r *journal.Record) { r.Type, r.Data = "task.pruned", nil },
		"does not belong":      func(r *journal.Record) { r.Type = "task.teleported" },
	} {
		f := start(t, engine.Options{})
		_, err := f.try("k", create("a"))
		check(t, err)
		r := journal.Record{Time: time.Now().Add(time.Hour), Stream: "task/a", Rev: 2, After: 2, Type: "task.moved", Actor: "x", Data: []byte(`{"from":"created","to":"working"}`)}
		spoil(&r)
		if f.forge(r); want == "" {
			f.sound()
			continue
		}
		_, err = f.try("", create("c"))
		if p := f.report().Problems; !strings.Contains(wantCode(t, err, engine.Inconsistent).Message, want) || len(p) != 1 || p[0].Seq != 3 {
			t.Errorf("want %q: got %v, and the problems %+v", want, err, p)
		}
	}
}

func TestAMissingBodyNeedsAnErasureRecordAndChangesNoState(t *testing.T) {
	f := start(t, engine.Options{})
	_, err := f.try("k", create("a"))
	check(t, err)
	r, err := f.Log().Record(t.Context(), 2)
	check(t, err)
	check(t, f.Close())
	f.edit(f.files("log/*")[0], func(text []byte) []byte {
		return bytes.Replace(text, fmt.Appendf(nil, `"body":%s`, r.Body), fmt.Appendf(nil, `"erased":"%x"`, sha256.Sum256(r.Body)), 1)
	})
	if p := f.report().Problems; len(p) != 1 || p[0].Seq != 2 {
		t.Errorf("problems: %+v", p)
	}
	f = f.open(f.opts)
	f.forge(journal.Record{Time: time.Now(), Stream: journal.Stream, Type: journal.TypeErased, Actor: "x", Data: []byte(`{"seqs":[2]}`)})
	f.sound()
	if reply, err := f.try("k", create("a")); err != nil || !reply.Deduplicated || f.task(engine.TaskQuery{ID: "a"}).Description != "" {
		t.Errorf("got %+v, %v", reply, err)
	}
	f.refused(engine.IdempotencyConflict, "k", move("a", "working"))
}

func filled(t *testing.T, n int) *fixture {
	t.Helper()
	f := start(t, busy())
	for i := range n {
		f.do(create(fmt.Sprint("t", i)))
	}
	check(t, f.Close())
	return f
}

func TestADamagedSnapshotIsReportedPassedOverAndReplaced(t *testing.T) {
	for name, use := range map[string]func(*fixture){
		"query":    func(f *fixture) { f.task(engine.TaskQuery{ID: "t1"}) },
		"listing":  func(f *fixture) { f.list(engine.TaskListQuery{}) },
		"snapshot": func(f *fixture) { check(t, f.Snapshot(t.Context(), false)) },
		"command":  func(f *fixture) { f.do(move("t1", "working")) },
	} {
		f := filled(t, 40)
		for _, layer := range f.files("snapshots/*.layer") {
			f.edit(layer, func(b []byte) []byte { b[10] ^= 1; return b })
		}
		if f.report().OK {
			t.Errorf("%s: verify passes", name)
		}
		f = f.open(f.opts)
		if use(f); !strings.Contains(f.warnings, "is damaged") || len(strings.Fields(f.list(engine.TaskListQuery{}))) != 40 {
			t.Errorf("%s: warnings %q", name, f.warnings)
		}
		f.do(create("more"))
		check(t, f.Close())
		f.sound()
	}
}

func TestASnapshotAheadOfTheLogIsCorruption(t *testing.T) {
	f := filled(t, 5)
	old := t.TempDir()
	check(t, os.CopyFS(old, os.DirFS(f.dir)))
	f = f.open(f.opts)
	f.do(create("lost"))
	check(t, f.Snapshot(t.Context(), false))
	check(t, os.RemoveAll(filepath.Join(old, "snapshots")))
	check(t, os.CopyFS(filepath.Join(old, "snapshots"), os.DirFS(filepath.Join(f.dir, "snapshots"))))
	_, err := engine.Open(t.Context(), old, f.opts)
	if f.dir = old; !strings.Contains(wantCode(t, err, engine.Corrupt).Message, "records have been lost") || f.report().OK {
		t.Errorf("got %v", err)
	}
}

func TestVerifyCatchesAForgedSnapshotAndARebuildClearsIt(t *testing.T) {
	for _, forged := range []snapshot.Entry{{Key: "task/t1"}, {Key: "task/t1", Value: []byte{2}}, {Key: "key/k", Value: []byte{2}}, {Key: "\xffsfailed\x00\x00\x00\x00\x00\x00\x00\x00\x02", Value: []byte("t0")}} {
		f := filled(t, 5).open(busy())
		f.do(engine.Append{Stream: "s", Type: "t"})
		check(t, f.Snapshot(t.Context(), false))
		store := snapshot.NewStore(snapshot.Options{Dir: filepath.Join(f.dir, "snapshots"), Identity: snapshot.Identity{Journal: f.Log().ID(), Projection: "tasks", Version: 6}})
		honest, err := store.Latest(100)
		check(t, err)
		snap, err := store.Take(t.Context(), snapshot.Update{At: honest.Position(), Base: honest, Whole: true,
			Changes: func(*snapshot.Snapshot) ([]snapshot.Entry, error) { return []snapshot.Entry{forged}, nil }})
		check(t, err)
		honest.Close()
		snap.Close()
		if !slices.ContainsFunc(f.report().Problems, func(p engine.Problem) bool { return strings.Contains(p.Message, "differs from a replay") }) {
			t.Errorf("%q: %+v", forged.Key, f.report())
		}
		check(t, f.Snapshot(t.Context(), true))
		f.sound()
	}
}

func TestAMissingBlobIsReportedOnceHoweverLongAgoItWasFirstNamed(t *testing.T) {
	f := start(t, busy())
	f.worked("first", "shared")
	for i := range 4 {
		f.worked(fmt.Sprint("between", i), fmt.Sprint("own ", i))
	}
	f.worked("last", "shared")
	if report := f.report(); !report.OK || report.Blobs != 11 {
		t.Fatalf("%+v, want five artifacts and six traces", report)
	}
	first := slices.IndexFunc(f.records(), func(r journal.Record) bool { return r.Type == projection.TypeArtifactReceipt })
	check(t, os.Remove(f.files(fmt.Sprintf("blobs/*%x*", sha256.Sum256([]byte("shared"))))[0]))
	if report := f.report(); report.Blobs != 10 || len(report.Problems) != 1 || report.Problems[0].Seq != f.records()[first].Seq {
		t.Errorf("%+v, want one problem, at the first receipt", report)
	}
}
