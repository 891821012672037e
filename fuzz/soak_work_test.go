//go:build soak && linux

package fuzz

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// soakOperator gives seeded commands, each with a key of its own, and notes what it is told.
type soakOperator struct {
	applier
	name   string
	random *rand.Rand
	keys   int
	// created has the streams of the tasks and missions that it has made.
	created []string
}

func (s *soak) newOperator(name string, stream uint64) *soakOperator {
	return &soakOperator{applier: applier{soak: s, place: "apply-" + name}, name: name, random: rand.New(rand.NewPCG(*firstSeed, stream))}
}

func (o *soakOperator) nextKey() string {
	o.keys++
	return fmt.Sprint(o.name, "-", o.keys)
}

// refusals are the codes that a command may get because another process has overtaken it.
var refusals = []string{
	"illegal_transition", "not_found", "not_updatable", "not_retryable", "already_claimed", "invalid_parent", "dependency_cycle",
	"schedule_exists", "stale_store", "landing_in_progress", "last_iteration",
}

// accepted notes the answer to a command, and reports whether that was an acknowledgement.
func (s *soak) accepted(key string, what any, reply soakReply) bool {
	if s.ctx.Err() != nil {
		return false
	}
	if reply.Error != nil {
		if !slices.Contains(refusals, reply.Error.Code) {
			s.fail(fmt.Errorf("%v gives %+v", what, *reply.Error))
		}
		s.note("refused", key)
		return false
	}
	var ack struct {
		Seq          uint64
		Deduplicated bool
		Selected     *struct{ Count int }
		Receipt      *struct{ Mission, ID string }
	}
	s.decode(reply.text, &ack)
	switch {
	case ack.Receipt != nil:
		s.note("receipt", ack.Receipt.Mission, ack.Receipt.ID)
	case ack.Selected != nil && ack.Selected.Count == 0 && !ack.Deduplicated: // It has written nothing.
	default:
		s.note("ack", key, ack.Seq)
	}
	return true
}

// give sends a command to apply.
func (o *soakOperator) give(r request) bool {
	key := o.nextKey()
	r["key"] = key
	return o.accepted(key, r, o.send(r))
}

// run gives a command as a process of its own.
func (o *soakOperator) run(args ...string) bool {
	key := o.nextKey()
	return o.accepted(key, args, o.command("command-"+o.name, append([]string{"--key", key}, args...)...))
}

// steer gives some commands, and tells of each as it begins.
func (o *soakOperator) steer(count int, given chan<- struct{}) {
	for range count {
		given <- struct{}{}
		if len(o.created) == 0 || o.random.IntN(3) == 0 {
			o.create()
		} else {
			o.give(o.steeringRequest())
		}
	}
}

// recent picks one of the operator's latest tasks, which may well be open.
func (o *soakOperator) recent() string {
	return strings.TrimPrefix(pickOf(o.random, o.created[max(len(o.created)-4, 0):]...), "task/")
}

func (o *soakOperator) create() {
	random, id := o.random, o.nextKey()
	text := mark("text", "task/"+id)
	r := request{
		"action": "task.create", "id": id, "to": pickOf(random, "a", "b"), "description": text, "input": request{"text": text},
		"attempts": 2 + random.IntN(2), "backoff": "50ms", "priority": 1 + random.IntN(2),
		"metadata": request{"plan": pickOf(random, "plain", "slow", "slow", "stumble", "fail", "snooze", "spend", "ask", "await")},
	}
	if random.IntN(3) == 0 {
		r["concurrency_key"] = pickOf(random, "x", "y")
	}
	switch n := random.IntN(6); {
	case n == 0:
		r["not_before"] = "300ms"
	case n == 1 && len(o.created) > 0:
		r["needs"] = []string{o.recent()}
	case n == 2 && len(o.created) > 0:
		r["parent"] = o.recent()
	}
	if o.give(r) {
		o.created = append(o.created, "task/"+id)
		o.note("text", "task/"+id)
	}
}

