//go:build browser

//nolint:thelper // The steps are subtests, whose own lines a failure should name.
package web_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/testkit/pgtest"
	"github.com/taskjournal/taskjournal/postgres"
)

// This file has an operator's tour of each view and action, made with the keyboard, and each way to reach the page.

func TestTourOverTLS(t *testing.T) {
	t.Parallel()
	b := newChromium(t)
	signed := httptest.NewTLSServer(nil) // It is here for its certificate.
	signed.Close()
	s := newSiteAt(t, t.TempDir(), engine.Options{}, signed.TLS)
	takeTour(t, b.tab, s, s.url())
}

func TestTourOnPostgreSQLBehindAProxy(t *testing.T) {
	t.Parallel()
	b := newChromium(t)
	_, url := pgtest.Shared(t)
	s := newSiteAt(t, url, engine.Options{Backends: postgres.Backends(t.TempDir())}, nil)
	takeTour(t, b.tab, s, newProxy(t, s).url)
}

func TestTourInFirefox(t *testing.T) {
	t.Parallel()
	b := newFirefox(t)
	s := newSite(t)
	takeTour(t, b, s, s.url())
}

type tour struct {
	*site
	*tab
}

const samplePatch = `diff --git a/upload.sql b/upload.sql
--- a/upload.sql
+++ b/upload.sql
@@ -7,3 +7,4 @@ create table uploads (
   id bigint primary key,
--- nothing resumes yet
+  offset_bytes bigint not null default 0,
+  resumed_at timestamptz,
   name text not null
`

func takeTour(t *testing.T, b *tab, s *site, url string) {
	o := &tour{s, b}
	secret, _ := s.token(t, engine.RoleAuthor, engine.RoleReviewer)
	b.signIn(t, url, secret)
	b.runSteps(t, url, []step{
		{"create, reprioritise and readdress", o.create},
		{"watch the output, and cancel", o.watchAndCancel},
		{"answer", o.answer},
		{"retry one, and a selection", o.retry},
		{"pause and resume", o.pause},
		{"review", o.review},
		{"erased text goes", o.erasure},
		{"the other views", o.otherViews},
	})
}

// goTo follows a link of the bar.
func (o *tour) goTo(t *testing.T, view string) {
	o.tabTo(t, `#views a[href="#`+view+`"]`, kb.Enter)
	o.until(t, `document.querySelector("#main").dataset.view === %q && !document.querySelector("#view").ariaBusy`, view)
}

// act presses a button, types into the dialog that it opens, and waits until that has been sent.
func (o *tour) act(t *testing.T, button string, keys ...string) {
	o.tabTo(t, button, kb.Enter)
	o.until(t, `document.activeElement.closest("dialog")`)
	must(t, o.press(strings.Join(keys, "")))
	o.tabTo(t, "dialog .primary", kb.Enter)
	o.counts(t, "dialog", 0)
}

func button(label string) string { return `button[data-key="` + label + `"]` }

func (o *tour) create(t *testing.T) {
	o.sees(t, "#view", "Needs a person", "Nothing does")
	o.act(t, button("New task"), "coder", kb.Tab, "Sort it", kb.Tab, "sort")
	o.sees(t, "h1", "sort created")

	o.tabTo(t, button("Set priority"), kb.Enter)
	o.sees(t, "dialog", "level 2")
	must(t, o.press(kb.Escape))
	o.counts(t, "dialog", 0)
	o.until(t, `document.activeElement.dataset.key === "Set priority"`)
	o.act(t, button("Set priority"), kb.ArrowDown, kb.ArrowDown)
	o.sees(t, `[data-key="Priority"] dd`, "0")
	o.act(t, button("Readdress"), "tester")
	o.sees(t, `[data-key="To"] dd`, "tester")
	if task := o.read(t, "sort"); task.To != "tester" || task.Priority != 0 || task.Description != "Sort it" || task.From != "auditor" {
		t.Errorf("the task is %+v", task)
	}
}

func (o *tour) watchAndCancel(t *testing.T) {
	claim := o.begin(t, "runner-1", "tester", "sort")
	text := "\x1b[31mred\x1b[0m plain\n" + strings.Repeat("and so on\n", 100)
	o.print(t, claim, text)
	o.sees(t, ".terminal", "red plain")
	o.until(t, `getComputedStyle(document.querySelector(".terminal span")).color === "rgb(244, 112, 103)"`)
	o.print(t, claim, text+strings.Repeat("more\n", 10)+"the end so far\n")
	o.sees(t, ".terminal", "the end so far")
	o.until(t, endInView)
	o.counts(t, button("Readdress"), 0)

	o.act(t, button("Cancel task"), "too slow")
	o.sees(t, "h1", "canceled")
	o.sees(t, ".failure", "too slow")
}

// endInView is true of a terminal that has more than fits, and shows its end.
const endInView = `((e) => e.scrollTop > 0 && e.scrollHeight - e.scrollTop - e.clientHeight < 2)(document.querySelector(".terminal"))`

