package cli

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
)

// exceptions gives, for each reason, the actions or routes that a front end leaves out on purpose.
type exceptions map[string][]string

// An action's command has its name, with a space for the dot.
var withoutCommand = exceptions{
	"mission land gives it before it starts its program":                      {"mission.merge"},
	"it is for programs that speak A2A, and people use artifact submit":       {"task.attach"},
	"run gives it, when an attempt has ended before its trace is stored":      {"inbox.trace"},
	"task retry gives it, for several ids or a filter":                        {"task.retry_many"},
	"log --consumer gives it":                                                 {"consumer.advance"},
	"import gives it, for each event of a file":                               {"import.event"},
	"it is for monitoring, or for programs that speak HTTP":                   {"GET /healthz", "GET /metrics", "GET /v1/openapi.json", "GET /v1/events", "POST /v1/claims"},
	"the web page draws it, and task show, task list and usage tell the same": {"GET /v1/tasks/{id}/graph", "GET /v1/agents", "GET /v1/activity", "GET /v1/now"},
	"every command asks it when it connects":                                  {"GET /v1/identity"},
}

// routeCommands names, for each route, a command that uses it or gives the same answer.
var routeCommands = map[string]string{
	"GET /v1/tasks": "task list", "GET /v1/tasks/{id}": "task show", "GET /v1/tasks/{id}/state": "task wait",
	"GET /v1/tasks/{id}/history": "task history", "GET /v1/tasks/{id}/why": "task why",
	"GET /v1/tasks/{id}/latest": "task show", "GET /v1/schedules": "schedule list", "GET /v1/usage": "usage",
	"GET /v1/inbox": "inbox list", "GET /v1/inbox/wait": "inbox claim", "GET /v1/claims/{id}": "run", "GET /v1/claims/{id}/trace": "task trace",
	"GET /v1/claims/{id}/output": "task trace", "POST /v1/output": "run",
	"GET /v1/artifacts": "artifact list", "POST /v1/artifacts": "artifact submit", "GET /v1/blobs/{digest}": "artifact get",
	"GET /v1/runs/{id}/handoff": "artifact handoff", "POST /v1/blobs/collect": "artifact collect",
	"GET /v1/missions": "mission list", "GET /v1/missions/{id}": "mission show", "GET /v1/missions/{id}/intent": "mission intent", "GET /v1/traces/{digest}": "mission trace",
	"GET /v1/machines": "machine list", "GET /v1/config": "config get", "GET /v1/status": "status",
	"GET /v1/consumers": "consumer list", "GET /v1/consumers/{name}": "log",
	"GET /v1/head": "log", "GET /v1/log": "log", "GET /v1/spans": "log", "GET /v1/records": "audit bundle",
	"GET /v1/timeline": "audit timeline", "GET /v1/findings": "audit findings", "GET /v1/report": "audit report",
	"GET /v1/verify": "verify", "GET /v1/replay": "replay", "GET /v1/snapshots": "snapshot list", "POST /v1/snapshots": "snapshot create",
	"POST /v1/commands": "task create", "POST /v1/commands/each": "apply",
}

// An action's tool has its name, with _ for the dot. Each tool costs an agent context, so
// there are only those for giving and doing work.
var withoutTool = exceptions{
	"an agent's task moves by its claim, and its results are artifacts": {"task.move", "task.attach"},
	"it is for a runner that supervises a process": {
		"inbox.start", "inbox.trace", "inbox.expire", "GET /v1/claims/{id}", "GET /v1/runs/{id}/handoff",
	},
	"missions are governed by people and services, and an agent sees one as a task": {
		"mission.open", "mission.review", "mission.revise", "mission.gate", "mission.intent", "mission.land", "mission.merge", "mission.settle", "mission.rebase", "mission.archive",
		"mission.abort", "mission.bump", "GET /v1/missions", "GET /v1/missions/{id}", "GET /v1/missions/{id}/intent",
	},
	"it is an operator's job": {
		"task.retry", "task.prune", "artifact.define", "machine.define", "config.set", "import.event", "erase",
		"GET /v1/machines", "GET /v1/config", "GET /v1/status", "GET /v1/usage", "GET /v1/snapshots", "POST /v1/snapshots", "POST /v1/blobs/collect",
	},
	"steering the fleet is an operator's job, and an agent sees its effects in task_show and inbox_list": {
		"task.update", "task.cancel", "task.retry_many", "inbox.pause", "inbox.resume", "inbox.limit", "schedule.create", "schedule.delete", "GET /v1/schedules",
	},
	"it is about the log or its audit, and not about work": {
		"append", "GET /v1/head", "GET /v1/spans", "GET /v1/records", "GET /v1/timeline", "GET /v1/findings", "GET /v1/traces/{digest}",
		"GET /v1/claims/{id}/output", "consumer.advance", "consumer.reset", "consumer.skip", "consumer.delete", "GET /v1/consumers", "GET /v1/consumers/{name}",
	},
	"the web page draws it":            {"GET /v1/tasks/{id}/graph", "GET /v1/agents", "GET /v1/now"},
	"task_show or inbox_list tells it": {"GET /v1/tasks/{id}/history", "GET /v1/tasks/{id}/latest"},
}

