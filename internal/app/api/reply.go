package api

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

// ReplyEvents bounds the history in a reply, so that writing to a long task stays quick.
const ReplyEvents = 100

// ClaimReply is the reply to inbox.claim, whose task has its text.
type ClaimReply struct {
	engine.Reply
	Claim projection.Claim `json:"claim"`
	Spawn bool             `json:"spawn"`
	Task  engine.Task      `json:"task"`
}

// TaskReply describes for OpenAPI the reply to any command, which may be a ClaimReply or an engine.Reply.
type TaskReply struct {
	engine.Reply
	Task ReplyTask `json:"task,omitzero"`
}

// ReplyTask is a task that may lack its text.
type ReplyTask struct {
	engine.Task
	Description string `json:"description,omitzero"`
}

// TextReply writes the JSON of a Reply whose task has its text, and reads the task's text as it does so.
type TextReply func(io.Writer) error

// WriteJSON implements JSONWriter.
func (write TextReply) WriteJSON(w io.Writer) error { return write(w) }

// MarshalJSON is for a protocol that needs the whole reply at once.
func (write TextReply) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	err := write(&text)
	return text.Bytes(), err
}

// WithText adds a task's text and recent history to a reply about it. The command is durable
// and must not seem to have failed, so if the task cannot be read, that is only told to warn.
func WithText(ctx context.Context, j Journal, reply engine.Reply, warn func(error)) TextReply {
	return func(w io.Writer) error {
		task, release, err := taskAfter(ctx, j, reply)
		if err != nil {
			warn(fmt.Errorf("the command succeeded, but the task's history could not be read: %w", err))
			task, release = &engine.TaskReader{Events: noEvents}, func() {}
		}
		defer release()
		task.Task.Task = reply.Task
		if err := writeReply(w, reply, task); err != nil {
			return fmt.Errorf("the command succeeded, but its reply was cut off: %w", err)
		}
		return nil
	}
}

// Answer returns what a program is told of a command that succeeded: a JSONWriter or an
// *engine.Reply. A claimer also gets the text of its task, which it needs for the work.
func Answer(ctx context.Context, j Journal, reply engine.Reply, warn func(error)) any {
	if reply.Spawn != nil && reply.Task.ID != "" { // The beginning of a merge has Spawn too, and no task.
		return WithText(ctx, j, reply, warn)
	}
	return &reply
}

func noEvents(...string) iter.Seq2[engine.Event, error] {
	return func(func(engine.Event, error) bool) {}
}

// taskAfter reads a reply's task as the command left it. Usually nothing has happened to it since.
func taskAfter(ctx context.Context, j Journal, reply engine.Reply) (*engine.TaskReader, func(), error) {
	q := engine.TaskQuery{ID: reply.Task.ID, Last: ReplyEvents}
	task, release, err := ReadTask(ctx, j, q)
	if err != nil || task.Task.LastSeq == reply.Task.LastSeq {
		return task, release, err
	}
	release()
	q.At.Seq = reply.Seq
	return ReadTask(ctx, j, q)
}

// writeReply encodes the reply with an empty task, which comes last, and writes the real one in its place.
func writeReply(w io.Writer, reply engine.Reply, task JSONWriter) error {
	start, err := json.Marshal(&struct {
		engine.Reply
		Task struct{} `json:"task"`
	}{Reply: reply}, JSONOptions)
	if err != nil {
		return err
	}
	if _, err := w.Write(bytes.TrimSuffix(start, []byte("{}}"))); err != nil {
		return err
	}
	if err := task.WriteJSON(w); err != nil {
		return err
	}
	_, err = io.WriteString(w, "}")
	return err
}
