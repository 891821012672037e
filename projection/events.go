package projection

import (
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/journal"
)

// Streams whose records have rules here. All others belong to users.
const (
	TaskStreams    = "task/"            // followed by the task's id
	MachineStreams = "journal/machine/" // followed by the machine's name
	SettingsStream = "journal/settings"
	PruneStream    = "journal/prune"
	ImportStream   = "journal/import" // findings that belong to no task
)

// Reserved reports whether a stream is the journal's own, now or in a later
// release, so that users may not append to it.
func Reserved(stream string) bool {
	first, _, _ := strings.Cut(stream, "/")
	return first == journal.Stream || first == "task" || first == "mission" || first == "claim"
}

// Record types, each with the Go type of its data.
const (
	TypeTaskCreated    = "task.created"    // TaskCreated
	TypeTaskMoved      = "task.moved"      // TaskMoved
	TypeTaskMessage    = "task.message"    // TaskMessage
	TypeTaskAttached   = "task.attached"   // Sourced
	TypeTaskNoted      = "task.noted"      // Sourced
	TypeTaskPruned     = "task.pruned"     // empty
	TypeFinding        = "import.finding"  // Finding
	TypeMachineDefined = "machine.defined" // statemachine.Definition
	TypeConfigSet      = "config.set"      // ConfigSet
	TypePruneRan       = "prune.ran"       // PruneRan
)

// DefaultPriority is the priority of a task that names none. 0 is the highest.
const DefaultPriority = 2

// Sourced is part of every event that can be imported.
type Sourced struct {
	// Imported marks an event that comes from another system's records.
	Imported bool `json:"imported,omitzero"`
	// Occurred is the source's time for it, if the source gave one.
	Occurred time.Time `json:"occurred,omitzero"`
}

// TaskCreated starts a task's stream.
type TaskCreated struct {
	Machine  string `json:"machine"`
	From     string `json:"from,omitzero"`     // default: the record's actor
	To       string `json:"to,omitzero"`       // empty: in no inbox
	State    string `json:"state,omitzero"`    // default: the machine's first initial state
	Priority *int   `json:"priority,omitzero"` // default: DefaultPriority
	Sourced
}

// TaskMoved is a transition.
type TaskMoved struct {
	From string `json:"from"`
	To   string `json:"to"`
	Role string `json:"role,omitzero"` // if the edge has one
	Sourced
}

// TaskMessage adds a message, whose parts are in the body.
type TaskMessage struct {
	Role string `json:"role"`
	Sourced
}

// Finding keeps a source record that broke a rule. It changes no task's state.
type Finding struct {
	Rule string `json:"rule"`
	Sourced
}

// ConfigSet changes a setting. An empty Value restores its default.
type ConfigSet struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// PruneRan heads a batch of task.pruned records.
type PruneRan struct {
	Before time.Time `json:"before"`
	Count  int       `json:"count"`
	More   bool      `json:"more,omitzero"` // other tasks were old enough too
}
