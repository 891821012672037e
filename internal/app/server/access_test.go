package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/internal/app/server"
	"github.com/taskjournal/taskjournal/internal/app/token"
)

const (
	everyone = "none wrong " + anyRole
	anyRole  = "reader author runner reviewer service admin"
	readers  = "reader author reviewer service admin"
)

// routes has every route, a call of it that succeeds, and who may make that. The
// runner is the agent bot, and the task t and the claim CLAIM are its own.
var routes = []struct{ route, call, body, allowed string }{
	{"GET /healthz", "", "", everyone},
	{"GET /metrics", "", "", readers},
	{"GET /v1/openapi.json", "", "", anyRole},
	{"GET /v1/identity", "", "", anyRole},
	{"POST /v1/commands", "", `{"action":"task.create","to":"bot","description":"d"}`, "author service admin"},
	{"POST /v1/commands/each", "", `{"action":"task.create","to":"bot","description":"d"}`, "author service admin"},
	{"POST /v1/claims", "", `{"action":"inbox.claim","agent":"bot"}`, "runner admin"},
	{"POST /v1/artifacts", "?type=log&claim=CLAIM", "text", "runner admin"},
	{"POST /v1/artifacts", "?type=log&run=nightly", "text", "author service admin"},
	{"GET /v1/tasks", "", "", readers},
	{"GET /v1/tasks", "?agent=bot", "", readers},
	{"GET /v1/tasks", "?agent=bot&pending=true", "", anyRole},
	{"GET /v1/tasks", "?agent=bot&agent=bot&pending=true&state=working&state=created", "", anyRole},
	{"GET /v1/tasks", "?agent=bot&agent=other&pending=true", "", readers},
	{"GET /v1/tasks", "?agent=other&agent=bot&pending=true", "", readers},
	{"GET /v1/inbox", "?agent=bot&agent=other", "", readers},
	{"GET /v1/inbox", "?agent=other&agent=bot", "", readers},
	{"GET /v1/artifacts", "?task=t&type=page&type=log", "", anyRole},
	{"GET /v1/artifacts", "?task=t&task=m@1", "", readers},
	{"GET /v1/artifacts", "?task=m@1&task=t&run=CLAIM", "", readers},
	{"GET /v1/artifacts", "?run=CLAIM&run=THEIRS", "", readers},
	{"GET /v1/artifacts", "?type=page&type=log", "", readers},
	{"GET /v1/records", "?task=t&task=m@1", "", readers},
	{"GET /v1/timeline", "?task=t&task=m@1", "", readers},
	{"GET /v1/inbox/wait", "?agent=bot", "", anyRole},
	{"GET /v1/inbox/wait", "?agent=other&drain=true", "", readers},
	{"GET /v1/tasks/{id}", "t", "", anyRole},
	{"GET /v1/tasks/{id}", "m@1", "", readers},
	{"GET /v1/tasks/{id}/state", "t", "", anyRole},
	{"GET /v1/tasks/{id}/state", "m@1?wait=1s", "", readers},
	{"GET /v1/tasks/{id}/history", "t", "", anyRole},
	{"GET /v1/tasks/{id}/history", "m@1", "", readers},
	{"GET /v1/tasks/{id}/why", "t", "", anyRole},
	{"GET /v1/tasks/{id}/why", "t?at=2", "", readers},
	{"GET /v1/tasks/{id}/latest", "t", "", anyRole},
	{"GET /v1/tasks/{id}/latest", "m@1", "", readers},
	{"GET /v1/tasks/{id}/graph", "t", "", readers},
	{"GET /v1/consumers", "", "", readers},
	{"GET /v1/consumers/{name}", "c", "", readers},
	{"GET /v1/agents", "", "", readers},
	{"GET /v1/now", "", "", readers},
	{"GET /v1/activity", "?step=5m&steps=3", "", readers},
	{"GET /v1/schedules", "", "", readers},
	{"GET /v1/usage", "?by=day", "", readers},
	{"GET /v1/inbox", "?agent=bot", "", anyRole},
	{"GET /v1/inbox", "?agent=other", "", readers},
	{"GET /v1/inbox", "", "", readers},
	{"GET /v1/claims/{id}", "CLAIM", "", anyRole},
	{"GET /v1/claims/{id}", "THEIRS", "", readers},
	{"GET /v1/claims/{id}/trace", "CLAIM", "", anyRole},
	{"GET /v1/claims/{id}/trace", "THEIRS", "", readers},
	{"GET /v1/claims/{id}/output", "CLAIM", "", anyRole},
	{"GET /v1/claims/{id}/output", "THEIRS?wait=1s", "", readers},
	{"POST /v1/output", "", `{"claim":"CLAIM","replace":true,"lines":[{"number":1,"text":"x"}]}`, "runner admin"},
	{"POST /v1/output", "", `{"claim":"THEIRS","done":true}`, "admin"},
	{"GET /v1/artifacts", "?task=t", "", anyRole},
	{"GET /v1/artifacts", "?run=THEIRS", "", readers},
	{"GET /v1/artifacts", "", "", readers},
	{"GET /v1/blobs/{digest}", "DIGEST?run=CLAIM", "", anyRole},
	{"GET /v1/blobs/{digest}", "TRACE?run=CLAIM", "", readers},
	{"GET /v1/blobs/{digest}", "DIGEST", "", readers},
	{"GET /v1/traces/{digest}", "TRACE", "", readers},
	{"GET /v1/runs/{id}/handoff", "CLAIM", "", anyRole},
	{"GET /v1/missions", "", "", readers},
	{"GET /v1/missions/{id}", "m", "", readers},
	{"GET /v1/missions/{id}/intent", "m", "", readers},
	{"GET /v1/machines", "", "", anyRole},
	{"GET /v1/config", "", "", readers},
	{"GET /v1/status", "", "", readers},
	{"GET /v1/head", "", "", readers},
	{"GET /v1/log", "", "", readers},
	{"GET /v1/spans", "?stream=task/t", "", readers},
	{"GET /v1/events", "", "", readers},
	{"GET /v1/records", "?task=t", "", readers},
	{"GET /v1/timeline", "", "", readers},
	{"GET /v1/findings", "", "", readers},
	{"GET /v1/report", "", "", readers},
	{"GET /v1/verify", "", "", readers},
	{"GET /v1/replay", "", "", readers},
	{"GET /v1/snapshots", "", "", readers},
	{"POST /v1/snapshots", "", "", "admin"},
	{"POST /v1/blobs/collect", "", "", "admin"},
}

