//go:build browser

//nolint:thelper // The steps are subtests, whose own lines a failure should name.
package web_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/importer"
	"github.com/taskjournal/taskjournal/projection"
)

// console is one operator's day with a fleet that has been at work for an hour.
type console struct {
	*site
	*chromium
	front   *proxy
	unnamed string // a task with a default id
}

func TestAnOperatorsDay(t *testing.T) {
	t.Parallel()
	var behind atomic.Int64 // how far the writer's clock is
	behind.Store(int64(55 * time.Minute))
	clock := func() time.Time { return time.Now().Add(-time.Duration(behind.Load())) }
	c := &console{chromium: newChromium(t), site: newSiteAt(t, t.TempDir(), engine.Options{Clock: clock}, nil)}
	c.workForAnHour(t, func(d time.Duration) { behind.Store(max(0, behind.Load()-int64(d))) })
	c.front = newProxy(t, c.site)
	secret, _ := c.token(t, engine.RoleAdmin)
	c.signIn(t, c.front.url, secret)
	c.runSteps(t, c.front.url, []step{
		{"the first view has what needs a person", c.overview},
		{"a reader and the past have no controls", c.noControls},
		{"runners are counted by live leases, and an inbox has its questions", c.runners},
		{"the board starts with the latest change", c.board},
		{"a failure has its reason, and its output ends in view", c.failure},
		{"output is shown as a terminal would", c.terminal},
		{"fast output waits for one who has scrolled back", c.fastOutput},
		{"a question is whole and at the top", c.question},
		{"relatives are a graph, however many", c.graph},
		{"attached files open and download", c.attachments},
		{"every view fits a phone with large text", c.phone},
		{"a double click and a lost answer act once", c.once},
		{"a stale page is refused", c.stale},
		{"a refusal is told even if its form has gone", c.lateRefusal},
		{"a diff shows carriage returns", c.carriageReturns},
		{"a finding leads to its record, and loses erased text", c.findings},
		{"Back returns to the same place", c.back},
		{"a server that hangs is noticed", c.hanging},
		{"any number of tabs share the token", c.tabs},
	})
}

// workForAnHour fills the journal. pass lets time pass.
func (c *console) workForAnHour(t *testing.T, pass func(time.Duration)) {
	random, agents := rand.New(rand.NewPCG(1, 2)), []string{"builder", "tester", "writer"} //nolint:gosec // It is seeded on purpose.
	for i := range 90 {
		id, agent := fmt.Sprint("job-", i), agents[i%3]
		c.write(t, "planner", engine.CreateTask{ID: id, To: agent, Description: "Routine work"})
		pass(time.Duration(random.IntN(40)) * time.Second)
		claim := c.begin(t, "runner-1", agent, id)
		pass(time.Duration(random.IntN(25)) * time.Second)
		usage, err := projection.NewUsage(map[string]string{"tokens": fmt.Sprint(1000 * (1 + i%7))})
		must(t, err)
		c.write(t, "runner-1", engine.Batch{Commands: []engine.Command{engine.AddUsage{Claim: claim, Usage: usage}, engine.FinishAttempt{Claim: claim, ExitStatus: new(0)}}})
		if i == 60 {
			c.fail(t, engine.CreateTask{ID: "bump-parser", To: "builder", Description: "Update the parser and fix what breaks"}, "3 of 212 tests fail",
				strings.Repeat("\x1b[32mok\x1b[0m   parser/lexer\n", 60)+"\x1b[1;31mFAIL\x1b[0m parser/unicode: want 3 tokens, got 2\n")
		}
	}
	c.unnamed = c.fail(t, engine.CreateTask{To: "tester", Description: "Load-test checkout at twice last month's peak"}, "the staging database refused the connection", "")
	c.ask(t, engine.CreateTask{ID: "old-exports", To: "builder", Description: "Delete the exports that nobody has read in a year"}, "Do legal holds count as reads?")
	c.submitForReview(t, "resume-uploads", samplePatch)
	for _, id := range []string{"rate-limits", "search-index", "flaky-upload", "rotate-keys", "trim-images"} {
		c.write(t, "planner", engine.CreateTask{ID: id, To: "builder", Description: "Work for the builder"})
	}
	c.write(t, "planner", engine.CreateTask{ID: "translate", To: "writer", Description: "Translate the install guide"})
	c.write(t, "editor", engine.PauseInbox{Agent: "writer", Reason: "The style guide is being revised"})
	for _, id := range []string{"rate-limits", "search-index", "flaky-upload"} {
		c.write(t, "ci", engine.ClaimTask{Agent: "builder", Task: id, Lease: engine.Duration(24 * time.Hour)})
	}
	c.write(t, "runner-9", engine.ClaimTask{Agent: "builder", Task: "rotate-keys", Lease: engine.Duration(time.Second)})
	pass(time.Hour)
}