func (o *soakOperator) steeringRequest() request {
	random := o.random
	id, other, agent := o.recent(), o.recent(), pickOf(random, "a", "b")
	return pickOf(random,
		request{"action": "task.update", "id": id, "to": agent},
		request{"action": "task.update", "id": id, "priority": 1, "not_before": "200ms"},
		request{"action": "task.update", "id": id, "add_needs": []string{other}},
		request{"action": "task.update", "id": id, "attempts": 5, "metadata": request{"team": agent}},
		request{"action": "task.message", "id": id, "text": "A word"},
		request{"action": "inbox.pause", "agent": agent},
		pickOf(random, request{"action": "inbox.pause", "all": true}, request{"action": "inbox.resume", "all": true}),
		request{"action": "inbox.resume", "agent": agent},
		request{"action": "inbox.limit", "agent": agent, "limit": random.IntN(4)},
		request{"action": "inbox.limit", "concurrency_key": "x", "limit": random.IntN(3)},
		request{"action": "schedule.create", "name": "tick", "cron": "@every 1s", "to": agent, "description": "A tick", "concurrency_key": "y"},
		pickOf(random, request{"action": "schedule.delete", "name": "tick"}, request{"action": "task.cancel", "ids": []string{id, other}}),
		request{"action": "task.move", "id": id, "state": "canceled"},
		request{"action": "task.retry", "id": strings.TrimPrefix(pickOf(random, o.created...), "task/")},
		request{"action": "task.retry_many", "filter": request{"parent": []string{id}}},
	)
}

// keep does a round's upkeep and moves its missions on, at the same time and mostly by processes of their own.
func (o *soakOperator) keep(round int) {
	janitor := o.newOperator(fmt.Sprint("j", round), uint64(round+4))
	var both sync.WaitGroup
	both.Go(func() { janitor.tidy(round) })
	defer both.Wait()
	if round%2 == 0 {
		id := o.nextKey()
		r := request{"action": "mission.open", "id": id, "target": "repo", "packet": mark("text", "mission/"+id), "attempts": 3, "on_gate_fail": "revise", "max_iterations": 3}
		if o.give(r) {
			o.note("text", "mission/"+id)
		}
	}
	o.stepMissions()
}

// tidy erases something whose creation is in the notes, and then prunes, takes a snapshot or verifies.
func (o *soakOperator) tidy(round int) {
	var streams []string
	for line := range strings.Lines(strings.Join(o.outputs("notes"), "")) {
		stream, isText := strings.CutPrefix(strings.TrimSpace(line), "text ")
		// A mission whose evidence is erased cannot land, so only those that have landed are erased.
		if words := strings.Fields(line); words[0] == "receipt" {
			streams = append(streams, "mission/"+words[1])
		} else if isText && strings.HasPrefix(stream, "task/") {
			streams = append(streams, stream)
		}
	}
	if len(streams) > 0 {
		stream := pickOf(o.random, streams[max(len(streams)-30, 0):]...)
		o.erase(stream, mark("text", stream))
	}
	switch round % 4 {
	case 0:
		o.must("snapshot", "create")
	case 1:
		o.run("task", "prune", "--older-than", "4s", "--drop", pickOf(o.random, "traces", "artifacts", "traces,artifacts"))
	case 2:
		o.must("verify")
	case 3:
		o.must("artifact", "collect")
	}
}