// furnish gives a journal one of everything, and returns what fills the table's blanks.
func (s *site) furnish() *strings.Replacer {
	bot := s.client(s.token("bot", engine.RoleRunner))
	do(s.T, s.local, engine.CreateTask{ID: "t", To: "bot", Description: "d"}, engine.OpenMission{ID: "m", Target: "docs", Packet: []byte(`"p"`), Dispatch: "other"})
	own, theirs := do(s.T, bot, engine.ClaimTask{Agent: "bot"}).Claim.ID, do(s.T, s.local, engine.ClaimTask{Agent: "other"}).Claim.ID
	receipt := do(s.T, bot, engine.SubmitArtifact{Claim: own, Type: "page", Text: new("<script>alert(1)</script>")}).Artifact
	trace := do(s.T, s.local, engine.FinishAttempt{Claim: theirs, ExitStatus: new(0), Trace: []engine.TraceLine{{Text: "done\n"}}}).Claim.Trace
	do(s.T, s.local, engine.GateMission{ID: "m", Verdict: "pass"}, engine.ResetConsumer{Name: "c", End: true})
	return strings.NewReplacer("CLAIM", own, "THEIRS", theirs, "DIGEST", receipt.Digest.String(), "TRACE", trace.Digest.String())
}

func fill(route, call string) string {
	id, query, _ := strings.Cut(call, "?")
	return strings.TrimSuffix(regexp.MustCompile(`{\w+}`).ReplaceAllLiteralString(route, id)+"?"+query, "?")
}

func TestEveryRouteAgainstNoTokenAWrongOneAndEachRole(t *testing.T) {
	s := start(t, server.Options{})
	blanks, tokens := s.furnish(), map[string]string{"none": "", "wrong": "tjt_" + strings.Repeat("0", 64)}
	for _, role := range engine.Roles() {
		tokens[role] = s.token("bot", role)
	}
	untested := s.document().routes()
	for _, r := range routes {
		untested = slices.DeleteFunc(untested, func(route string) bool { return route == r.route })
		for who, secret := range tokens {
			before, _ := s.local.Log().Head(t.Context())
			a, status, code := s.call(secret, blanks.Replace(fill(r.route, r.call)), blanks.Replace(r.body)), http.StatusOK, engine.Code("")
			if slices.Contains(strings.Fields(r.allowed), who) {
				before.Seq = 0
			} else if status, code = http.StatusForbidden, engine.WrongRole; who == "none" || who == "wrong" {
				status, code = http.StatusUnauthorized, engine.MissingAuthority
			} else if r.route == "POST /v1/commands/each" { // Each line has its own refusal.
				status = http.StatusOK
			}
			if after, _ := s.local.Log().Head(t.Context()); a.status != status || a.code != code || before.Seq != 0 && after != before {
				t.Errorf("%s %s as %s gives %d %.200s, want %d and no record", r.route, r.call, who, a.status, a.text, status)
			}
		}
	}
	if len(untested) > 0 {
		t.Errorf("the table lacks %q", untested)
	}
	s.want(s.call("", "GET /v1/nothing", ""), http.StatusUnauthorized, engine.MissingAuthority)
	s.want(s.call(s.admin, "DELETE /v1/tasks/t", ""), http.StatusNotFound, engine.NotFound)
}

