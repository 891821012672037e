//go:build clients

package clients

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/taskjournal/taskjournal/engine"
)

// credential is put together here, so that no scanner takes this file for a leak.
var credential = "ghp_" + strings.Repeat("a1B2", 9)

const erasedNotice = "earlier output has been erased\n"

// scenarios each run for every client, on each transport.
var scenarios = map[string]func(*fleet){
	"results and failures": func(f *fleet) {
		const value = `{"n":9007199254740993,"text":"é \"12345678901234567890\" \\","z":[-18446744073709551617,0.5]}`
		f.create("echo", `{"do":"echo","value":`+value+`}`)
		f.create("fail", `{"do":"fail"}`)
		f.create("childless", `{"do":"await"}`)
		f.start("work", "1", "1m", "drain").ends()
		usage, _ := f.want("echo", "completed: succeeded").Usage.MarshalJSON()
		f.equal(string(usage), `{"tokens":1200,"usd":0.25}`)
		f.equal(f.artifact("echo", "result"), value)
		f.equal(f.artifact("echo", "raw"), "\x00\xff\n")
		f.equal(f.trace("echo"), "echoing\n")
		f.want("fail", "failed: failed")
		f.contains(f.trace("fail"), "Error: no good", "driver.")
		f.want("childless", "failed: failed")
		f.contains(run(f.T, f.dir, "jctl", "task", "why", "childless", "--journal", f.journal), "[no_children]")
	},
	"a question, a snooze and children": func(f *fleet) {
		f.create("ask", `{"do":"ask"}`)
		f.create("snooze", `{"do":"snooze"}`)
		f.create("split", `{"do":"split"}`)
		f.start("work", "2", "1m", "drain").ends()
		f.want("split", "completed: awaiting succeeded")
		f.equal(f.artifact("split", "result"), "ab")
		if !f.want("snooze", "working: released").Work.NotBefore.After(f.task("snooze").UpdatedAt) {
			f.Error("the task has not been put off")
		}
		f.equal(f.want("ask", "input-required: paused").Question.Parts[0].Text, "Which?")
		f.equal(f.trace("ask"), "unsure\n")
		f.do(engine.AnswerTask{ID: "ask", Text: "That one"})
		f.do(engine.AddMessage{ID: "ask", Text: "And hurry"})
		f.start("work", "1", "1m", "drain").ends()
		f.equal(f.artifact("ask", "result"), "That one")
	},
	"several at once, renewed while a claim waits": func(f *fleet) {
		worker := f.start("work", "4", "3s")
		for i := range 3 {
			f.create(fmt.Sprint(i), `{"do":"hold"}`)
			worker.next(`"started"`)
		}
		f.awaitRecords(3 * 4) // These are renewals, over more than a lease.
		f.equal(fmt.Sprint(*f.do(engine.Expire{}).Expired), "0")
		f.letGo()
		worker.interrupt()
		worker.ends()
		for i := range 3 {
			f.want(fmt.Sprint(i), "completed: succeeded")
		}
	},
	"live output and cancellation": func(f *fleet) {
		f.create("t", `{"do":"hold","print":"key `+credential+`\nhalf a line "}`)
		worker := f.start("work", "1", "1m", "drain")
		worker.next(`"started"`)
		if live := f.awaitOutput("half a"); strings.Contains(live, credential) {
			f.Errorf("the output is not masked: %s", live)
		}
		f.do(engine.CancelTasks{Selection: engine.Selection{IDs: []string{"t"}}})
		worker.next(`"stopped"`)
		worker.ends()
		usage, _ := f.want("t", "canceled: canceled").Usage.MarshalJSON()
		f.equal(string(usage), `{"stops":1}`)
		f.contains(f.trace("t"), "half a line ")
	},
	"erased output stays erased": func(f *fleet) {
		f.create("t", `{"do":"hold","print":"private\n","then":"public\n"}`)
		worker := f.start("work", "1", "1m", "drain")
		worker.next(`"started"`)
		f.awaitOutput("private")
		f.do(engine.Erase{Subject: engine.Subject{Task: "t"}, Reason: "asked"})
		f.letGo()
		worker.ends()
		f.want("t", "completed: succeeded")
		f.equal(f.trace("t"), erasedNotice+"public\n")
	},
	"erased output stays erased through an outage": func(f *fleet) {
		if f.server == nil {
			f.Skip("a child is started again at once")
		}
		f.create("t", `{"do":"hold","print":"private\n","then":"public\n"}`)
		worker := f.start("work", "1", "1m", "drain")
		worker.next(`"started"`)
		f.awaitOutput("private")
		time.Sleep(500 * time.Millisecond) // The worker gets the receipt for what is shown.
		kill(f.server)
		f.do(engine.Erase{Subject: engine.Subject{Task: "t"}, Reason: "asked"})
		f.letGo()
		time.Sleep(500 * time.Millisecond) // The job ends, and nothing outside shows it.
		f.serve(strings.TrimPrefix(f.address, "http://"))
		worker.ends()
		f.want("t", "completed: succeeded")
		f.equal(f.trace("t"), erasedNotice+"public\n")
	},
	"output is erased just before the finish": func(f *fleet) {
		f.eraseBeforeTrace(func(string) bool { return false })
		f.create("t", `{"do":"hold","print":"private\n"}`)
		worker := f.start("work", "1", "1m", "drain")
		worker.next(`"started"`)
		f.awaitOutput("private")
		f.letGo()
		worker.ends()
		f.want("t", "completed: succeeded")
		f.equal(f.trace("t"), erasedNotice)
	},
	"output with no receipt is erased just before a question's trace": func(f *fleet) {
		f.eraseBeforeTrace(func(answer string) bool { return strings.Contains(answer, `"mark":`) })
		f.create("t", `{"do":"hold","print":"private\n","asks":true}`)
		worker := f.start("work", "1", "1m", "drain")
		worker.next(`"started"`)
		f.awaitOutput("private")
		f.letGo()
		worker.ends()
		f.want("t", "input-required: paused")
		f.equal(f.trace("t"), erasedNotice)
	},
	"stopped while a claim has no answer": func(f *fleet) {
		if f.server == nil {
			f.Skip("only a proxy can hold an answer back")
		}
		// The answer is lost only once the worker has its signal.
		claimed, signaled := make(chan struct{}), make(chan struct{})
		var answers atomic.Int32
		f.intercept(func(string) {}, func(answer string) bool {
			if !strings.Contains(answer, `"spawn":`) {
				return false
			}
			n := answers.Add(1)
			if n == 1 {
				close(claimed)
				<-signaled
			}
			return n <= 2
		})
		f.create("t", `{"do":"echo","value":1}`)
		worker := f.start("work", "1", "1m")
		select {
		case <-claimed:
		case <-f.ctx.Done():
		}
		worker.interrupt()
		close(signaled)
		f.equal(worker.ends(), "")
		f.equal(fmt.Sprint(f.want("t", "working: released").Work.Failures), "0")
	},
	"a flood of output": func(f *fleet) {
		f.create("t", `{"do":"flood","then":"the end\n"}`)
		worker := f.start("work", "1", "1m", "drain")
		worker.next(`"started"`)
		f.awaitOutput("line 59999\n")
		f.letGo()
		worker.ends()
		f.contains(f.trace("t"), "line 0\nline 1\n", " lines are left out here\n", "line 59999\nthe end\n")
	},
	"refused output": func(f *fleet) {
		f.create("t", `{"do":"hold","print":"ticket-12345\n"}`)
		f.do(engine.SetConfig{Name: "admission.patterns", Value: `ticket-\d+`})
		f.do(engine.SetConfig{Name: "admission", Value: "refuse"})
		f.letGo()
		f.start("work", "1", "1m", "drain").ends()
		f.want("t", "completed: succeeded")
	},
	"two signals": func(f *fleet) {
		f.create("t", `{"do":"hold"}`)
		f.create("returns", `{"do":"hold","returns":true}`)
		f.create("next", `{"do":"hold"}`)
		worker := f.start("work", "2", "1m")
		worker.next(`"started"`)
		worker.next(`"started"`)
		worker.interrupt()
		check(f.T, worker.Process.Signal(syscall.SIGTERM))
		worker.next(`"stopped"`)
		worker.ends()
		f.want("t", "failed: failed")
		f.want("returns", "failed: failed")
		f.want("next", "created:")
	},
	"a killed worker": func(f *fleet) {
		f.do(engine.CreateTask{ID: "t", To: "bot", Description: "d", Attempts: 2, Backoff: new(engine.Duration(1e6)), Input: []byte(`{"do":"hold","print":"so far\n"}`)})
		worker := f.start("work", "1", "2s")
		worker.next(`"started"`)
		f.awaitOutput("so far")
		kill(worker.Cmd)
		f.letGo()
		f.start("work", "1", "1m", "drain").ends()
		f.want("t", "completed: expired succeeded")
		f.contains(f.trace("t"), "so far\n")
	},
	"a killed child or a restarted server": func(f *fleet) {
		f.create("t", `{"do":"hold","print":"before\n","then":"after\n"}`)
		worker := f.start("work", "2", "1m")
		worker.next(`"started"`)
		f.awaitOutput("before")
		f.restart(worker)
		f.create("later", `{"do":"echo","value":1}`)
		worker.next(`"started":"later"`)
		f.restart(worker)
		f.letGo()
		worker.interrupt()
		worker.ends()
		f.want("t", "completed: succeeded")
		f.want("later", "completed: succeeded")
		f.equal(f.trace("t"), "before\nafter\n")
	},
	"lost answers": func(f *fleet) {
		wereLost := f.loseAnswers("first", "spawn", "usd", "raw", "result", "succeeded", "other")
		producer := f.start("call")
		id := producer.call("task.create", `{"to":"first","description":"d","input":{"do":"echo","value":1}}`, `"deduplicated":false.*"id":"(.*?)"`)
		f.do(engine.UpdateTask{ID: id, To: "bot"})
		f.equal(fmt.Sprint(strings.Count(f.start("work", "1", "1m", "drain").ends(), "started")), "1")
		usage, _ := f.want(id, "completed: succeeded").Usage.MarshalJSON()
		f.equal(string(usage), `{"tokens":1200,"usd":0.25}`)
		f.do(engine.CreateTask{ID: "o", To: "other", Description: "d"})
		producer.call("inbox.claim", `{"agent":"other"}`, `"spawn":true`)
		wereLost()
		producer.call("status", `{}`, `"tasks":\{"completed":1,"working":1\}`)
		producer.ends()
	},
	"a producer": func(f *fleet) {
		p := f.start("call")
		p.call("task.create", `{"id":"..","to":"bot","description":"One","metadata":{"a=":"b&c"},"input":[18446744073709551617]}`, `"state":"created"`)
		created := p.call("batch", `{"commands":[{"action":"task.create","id":"a/b ?","to":"bot","description":"Two"}]}`, `"seq":(\d+).*"replies"`)
		p.call("task.show", `{"id":".."}`, `"input":\[18446744073709551617\]`)
		p.call("task.update", `{"id":"a/b ?","priority":0}`, `"priority":0`)
		p.call("task.state", `{"id":"a/b ?","at":"`+created+`"}`, `"priority":2`)
		p.call("task.list", `{"metadata":{"a=":"b&c"},"state":["created","working"],"pending":true}`, `^\{"result":\{"tasks":\[\{"id":"\.\."[^{]*\{[^{]*$`)
		p.call("task.list", `{"state":[]}`, `"error":"Refusal","code":"invalid_transport_request"`)
		p.call("task.move", `{"id":"..","state":"completed"}`, `"error":"Refusal","code":"illegal_transition","message":"task`)
		p.call("task.message", `{"id":"..","text":"`+strings.Repeat("x", engine.MaxRequestBytes)+`"}`, `"code":"too_large"`)
		p.call("wait", `{"id":"..","timeout_ms":20}`, `"code":"timeout"`)
		p.send("wait", `{"id":".."}`)
		f.do(engine.CancelTasks{Selection: engine.Selection{IDs: []string{".."}}})
		p.next(`"state":"canceled".*"description":"One"`)
		p.call("task.cancel", `{"filter":{"pending":true,"agent":null}}`, `"error":"Refusal".*takes no null`)
		p.call("task.cancel", `{"ids":["a/b ?"]}`, `"selected"`)
		head := p.call("log.head", `{}`, `"seq":(\d+)`)
		p.call("follow", `{"after":1,"count":3}`, `"seq":2.*"seq":3.*18446744073709551617`)
		p.send("follow", `{"after":`+head+`,"count":1}`)
		f.do(engine.Append{Stream: "news", Type: "told"})
		p.next(`"type":"told"`)
		p.call("mission.open", `{"id":"m","target":"site","packet":{"goal":1}}`, `"state":"judging"`)
		p.call("mission.abort", `{"id":"m","reason":"no"}`, `"state":"failed"`)
		p.call("mission.list", `{"state":"failed"}`, `"id":"m"`)
		p.ends()
	},
	"nothing to talk to": func(f *fleet) {
		if f.server != nil {
			f.tokens["work"] = "wrong"
			f.start("work", "1", "1m").next(`"error":"Refusal","code":"missing_authenticated_authority"`)
			kill(f.server)
			f.start("work", "1", "1m").next(`"error":"Unreachable".*cannot be reached`)
			return
		}
		f.address = f.dir + "/missing"
		f.start("work", "1", "1m").next(`"error":"Refusal","code":"no_journal"`)
		for program, said := range map[string]string{"no-such-jctl": "cannot be started.*install", testdata(f.T, "old-jctl"): "too old", "true": "did not answer as"} {
			f.program = program
			f.start("work", "1", "1m").next(`"error":"SetupError".*` + said)
		}
	},
}
