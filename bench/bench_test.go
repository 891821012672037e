package main

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/internal/app/workload"
)

func TestMain(m *testing.M) {
	runIfChild()
	os.Exit(m.Run())
}

// It asserts no timing: only that every row is measured and every store ends as it should.
func TestTinyRunGivesEveryRowAndChart(t *testing.T) {
	var stdout bytes.Buffer
	out := t.TempDir()
	if err := run([]string{"--tiny", "--json", "--dir", t.TempDir(), "--out", out}, &stdout, t.Output()); err != nil {
		t.Fatal(err)
	}
	var names []string
	for line := range bytes.Lines(stdout.Bytes()) {
		var r row
		if err := json.Unmarshal(line, &r); err != nil {
			t.Fatal(err)
		}
		if names = append(names, r.Name); r.Ours <= 0 || r.Peer <= 0 || r.Ratio != r.Ours/r.Peer || r.Name != "size" && (r.Target == 0 || r.Met == nil) ||
			len(r.Samples[ours]) == 0 || r.Machine.FileSystem == "unknown" {
			t.Errorf("the row is incomplete: %s", line)
		}
	}
	if !slices.Equal(names, rowNames) {
		t.Errorf("rows %v, want %v", names, rowNames)
	}
	for _, name := range []string{"recovery.svg", "throughput.svg"} {
		text, err := os.ReadFile(filepath.Join(out, name))
		if err != nil {
			t.Fatal(err)
		}
		if err := xml.Unmarshal(text, new(struct{})); err != nil || strings.Contains(string(text), "NaN") || !strings.Contains(string(text), "<polyline") {
			t.Errorf("%s is not a chart: %v", name, err)
		}
	}
}

func TestEveryStoreRefusesAStaleRevisionAndATakenKey(t *testing.T) {
	for _, c := range contenders {
		t.Run(c.name, func(t *testing.T) {
			s, err := c.open(t.TempDir(), false)
			if err != nil {
				t.Fatal(err)
			}
			want, err := fill(s, 50, "")
			if err != nil {
				t.Fatal(err)
			}
			if s.apply(workload.Op{ID: taskID(1), Rev: 3, Text: "late", Actor: "a"}) == nil {
				t.Error("a stale revision was accepted")
			}
			if s.apply(workload.Op{ID: "new", Text: "again", Actor: "a", To: "b", Key: "create-" + taskID(1)}) == nil {
				t.Error("a taken key was accepted")
			}
			if err := checkCensus(c.name, s, want); err != nil {
				t.Error(err)
			}
			if want.Events++; checkCensus(c.name, s, want) == nil {
				t.Error("the audit missed a lost event")
			}
			if err := s.close(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestARowIsMetOnlyIfAllItsTargetsAre(t *testing.T) {
	s := samples{ours: {9, 30, 31}, "sqlite": {10}, "pebble": {20}}
	f := compare("rate", "", s, s.best(higher, ""), higher, 1.5)
	if f.PeerName != "pebble" || f.Ratio != 1.5 || !*f.Met {
		t.Errorf("got %+v", f)
	}
	var b bench
	b.addRow(f, compare("wait", "", s, s.best(lower, ""), lower, 1))
	if r := b.rows[0]; *r.Met || r.Also[0].PeerName != "sqlite" {
		t.Errorf("got %+v", r)
	}
}

func TestARowWithNoTargetIsNeitherMetNorMissed(t *testing.T) {
	b := bench{scale: tiny}
	b.addRow(compare("size", "MB", samples{ours: {2}, "sqlite": {1}}, "sqlite", lower, 0))
	var table strings.Builder
	if err := b.printTable(&table); err != nil || strings.Contains(table.String(), "<=") {
		t.Errorf("got %s, %v", &table, err)
	}
}

func TestTmpfsGetsAWarning(t *testing.T) {
	if _, err := os.Stat("/dev/shm"); errors.Is(err, os.ErrNotExist) {
		t.Skip("there is no /dev/shm")
	}
	if m := describeMachine("/dev/shm/x", tiny); !strings.Contains(m.String(), "WARNING") {
		t.Errorf("got %s", m)
	}
}

func TestAnUnknownRowIsRefused(t *testing.T) {
	if err := run([]string{"--only", "comit-1"}, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "commit-1,") {
		t.Errorf("got %v", err)
	}
}