func (c *console) overview(t *testing.T) {
	c.sees(t, `[data-key="Open questions"]`, "old-exports", "Do legal holds count as reads?")
	c.lists(t, `[data-key="Unresolved failures"] li`, c.unnamed, "bump-parser")
	c.sees(t, `[data-key="Unresolved failures"]`, "Load-test checkout", "refused the connection", "3 of 212 tests fail", "m ago")
	c.sees(t, `[data-key="Missions that await review"]`, "resume-uploads")
	c.sees(t, `[data-key="Lapsed leases"]`, "rotate-keys")
	c.counts(t, `[data-key="Lapsed leases"] li`, 1)
	c.sees(t, `[data-key="Paused inboxes"]`, "writer", "The style guide is being revised")
	c.sees(t, `tr[data-key="builder"] [data-label="At work"]`, "3")
	c.sees(t, `.chart[data-key="Completed"] b`, "91")
	c.sees(t, `.chart[data-key="Failed"] b`, "2")
	c.sees(t, `.chart[data-key="Usage: tokens"] b`, "357K")
	c.until(t, `document.querySelectorAll('.chart[data-key="wait"] rect').length > 30`)
	c.picture(t, "overview")
}

func (c *console) noControls(t *testing.T) {
	const controls = `[aria-haspopup], .button, .answer, .selection input`
	views := []string{"overview?", "task?id=old-exports&", "task?id=bump-parser&", "mission?id=resume-uploads&", "runners?agent=writer&", "tasks?state=failed&"}
	reader := c.newTab(t)
	secret, _ := c.token(t, engine.RoleReader, engine.RoleRunner)
	reader.signIn(t, c.url(), secret)
	for _, view := range views {
		drawn := fmt.Sprintf(`location.hash.startsWith(%q) && document.querySelector("#view h1") && !document.querySelector("#view").ariaBusy`, "#"+view)
		c.visit(t, "#"+view)
		c.until(t, `%s && document.querySelector("#view").querySelector(%q)`, drawn, controls)
		c.visit(t, fmt.Sprint("#", view, "at=", c.read(t, "rotate-keys").LastSeq))
		c.sees(t, "#replay.past", "UTC")
		c.until(t, `%s && !document.querySelector(%q)`, drawn, controls)
		reader.visit(t, "#"+view)
		reader.until(t, `%s && !document.querySelector(%q)`, drawn, controls)
	}
	c.visit(t, "#mission?id=resume-uploads&at=2")
	c.sees(t, "#view", "Not yet opened")
	c.visit(t, "#task?id=translate&at=2")
	c.sees(t, "#view", "Not yet created")
	c.visit(t, "#mission?id=absent&at=2")
	c.sees(t, "#problem", `"absent"`)
	c.visit(t, "#mission?id=resume-uploads")
	c.sees(t, ".diff", "resumed_at")
	c.picture(t, "review")
}

