package main

import (
	"errors"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
)

func TestItCompletesATaskThatRequiresItsArtifact(t *testing.T) {
	dir := t.TempDir()
	e, err := engine.Create(t.Context(), dir, engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	_, err = e.Do(t.Context(), engine.Request{Command: engine.CreateTask{ID: "t", To: "counter", Description: "one two three", Require: []string{"count"}}})
	workErr := work(dir, "counter")
	task, taskErr := e.Task(t.Context(), engine.TaskQuery{ID: "t"})
	if err := errors.Join(err, workErr, taskErr); err != nil || task.State != "completed" {
		t.Fatalf("%+v, %v", task, err)
	}
	if trace, err := e.Trace(t.Context(), task.Work.Claim); err != nil || len(trace) != 1 || trace[0].Text != "task t has 3 words\n" {
		t.Errorf("the trace is %v, %v", trace, err)
	}
}
