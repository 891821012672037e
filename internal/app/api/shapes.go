package api

import (
	"encoding/json"
	"time"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/snapshot"
	"github.com/taskjournal/taskjournal/statemachine"
)

// None is no parameters, or no result in JSON.
type None struct{}

// Named names a task, a claim, a run or a mission.
type Named struct{ ID string }

func (q Named) id() string { return q.ID }

// ConsumerName names a consumer.
type ConsumerName struct{ Name string }

func (q ConsumerName) id() string { return q.Name }

// Digest names some content.
type Digest struct{ Digest journal.Hash }

// Awaited is Named, with how long to wait for its end.
type Awaited struct {
	ID   string
	Wait engine.Duration
}

func (q Awaited) id() string { return q.ID }

func (q Awaited) wait() engine.Duration { return q.Wait }

// OutputParams asks for a page of output, and says how long to wait for one that is not empty.
type OutputParams struct {
	engine.OutputQuery
	Wait engine.Duration
}

// ClaimParams says how Engine.AwaitClaim is to wait.
type ClaimParams struct {
	Wait  engine.Duration // default: 30s
	Drain bool
}

// UploadParams are the fields of artifact.submit, whose content is the body.
type UploadParams struct {
	Claim, Run, Type, Name string
	Metadata               map[string]string
	NoReplace, Fresh       bool
	Key, RequestID         string
}

// ArtifactParams asks for the artifacts after a seq.
type ArtifactParams struct {
	engine.ArtifactQuery
	After uint64
	Limit int
}

// BlobParams names some content, and for a runner the run that has it.
type BlobParams struct {
	Digest journal.Hash
	Run    string
	// Verify has the content checked before any is sent, so that damage is a refusal and not an answer that is cut off.
	Verify bool
}

// HeadParams has either At, or After and Wait.
type HeadParams struct {
	At    engine.Point
	After uint64
	Wait  engine.Duration
}

// LogParams asks for a page, of 1,000 records by default and about 4 MiB at most.
type LogParams struct {
	From  uint64
	Limit int
}

// LogRecord describes a stored line for OpenAPI. docs/format.md explains the fields.
type LogRecord struct {
	Seq    uint64                     `json:"seq"`
	Time   time.Time                  `json:"time"`
	Stream string                     `json:"stream"`
	Rev    uint64                     `json:"rev,omitzero"`
	After  uint64                     `json:"after,omitzero"`
	Type   string                     `json:"type"`
	Actor  string                     `json:"actor"`
	Key    string                     `json:"key,omitzero"`
	More   bool                       `json:"more,omitzero"`
	Data   map[string]json.RawMessage `json:"data"`
	Body   map[string]json.RawMessage `json:"body,omitzero"`
	Erased journal.Hash               `json:"erased,omitzero"`
	Hash   journal.Hash               `json:"hash"`
}

// EventParams without From gives the whole log.
type EventParams struct{ From uint64 }

// AuditParams asks for a page of an audit.
type AuditParams struct {
	audit.Query
	Limit int
}

// SnapshotParams are those of Engine.Snapshot.
type SnapshotParams struct{ Rebuild bool }

// CollectParams are those of Engine.CollectBlobs.
type CollectParams struct {
	OlderThan *engine.Duration // default: 1h
	DryRun    bool
}

// Healthy says little, since anyone may ask.
type Healthy struct {
	OK bool `json:"ok"`
	// Damaged is set, and OK is not, if only the first part of the journal is served, read-only.
	Damaged bool `json:"damaged,omitzero"`
}

// Identity is who a token is, and of which journal.
type Identity struct {
	Journal string   `json:"journal"`
	Token   string   `json:"token_id"`
	Actor   string   `json:"actor"`
	Roles   []string `json:"roles"`
	Agent   string   `json:"agent"`
	// Damage is set if only the first part of the journal is served.
	Damage *engine.Damage `json:"damage,omitzero"`
	// Actions are those that its roles allow, apart from what it may do as a runner.
	Actions []string `json:"actions"`
}

// Present is what a client polls for, to learn whether what it has read is out of date.
type Present struct {
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
	// ErasureSeq is the latest erasure, or 0. ErasureFinished is false while its text may still be read.
	ErasureSeq      uint64 `json:"erasure_seq"`
	ErasureFinished bool   `json:"erasure_finished"`
	// Damaged is set if only the first part of the journal is served.
	Damaged bool `json:"damaged"`
}

// EventList is a task's events.
type EventList struct {
	Events []engine.Event `json:"events"`
}

// TraceList is a trace.
type TraceList struct {
	Lines []engine.TraceLine `json:"lines"`
}

// ArtifactPage has no Next if it is the last, as do the other pages.
type ArtifactPage struct {
	Artifacts []engine.Artifact `json:"artifacts"`
	Next      uint64            `json:"next,omitzero"`
}

// Markdown is a handoff.
type Markdown struct {
	Markdown string `json:"markdown"`
}

// MachineList has the built-in machines first.
type MachineList struct {
	Machines []statemachine.Definition `json:"machines"`
}

// ScheduleList has the schedules.
type ScheduleList struct {
	Schedules []engine.Schedule `json:"schedules"`
}

// ConsumerList has the named consumers.
type ConsumerList struct {
	Consumers []engine.Consumer `json:"consumers"`
}

// UsageList has sums of usage.
type UsageList struct {
	Rows []engine.UsageRow `json:"rows"`
}

// SettingList has every setting.
type SettingList struct {
	Settings []engine.Setting `json:"settings"`
}

// RecordList is a subject's records.
type RecordList struct {
	Records []LinkedLine `json:"records"`
}

// LinkedLine is a stored line, with the position that it is checked against.
type LinkedLine struct {
	Previous journal.Position `json:"previous"`
	Line     string           `json:"line"`
}

// TimelinePage is part of a timeline.
type TimelinePage struct {
	Entries []audit.Entry `json:"entries"`
	Next    uint64        `json:"next,omitzero"`
}

// FindingPage is part of the findings.
type FindingPage struct {
	Findings []audit.Finding `json:"findings"`
	Next     uint64          `json:"next,omitzero"`
}

// HTMLReport is inside JSON, so that no browser takes it for a page of the server.
type HTMLReport struct {
	Verdict audit.Verdict `json:"verdict"`
	HTML    string        `json:"html"`
}

// SnapshotList says of each unreadable snapshot why it is.
type SnapshotList struct {
	Snapshots []snapshot.Info `json:"snapshots"`
	Damaged   []string        `json:"damaged,omitempty"`
}

// InboxWaitParams names the inbox, or the one task in it, for which a claimer waits.
type InboxWaitParams struct {
	Agent, Task string
	ClaimParams
}

// InboxWaitResult says whether a claim is worth trying. It is false if none can succeed any more.
type InboxWaitResult struct {
	Claimable bool `json:"hopeful"`
}