func (c *console) runners(t *testing.T) {
	c.visit(t, "#runners")
	c.sees(t, `[data-key="At work"] dd`, "3")
	c.sees(t, `[data-key="Lapsed"] dd`, "1")
	c.sees(t, `tr[data-key="rotate-keys"] .tag`, "lapsed")
	c.visit(t, "#runners?agent=builder")
	c.sees(t, `[data-key="Waiting"] tr[data-key="old-exports"]`, "Do legal holds count as reads?")
	c.picture(t, "inbox")
}

func (c *console) board(t *testing.T) {
	c.visit(t, "#tasks")
	c.lists(t, `.column[data-key="completed"] .card`, "resume-uploads@1", "job-89", "job-88")
	c.sees(t, `.column[data-key="failed"] .card > b`, "Load-test checkout")
	c.sees(t, ".card time", "m ago")
	c.until(t, `[...document.querySelector("[name=agent]").list.options].map((o) => o.value).join() === "builder,coder,planner,tester,writer"`)
	c.picture(t, "tasks")
	c.write(t, "planner", engine.AddMessage{ID: "job-3", Text: "Seen."})
	c.lists(t, `.column[data-key="completed"] .card`, "job-3")

	// A page of the earlier order still leads to the same tasks.
	c.visit(t, fmt.Sprint("#tasks?state=completed&page=", c.read(t, "job-59").FirstSeq))
	c.lists(t, ".card", "job-60", "job-61")
	c.visit(t, "#tasks?text=parser+and")
	c.lists(t, ".card", "bump-parser")
	c.visit(t, "#tasks?text=and+parser")
	c.counts(t, ".card", 0)
	c.sees(t, "#filters", "Exact text")
	c.visit(t, "#tasks?unresolved=true")
	c.click(t, button("Select all"))
	c.counts(t, "#view :checked", 2)
	c.picture(t, "selection")
}

func (c *console) failure(t *testing.T) {
	c.visit(t, "#task?id=bump-parser")
	c.sees(t, "header + .failure", "3 of 212 tests fail")
	c.sees(t, ".terminal", "FAIL parser/unicode")
	c.until(t, endInView)
	c.picture(t, "failure")
	c.click(t, button("Retry"))
	c.sees(t, "dialog", "Retry bump-parser?")
	c.picture(t, "dialog")
	must(t, c.press(kb.Enter)) // The focus starts on Back.
	c.counts(t, "dialog", 0)
	if as := c.read(t, "bump-parser").Work.RetriedAs; as != "" {
		t.Errorf("it was retried as %s", as)
	}
}

func (c *console) terminal(t *testing.T) {
	claim := c.read(t, "rate-limits").Work.Claim
	c.visit(t, "#task?id=rate-limits")
	c.sees(t, `[data-key="Output"]`, "nothing yet")
	text := "\x1b]0;title\x07\x1b[2K\x1b[38;5;196ma\x1b[38;2;1;2;3mb\x1b[38:2::4:5:6mc\x1b[39;1;44md\ne\x1b[m\r\n10%\r50%\r100%\n" + strings.Repeat("filler\n", 50)
	c.print(t, claim, text)
	c.sees(t, ".terminal", "abcd\ne\n100%\nfiller")
	const want = "a rgb(255, 0, 0) 400|b rgb(1, 2, 3) 400|c rgb(4, 5, 6) 400|d rgb(213, 219, 225) 700|e rgb(213, 219, 225) 700"
	if got := c.value(t, `[...document.querySelectorAll(".terminal span")].map((e) => [e.textContent, getComputedStyle(e).color, getComputedStyle(e).fontWeight].join(" ")).join("|")`); got != want {
		t.Errorf("the styles are %s", got)
	}
	c.picture(t, "output")

	// One who has scrolled back is left there, also when the attempt gets its trace.
	c.run(t, `document.querySelector(".terminal").scrollTop = 5`)
	lines := c.print(t, claim, text+"later\n")
	c.sees(t, ".terminal", "later")
	c.write(t, "ci", engine.FinishAttempt{Claim: claim, ExitStatus: new(0), Trace: append(lines, engine.TraceLine{Stream: "stdout", Text: "last\n", Number: len(lines) + 1})})
	c.sees(t, `[data-key="Output"]`, "exit status 0", "filler\nlater\nlast")
	c.until(t, `document.querySelector(".terminal").scrollTop === 5`)
}

