package web_test

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/server"
	"github.com/taskjournal/taskjournal/internal/app/token"
	"github.com/taskjournal/taskjournal/internal/testkit/pgtest"
	"github.com/taskjournal/taskjournal/projection"
)

// site is a served journal, and a local writer beside its server.
type site struct {
	dir, address   string
	writer, served *engine.Engine
	stop           func()
	tls            *tls.Config    // nil for none
	opts           engine.Options // of the server
}

func TestMain(m *testing.M) {
	defer pgtest.Finish()
	m.Run()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newSite(tb testing.TB) *site {
	tb.Helper()
	return newSiteAt(tb, tb.TempDir(), engine.Options{}, nil)
}

// newSiteAt makes and serves a journal with a given name. The server's engine takes no Clock from opts.
func newSiteAt(tb testing.TB, name string, opts engine.Options, tlsConfig *tls.Config) *site {
	tb.Helper()
	s := &site{dir: name, address: "127.0.0.1:0", tls: tlsConfig, opts: engine.Options{Backends: opts.Backends}}
	opts.Actor = "planner"
	var err error
	s.writer, err = engine.Create(tb.Context(), s.dir, opts)
	must(tb, err)
	tb.Cleanup(func() { _ = s.writer.Close() })
	s.served, err = engine.Open(tb.Context(), s.dir, s.opts)
	must(tb, err)
	tb.Cleanup(func() { _ = s.served.Close() })
	s.start(tb)
	tb.Cleanup(func() { s.stop() })
	return s
}

// start serves until stop, at the same address each time.
func (s *site) start(tb testing.TB) {
	tb.Helper()
	l, err := net.Listen("tcp", s.address)
	must(tb, err)
	s.address = l.Addr().String()
	ctx, cancel := context.WithCancel(context.WithoutCancel(tb.Context()))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.New(s.served, server.Options{Dir: s.dir, Engine: s.opts, TLS: s.tls}).Serve(ctx, l) // A failure shows in every request.
	}()
	s.stop = sync.OnceFunc(func() {
		cancel()
		<-done
	})
}

func (s *site) url() string {
	if s.tls != nil {
		return "https://" + s.address + "/"
	}
	return "http://" + s.address + "/"
}

func (s *site) token(tb testing.TB, roles ...string) (secret, id string) {
	tb.Helper()
	secret, made, err := s.tokens().Create(tb.Context(), token.Token{Actor: "auditor", Roles: roles})
	must(tb, err)
	return secret, made.ID
}

func (s *site) write(tb testing.TB, actor string, c engine.Command) engine.Reply {
	tb.Helper()
	reply, err := s.writer.Do(tb.Context(), engine.Request{Actor: actor, Command: c})
	must(tb, err)
	return reply
}

// begin has a runner claim and start a task, and returns the claim.
func (s *site) begin(tb testing.TB, runner, agent, task string) string {
	tb.Helper()
	claim := s.write(tb, runner, engine.ClaimTask{Agent: agent, Task: task}).Claim.ID
	s.write(tb, runner, engine.StartAttempt{Claim: claim, Process: projection.Process{Host: "build-host", PID: 4242}})
	return claim
}

// finish ends an attempt well, with an artifact and a trace.
func (s *site) finish(tb testing.TB, runner, claim, name, content, trace string) {
	tb.Helper()
	s.write(tb, runner, engine.SubmitArtifact{Claim: claim, Type: "report", Name: name, Text: &content})
	s.write(tb, runner, engine.FinishAttempt{Claim: claim, ExitStatus: new(0), Trace: []engine.TraceLine{{Stream: "stdout", Text: trace}}})
}

func (s *site) tokens() *token.Store { return token.Of(s.writer.Store()) }

// fail has a new task fail, with a reason and some output.
func (s *site) fail(tb testing.TB, c engine.CreateTask, reason, output string) string {
	tb.Helper()
	id := s.write(tb, "planner", c).Task.ID
	s.write(tb, "runner-1", engine.FinishAttempt{Claim: s.begin(tb, "runner-1", c.To, id), ExitStatus: new(1), Reason: reason, Trace: []engine.TraceLine{{Stream: "stdout", Text: output}}})
	return id
}

// ask has a new task ask a question.
func (s *site) ask(tb testing.TB, c engine.CreateTask, question string) {
	tb.Helper()
	id := s.write(tb, "planner", c).Task.ID
	s.write(tb, "runner-2", engine.AskInput{Claim: s.begin(tb, "runner-2", c.To, id), Text: question})
}

// submitForReview opens a mission, and takes it as far as the review of a patch.
func (s *site) submitForReview(tb testing.TB, id, patch string) {
	tb.Helper()
	task := s.write(tb, "planner", engine.OpenMission{ID: id, Target: "site", Packet: []byte(`"Resume an upload that was cut off"`), Dispatch: "coder"}).Mission.Dispatch.Task
	s.finish(tb, "runner-5", s.begin(tb, "runner-5", "coder", task), "change.patch", patch, "edited 1 file\n")
	s.write(tb, "gate", engine.GateMission{ID: id, Verdict: "review", Check: &engine.Check{Command: []string{"make", "check"}, ExitStatus: new(0)}})
}

// print stores all that a running attempt has printed so far, and returns it as lines.
func (s *site) print(tb testing.TB, claim, text string) (lines []engine.TraceLine) {
	tb.Helper()
	for line := range strings.Lines(text) {
		lines = append(lines, engine.TraceLine{Stream: "stdout", Text: line, Number: len(lines) + 1})
	}
	_, err := s.writer.WriteOutput(tb.Context(), engine.OutputWrite{Claim: claim, Lines: lines, Replace: true})
	must(tb, err)
	return lines
}

// read returns a task as the journal has it.
func (s *site) read(tb testing.TB, id string) engine.Task {
	tb.Helper()
	t, err := s.writer.Task(tb.Context(), engine.TaskQuery{ID: id})
	must(tb, err)
	return t
}

// proxy is a reverse proxy that serves a site under a prefix, and can misbehave.
type proxy struct {
	url string
	// While paused is locked, no request is answered, as by a server that has been stopped with a signal.
	paused sync.RWMutex
	// loseReply has the next command carried out, and its answer dropped.
	loseReply atomic.Bool
}

func newProxy(tb testing.TB, s *site) *proxy {
	tb.Helper()
	const prefix = "/fleet/journal"
	p := new(proxy)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.address})
	forward.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewServer(http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.paused.RLock()
		p.paused.RUnlock() //nolint:staticcheck // It only waits.
		if r.Method == http.MethodPost && p.loseReply.Swap(false) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		forward.ServeHTTP(w, r)
	})))
	tb.Cleanup(front.Close)
	p.url = front.URL + prefix + "/"
	return p
}
