//go:build compat

package compat

import (
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"
)

// exceptions are all the intended differences from a release: corrected results, and added
// fields that a release's own tests trip over. An entry that is no longer needed fails the gate.
var exceptions = []*exception{
	{
		release: "first", reason: "Format 2 now marks a journal at level 2, so it is no longer a later release's",
		file: "internal/cli/testdata/recovery.txtar", was: `{"format":2}`, now: `{"format":1000}`,
	},
	{
		release: "first", reason: "A snapshot's layout is private to a release, and this one has more indexes",
		file: "internal/cli/testdata/recovery.txtar", was: `^tasks +4 +2001 .*\ntasks +4 +2000 `, now: `^tasks +6 +2001 .*\ntasks +6 +2000 `,
	},
	{
		release: "first", reason: "A snapshot's layout is private to a release, and its version is in its name",
		file: "internal/cli/testdata/recovery.txtar", was: `snapshots/tasks.v4.`, now: `snapshots/tasks.next.v6.`,
	},
	{
		release: "first", reason: "The release has no use for this one's snapshots, so it counts none of them and replays more",
		pattern: `\b(status|verify|replay)\b.*: \.(snapshot_(seq|bytes|time)|snapshots|tail|replayed) is |` +
			`\b(verify|repair)\b.*: \.(checked\[1\] is "\d+ snapshot|notes is \[\], and was \["[^"]*/tasks\.next\.v6\.)`,
	},
	{
		release: "first", reason: "The release is meant to take this one's snapshots for another projection's",
		pattern: `snapshot.*\.projection is "tasks", and was "tasks\.next"$`,
	},
	{
		release: "first", reason: "After its sentence, task why gives a failure's reason and the command that mends it",
		file: "docs/guide-fleet.md", was: "makes a new task in its place\n", now: "makes a new task in its place\n…\n",
	},
	{
		release: "first", reason: "MCP has gained tools, and the release's test requires that it has used each one",
		file: "internal/cli/mcp_test.go", was: "unused[tool.Name] = true", now: `unused[tool.Name] = true
		for _, name := range strings.Fields("inbox_await inbox_usage task_why task_wait task_trace artifact_list artifact_read") {
			delete(unused, name)
		}`,
	},
	{
		release: "first", reason: "An MCP argument that takes any JSON is declared as an object, since clients sent an untyped one as a string",
		pattern: `^no longer true: the MCP tool \S+\.(data|extra) has the type ""$`,
	},
	{
		release: "first", reason: "The schemas did not list the fields that a request cannot do without. The server takes what it took",
		pattern: `^newly true: (POST /v1/(claims|commands|commands/each) takes \S+: body\S*|the MCP tool inbox_finish\.trace\[\]) requires \w+$`,
	},
	{
		release: "first", reason: "A retry shows the earlier task's messages; the answer to its question used to be lost",
		pattern: `^(task retry cli --new-id cli2|inbox claim --agent typist|inbox finish \S+ --exit-status 0) --key \S+ --json: \.task\.messages is \[.*"Hurry".*"Where\?".*, and was \[\]$`,
	},
	{
		release: "first", reason: "An old client that exports a retry through a new server gets those messages too",
		pattern: `^export: \[\d+\]\.history is \[.*"Hurry".*"Where\?".*, and was left out$`,
	},
	{
		release: "first", reason: "The machine mission has gained edges after the others, which only a journal at level 2 takes",
		pattern: `machine.*\[2\]\.edges is \[\{"from":"judging"`,
	},
	{
		release: "first", reason: "A mission whose target has moved on lists one more command, after the others",
		pattern: `\.next is \[\["mission","rebase","m1"\],\["mission","archive","m1"\],\["mission","rebase","m1","--keep-candidate"\]\], and was \[\["mission","rebase","m1"\],\["mission","archive","m1"\]\]$`,
	},
	{
		release: "first", reason: "The OpenAPI document allowed in a batch five actions that the server has always refused there",
		pattern: `body\(batch\)\.commands\[\]\((inbox\.claim|inbox\.expire|mission\.intent|import\.event|erase)\)`,
	},
}

// exception is one intended difference. It has either a pattern or an edit.
type exception struct {
	release string // its name in releases
	reason  string

	// pattern is a regular expression for the differences that the gate is to accept.
	pattern string

	// An edit replaces the text was, which must occur once in a file of the release, with now.
	// The file is a script, a page with commands, or a Go example.
	file, was, now string

	used atomic.Bool
}

// maxReported keeps a failure readable when one change shows in many answers.
const maxReported = 8

// report fails the test for the differences that no exception accepts.
func (r *release) report(t *testing.T, differences []string) {
	t.Helper()
	count := 0
	for _, difference := range differences {
		if r.accepts(difference) {
			continue
		}
		count++
		if count <= maxReported || testing.Verbose() {
			t.Error(difference)
		}
	}
	if count > maxReported && !testing.Verbose() {
		t.Errorf("there are %d more differences, which -v shows", count-maxReported)
	}
}

// accepts reports whether an exception covers a difference, and marks the first that does as used.
func (r *release) accepts(difference string) bool {
	for _, e := range exceptions {
		if e.release == r.name && e.pattern != "" && regexp.MustCompile(e.pattern).MatchString(difference) {
			e.used.Store(true)
			return true
		}
	}
	return false
}

// checkExceptionsWereUsed names each exception that no test needed, or that gives no reason.
func checkExceptionsWereUsed() error {
	var errs []error
	for _, e := range exceptions {
		if e.reason == "" {
			errs = append(errs, fmt.Errorf("the exception for %s%s gives no reason", e.pattern, e.file))
		}
		if !e.used.Load() {
			errs = append(errs, fmt.Errorf("the exception for %s%s (%s) is not needed; remove it from exceptions_test.go", e.pattern, e.file, e.reason))
		}
	}
	return errors.Join(errs...)
}
