package mcp

import (
	"cmp"
	"context"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
)

// commandTool offers an action, under its name with _ for the dot. Its arguments are the action's fields.
type commandTool struct {
	action string
	// description is written for a model. If it is empty, the action's summary is used.
	description string
	notes       map[string]string // on its fields
}

const (
	claimNote = "claim.id from the reply of inbox_claim"
	delayNote = "Keeps the task from being claimed for a duration, such as 10m, or until a time in RFC 3339"
)

var commandTools = []commandTool{
	{"task.create", "Create a task for an agent.", map[string]string{
		"to": "The agent who is to do it", "id": "Default: a new UUID", "priority": "0 is the highest; default 2", "needs": "Ids of tasks that must complete first",
		"attempts": "How many may fail; default 1", "require": "Types of artifact that completing it needs",
		"parent": "The id of the task that this is a part of; see inbox_await", "not_before": delayNote,
		"concurrency_key": "Of the tasks with this key, one is held at a time", "input": "Any JSON, for the program that does the task",
	}},
	{"task.message", "Add a message to a task, such as a report of progress.", map[string]string{"id": "The task's id", "text": "The message; or give parts"}},
	{"task.answer", "Answer the question of a task that is input-required, which makes it ready again.", nil},
	{"inbox.claim", "Take an agent's next ready task. The reply has the claim and the task's text. The error nothing_to_claim means that none is ready.", map[string]string{
		"agent": "Whose inbox to take from", "task": "Take only the task with this id",
		"lease": "How long the claim holds without inbox_renew; default 60s. Ask for as long as one step of your work may take, such as 30m",
	}},
	{"inbox.renew", `Extend a claim's lease. If the reply has "canceled": true, stop the work.`, map[string]string{"claim": claimNote}},
	{"inbox.ask", "Pause the attempt with a question. The claim ends, and the task is ready again once somebody has answered.", map[string]string{"claim": claimNote}},
	{"inbox.release", "Give a task back undone, using up no attempt.", map[string]string{
		"claim": claimNote, "not_before": delayNote, "by_holder": "Leave it out",
	}},
	{"inbox.await", "End the attempt, using none up, until the task's children have ended. The next claim's task has their states and artifacts.", map[string]string{"claim": claimNote}},
	{"artifact.submit", "Store a result of the attempt, as text or as JSON data, and get its receipt. Do so before inbox_finish.", map[string]string{
		"claim": claimNote, "run": "In the place of claim, for work that is no attempt", "type": "What it is, such as report or patch",
	}},
	{"inbox.finish", "End the attempt.", map[string]string{
		"claim": claimNote, "exit_status": "0 completes the task, and any other number fails the attempt", "reason": "What went wrong",
	}},
}

// listArguments are those of task_list. They are fewer than the query takes, to spare a model's context.
type listArguments struct {
	State   string `json:"state,omitzero"`
	Agent   string `json:"agent,omitzero"`
	Pending bool   `json:"pending,omitzero"`
	Text    string `json:"text,omitzero"`
	Search  string `json:"search,omitzero"`
	After   uint64 `json:"after,omitzero"`
	Limit   int    `json:"limit,omitzero"`
}

// showArguments are those of task_show.
type showArguments struct {
	ID string `json:"id"`
}

// inboxArguments are those of inbox_list.
type inboxArguments struct {
	Agent string `json:"agent"`
}

// pageSize keeps a page within a model's context.
const pageSize = 25

func (s server) addQueries() {
	addQuery(s, "task_list", "List tasks, oldest first, 25 at a time. pending keeps the open ones, search finds words in any order, and text an exact phrase. If the reply has next, give that as after for more.",
		func(ctx context.Context, a listArguments) (engine.TaskPage, error) {
			return api.Tasks.Ask(ctx, s.journal, engine.TaskListQuery{State: a.State, Agent: a.Agent, Pending: a.Pending, Text: a.Text, Search: a.Search, After: a.After, Limit: cmp.Or(a.Limit, pageSize)})
		})
	addQuery(s, "task_show", "Show a task with its latest messages, transitions and artifacts.",
		func(ctx context.Context, a showArguments) (engine.Task, error) {
			return api.Task.Ask(ctx, s.journal, engine.TaskQuery{ID: a.ID, Last: api.ReplyEvents})
		})
	addQuery(s, "inbox_list", "List an agent's held, ready, scheduled and blocked tasks, each with what it waits for, and any pause or limit.",
		func(ctx context.Context, a inboxArguments) (engine.InboxPage, error) {
			return api.Inbox.Ask(ctx, s.journal, engine.InboxQuery{Agent: a.Agent, Limit: pageSize})
		})
}