// queryTools names the tool of each query that has one.
var queryTools = map[string]string{
	"GET /v1/tasks": "task_list", "GET /v1/tasks/{id}": "task_show", "GET /v1/tasks/{id}/state": "task_wait", "GET /v1/tasks/{id}/why": "task_why",
	"GET /v1/inbox": "inbox_list", "GET /v1/inbox/wait": "inbox_claim", "GET /v1/claims/{id}/trace": "task_trace", "GET /v1/artifacts": "artifact_list",
}

// frontEnd checks one place in which every action or route must be, unless it is an exception.
type frontEnd struct {
	t      *testing.T
	what   string
	remedy string
	except exceptions
	seen   map[string]bool
}

func (f *frontEnd) require(name string, present bool) {
	f.t.Helper()
	f.seen[name] = true
	for reason, names := range f.except {
		if slices.Contains(names, name) {
			if present {
				f.t.Errorf("%s has a %s, and is listed as having none because %s", name, f.what, reason)
			}
			return
		}
	}
	if !present {
		f.t.Errorf("%s has no %s; %s", name, f.what, f.remedy)
	}
}

func newFrontEnd(t *testing.T, what, remedy string, except exceptions) *frontEnd {
	t.Helper()
	f := &frontEnd{t, what, remedy, except, map[string]bool{}}
	t.Cleanup(func() {
		for _, names := range except {
			for _, name := range names {
				if !f.seen[name] {
					t.Errorf("%s is listed as having no %s, and is in no table", name, what)
				}
			}
		}
	})
	return f
}

func toolNames(t *testing.T, dir string) (names []string) {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(),
		&sdk.CommandTransport{Command: exec.Command("journalctl", "mcp", "--journal", dir)}, nil)
	check(t, err)
	for tool, err := range session.Tools(t.Context(), nil) {
		check(t, err)
		names = append(names, tool.Name)
	}
	check(t, session.Close())
	return names
}

// openAPI is the part of the document that names the routes and the actions.
type openAPI struct {
	Paths      map[string]map[string]jsontext.Value `json:"paths"`
	Components struct {
		Schemas map[string]jsontext.Value `json:"schemas"`
	} `json:"components"`
}

func (d openAPI) has(r api.Route) bool { return d.Paths[r.Path][strings.ToLower(r.Method)] != nil }

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../docs/" + name)
	check(t, err)
	return string(text)
}

func TestEveryCommandAndQueryHasItsFrontEndsAndDocs(t *testing.T) {
	t.Parallel()
	site := serveJournal(t, engine.Options{})
	var commandNames []string
	for _, c := range commands() {
		commandNames = append(commandNames, strings.TrimPrefix(c.CommandPath(), "journalctl "))
	}
	tools, cliPage, serverPage, mcpPage := toolNames(t, site.dir), readDoc(t, "cli.md"), readDoc(t, "server.md"), readDoc(t, "mcp.md")
	// A server describes exactly the routes that it serves.
	var served, published openAPI
	check(t, json.Unmarshal(site.get(t, api.OpenAPI.Path), &served))
	check(t, json.Unmarshal([]byte(readDoc(t, "openapi.json")), &published))

	const updateServerDocs = "run go test ./internal/app/server -run Docs -update"
	command := newFrontEnd(t, "CLI command", "add one, and name a route's in routeCommands; or give the reason in withoutCommand", withoutCommand)
	tool := newFrontEnd(t, "MCP tool", "add one in internal/app/mcp, and name a query's in queryTools; or give the reason in withoutTool", withoutTool)
	route := newFrontEnd(t, "route on the server", "give its row an answer, or the server a handler", nil)
	entry := newFrontEnd(t, "entry in docs/openapi.json", updateServerDocs, nil)
	serverRow := newFrontEnd(t, "row in docs/server.md", updateServerDocs, nil)
	cliRow := newFrontEnd(t, "row in docs/cli.md", "run go test ./internal/app/cli -run Tables -update", nil)
	mcpRow := newFrontEnd(t, "row in docs/mcp.md", "add it to the table of tools", nil)

	for _, a := range engine.Actions() {
		command.require(a.Name, slices.Contains(commandNames, strings.ReplaceAll(a.Name, ".", " ")))
		tool.require(a.Name, slices.Contains(tools, strings.ReplaceAll(a.Name, ".", "_")))
		entry.require(a.Name, published.Components.Schemas["request."+a.Name] != nil)
		serverRow.require(a.Name, strings.Contains(serverPage, "`"+a.Name+"`"))
		cliRow.require(a.Name, strings.Contains(cliPage, "| `"+a.Name+"` | "+a.Summary+" |"))
	}
	for _, row := range api.Rows() {
		r := row.Describe()
		name := r.Method + " " + r.Path
		command.require(name, slices.Contains(commandNames, routeCommands[name]))
		if row.IsQuery() {
			tool.require(name, slices.Contains(tools, queryTools[name]))
		}
		route.require(name, served.has(r))
		entry.require(name, published.has(r))
		serverRow.require(name, strings.Contains(serverPage, "| `"+name+"` |"))
	}
	for _, name := range tools {
		mcpRow.require(name, strings.Contains(mcpPage, "`"+name+"`"))
	}
}