func (c *console) fastOutput(t *testing.T) {
	numbered := func(from, to int) (lines []engine.TraceLine) {
		for n := from; n <= to; n++ {
			lines = append(lines, engine.TraceLine{Stream: "stdout", Text: fmt.Sprintf("line %d.\n", n), Number: n})
		}
		return lines
	}
	claim := c.read(t, "flaky-upload").Work.Claim
	_, err := c.writer.WriteOutput(t.Context(), engine.OutputWrite{Claim: claim, Lines: numbered(1, 200), Replace: true})
	must(t, err)
	c.visit(t, "#task?id=flaky-upload")
	c.sees(t, ".terminal", "line 200.")
	c.run(t, `document.querySelector(".terminal").scrollTop -= 200`)
	// The runner has left out lines too, and those count.
	c.write(t, "ci", engine.FinishAttempt{Claim: claim, ExitStatus: new(0), Trace: append(numbered(1, 300), numbered(9001, 12_000)...)})
	c.sees(t, ".terminal", "Scroll to the end", "line 180.")
	c.run(t, `document.querySelector(".terminal").scrollTop += 1000`)
	c.sees(t, ".terminal", "line 12000.", "9,900 lines left out")
	c.lacks(t, "Scroll to the end")
	c.until(t, endInView)
}

func (c *console) question(t *testing.T) {
	c.write(t, "planner", engine.CreateTask{ID: "wordy", To: "tester", Description: "d"})
	var chatter engine.Batch
	for range 250 {
		chatter.Commands = append(chatter.Commands, engine.AddMessage{ID: "wordy", Text: "chatter"})
	}
	c.write(t, "planner", chatter)
	c.write(t, "runner-2", engine.AskInput{Claim: c.begin(t, "runner-2", "tester", "wordy"), Text: strings.Repeat("Some background. ", 300) + "Shall I go on?"})
	c.visit(t, "#task?id=wordy")
	c.sees(t, "header + .pending", "Shall I go on?")

	// What has been typed stays through a redraw, and is sent with the revision that is then on screen.
	c.types(t, ".answer textarea", "Yes")
	c.write(t, "planner", engine.UpdateTask{ID: "wordy", Description: "Changed meanwhile"})
	c.sees(t, ".prose", "Changed meanwhile")
	c.run(t, `const send = document.querySelector(".answer button"); send.click(); send.click()`)
	c.sees(t, "h1", "wordy working")
	if task := c.read(t, "wordy"); task.MessageCount != 252 || task.Messages[251].Parts[0].Text != "Yes" {
		t.Errorf("it has %d messages", task.MessageCount)
	}
	c.visit(t, "#task?id=old-exports")
	c.sees(t, ".question", "legal holds")
	c.picture(t, "question")
}

