package engine_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
)

func (f *fixture) repair(apply bool) engine.Repaired {
	f.t.Helper()
	r, err := engine.Repair(f.t.Context(), f.dir, f.opts, apply, nil)
	if check(f.t, err); len(r.Remaining) > 0 {
		f.t.Fatalf("problems remain: %+v", r)
	}
	return r
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, d os.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			var text []byte
			text, err = os.ReadFile(path)
			all[path] = string(text)
		}
		return err
	}))
	return all
}

// editLines changes the log of a journal that has one segment. Line 0 is empty, so that an index is a seq.
func (f *fixture) editLines(change func([][]byte) [][]byte) {
	f.edit(f.files("log/*")[0], func(text []byte) []byte {
		return bytes.Join(change(append([][]byte{nil}, bytes.SplitAfter(text, []byte("\n"))...)), nil)
	})
}

// tenRecords has a batch at seqs 7 and 8, and a snapshot at seq 10.
func tenRecords(t *testing.T) *fixture {
	t.Helper()
	f := start(t, engine.Options{Actor: "tester"})
	f.do(create("2"), create("3"), create("4"), create("5"), create("6"), batch(create("7"), create("8")), create("9"), create("10"))
	check(t, f.Snapshot(t.Context(), false))
	return f
}

func TestRepairKeepsTheLongestValidHistoryAndSavesTheRest(t *testing.T) {
	set := func(seq int, change func([]byte) []byte) func([][]byte) [][]byte {
		return func(l [][]byte) [][]byte { l[seq] = change(l[seq]); return l }
	}
	replace := func(old, with string) func([]byte) []byte {
		return func(line []byte) []byte { return bytes.Replace(line, []byte(old), []byte(with), 1) }
	}
	for name, c := range map[string]struct {
		damage         func([][]byte) [][]byte
		keep, readable uint64
	}{
		"a record of NULs":         {set(5, func([]byte) []byte { return make([]byte, 512) }), 4, 5},
		"a changed letter":         {set(5, replace("Do", "Go")), 4, 5},
		"a changed seq":            {set(5, replace(`"seq":5`, `"seq":95`)), 4, 5},
		"a removed line":           {set(5, func([]byte) []byte { return nil }), 4, 5},
		"the end of a batch":       {set(8, replace("Do", "Go")), 6, 3},
		"the last record":          {set(10, replace("Do", "Go")), 9, 0},
		"the first record":         {set(1, replace("tester", "jester")), 0, 9},
		"a log cut short":          {func(l [][]byte) [][]byte { return l[:4] }, 3, 0},
		"a byte order mark":        {set(1, replace("{", "\ufeff{")), 10, 0},
		"a blank line":             {set(5, replace("\n", "\n\n")), 10, 0},
		"two lines run together":   {set(5, replace("\n", "")), 10, 0},
		"no last line feed":        {set(10, replace("\n", "")), 10, 0},
		"lines that are repeated":  {func(l [][]byte) [][]byte { return slices.Insert(l, 6, l[3], l[4], l[5]) }, 10, 0},
		"a note that was typed in": {set(5, replace("\n", "\n# checked up to here\n")), 10, 0},
		"CRLF": {func(l [][]byte) [][]byte {
			return [][]byte{bytes.ReplaceAll(bytes.Join(l, nil), []byte("\n"), []byte("\r\n"))}
		}, 10, 0},
	} {
		t.Run(name, func(t *testing.T) { checkRepair(t, c.damage, c.keep, c.readable) })
	}
}

func checkRepair(t *testing.T, damage func([][]byte) [][]byte, keep, readable uint64) {
	t.Helper()
	f := tenRecords(t)
	check(t, f.Close())
	segment := f.files("log/*")[0]
	original := bytes.SplitAfter([]byte(contents(t, f.dir)[segment]), []byte("\n"))
	f.editLines(damage)
	before := contents(t, f.dir)
	plan := f.repair(false)
	if !maps.Equal(before, contents(t, f.dir)) {
		t.Error("planning changed a file")
	}
	done, lost := f.repair(true), [2]uint64{}
	if keep < 10 {
		lost = [2]uint64{keep + 1, 10}
	}
	for _, r := range []engine.Repaired{plan, done} {
		if r.Keep.Seq != keep || r.Readable != readable || [2]uint64{r.LostFrom, r.LostTo} != lost || len(r.Damage) == 0 {
			t.Fatalf("%+v", r)
		}
	}
	after := contents(t, f.dir)
	if !strings.HasPrefix(after[segment], before[segment]) && !slices.ContainsFunc(done.Saved, func(name string) bool { return after[name] == before[segment] }) {
		t.Errorf("the damaged segment is not among %v", done.Saved)
	}
	if n := bytes.Count([]byte(after[done.RecordsFile]), []byte("\n")); uint64(n) != readable {
		t.Errorf("%d lost records were written out", n)
	}
	if !bytes.HasPrefix([]byte(after[segment]), bytes.Join(original[:keep], nil)) {
		t.Errorf("the log is now %s", after[segment])
	}
	f = f.open(f.opts)
	last, err := f.Log().Record(t.Context(), f.status().Head.Seq)
	if check(t, err); last.Type != journal.TypeRepaired || keep < 10 != bytes.Contains(last.Data, fmt.Appendf(nil, `"lost_from":%d,"lost_to":10`, keep+1)) {
		t.Errorf("the last record is %s", last.Line)
	}
	f.do(create("next"))
	if f.sound(); len(f.repair(true).Problems) > 0 {
		t.Error("a second repair finds more")
	}
}

func TestRepairCutsBeforeARecordThatBreaksARule(t *testing.T) {
	f := tenRecords(t)
	f.forge(journal.Record{Stream: "task/nobody", Rev: 1, Type: "task.moved", Actor: "forger", Data: []byte(`{"from":"created","to":"working"}`)})
	if r := f.repair(true); r.Problems[0].Code != engine.Inconsistent || r.LostFrom != 11 || r.LostTo != 11 || r.Readable != 1 {
		t.Errorf("%+v", r)
	}
}

func TestRepairOfASnapshotAloneLeavesTheLogAsItWas(t *testing.T) {
	f := tenRecords(t)
	check(t, f.Close())
	f.edit(f.files("snapshots/*.layer")[0], func(text []byte) []byte { return text[1:] })
	before := contents(t, filepath.Join(f.dir, "log"))
	if r := f.repair(true); len(r.Problems) == 0 || len(r.Steps) > 0 || !maps.Equal(before, contents(t, filepath.Join(f.dir, "log"))) || f.report().Snapshots != 1 {
		t.Errorf("%+v", r)
	}
}

func TestAnEngineLeftOpenAcrossARepairWritesNothingIntoTheOldLog(t *testing.T) {
	f := tenRecords(t)
	f.editLines(func(l [][]byte) [][]byte { l[3] = bytes.Replace(l[3], []byte("\n"), []byte(" \n"), 1); return l })
	f.repair(true)
	f.do(create("after a repair that lost nothing"))
	if got := f.open(f.opts).status().Head.Seq; got != 12 {
		t.Fatalf("the log ends at seq %d", got)
	}

	f.editLines(func(l [][]byte) [][]byte { l[3][40] ^= 1; return l })
	f.repair(true)
	_, err := f.try("", create("after one that lost some"))
	wantCode(t, err, engine.HistoryChanged)
	wantCode(t, f.Snapshot(t.Context(), false), engine.HistoryChanged)
	_ = f.Close()
	f.sound()
}