// actionRoles says who may give each action, beside an admin, who may give them all. The requests
// name no task, so a runner is not listed for an action that it may give only for its own tasks.
// TestARunnerReachesOnlyItsOwnInboxAndClaims tries those.
var actionRoles = map[string]string{
	"task.create task.attach task.retry append":                 "author service",
	"task.update task.cancel task.retry_many":                   "author service",
	"inbox.pause inbox.resume inbox.limit":                      "author service",
	"schedule.create schedule.delete":                           "author service",
	"consumer.reset consumer.skip consumer.delete":              "author service",
	"consumer.advance":                                          "reader author reviewer service",
	"task.move task.message":                                    "author reviewer service",
	"task.answer":                                               "author reviewer service",
	"artifact.submit":                                           "author service",
	"inbox.expire":                                              "runner service",
	"inbox.claim inbox.start inbox.renew inbox.ask inbox.await": "runner",
	"inbox.release inbox.usage inbox.finish inbox.trace":        "runner",
	"mission.review":                                            "reviewer",
	"mission.revise":                                            "author",
	"mission.intent":                                            "reader author reviewer service",
	"mission.open mission.gate mission.land mission.merge mission.settle mission.rebase mission.archive mission.abort mission.bump": "service",
	"task.prune artifact.define machine.define config.set import.event erase":                                                       "",
}

func TestEveryActionAgainstEachRoleAloneAndInABatch(t *testing.T) {
	s := start(t, server.Options{})
	do(t, s.local, engine.CreateTask{To: "bot", Description: "d"})
	claim := do(t, s.client(s.token("bot", engine.RoleRunner)), engine.ClaimTask{Agent: "bot"}).Claim.ID
	tried := map[string]bool{}
	for _, role := range engine.Roles() {
		secret := s.token("bot", role)
		for names, roles := range actionRoles {
			for _, name := range strings.Fields(names) {
				tried[name] = true
				args := map[string]string{"inbox.claim": `,"agent":"bot"`, "inbox.expire": "", "artifact.submit": `,"run":"r"`}
				arg, special := args[name]
				if !special && strings.HasPrefix(name, "inbox.") {
					arg = `,"claim":"` + claim + `"`
				}
				request := fmt.Sprintf(`{"action":%q%s}`, name, arg)
				for _, body := range []string{request, `{"action":"batch","commands":[` + request + `]}`} {
					if a := s.call(secret, "POST /v1/commands", body); (a.code != engine.WrongRole) != (role == engine.RoleAdmin || slices.Contains(strings.Fields(roles), role)) {
						t.Errorf("%s as %s gives %s", body, role, a.text)
					}
				}
			}
		}
		for _, body := range []string{`{"action":"landed"}`, `{"action":"append","stream":"task/t","type":"task.moved"}`} {
			s.want(s.call(secret, "POST /v1/commands", body), http.StatusConflict, engine.DirectMutation)
		}
	}
	for _, a := range engine.Actions() {
		if !tried[a.Name] {
			t.Errorf("actionRoles lacks %s; add it with the roles that may give it", a.Name)
		}
	}
}