func (o *soakOperator) erase(stream, text string) {
	kind, id, _ := strings.Cut(stream, "/")
	if !o.run("erase", "--"+kind, id, "--reason", "Asked for") {
		o.fail(fmt.Errorf("the erasure of %s was refused", stream))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.erasing = append(o.erasing, text)
}

// checkErased looks for the text that this round has erased, before a later erasure can make up for this one.
func (s *soak) checkErased() {
	for _, text := range s.erasing {
		if strings.Contains(s.stored(text), text) {
			s.fail(fmt.Errorf("%s is still stored after its erasure was acknowledged", text))
		}
	}
	s.erasing = nil
}

// holdTask returns a task whose program runs until the round is over and has live output, and its runner's place.
func (s *soak) holdTask() (task, runner string) {
	s.check(os.WriteFile(filepath.Join(s.dir, "hold"), nil, 0o600))
	s.await("a task with live output", func() bool {
		if task == "" {
			task = s.keeper.nextKey()
			s.keeper.give(request{"action": "task.create", "id": task, "to": "a", "description": "Held", "priority": 0, "attempts": 3, "metadata": request{"plan": "hold"}})
		}
		var state struct {
			Terminal bool
			Work     struct{ Claim string }
		}
		s.decode(s.keeper.ask(request{"action": "task.state", "id": task}), &state)
		if state.Terminal { // A busy machine has let its first attempt lapse.
			task = ""
		}
		if state.Terminal || state.Work.Claim == "" {
			return false
		}
		_, spawn, _ := strings.Cut(s.outputs("notes")[0], "spawn "+state.Work.Claim)
		output := s.keeper.send(request{"action": "claim.trace", "id": state.Work.Claim})
		if !strings.Contains(output.text, "mark live") || spawn == "" {
			return false
		}
		runner = strings.Fields(spawn)[2]
		return true
	})
	return task, runner
}

// eraseLive erases a task whose live output has shown its mark.
func (s *soak) eraseLive(task string) {
	s.newOperator("e"+task, 0).erase("task/"+task, mark("live", task))
	s.note("live", task)
}

// unblock does what only a person can: it answers each question, and cancels each task that needs one that cannot complete.
func (o *soakOperator) unblock() {
	for _, t := range o.log.order {
		switch {
		case t.ended != 0:
		case t.state == "input-required":
			o.give(request{"action": "task.answer", "id": t.id, "text": "That one"})
		case slices.ContainsFunc(t.needs, func(id string) bool { return o.log.tasks[id].ended != 0 && o.log.tasks[id].state != "completed" }):
			o.give(request{"action": "task.move", "id": t.id, "state": "canceled"})
		}
	}
}

type listedMission struct {
	ID, State string
	Candidate struct{ Digest string }
}

// stepMissions gives each open mission the command that it waits for, unless that is a runner's.
func (o *soakOperator) stepMissions() {
	var open struct{ Missions []listedMission }
	o.decode(o.ask(request{"action": "mission.list", "open": true}), &open)
	for _, m := range open.Missions {
		agent := pickOf(o.random, "a", "b")
		switch m.State {
		case "judging":
			o.run("mission", "review", m.ID, "approve", "--dispatch", agent, "--actor", "judge")
		case "revising":
			o.give(request{"action": "mission.revise", "id": m.ID, "dispatch": agent})
		case "gate":
			o.run("mission", "gate", m.ID, pickOf(o.random, "pass", "pass", "review"), "--", pickOf(o.random, "true", "true", "false"))
		case "review":
			o.run("mission", "review", m.ID, "approve", "--candidate", m.Candidate.Digest, "--actor", "judge")
		case "merge-wait":
			o.land(m.ID)
		case "landing":
			o.give(request{"action": "mission.settle", "id": m.ID, "outcome": pickOf(o.random, "landed", "not-landed")})
		}
	}
}

func (o *soakOperator) land(id string) {
	reply := o.send(request{"action": "mission.preview", "id": id})
	if reply.Error != nil && reply.Error.Code == "stale_store" {
		o.give(request{"action": "mission.rebase", "id": id, "keep_candidate": o.random.IntN(3) > 0})
		return
	}
	key := o.nextKey()
	if reply.Error != nil {
		o.accepted(key, "the intent of "+id, reply)
		return
	}
	var intent struct{ Digest string }
	o.decode(reply.text, &intent)
	const merge = `echo "merge $0" >>"$SOAK_DIR/notes"; sleep 0.05; echo "$0"`
	reply = o.command("command-merge", "mission", "land", id, "--key", key, "--intent", intent.Digest, "--", "sh", "-c", merge, key)
	// The key is on the merge's beginning, which is stored even if a fault leaves the merge without an outcome.
	if reply.Error == nil && !strings.Contains(reply.text, `"receipt"`) || reply.Error != nil && reply.Error.Code == "landing_in_progress" {
		return
	}
	o.accepted(key, "the landing of "+id, reply)
}