func (c *console) graph(t *testing.T) {
	batch := engine.Batch{Commands: []engine.Command{
		engine.CreateTask{ID: "release", To: "lead", Description: "Ship it"},
		engine.CreateTask{ID: "hub", To: "lead", Parent: "release", Description: "Gather the parts", Needs: []string{"job-1", "trim-images", "bump-parser"}},
		engine.CreateTask{ID: "late", To: "lead", Description: "It came after its need had completed", Needs: []string{"job-1"}},
	}}
	for i := range 100 {
		batch.Commands = append(batch.Commands, engine.CreateTask{ID: fmt.Sprint("child-", i), Parent: "hub", Description: "d"},
			engine.CreateTask{To: "lead", Needs: []string{"hub"}, Description: fmt.Sprint("Publish part ", i)})
	}
	c.write(t, "planner", batch)
	c.write(t, "planner", engine.MoveTask{ID: "child-7", State: "canceled"})
	c.visit(t, "#task?id=hub")
	c.lists(t, ".needs li", "bump-parser", "trim-images", "job-1")
	c.lists(t, ".parent li", "release")
	c.sees(t, ".dependents", "Publish part 0", "All 100")
	c.sees(t, ".children .rest", "99 created", "1 canceled")
	c.counts(t, ".node", 1+3+1+9+9)
	c.picture(t, "graph")
	c.click(t, ".dependents .rest")
	c.counts(t, ".card", 60)
	c.sees(t, ".card", "Publish part 99")
	c.visit(t, "#task?id=job-1")
	c.lists(t, ".dependents li", "hub", "late")
	c.visit(t, fmt.Sprint("#task?id=job-1&at=", c.read(t, "job-1").LastSeq))
	c.counts(t, ".graph", 0)

	// A retry takes over the dependents, but the past still has them.
	c.fail(t, engine.CreateTask{ID: "first-try", To: "lead", Description: "d"}, "it broke", "")
	seq := c.write(t, "planner", engine.CreateTask{ID: "held-up", To: "lead", Description: "d", Needs: []string{"first-try"}}).Seq
	c.write(t, "planner", engine.RetryTask{ID: "first-try"})
	c.visit(t, fmt.Sprint("#task?id=first-try&at=", seq))
	c.lists(t, ".dependents li", "held-up")
}

func (c *console) attachments(t *testing.T) {
	c.write(t, "planner", engine.AttachArtifact{ID: "translate", Name: "draft", Parts: []engine.Part{
		{Name: "guía.md", Content: []byte("# Guía\n")}, {Data: []byte(`{"order":9007199254740993}`)}, {Name: "elsewhere", URI: "https://example.com/x"},
	}})
	c.write(t, "planner", engine.AddMessage{ID: "translate", Parts: []engine.Part{{Data: []byte(`{"id":9007199254740995}`)}}})
	c.visit(t, "#task?id=translate")
	c.counts(t, "summary", 2)
	c.run(t, `document.querySelectorAll("summary").forEach((e) => e.click())`)
	c.sees(t, "pre", "# Guía", "9007199254740993")
	c.sees(t, "blockquote", "9007199254740995")
	c.counts(t, `#view a[href^="https"]`, 0)
	if content := c.download(t, "details button", "guía.md"); content != "# Guía\n" {
		t.Errorf("the download has %q", content)
	}
	c.picture(t, "attachments")
}

func (c *console) phone(t *testing.T) {
	c.do(t, chromedp.EmulateViewport(360, 720))
	c.setTextSize(t, 28)
	for _, view := range []string{"overview", "tasks", "tasks?state=failed", "task?id=bump-parser", "task?id=hub", "task?id=old-exports", "missions", "mission?id=resume-uploads", "runners?agent=builder", "verify"} {
		c.visit(t, "#"+view)
		c.until(t, `document.querySelector("#main").dataset.view === %q && document.querySelector("#view h1") && !document.querySelector("#view").ariaBusy`, strings.Split(view, "?")[0])
		outside := c.value(t, `[...document.querySelectorAll("#app :is(a, button, input, td, .tag, h1, dd)")]
			.filter((e) => e.checkVisibility() && e.getBoundingClientRect().right > 360).map((e) => e.outerHTML).join()`)
		if outside != "" {
			t.Errorf("in %s these are off screen: %.500s", view, outside)
		}
	}
	c.until(t, `parseFloat(getComputedStyle(document.body).fontSize) > 26 && [...document.querySelectorAll("#views a")].map((e) => e.getBoundingClientRect())
		.every((box, i, all) => !i || box.top > all[i - 1].top || box.left > all[i - 1].right + 10)`)
	c.setTextSize(t, 16)
	c.do(t, chromedp.EmulateViewport(1280, 720))
}

