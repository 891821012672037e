package importer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/importer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) *engine.Engine {
	t.Helper()
	e, err := engine.Create(t.Context(), t.TempDir(), engine.Options{Actor: "importer"})
	must(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

// load imports text, and lists its findings as "LINE TASK RULE, …".
func load(t *testing.T, e *engine.Engine, text string, how importer.Reading) (importer.Counts, string) {
	t.Helper()
	var found []string
	counts, err := importer.Import(t.Context(), e, strings.NewReader(text), importer.Options{Reading: how, Found: func(f importer.Finding) {
		found = append(found, strings.Join(strings.Fields(fmt.Sprint(f.Line, " ", f.Task, " ", f.Rule)), " "))
	}})
	if must(t, err); counts.Read != counts.Clean+counts.Flawed+counts.Duplicates || counts.Findings != len(found) {
		t.Fatalf("the counts do not add up: %+v, with %q", counts, found)
	}
	return counts, strings.Join(found, ", ")
}

func task(t *testing.T, e *engine.Engine, id string) engine.Task {
	t.Helper()
	task, err := e.Task(t.Context(), engine.TaskQuery{ID: id})
	must(t, err)
	return task
}

// edit replaces the first of each old text, which must be there.
func edit(t *testing.T, text string, oldNew ...string) string {
	t.Helper()
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			t.Fatalf("there is no %s to replace", oldNew[i])
		}
		text = strings.Replace(text, oldNew[i], oldNew[i+1], 1)
	}
	return text
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
