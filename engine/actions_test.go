package engine_test

import (
	"crypto/rand"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

func TestEveryCommandHasOneRowInTheTable(t *testing.T) {
	// No JSON request gives these two by a row.
	rows, names := map[string]int{"Batch": 1, "Decide": 1}, map[string]bool{}
	for _, a := range engine.Actions() {
		rows[reflect.TypeOf(a.Command).Name()]++
		if names[a.Name] || a.Summary == "" || len(a.Roles) == 0 {
			t.Errorf("the row of %s repeats a name, or lacks its summary or its roles", a.Name)
		}
		names[a.Name] = true
	}
	files, err := filepath.Glob("*.go")
	check(t, err)
	commands := 0
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		check(t, err)
		for _, decl := range file.Decls {
			method, ok := decl.(*ast.FuncDecl)
			if !ok || method.Recv == nil || method.Name.Name != "prepare" {
				continue
			}
			if command, ok := method.Recv.List[0].Type.(*ast.Ident); ok {
				commands++
				if rows[command.Name] != 1 {
					t.Errorf("%s in %s has %d rows in declareActions, and needs one", command.Name, name, rows[command.Name])
				}
			}
		}
	}
	if commands != len(rows) {
		t.Errorf("the source has %d commands, and the table %d", commands, len(rows))
	}
}

func TestOnlyABatchableCommandMayBeInABatch(t *testing.T) {
	f := start(t, engine.Options{})
	for _, a := range engine.Actions() {
		_, err := f.try("", batch(a.Command))
		if kept := strings.Contains(err.Error(), "cannot be in a batch"); kept == a.Batchable {
			t.Errorf("%s: %v", a.Name, err)
		}
	}
}

func TestAPointerToACommandOrAStructThatEmbedsOneStandsForIt(t *testing.T) {
	type labelled struct {
		Label string
		engine.CreateTask
	}
	f := start(t, engine.Options{})
	for i, c := range []engine.Command{labelled{"mine", create("t")}, &labelled{"other", create("t")}, new(create("t")), create("t")} {
		if reply, err := f.try("k", c); err != nil || reply.Deduplicated != (i > 0) || reply.Task.ID != "t" {
			t.Errorf("%T: %+v, %v", c, reply, err)
		}
	}
	f.refused(engine.InvalidArgument, "", (*engine.CreateTask)(nil))
}

// panicOnce is a source of randomness whose next read panics, once it is armed.
type panicOnce struct{ armed bool }

func (p *panicOnce) Read(b []byte) (int, error) {
	if p.armed {
		p.armed = false
		panic("no entropy")
	}
	return rand.Read(b)
}

func TestAPanicUnderTheLockFailsOneCommand(t *testing.T) {
	source := &panicOnce{}
	f := start(t, engine.Options{Rand: source})
	other := f.open(engine.Options{})
	source.armed = true // The first salt is read under the lock.
	results := f.DoEach(t.Context(), []engine.Request{{Command: create("panics")}, {Command: create("next")}})
	if refusal := wantCode(t, results[0].Err, engine.Failed); !strings.Contains(refusal.Message, "no entropy") || !strings.Contains(f.warnings, "panicOnce") {
		t.Errorf("%v, with the warnings %s", refusal, f.warnings)
	}
	check(t, results[1].Err)
	other.do(create("elsewhere"))
	if tasks := f.list(engine.TaskListQuery{}); tasks != "next elsewhere" {
		t.Errorf("the tasks are %s", tasks)
	}
	f.sound()
}

// brokenError panics when it is looked into, which is after a projection's Apply has returned.
type brokenError struct{}

func (brokenError) Error() string { return "broken" }
func (brokenError) Unwrap() error { panic("no cause") }

func TestAPanicInAProjectionOrItsWarningLeavesTheEngineAtWork(t *testing.T) {
	f := start(t, engine.Options{})
	warned := false
	e, err := engine.Open(t.Context(), f.dir, engine.Options{
		Projections: []projection.Custom{{Name: "own", Apply: func(_ projection.Store, event projection.Event) error {
			if event.Type == "panics" {
				panic("no rule")
			}
			return brokenError{}
		}}},
		Warn: func(err error) {
			if errors.Is(err, projection.ErrStopped) && !warned {
				warned = true
				panic("no log")
			}
		},
	})
	check(t, err)
	defer e.Close()
	do := func(c engine.Command) error {
		_, err := e.Do(t.Context(), engine.Request{Command: c})
		return err
	}
	wantCode(t, do(engine.Append{Stream: "s", Type: "panics"}), engine.ProjectionRefused)
	wantCode(t, do(engine.Append{Stream: "s", Type: "returns"}), engine.Failed)

	// The projection stops at another writer's record, and the warning of that panics.
	f.do(engine.Append{Stream: "s", Type: "panics"})
	func() {
		defer func() { _ = recover() }()
		_, _ = e.Status(t.Context())
	}()
	if err := do(create("t")); err != nil || !warned {
		t.Errorf("warned: %v, and then %v", warned, err)
	}
}
