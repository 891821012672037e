package api

import (
	"cmp"
	"net/http"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/activity"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// This file is the table of endpoints. A query is one row, from which the server's route, its
// check of a token, the OpenAPI entry, apply's action and the clients' calls all follow.
// [Endpoint] explains the fields.

// Tasks, inboxes and claims.
var (
	Tasks = declare(Endpoint[engine.TaskListQuery, engine.TaskPage]{
		Route:  Route{Name: "task.list", Path: "/v1/tasks", Access: Scoped, Past: true, Summary: "List tasks, by default oldest first; give next as after, and any next_time as after_time, for more. A runner gives agent and pending"},
		scope:  pendingAgents,
		answer: (*engine.Engine).Tasks,
		stream: streamTasks,
	})
	Task = declare(Endpoint[engine.TaskQuery, engine.Task]{
		Route:  Route{Name: "task.show", Path: "/v1/tasks/{id}", Access: Scoped, Quick: true, Summary: "A task with its text, transitions and messages"},
		scope:  queriedTask,
		answer: (*engine.Engine).Task,
		stream: streamTask,
	})
	State = declare(Endpoint[Awaited, projection.Task]{
		Route:  Route{Name: "task.state", Path: "/v1/tasks/{id}/state", Access: Scoped, Past: true, Quick: true, Summary: "A task's state; with wait, once it ends or needs input"},
		scope:  func(q Awaited) []engine.Scope { return taskScopes(q.ID) },
		answer: byID[Awaited]((*engine.Engine).State),
		wait:   Awaited.wait,
		await:  byID[Awaited]((*engine.Engine).WaitTask),
	})
	History = declare(Endpoint[engine.TaskQuery, EventList]{
		Route:  Route{Name: "task.history", Path: "/v1/tasks/{id}/history", Access: Scoped, Quick: true, Summary: "A task's events"},
		scope:  queriedTask,
		answer: history,
		stream: streamHistory,
	})
	Why = declare(Endpoint[Named, engine.Why]{
		Route:  Route{Name: "task.why", Path: "/v1/tasks/{id}/why", Access: Scoped, Past: true, Quick: true, Summary: "Why a task is, or is not, being worked on"},
		scope:  func(q Named) []engine.Scope { return taskScopes(q.ID) },
		answer: byID[Named]((*engine.Engine).Why),
	})
	Latest = declare(Endpoint[Named, projection.Task]{
		Route:  Route{Name: "task.latest", Path: "/v1/tasks/{id}/latest", Access: Scoped, Past: true, Quick: true, Summary: "The state of a task's latest retry, or else its own"},
		scope:  func(q Named) []engine.Scope { return taskScopes(q.ID) },
		answer: byID[Named]((*engine.Engine).Latest),
	})
	Graph = declare(Endpoint[Named, engine.Graph]{
		Route:  Route{Name: "task.graph", Path: "/v1/tasks/{id}/graph", Access: Readers, Past: true, Summary: "A task's parent, needs, dependents and children: counts, and the first few of each"},
		answer: byID[Named]((*engine.Engine).Graph),
	})
	Agents = declare(Endpoint[None, engine.AgentList]{
		Route:  Route{Name: "agent.list", Path: "/v1/agents", Access: Readers, Past: true, Summary: "The names that tasks are from or to"},
		answer: agents,
	})
	Schedules = declare(Endpoint[None, ScheduleList]{
		Route:  Route{Name: "schedule.list", Path: "/v1/schedules", Access: Readers, Past: true, Summary: "List the schedules by name"},
		answer: schedules,
	})
	Usage = declare(Endpoint[engine.UsageQuery, UsageList]{
		Route:  Route{Name: "usage", Path: "/v1/usage", Access: Readers, Past: true, Summary: "What attempts have reported, summed by agent, task, mission or day"},
		answer: usage,
	})
	Inbox = declare(Endpoint[engine.InboxQuery, engine.InboxPage]{
		Route:  Route{Name: "inbox.list", Path: "/v1/inbox", Access: Scoped, Past: true, Quick: true, Summary: "An agent's held, ready, scheduled and blocked tasks, or all held ones"},
		scope:  func(q engine.InboxQuery) []engine.Scope { return agentScopes(allValues(q.Agent, q.Agents)...) },
		answer: (*engine.Engine).Inbox,
	})
	InboxWait = declare(Endpoint[InboxWaitParams, InboxWaitResult]{
		Route: Route{Name: "inbox.wait", Path: "/v1/inbox/wait", Access: Scoped, Quick: true, Summary: "Wait until a claim is worth trying, and claim nothing"},
		scope: inboxWaitScope,
		wait:  func(q InboxWaitParams) engine.Duration { return cmp.Or(q.Wait, DefaultWait) },
		await: awaitClaimable,
	})
	Claim = declare(Endpoint[Awaited, projection.Claim]{
		Route:  Route{Name: "claim.show", Path: "/v1/claims/{id}", Access: Scoped, Past: true, Quick: true, Summary: "A claim; with wait, once it ends"},
		scope:  func(q Awaited) []engine.Scope { return attemptScopes(q.ID) },
		answer: byID[Awaited]((*engine.Engine).Claim),
		wait:   Awaited.wait,
		await:  byID[Awaited]((*engine.Engine).WaitClaim),
	})
	Trace = declare(Endpoint[Named, TraceList]{
		Route:  Route{Name: "claim.trace", Path: "/v1/claims/{id}/trace", Access: Scoped, Past: true, Quick: true, Summary: "An attempt's output, or what it has printed so far"},
		scope:  func(q Named) []engine.Scope { return attemptScopes(q.ID) },
		answer: claimTrace,
		stream: streamClaimTrace,
	})
	Output = declare(Endpoint[OutputParams, engine.OutputPage]{
		Route:  Route{Name: "claim.output", Path: "/v1/claims/{id}/output", Access: Scoped, Quick: true, Summary: "A page of an attempt's output; give next as after for more. With wait, once there is some"},
		scope:  func(q OutputParams) []engine.Scope { return attemptScopes(q.Claim) },
		answer: output,
		wait:   func(q OutputParams) engine.Duration { return q.Wait },
		await:  awaitOutput,
	})
)

// Artifacts and traces.
var (
	Artifacts = declare(Endpoint[ArtifactParams, ArtifactPage]{
		Route:  Route{Name: "artifact.list", Path: "/v1/artifacts", Access: Scoped, Past: true, Quick: true, Summary: "List artifacts, oldest first"},
		scope:  artifactScopes,
		stream: streamArtifacts,
	})
	ReadTrace = declare(Endpoint[Digest, TraceList]{
		Route:  Route{Name: "trace.show", Path: "/v1/traces/{digest}", Access: Readers, Summary: "The trace that a record names"},
		answer: storedTrace,
		stream: streamStoredTrace,
	})
	Handoff = declare(Endpoint[Named, Markdown]{
		Route:  Route{Name: "artifact.handoff", Path: "/v1/runs/{id}/handoff", Access: Scoped, Past: true, Quick: true, Summary: "A run's receipts and sentinel as Markdown"},
		scope:  func(q Named) []engine.Scope { return attemptScopes(q.ID) },
		answer: handoff,
	})
)

// Missions and definitions.
var (
	Missions = declare(Endpoint[engine.MissionListQuery, engine.MissionPage]{
		Route:  Route{Name: "mission.list", Path: "/v1/missions", Access: Readers, Past: true, Summary: "List missions by id, or with newest by their last change"},
		answer: (*engine.Engine).Missions,
	})
	Mission = declare(Endpoint[Named, engine.Mission]{
		Route:  Route{Name: "mission.show", Path: "/v1/missions/{id}", Access: Readers, Past: true, Summary: "A mission with its history"},
		answer: byID[Named]((*engine.Engine).Mission),
	})
	Intent = declare(Endpoint[engine.MissionIntent, projection.Intent]{
		Route:  Route{Name: "mission.preview", Path: "/v1/missions/{id}/intent", Access: Readers, Past: true, Summary: "What landing a mission would record"},
		answer: (*engine.Engine).Intent,
	})
	Machines = declare(Endpoint[None, MachineList]{
		Route:  Route{Name: "machine.list", Path: "/v1/machines", Access: Anyone, Past: true, Summary: "The state machines"},
		answer: machines,
	})
	Settings = declare(Endpoint[None, SettingList]{
		Route:  Route{Name: "config.get", Path: "/v1/config", Access: Readers, Past: true, Summary: "The journal's settings"},
		answer: settings,
	})
)

// The log and its audit.
var (
	Status = declare(Endpoint[None, engine.Status]{
		Route:  Route{Name: "status", Path: "/v1/status", Access: Readers, Past: true, Summary: "The head, sizes, tasks by state, and each inbox's counts"},
		answer: status,
	})
	Head = declare(Endpoint[HeadParams, journal.Position]{
		Route:  Route{Name: "log.head", Path: "/v1/head", Access: Readers, Quick: true, Summary: "The end of the log, or of the batch at a point; with wait, once it is past after"},
		answer: head,
		wait:   func(q HeadParams) engine.Duration { return q.Wait },
		await:  awaitHead,
	})
	Now = declare(Endpoint[None, Present]{
		Route:  Route{Name: "now", Path: "/v1/now", Access: Readers, Quick: true, Summary: "The end of the log, the server's time and the latest erasure, for a client that polls"},
		answer: now,
	})
	Records = declare(Endpoint[engine.RecordQuery, RecordList]{
		Route:  Route{Name: "log.records", Path: "/v1/records", Access: Readers, Summary: "The stored lines of a task, a mission or a stream"},
		stream: streamRecords,
	})
	Consumers = declare(Endpoint[None, ConsumerList]{
		Route:  Route{Name: "consumer.list", Path: "/v1/consumers", Access: Readers, Past: true, Summary: "List the named consumers, each with its position and lag"},
		answer: consumers,
	})
	Consumer = declare(Endpoint[ConsumerName, engine.Consumer]{
		Route:  Route{Name: "consumer.show", Path: "/v1/consumers/{name}", Access: Readers, Past: true, Quick: true, Summary: "One consumer"},
		answer: byID[ConsumerName]((*engine.Engine).Consumer),
	})
	Spans = declare(Endpoint[SpanParams, SpanList]{
		Route:  Route{Name: "log.spans", Path: "/v1/spans", Access: Readers, Summary: "The parts of the log that may hold the records of some streams, or of a period"},
		answer: spans,
	})
	Timeline = declare(Endpoint[AuditParams, TimelinePage]{
		Route:  Route{Name: "audit.timeline", Path: "/v1/timeline", Access: Readers, Summary: "Records told as sentences; give next as from for more"},
		stream: streamTimeline,
	})
	Findings = declare(Endpoint[AuditParams, FindingPage]{
		Route:  Route{Name: "audit.findings", Path: "/v1/findings", Access: Readers, Summary: "What is legal but deserves a look"},
		stream: streamFindings,
	})
)

// Maintenance.
var (
	Snapshots = declare(Endpoint[None, SnapshotList]{
		Route:  Route{Name: "snapshot.list", Path: "/v1/snapshots", Access: Readers, Summary: "List the snapshots"},
		answer: snapshots,
	})
	Snapshot = declare(Endpoint[SnapshotParams, None]{
		Route:  Route{Name: "snapshot.create", Method: http.MethodPost, Path: "/v1/snapshots", Access: Admins, Summary: "Take a snapshot now"},
		answer: takeSnapshot,
	})
	Collect = declare(Endpoint[CollectParams, engine.Collected]{
		Route:  Route{Name: "artifact.collect", Method: http.MethodPost, Path: "/v1/blobs/collect", Access: Admins, Summary: "Remove the blobs that no record names"},
		answer: collectBlobs,
	})
)

// These are not queries of an open engine that give JSON, so each has a handler in the server.
var (
	Health = declare(Endpoint[None, Healthy]{
		Route: Route{Name: "health", Path: "/healthz", Access: Public, Summary: "Whether the journal can be read"},
	})
	Metrics = declare(Endpoint[None, None]{
		Route: Route{Name: "metrics", Path: "/metrics", Access: Readers, Gives: Text, Summary: "Prometheus metrics"},
	})
	OpenAPI = declare(Endpoint[None, None]{
		Route: Route{Name: "openapi", Path: "/v1/openapi.json", Access: Anyone, Summary: "The OpenAPI document"},
	})
	Identify = declare(Endpoint[None, Identity]{
		Route: Route{Name: "identity", Path: "/v1/identity", Access: Anyone, Summary: "The journal's id, and the token's actor and roles"},
	})
	Do = declare(Endpoint[None, TaskReply]{
		Route: Route{Name: "command", Method: http.MethodPost, Path: "/v1/commands", Access: ByAction, Takes: JSON, Summary: "Carry out one request"},
	})
	Each = declare(Endpoint[None, TaskReply]{
		Route: Route{Name: "command.each", Method: http.MethodPost, Path: "/v1/commands/each", Access: ByAction, Takes: Lines, Gives: Lines, Summary: "Carry out requests in order, one a line, each with its reply or refusal"},
	})
	AwaitClaim = declare(Endpoint[ClaimParams, ClaimReply]{
		Route: Route{Name: "command.claim", Method: http.MethodPost, Path: "/v1/claims", Access: ByAction, Takes: JSON, Summary: "Carry out an inbox.claim, waiting until there is a task"},
	})
	Upload = declare(Endpoint[UploadParams, engine.Reply]{
		Route:  Route{Name: "artifact.upload", Method: http.MethodPost, Path: "/v1/artifacts", Access: ByAction, Takes: Bytes, Summary: "Submit the body as an artifact"},
		inJSON: upload,
	})
	WriteOutput = declare(Endpoint[None, engine.OutputReceipt]{
		Route:  Route{Name: "output.write", Method: http.MethodPost, Path: "/v1/output", Access: Holder, Takes: JSON, Summary: "Store what a running attempt has printed"},
		inJSON: writeOutput,
	})
	Download = declare(Endpoint[BlobParams, None]{
		Route:  Route{Name: "blob.read", Path: "/v1/blobs/{digest}", Access: Scoped, Gives: Bytes, Summary: "The content of an artifact or a trace; a runner also names its run"},
		scope:  func(q BlobParams) []engine.Scope { return onlyArtifacts(attemptScopes(q.Run)) },
		inJSON: readBlob,
	})
	Log = declare(Endpoint[LogParams, LogRecord]{
		Route:  Route{Name: "log.read", Path: "/v1/log", Access: Readers, Gives: Lines, Summary: "A page of the stored lines"},
		inJSON: readLog,
	})
	Events = declare(Endpoint[EventParams, None]{
		Route: Route{Name: "log.events", Path: "/v1/events", Access: Readers, Gives: Stream, Summary: "The stored lines as server-sent events, resuming from Last-Event-ID"},
	})
	Activity = declare(Endpoint[activity.Query, activity.Series]{
		Route: Route{Name: "activity", Path: "/v1/activity", Access: Readers, Summary: "Completions, failures, waiting time and usage, summed over the latest intervals of time"},
	})
	Report = declare(Endpoint[audit.Query, HTMLReport]{
		Route: Route{Name: "audit.report", Path: "/v1/report", Access: Readers, Summary: "The audit report, as HTML inside JSON"},
	})
	Verify = declare(Endpoint[None, audit.Verdict]{
		Route: Route{Name: "verify", Path: "/v1/verify", Access: Readers, Summary: "Verify the whole journal"},
	})
	Replay = declare(Endpoint[engine.ReplayOptions, engine.Replayed]{
		Route: Route{Name: "replay", Path: "/v1/replay", Access: Readers, Summary: "Recover the state, and digest it"},
	})
)