func TestARunnerReachesOnlyItsOwnInboxAndClaims(t *testing.T) {
	s := start(t, server.Options{})
	do(t, s.local, engine.CreateTask{ID: "t", To: "bot", Description: "d"}, engine.CreateTask{ID: "u", To: "other", Description: "d"})
	secret, _, err := token.Of(s.local.Store()).Create(t.Context(), token.Token{Actor: "host-1", Agent: "bot", Roles: []string{engine.RoleRunner}})
	must(t, err)
	host, twin := s.client(secret), s.client(s.token("bot", engine.RoleRunner, engine.RoleReader))
	claim := do(t, host, engine.ClaimTask{Agent: "bot"}).Claim.ID
	for _, c := range []engine.Command{
		engine.ClaimTask{Agent: "other"}, engine.AddMessage{ID: "u", Text: "x"}, engine.MoveTask{ID: "t", State: "canceled"},
		engine.StartAttempt{Claim: claim}, engine.RenewClaim{Claim: claim}, engine.ReleaseClaim{Claim: claim}, engine.AskInput{Claim: claim, Text: "x"},
		engine.FinishAttempt{Claim: claim, ExitStatus: new(0)}, engine.AttachTrace{Claim: claim, Trace: []engine.TraceLine{{Text: "x"}}},
		engine.SubmitArtifact{Claim: claim, Type: "x", Text: new("x")}, engine.SubmitArtifact{Run: claim, Type: "x", From: strings.NewReader("x")},
		engine.Batch{Commands: []engine.Command{engine.AddMessage{ID: "t", Text: "x"}, engine.RenewClaim{Claim: claim}}},
	} {
		if _, err := twin.Do(t.Context(), engine.Request{Command: c}); !errors.Is(err, engine.WrongRole) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
	other := s.client(s.token("bot", engine.RoleRunner))
	if _, err := api.Trace.Ask(t.Context(), other, api.Named{ID: claim}); err != nil {
		t.Errorf("a later attempt on another host cannot read this one: %v", err)
	}
	do(t, host, engine.AddMessage{ID: "t", Text: "x"}, engine.FinishAttempt{Claim: claim, ExitStatus: new(0)})
	var story []string
	must(t, audit.Timeline(t.Context(), twin, audit.Query{Subject: engine.Subject{Task: "t"}}, func(e audit.Entry) error {
		story = append(story, fmt.Sprint(e.Actor, " ", e.Attribution, " ", e.Token == host.Identity().Token))
		return nil
	}))
	if got := strings.Join(slices.Compact(story), ", "); got != "local self-declared false, host-1 authenticated true" {
		t.Errorf("got %s", got)
	}
}

func TestARunnersOtherRolesDoNotWidenItsOwn(t *testing.T) {
	s := start(t, server.Options{})
	secret, _, err := token.Of(s.local.Store()).Create(t.Context(), token.Token{Actor: "host-1", Agent: "bot", Roles: []string{"runner", "reviewer", "author"}})
	must(t, err)
	host := s.client(secret)
	machine, err := engine.ParseMachine([]byte(`{"name":"m","initial":["a"],"terminal":["b"],"edges":[{"from":"a","to":"b","role":"runner"}]}`))
	must(t, err)
	do(t, s.local, machine, engine.CreateTask{ID: "u", To: "other", Description: "d", Machine: "m"}, engine.OpenMission{ID: "m", Target: "docs", Packet: []byte(`"p"`), Dispatch: "bot"})
	claim := do(t, host, engine.ClaimTask{Agent: "bot"}).Claim.ID
	do(t, host, engine.FinishAttempt{Claim: claim, ExitStatus: new(0), Trace: []engine.TraceLine{{Text: "x"}}})
	candidate := do(t, s.local, engine.GateMission{ID: "m", Verdict: "review"}).Mission.Candidate.Digest
	for want, c := range map[engine.Code]engine.Command{engine.WrongRole: engine.MoveTask{ID: "u", State: "b"}, engine.SelfReview: engine.ReviewMission{ID: "m", Verdict: "approve", Candidate: candidate}} {
		if _, err := host.Do(t.Context(), engine.Request{Command: c}); !errors.Is(err, want) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestRevokingTakesEffectAtOnceEvenOnWhatWaits(t *testing.T) {
	s := start(t, server.Options{})
	secret := s.token("bot", engine.RoleRunner, engine.RoleReader)
	events := s.open(secret, "GET /v1/events?from=2", nil)
	defer events.Body.Close()
	claimed, c := make(chan error), s.client(secret)
	go func() {
		_, err := c.AwaitClaim(t.Context(), engine.Request{Command: engine.ClaimTask{Agent: "bot"}}, false)
		claimed <- err
	}()
	s.awaitWaiting("2")
	_, err := token.Of(s.local.Store()).Revoke(t.Context(), c.Identity().Token)
	must(t, err)
	s.want(s.call(secret, "GET /v1/identity", ""), http.StatusUnauthorized, engine.MissingAuthority)
	do(t, s.local, engine.CreateTask{ID: "t", To: "bot", Description: "for trusted eyes"})
	if err := <-claimed; !errors.Is(err, engine.MissingAuthority) || do(t, s.local, engine.ClaimTask{Agent: "bot"}).Claim.Attempt != 1 {
		t.Errorf("the long poll gives %v", err)
	}
	if text, _ := io.ReadAll(events.Body); strings.Contains(string(text), "eyes") || !strings.Contains(string(text), "has been revoked") {
		t.Errorf("the stream gives %s", text)
	}
}