func (c *console) once(t *testing.T) {
	create := func(description string) {
		c.click(t, button("New task"))
		c.types(t, "dialog [name=agent]", "clerk"+kb.Tab+description)
	}
	create("Twice")
	c.run(t, `document.querySelector("[name=input]").value = '{"n": 9007199254740993'`)
	c.click(t, "dialog .primary")
	c.sees(t, "dialog [role=alert]", "not JSON")
	c.run(t, `document.querySelector("[name=input]").value += "}"`)
	c.picture(t, "create")
	c.run(t, `const send = document.querySelector("dialog .primary"); send.click(); send.click()`)
	c.sees(t, "h1", "Twice")
	id := c.value(t, `new URLSearchParams(location.hash.split("?")[1]).get("id")`)
	if input := string(c.read(t, id).Input); input != `{"n":9007199254740993}` {
		t.Errorf("the input is %s", input)
	}

	create("Lost")
	c.front.loseReply.Store(true)
	c.click(t, "dialog .primary")
	c.sees(t, "dialog [role=alert]", "not known whether")
	c.click(t, "dialog .primary")
	c.sees(t, "h1", "Lost")
	if page, err := c.writer.Tasks(t.Context(), engine.TaskListQuery{Agent: "clerk"}); err != nil || len(page.Tasks) != 2 {
		t.Errorf("%d tasks were made (%v), want 2", len(page.Tasks), err)
	}
}

func (c *console) stale(t *testing.T) {
	for _, tc := range []struct {
		view, button string
		meanwhile    []engine.Command
	}{
		{"task?id=trim-images", button("Cancel task"), []engine.Command{engine.UpdateTask{ID: "trim-images", Priority: new(0)}}},
		{"task?id=translate", button("Set priority"), []engine.Command{engine.UpdateTask{ID: "translate", Priority: new(4)}}},
		{"tasks?unresolved=true", button("Retry selected"), []engine.Command{engine.AddMessage{ID: "bump-parser", Text: "Do not retry this."}}},
		{"runners?agent=writer", button("Resume"), []engine.Command{engine.ResumeInbox{Agent: "writer"}, engine.PauseInbox{Agent: "writer", Reason: "An incident"}}},
		{"mission?id=resume-uploads", button("Reject"), []engine.Command{
			engine.ReviewMission{ID: "resume-uploads", Verdict: "change", Reason: "r"}, engine.ReviseMission{ID: "resume-uploads", Packet: []byte(`"Another"`)},
		}},
	} {
		c.visit(t, "#"+tc.view)
		c.until(t, `document.querySelector(%q) && !document.querySelector("#view").ariaBusy`, tc.button)
		c.run(t, `document.querySelector(%q)?.click()`, button("Select all"))
		c.click(t, tc.button)
		c.counts(t, "dialog[open]", 1)
		var seq uint64
		for _, command := range tc.meanwhile {
			seq = c.write(t, "colleague", command).Seq
		}
		c.until(t, `document.querySelector("#slider").max >= %d`, seq)
		c.click(t, "dialog .primary")
		c.sees(t, "dialog [role=alert]", "changed since it was shown")
		if head, err := c.writer.Resolve(t.Context(), engine.Point{}); head != seq || err != nil {
			t.Errorf("in %s the log grew from %d to %d (%v)", tc.view, seq, head, err)
		}
		must(t, c.press(kb.Escape))
		c.counts(t, "dialog", 0)
	}
}

func (c *console) lateRefusal(t *testing.T) {
	// race has a colleague's command arrive while the page's own is on its way.
	race := func(colleague engine.Command, send func()) {
		c.front.paused.Lock()
		defer c.front.paused.Unlock()
		send()
		c.write(t, "colleague", colleague)
	}
	c.visit(t, "#task?id=old-exports")
	c.types(t, ".answer textarea", "No")
	race(engine.AnswerTask{ID: "old-exports", Text: "Yes"}, func() {
		c.click(t, ".answer button")
		c.sees(t, ".answer", "Waiting for the server")
	})
	c.counts(t, ".answer", 0)
	c.sees(t, "#done", "Answer old-exports", "Nothing was done")

	c.click(t, button("Cancel task"))
	c.counts(t, "dialog[open]", 1)
	race(engine.AddMessage{ID: "old-exports", Text: "Keep this."}, func() {
		c.click(t, "dialog .primary")
		must(t, c.press(kb.Escape))
		c.counts(t, "dialog", 0)
	})
	c.sees(t, "#done", "Cancel old-exports", "Nothing was done")
	c.click(t, "#done button")
}

