package cli

import (
	stdjson "encoding/json"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/taskjournal/taskjournal/engine"
)

func TestAnAgentWorksThroughATaskByMCP(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e, err := engine.Create(t.Context(), dir, engine.Options{Actor: "ops"})
	check(t, err)
	defer e.Close()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(),
		&sdk.CommandTransport{Command: exec.Command("journalctl", "mcp", "--journal", dir, "--actor", "bot")}, nil)
	check(t, err)
	unused := map[string]bool{}
	for tool, err := range session.Tools(t.Context(), nil) {
		check(t, err)
		unused[tool.Name] = true
	}
	var claim string
	for _, step := range [][3]string{
		{"task_create", `{"id":"t","to":"bot","description":"Tidy up","require":["report"],"priority":1.0,"key":"k"}`, `"deduplicated":false`},
		{"task_create", `{"id":"t","to":"bot","description":"Tidy up","require":["report"],"priority":1,"key":"k"}`, `"deduplicated":true`},
		{"task_create", `{"to":"bot","description":"d","actor":"root"}`, `"error".*invalid_transport_request`},
		{"task_message", `{"action":"erase"}`, `"error".*invalid_transport_request`},
		{"task_list", `{"pending":true,"text":"tidy"}`, `"id":"t"`},
		{"task_list", `{"pendin":true}`, `"error".*pendin`},
		{"inbox_list", `{"agent":"bot"}`, `"standing":"ready"`},
		{"inbox_claim", `{"agent":"bot","lease":"30m"}`, `"spawn":true.*Tidy up`},
		{"inbox_release", `{"claim":"CLAIM"}`, `"state":"released"`},
		{"inbox_claim", `{"agent":"bot"}`, `"spawn":true`},
		{"task_create", `{"id":"part","parent":"t","to":"helper","description":"Sweep","concurrency_key":"broom"}`, `"parent":"t"`},
		{"inbox_await", `{"claim":"CLAIM"}`, `"state":"awaiting"`},
		{"inbox_claim", `{"agent":"helper"}`, `Sweep`},
		{"inbox_finish", `{"claim":"CLAIM","exit_status":0}`, `"state":"completed"`},
		{"inbox_claim", `{"agent":"bot"}`, `"children":\[\{"id":"part","state":"completed"`},
		{"inbox_ask", `{"claim":"CLAIM","text":"Which room?"}`, `"state":"input-required"`},
		{"inbox_claim", `{"agent":"bot"}`, `"error".*nothing_to_claim`},
		{"task_answer", `{"id":"t","text":"The hall"}`, `"state":"working"`},
		{"inbox_claim", `{"agent":"bot"}`, `The hall`},
		{"inbox_renew", `{"claim":"CLAIM"}`, `"canceled":false`},
		{"task_message", `{"id":"t","text":"Half done"}`, `"message_count":3`},
		{"artifact_submit", `{"claim":"CLAIM","type":"report","data":{"n":9007199254740993}}`, `"size":22`},
		{"artifact_read", `{"task":"t"}`, `"text":"\{\\"n\\":9007199254740993\}"`},
		{"artifact_submit", `{"claim":"CLAIM","type":"note","text":"Dusty"}`, `"size":5`},
		{"artifact_read", `{"task":"t"}`, `"error".*several artifacts match`},
		{"artifact_list", `{"run":"CLAIM"}`, `"type":"report".*"type":"note"`},
		{"inbox_usage", `{"claim":"CLAIM","usage":{"tokens":7}}`, `"usage":\{"tokens":7\}`},
		{"task_wait", `{"id":"t","wait":"1ms"}`, `"error".*timeout.*still working`},
		{"task_why", `{"id":"t"}`, `"standing":"held"`},
		{"inbox_finish", `{"claim":"CLAIM","exit_status":0,"trace":[{"text":"a\n"},{"text":"b"}]}`, `"state":"completed"`},
		{"task_trace", `{"id":"t"}`, `"text":"a\\nb"`},
		{"task_trace", `{"id":"t","attempt":9}`, `"error".*not_found`},
		{"task_wait", `{"id":"t"}`, `"state":"completed"`},
		{"inbox_claim", `{"agent":"bot","wait":"1ms"}`, `"error".*timeout`},
		{"task_show", `{"id":"t"}`, `"actor":"bot".*Half done`},
	} {
		delete(unused, step[0])
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: step[0], Arguments: stdjson.RawMessage(strings.ReplaceAll(step[1], "CLAIM", claim))})
		check(t, err)
		content, _ := result.Content[0].(*sdk.TextContent)
		if !regexp.MustCompile(step[2]).MatchString(content.Text) || result.IsError != strings.HasPrefix(step[2], `"error"`) {
			t.Fatalf("%s %s gives %s", step[0], step[1], content.Text)
		} else if id := regexp.MustCompile(`"claim":\{"id":"(.*?)"`).FindStringSubmatch(content.Text); id != nil {
			claim = id[1]
		}
	}
	check(t, session.Close())
	if task, err := e.State(t.Context(), "t"); err != nil || task.State != "completed" || len(unused) > 0 {
		t.Errorf("got %+v, %v; unused are %v", task, err, unused)
	}
}
