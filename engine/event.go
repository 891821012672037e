package engine

import (
	"context"
	stdjson "encoding/json"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/internal/base/present"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Event is one record of a task, decoded. Type says which fields apply.
type Event struct {
	Seq   uint64    `json:"seq"`
	Rev   uint64    `json:"rev"`
	Time  time.Time `json:"time"`
	Type  string    `json:"type"`
	Actor string    `json:"actor"`
	projection.Sourced
	// Task is set on a message that a retry shows of an earlier task, and by TaskEvent.
	Task string `json:"task,omitzero"`

	// From and To are states. A creation has only To.
	From string `json:"from,omitzero"`
	To   string `json:"to,omitzero"`
	Role string `json:"role,omitzero"`
	Rule string `json:"rule,omitzero"` // that a finding's source record broke
	// NoHistory is set on the creation of a task that was imported as it stood.
	NoHistory bool `json:"no_history,omitzero"`

	// Of an attempt.
	Claim   string                  `json:"claim,omitzero"`
	Attempt int                     `json:"attempt,omitzero"`
	Outcome projection.AttemptState `json:"outcome,omitzero"`
	projection.Process
	projection.Result
	Receipt *projection.ArtifactReceipt `json:"receipt,omitzero"`
	// Mission is set on the creation of a dispatch.
	Mission string `json:"mission,omitzero"`
	// Other is the task that a retry has put in the place of this one, or of one that it needs.
	Other string `json:"other,omitzero"`
	// Ancestor is the task whose cancellation has canceled this one.
	Ancestor string `json:"ancestor,omitzero"`
	// NotBefore is the time until which a creation or a release has delayed the task.
	NotBefore time.Time               `json:"not_before,omitzero"`
	Update    *projection.TaskUpdated `json:"update,omitzero"`

	EventText
	// Erased is set if the text has been erased.
	Erased   bool   `json:"erased,omitzero"`
	ErasedBy uint64 `json:"erased_by,omitzero"` // the seq of the record that did that
}

// EventText is the part of an Event that lies in its record's body.
type EventText struct {
	Description string             `json:"description,omitzero"`
	Reason      string             `json:"reason,omitzero"`
	Text        string             `json:"text,omitzero"` // of a note or a finding
	Name        string             `json:"name,omitzero"` // of an artifact
	Parts       []Part             `json:"parts,omitzero"`
	Metadata    map[string]string  `json:"metadata,omitempty"`
	Line        int                `json:"line,omitzero"`   // in the imported file
	Source      stdjson.RawMessage `json:"source,omitzero"` // the imported record
}

// TaskEvent decodes a record of a task's stream, with the task's id in Task. For any other record it returns false.
func TaskEvent(r *journal.Record) (Event, bool) {
	id, ok := strings.CutPrefix(r.Stream, projection.TaskStreams)
	if !ok {
		return Event{}, false
	}
	ev := decodeEvent(r)
	ev.Task = id
	return ev, true
}

// readEvent is decodeEvent, and looks up the record that has erased the text, if one has.
func (e *Engine) readEvent(ctx context.Context, r *journal.Record) (ev Event, err error) {
	ev = decodeEvent(r)
	ev.ErasedBy, err = e.erasedBy(ctx, r.Seq, r.Erased)
	return ev, err
}

// decodeEvent decodes as much of a task's record as it can. Replay has checked the data, but no
// rule covers a body, and an odd one must not hide the rest of a history.
func decodeEvent(r *journal.Record) Event {
	f := present.FactsOf(r)
	ev := Event{
		Seq: r.Seq, Rev: r.Rev, Time: r.Time, Type: r.Type, Actor: r.Actor, Erased: r.Erased,
		Sourced: f.Sourced, From: f.From, To: f.To, Role: f.Role, Rule: f.Rule, NoHistory: f.NoHistory, Mission: f.Mission, Other: f.Other,
		Claim: f.Claim, Attempt: f.Attempt, Outcome: f.Outcome, Process: f.Process, Result: f.Result, Receipt: f.Receipt,
		Ancestor: f.Ancestor, NotBefore: f.NotBefore, Update: f.Update,
	}
	if r.Body != nil {
		_ = json.Unmarshal(r.Body, &ev.EventText)
	}
	return ev
}