func (c *console) carriageReturns(t *testing.T) {
	c.submitForReview(t, "returns", "--- a/x.js\n+++ b/x.js\n@@ -1 +1,2 @@\n-one()\n+one()\r\n+// a comment\rtwo()\n")
	c.visit(t, "#mission?id=returns")
	c.sees(t, ".diff .added", `+one()\r`, `+// a comment\rtwo()`)
}

func (c *console) findings(t *testing.T) {
	events := `{"task_id":"legacy","state":"working","timestamp":"2025-01-01T10:00:00Z"}` + "\n"
	for i := range 120 {
		events += fmt.Sprintf(`{"task_id":"legacy","state":%q,"timestamp":"2025-01-01T10:00:00Z"}`+"\n", []string{"input-required", "working"}[i%2])
	}
	events += `{"task_id":"legacy","state":"completed","timestamp":"2025-01-01T11:00:00Z"}` + "\n"
	_, err := importer.Import(t.Context(), c.writer, strings.NewReader(events+`{"task_id":"legacy","state":"working","timestamp":"2025-01-02T10:00:00Z"}`), importer.Options{})
	must(t, err)
	c.visit(t, "#findings")
	c.click(t, `td.about a[href*="legacy"]`)
	c.sees(t, "tr.marked", "which is terminal")
	c.until(t, `((box) => box.top > 0 && box.bottom <= innerHeight)(document.querySelector("tr.marked").getBoundingClientRect())`)
	c.sees(t, ".pager", "First page")
	c.picture(t, "marked")

	c.visit(t, "#findings")
	c.sees(t, "h1", "Findings")
	c.sees(t, "tbody", "which is terminal")
	c.write(t, "ops", engine.Erase{Subject: engine.Subject{Task: "legacy"}, Reason: "asked for"})
	c.lacks(t, "which is terminal")
	c.sees(t, "tbody", "text erased")
}

func (c *console) back(t *testing.T) {
	c.visit(t, "#tasks?state=completed")
	c.counts(t, ".card", 60)
	c.run(t, `document.querySelectorAll(".card")[55].focus(); window.left = [scrollY, document.activeElement.dataset.key].join()`)
	c.until(t, `scrollY > 300`)
	must(t, c.press(kb.Enter))
	c.sees(t, "h2", "Timeline")
	c.until(t, `scrollY === 0`)
	c.run(t, `history.back()`)
	c.until(t, `[scrollY, document.activeElement.dataset.key].join() === left`)
}

func (c *console) hanging(t *testing.T) {
	func() {
		c.front.paused.Lock()
		defer c.front.paused.Unlock()
		c.visit(t, "#missions")
		c.sees(t, "#live", "Not live")
		c.sees(t, "#offline", "unreachable", "did not answer")
		c.lacks(t, "Loading…")
		c.picture(t, "offline")
	}()
	c.sees(t, "tbody", "resume-uploads")
	c.sees(t, "#live", "Live")
	c.counts(t, "#offline:empty", 1)
}

func (c *console) tabs(t *testing.T) {
	claim := c.read(t, "search-index").Work.Claim
	var tabs []*chromium
	for range 7 { // A browser opens six connections to a server.
		other := c.newTab(t)
		other.open(t, c.front.url+"#task?id=search-index")
		other.sees(t, "#live", "Live")
		tabs = append(tabs, other)
	}
	c.print(t, claim, "for all to see\n")
	for _, other := range tabs {
		other.sees(t, ".terminal", "for all to see")
		other.checkConduct(t, c.front.url)
	}
	c.until(t, `localStorage.length === 0 && document.cookie === ""`)
	c.click(t, "#sign-out")
	tabs[6].sees(t, "#door", "Token")
	tabs[6].until(t, `sessionStorage.length === 0`)
}