func (o *tour) answer(t *testing.T) {
	o.ask(t, engine.CreateTask{ID: "asks", To: "coder", Description: "d"}, "Which branch?")
	o.goTo(t, "overview")
	o.sees(t, `[data-key="Open questions"]`, "Which branch?")
	o.tabTo(t, `[data-key="Open questions"] .button`, kb.Enter)
	o.tabTo(t, ".answer textarea", "main", kb.Tab, kb.Enter)
	o.sees(t, "h1", "asks working")
	if messages := o.read(t, "asks").Messages; len(messages) != 2 || messages[1].Parts[0].Text != "main" {
		t.Errorf("the messages are %+v", messages)
	}
}

func (o *tour) retry(t *testing.T) {
	for _, id := range []string{"f1", "f2", "f3", "f4"} {
		o.fail(t, engine.CreateTask{ID: id, To: "coder", Description: "d"}, id+" broke", "")
	}
	o.goTo(t, "overview")
	const failures = `[data-key="Unresolved failures"] li`
	o.lists(t, failures, "f4", "f3", "f2", "f1")
	o.act(t, `li[data-key="f4"] `+button("Retry"))
	o.counts(t, failures, 3)
	o.tabTo(t, `input[value="f3"]`, " ")
	o.tabTo(t, `input[value="f1"]`, " ")
	o.act(t, button("Retry selected"))
	o.counts(t, failures, 1)
	o.sees(t, failures, "f2 broke")
}

func (o *tour) pause(t *testing.T) {
	o.act(t, `tr[data-key="coder"] `+button("Pause"), "no disk")
	o.sees(t, `[data-key="Paused inboxes"]`, "coder", "no disk")
	o.act(t, `li[data-key="coder"] `+button("Resume"))
	o.counts(t, `[data-key="Paused inboxes"]`, 0)
	o.act(t, button("Pause all"))
	o.sees(t, `[data-key="Paused inboxes"]`, "All inboxes")
	o.act(t, button("Resume all"))
	o.counts(t, `[data-key="Paused inboxes"]`, 0)
}

func (o *tour) review(t *testing.T) {
	o.submitForReview(t, "m", samplePatch)
	o.tabTo(t, `[data-key="Missions that await review"] .button`, kb.Enter)
	o.sees(t, ".pending .diff .removed", "--- nothing resumes yet")
	o.counts(t, ".pending .diff .added", 2)
	o.act(t, button("Approve"))
	o.sees(t, "h1", "merge-wait")
	o.sees(t, `[data-key="Approved by"]`, "auditor")

	o.write(t, "planner", engine.OpenMission{ID: "p", Target: "docs", Packet: []byte(`{"order":9007199254740993,"rate":1.10}`)})
	o.goTo(t, "missions")
	o.lists(t, "tbody tr", "p", "m")
	o.tabTo(t, `tr[data-key="p"] a`, kb.Enter)
	o.sees(t, `[data-key="packet"]`, "9007199254740993", "1.10")
	o.act(t, button("Ask for changes"), "shorter")
	o.sees(t, "h1", "revising")
	o.write(t, "planner", engine.ReviseMission{ID: "p", Packet: []byte(`"Shorter"`)})
	o.act(t, button("Approve"), "writer")
	o.sees(t, `[data-key="Dispatch"]`, "writer")

	o.write(t, "planner", engine.OpenMission{ID: "r", Target: "docs", Packet: []byte(`"Delete it all"`)})
	o.visit(t, "#mission?id=r")
	o.act(t, button("Reject"))
	o.counts(t, "#view button", 0)
	if m, err := o.writer.Mission(t.Context(), "r"); err != nil || !m.Terminal {
		t.Errorf("the mission is %s (%v)", m.State, err)
	}
}

func (o *tour) erasure(t *testing.T) {
	o.write(t, "planner", engine.CreateTask{ID: "private", To: "clerk", Description: "the patient's description"})
	o.finish(t, "runner-1", o.begin(t, "runner-1", "clerk", "private"), "notes.md", "the patient's notes", "the patient's trace\n")
	// Another task has the same notes, so those stay in the journal.
	o.write(t, "planner", engine.CreateTask{ID: "twin", To: "clerk", Description: "d"})
	o.finish(t, "runner-1", o.begin(t, "runner-1", "clerk", "twin"), "notes.md", "the patient's notes", "done\n")
	o.visit(t, "#task?id=private&at="+fmt.Sprint(o.read(t, "private").LastSeq))
	o.tabTo(t, "summary", kb.Enter)
	o.sees(t, "#view", "the patient's description", "the patient's notes", "the patient's trace")
	o.counts(t, "[aria-haspopup]", 0)
	o.write(t, "ops", engine.Erase{Subject: engine.Subject{Task: "private"}, Reason: "asked for"})
	o.lacks(t, "patient")
	o.sees(t, `[data-key="description"]`, "text erased")
	o.sees(t, `[data-key="Output"]`, "text erased")
	o.sees(t, `[data-key="notes.md"]`, "text erased")
	o.tabTo(t, "#now", kb.Enter)
}

func (o *tour) otherViews(t *testing.T) {
	o.goTo(t, "tasks")
	o.tabTo(t, "[name=search]", " IT  sort ")
	o.counts(t, ".card", 1)
	o.sees(t, ".card", "Sort it")
	o.goTo(t, "runners")
	o.sees(t, "#view", "No runner holds a task")
	o.goTo(t, "findings")
	o.tabTo(t, "td.about a", kb.Enter)
	o.sees(t, "tr.marked", "erased")
	o.goTo(t, "verify")
	o.sees(t, ".verdict", "Verification passed")
}
