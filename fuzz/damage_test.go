package fuzz

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/vfs"
	"github.com/taskjournal/taskjournal/internal/vfs/simdisk"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A changed byte gives the right answers or a precise error, and always fails verify.
func TestEveryChangedByteIsHarmlessOrNamed(t *testing.T) {
	t.Parallel()
	s := newScenario(1, func(int, simdisk.Op) simdisk.Fate { return simdisk.Succeed })
	p := s.disk.Start()
	opts := s.options(p)
	opts.Rig.SegmentBytes, opts.Rig.SnapshotEvery = 1200, 4
	e, err := engine.Create(t.Context(), dir, opts)
	check(t, err)
	for i := range 8 {
		var command engine.Command = engine.MoveTask{ID: fmt.Sprint(i - 5), State: "working"}
		if i < 5 {
			command = engine.CreateTask{ID: fmt.Sprint(i), To: "b", Description: "text"}
		}
		_, err := e.Do(t.Context(), engine.Request{Command: command})
		check(t, err)
	}
	check(t, e.Close())

	answers := func() (string, error) {
		e, err := engine.Open(t.Context(), dir, opts)
		if err != nil {
			return "", err
		}
		defer e.Close()
		page, err := e.Tasks(t.Context(), engine.ListQuery{})
		if err != nil {
			return "", err
		}
		task, err := e.Task(t.Context(), engine.TaskQuery{ID: "2"})
		return fmt.Sprint(page, task), err
	}
	want, err := answers()
	check(t, err)

	files := []string{dir + "/head", dir + "/meta.json"}
	for _, sub := range []string{dir + "/log", dir + "/snapshots"} {
		names, err := p.List(sub)
		check(t, err)
		for _, name := range names {
			files = append(files, path.Join(sub, name))
		}
	}
	for _, kind := range []string{".jsonl ", ".zst ", ".manifest ", ".layer "} {
		if !strings.Contains(strings.Join(files, " ")+" ", kind) {
			t.Fatalf("the journal has no %s: %v", kind, files)
		}
	}
	for _, name := range files {
		flipEachByte(t, p, name, func(offset int) {
			if got, err := answers(); err == nil && got != want || err != nil && !errors.Is(err, engine.Corrupt) {
				t.Fatalf("%s, byte %d: %s, %v", name, offset, got, err)
			}
			if report, err := engine.Verify(t.Context(), dir, opts, nil); err != nil || report.OK {
				t.Fatalf("%s, byte %d: verify gives %+v, %v", name, offset, report, err)
			}
		})
	}
}

func flipEachByte(t *testing.T, fsys vfs.FS, name string, meanwhile func(offset int)) {
	t.Helper()
	text, err := vfs.ReadFile(fsys, name, 1<<20)
	check(t, err)
	f, err := fsys.Open(name, vfs.Write)
	check(t, err)
	for offset, b := range text {
		_, err := f.WriteAt([]byte{b ^ 1}, int64(offset))
		check(t, err)
		meanwhile(offset)
		_, err = f.WriteAt([]byte{b}, int64(offset))
		check(t, errors.Join(err, f.Sync()))
	}
}
