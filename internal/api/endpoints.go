package api

import (
	"net/http"
	"time"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Limits that a client must know.
const (
	MaxWait      = 5 * time.Minute // of a long poll
	MaxEachLines = 2048            // of one body of Each
)

// PreviousHeader gives, for a page of the log, the hash of the record before it.
const PreviousHeader = "Taskjournal-Previous"

// Media types.
const (
	JSON   = "application/json"
	Lines  = "application/x-ndjson"
	Bytes  = "application/octet-stream"
	Stream = "text/event-stream"
	Text   = "text/plain"
)

// Access says who may call an endpoint.
type Access string

// The kinds of access.
const (
	Public Access = "no token"
	Anyone Access = "any token"
	// ByAction leaves it to the engine, which knows the roles of each action.
	ByAction Access = "the action's roles"
	Readers  Access = "reader, author, reviewer, service"
	// Scoped adds a runner that asks about its own inbox or claims.
	Scoped Access = "those, and a runner for its own"
	Admins Access = "admin"
)

// Route is an endpoint without its types.
type Route struct {
	Method, Path string
	Access       Access
	Summary      string
	// Past is set if it takes the parameter at, for the whole journal as it was then.
	Past bool
	// Takes and Gives are the media types of its bodies.
	Takes, Gives string
}

// Endpoint has the parameters Q, which are a struct's fields, and the result R.
type Endpoint[Q, R any] struct{ Route }

func get[Q, R any](path string, access Access, summary string) Endpoint[Q, R] {
	return Endpoint[Q, R]{Route{Method: http.MethodGet, Path: path, Access: access, Summary: summary, Gives: JSON}}
}

func past[Q, R any](path string, access Access, summary string) Endpoint[Q, R] {
	e := get[Q, R](path, access, summary)
	e.Past = true
	return e
}

func post[Q, R any](path string, access Access, takes, summary string) Endpoint[Q, R] {
	e := get[Q, R](path, access, summary)
	e.Method, e.Takes = http.MethodPost, takes
	return e
}

func (e Endpoint[Q, R]) giving(mediaType string) Endpoint[Q, R] {
	e.Gives = mediaType
	return e
}

// The endpoints.
var (
	Health   = get[None, Healthy]("/healthz", Public, "Whether the journal can be read")
	Metrics  = get[None, None]("/metrics", Readers, "Prometheus metrics").giving(Text)
	OpenAPI  = get[None, None]("/v1/openapi.json", Anyone, "The OpenAPI document")
	Identify = get[None, Identity]("/v1/identity", Anyone, "The journal's id, and the token's actor and roles")

	Do         = post[None, TaskReply]("/v1/commands", ByAction, JSON, "Carry out one request")
	Each       = post[None, TaskReply]("/v1/commands/each", ByAction, Lines, "Carry out requests in order, one a line, each with its reply or refusal").giving(Lines)
	AwaitClaim = post[ClaimParams, TaskReply]("/v1/claims", ByAction, JSON, "Carry out an inbox.claim, waiting until there is a task")
	Upload     = post[UploadParams, engine.Reply]("/v1/artifacts", ByAction, Bytes, "Submit the body as an artifact")

	Tasks   = past[engine.TaskListQuery, engine.TaskPage]("/v1/tasks", Scoped, "List tasks, oldest first; give next as after for more. A runner gives agent and pending")
	Task    = get[engine.TaskQuery, engine.Task]("/v1/tasks/{id}", Scoped, "A task with its text, transitions and messages")
	State   = past[Awaited, projection.Task]("/v1/tasks/{id}/state", Scoped, "A task's state; with wait, once it ends or needs input")
	History = get[engine.TaskQuery, EventList]("/v1/tasks/{id}/history", Scoped, "A task's events")
	Why     = past[Named, engine.Why]("/v1/tasks/{id}/why", Scoped, "Why a task is, or is not, being worked on")
	Inbox   = past[engine.InboxQuery, engine.InboxPage]("/v1/inbox", Scoped, "An agent's held, ready and blocked tasks, or all held ones")
	Chance  = get[ChanceParams, Outlook]("/v1/inbox/wait", Scoped, "Wait until a claim is worth trying, and claim nothing")
	Claim   = past[Awaited, projection.Claim]("/v1/claims/{id}", Scoped, "A claim; with wait, once it ends")
	Trace   = past[Named, TraceList]("/v1/claims/{id}/trace", Scoped, "An attempt's output")

	Artifacts = past[ArtifactParams, ArtifactPage]("/v1/artifacts", Scoped, "List artifacts, oldest first")
	Download  = get[BlobParams, None]("/v1/blobs/{digest}", Scoped, "The content of an artifact or a trace; a runner also names its run").giving(Bytes)
	ReadTrace = get[Digest, TraceList]("/v1/traces/{digest}", Readers, "The trace that a record names")
	Handoff   = past[Named, Markdown]("/v1/runs/{id}/handoff", Scoped, "A run's receipts and sentinel as Markdown")

	Missions = past[engine.MissionListQuery, engine.MissionPage]("/v1/missions", Readers, "List missions by id")
	Mission  = past[Named, engine.Mission]("/v1/missions/{id}", Readers, "A mission with its history")
	Intent   = past[engine.MissionIntent, projection.Intent]("/v1/missions/{id}/intent", Readers, "What landing a mission would record")
	Machines = past[None, MachineList]("/v1/machines", Anyone, "The state machines")
	Settings = past[None, SettingList]("/v1/config", Readers, "The journal's settings")

	Status  = past[None, engine.Status]("/v1/status", Readers, "The head, sizes, and tasks by state")
	Head    = get[HeadParams, journal.Position]("/v1/head", Readers, "The end of the log, or of the batch at a point; with wait, once it is past after")
	Log     = get[LogParams, None]("/v1/log", Readers, "A page of the stored lines").giving(Lines)
	Events  = get[EventParams, None]("/v1/events", Readers, "The stored lines as server-sent events, resuming from Last-Event-ID").giving(Stream)
	Records = get[engine.RecordQuery, RecordList]("/v1/records", Readers, "The stored lines of a task, a mission or a stream")

	Timeline = get[AuditParams, TimelinePage]("/v1/timeline", Readers, "Records told as sentences; give next as from for more")
	Findings = get[AuditParams, FindingPage]("/v1/findings", Readers, "What is legal but deserves a look")
	Report   = get[audit.Query, HTMLReport]("/v1/report", Readers, "The audit report, as HTML inside JSON")
	Verify   = get[None, audit.Verdict]("/v1/verify", Readers, "Verify the whole journal")
	Replay   = get[engine.ReplayOptions, engine.Replayed]("/v1/replay", Readers, "Recover the state, and digest it")

	Snapshots = get[None, SnapshotList]("/v1/snapshots", Readers, "List the snapshots")
	Snapshot  = post[SnapshotParams, None]("/v1/snapshots", Admins, "", "Take a snapshot now")
	Collect   = post[CollectParams, engine.Collected]("/v1/blobs/collect", Admins, "", "Remove the blobs that no record names")
)
