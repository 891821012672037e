package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
		"a record of NULs":          {set(5, func([]byte) []byte { return make([]byte, 512) }), 4, 5},
		"a changed letter":          {set(5, replace("Do", "Go")), 4, 5},
		"a changed seq":             {set(5, replace(`"seq":5`, `"seq":95`)), 4, 5},
		"a removed line":            {set(5, func([]byte) []byte { return nil }), 4, 5},
		"the end of a batch":        {set(8, replace("Do", "Go")), 6, 3},
		"the last record":           {set(10, replace("Do", "Go")), 9, 0},
		"the first record":          {set(1, replace("tester", "jester")), 0, 9},
		"a log cut short":           {func(l [][]byte) [][]byte { return l[:4] }, 3, 0},
		"a byte order mark":         {set(1, replace("{", "\ufeff{")), 10, 0},
		"a blank line":              {set(5, replace("\n", "\n\n")), 10, 0},
		"two lines run together":    {set(5, replace("\n", "")), 10, 0},
		"no last line feed":         {set(10, replace("\n", "")), 10, 0},
		"lines that are repeated":   {func(l [][]byte) [][]byte { return slices.Insert(l, 6, l[3], l[4], l[5]) }, 10, 0},
		"a note that was typed in":  {set(5, replace("\n", "\n# checked up to here\n")), 10, 0},
		"two lines swapped":         {func(l [][]byte) [][]byte { l[7], l[8] = l[8], l[7]; return l }, 10, 0},
		"stray bytes around a line": {set(5, func(line []byte) []byte { return fmt.Appendf(nil, "x%sx\n", line[:len(line)-1]) }), 10, 0},
		"CR": {func(l [][]byte) [][]byte {
			return [][]byte{bytes.ReplaceAll(bytes.Join(l, nil), []byte("\n"), []byte("\r"))}
		}, 10, 0},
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

// segmented has several sealed segments, and returns its lines, indexed by seq.
func segmented(t *testing.T) (f *fixture, lines [][]byte) {
	t.Helper()
	f = start(t, busy())
	for i := range 90 {
		f.do(create(fmt.Sprint(i)))
	}
	lines = [][]byte{nil}
	check(t, f.Log().Scan(t.Context(), journal.Position{}, 91, func(r *journal.Record) error {
		lines = append(lines, bytes.Clone(r.Line))
		return nil
	}))
	check(t, f.Close())
	return f, lines
}

func TestRepairFollowsTheChainThroughWhicheverFilesHaveIt(t *testing.T) {
	segment := func(f *fixture, first int) string {
		return filepath.Join(f.dir, "log", fmt.Sprintf("%020d.jsonl", first))
	}
	write := func(name string, lines [][]byte) { check(t, os.WriteFile(name, bytes.Join(lines, nil), 0o600)) }
	flip := func(fromEnd int) func([]byte) []byte {
		return func(b []byte) []byte { b[len(b)-fromEnd] ^= 1; return b }
	}
	for name, damage := range map[string]func(f *fixture, lines [][]byte, second int){
		"a renamed segment":               func(f *fixture, _ [][]byte, _ int) { check(t, os.Rename(f.files("log/*")[1], segment(f, 5000)+".zst")) },
		"one unpacked under its old name": func(f *fixture, lines [][]byte, second int) { write(f.files("log/*")[0], lines[:second]) },
		"a stale twin of a damaged one": func(f *fixture, lines [][]byte, second int) {
			f.edit(f.files("log/*")[1], flip(3))
			write(segment(f, second), lines[second:second+3])
		},
		"an overlap": func(f *fixture, lines [][]byte, second int) { write(segment(f, second-3), lines[second-3:]) },
		"a damaged one, and a backup's that covers it": func(f *fixture, lines [][]byte, second int) {
			f.edit(f.files("log/*")[1], flip(900))
			write(segment(f, second-3), lines[second-3:88])
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, lines := segmented(t)
			second, err := strconv.Atoi(filepath.Base(f.files("log/*")[1])[:20])
			check(t, err)
			damage(f, lines, second)
			shown := 0
			check(t, journal.Salvage(t.Context(), f.dir, journal.Options{}, func(*journal.Record) error { shown++; return nil }, func(journal.Gap) error { return nil }))
			if r := f.repair(true); len(r.Problems) == 0 || r.Keep.Seq != 91 || r.LostTo != 0 || shown != 91 && name != "a renamed segment" {
				t.Errorf("salvage shows %d records, and repair gives %+v", shown, r)
			}
			f.sound()
		})
	}
}

func TestRepairNeverPassesAnotherHistoryOffAsWhole(t *testing.T) {
	f, other := tenRecords(t), tenRecords(t)
	check(t, errors.Join(f.Close(), other.Close()))
	f.editLines(func([][]byte) [][]byte { return [][]byte{[]byte(contents(t, other.dir)[other.files("log/*")[0]])} })
	if r := f.repair(true); r.LostFrom != 1 || r.LostTo != 10 || f.open(f.opts).Log().ID() != f.Log().ID() {
		t.Errorf("another journal's log gives %+v", r)
	}

	f, fork := tenRecords(t), t.TempDir()
	_, err := f.backUp(fork)
	check(t, err)
	other = (&fixture{t: t, dir: fork}).open(f.opts)
	f.do(create("ours"))
	other.do(create("theirs"))
	check(t, errors.Join(f.Close(), other.Close()))
	f.editLines(func([][]byte) [][]byte { return [][]byte{[]byte(contents(t, fork)[other.files("log/*")[0]])} })
	if r := f.repair(true); !r.Diverged {
		t.Errorf("a fork's log gives %+v", r)
	}
}

func TestAnOlderCopyLaidOverAJournalHidesNoRecord(t *testing.T) {
	f, _ := segmented(t)
	older := contents(t, f.dir)
	f = f.open(f.opts)
	for i := range 60 {
		f.do(create(fmt.Sprint("later", i)))
	}
	check(t, errors.Join(f.Close(), os.RemoveAll(filepath.Join(f.dir, "snapshots"))))
	for name, text := range older {
		if !strings.Contains(name, "snapshots") {
			check(t, os.WriteFile(name, []byte(text), 0o600))
		}
	}
	if seq := f.open(f.opts).status().Head.Seq; seq != 151 {
		t.Errorf("the log ends at seq %d", seq)
	}
}
