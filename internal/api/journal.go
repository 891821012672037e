// Package api is what the command line, the server and its client share: one
// interface of commands and queries, and the HTTP endpoints that carry it.
package api

import (
	"context"
	"fmt"
	"time"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/runner"
	"github.com/taskjournal/taskjournal/snapshot"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Journal is an *engine.Engine, here or behind a server.
type Journal interface {
	runner.Journal
	audit.Journal

	DoEach(context.Context, []engine.Request) []engine.Result
	Status(context.Context) (engine.Status, error)
	Tasks(context.Context, engine.TaskListQuery) (engine.TaskPage, error)
	History(context.Context, engine.TaskQuery) ([]engine.Event, error)
	WaitTask(ctx context.Context, id string) (projection.Task, error)
	Why(ctx context.Context, id string) (engine.Why, error)
	Inbox(context.Context, engine.InboxQuery) (engine.InboxPage, error)
	Trace(ctx context.Context, claim string) ([]engine.TraceLine, error)
	ReadTrace(context.Context, projection.Blob) ([]engine.TraceLine, error)
	Artifacts(context.Context, engine.ArtifactQuery) ([]engine.Artifact, error)
	Handoff(ctx context.Context, run string) (string, error)
	Missions(context.Context, engine.MissionListQuery) (engine.MissionPage, error)
	Intent(context.Context, engine.MissionIntent) (projection.Intent, error)
	Machine(ctx context.Context, name string) (*statemachine.Machine, error)
	Machines(context.Context) ([]*statemachine.Machine, error)
	Settings(context.Context) ([]engine.Setting, error)

	Snapshot(ctx context.Context, rebuild bool) error
	Snapshots(context.Context) ([]snapshot.Info, error)
	CollectBlobs(ctx context.Context, olderThan time.Duration, dryRun bool) (engine.Collected, error)
	Close() error
}

// ReplyEvents bounds the history in a reply, so that writing to a long task stays quick.
const ReplyEvents = 100

// TaskReply is a Reply whose task has its text.
type TaskReply struct {
	engine.Reply
	Task engine.Task `json:"task"`
}

// WithText adds a task's text and recent history to a reply about it. The command
// is durable and must not seem to have failed, so trouble is only told to warn.
func WithText(ctx context.Context, j Journal, reply engine.Reply, warn func(error)) TaskReply {
	task, err := j.Task(ctx, engine.TaskQuery{ID: reply.Task.ID, Last: ReplyEvents})
	if err == nil && task.LastSeq != reply.Task.LastSeq {
		task, err = j.Task(ctx, engine.TaskQuery{ID: reply.Task.ID, At: engine.Point{Seq: reply.Seq}, Last: ReplyEvents})
	}
	if err != nil {
		warn(fmt.Errorf("the command succeeded, but the task's history could not be read: %w", err))
	}
	task.Task = reply.Task
	return TaskReply{reply, task}
}

// Refusal is how an error looks in JSON.
type Refusal struct {
	Error     *engine.Error `json:"error"`
	RequestID string        `json:"request_id,omitzero"`
	Line      int           `json:"line,omitzero"`
}
