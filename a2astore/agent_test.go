package a2astore_test

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/eventqueue"
	"github.com/a2aproject/a2a-go/v2/a2asrv/workqueue"

	"github.com/taskjournal/taskjournal/a2astore"
)

// poet is an agent that does what a message's text says. To "write" it emits one
// event for each value on steps, so that a test sets the pace.
type poet struct {
	a2asrv.AgentExecutorFunc
	steps chan struct{}
	ended chan struct{} // gets a value when an execution is over
}

func newPoet() *poet { return &poet{steps: make(chan struct{}, 16), ended: make(chan struct{}, 16)} }

func (p *poet) step() { p.steps <- struct{}{} }

func (p *poet) Cleanup(_ context.Context, call *a2asrv.ExecutorContext, _ a2a.SendMessageResult, _ error) {
	if call.Message != nil {
		p.ended <- struct{}{}
	}
}

func (p *poet) Execute(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		order := texts(call.Message.Parts)
		if order == "hello" {
			yield(said(a2a.MessageRoleAgent, "hi"), nil)
			return
		}
		if call.StoredTask == nil && !yield(a2a.NewSubmittedTask(call, call.Message), nil) {
			return
		}
		switch order {
		case "write":
			p.write(ctx, call, yield)
		case "ask":
			yield(status(call, a2a.TaskStateInputRequired, "which?"), nil)
		case "break":
			<-p.steps
			yield(nil, errors.New("out of ink"))
		case "go on":
			_ = yield(chunk(call, "z", true), nil) && yield(status(call, a2a.TaskStateCompleted, ""), nil)
		default:
			yield(status(call, a2a.TaskStateCompleted, ""), nil)
		}
	}
}

func (p *poet) write(ctx context.Context, call *a2asrv.ExecutorContext, yield func(a2a.Event, error) bool) {
	for _, event := range []a2a.Event{
		status(call, a2a.TaskStateWorking, ""), chunk(call, "a", false), chunk(call, "b", true), status(call, a2a.TaskStateCompleted, "done"),
	} {
		select {
		case <-p.steps:
		case <-ctx.Done():
			return
		}
		if !yield(event, nil) {
			return
		}
	}
}

// userFromPath takes the URL's path for the user's name.
func userFromPath(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("User", r.URL.Path[1:])
		next.ServeHTTP(w, r)
	})
}

type login struct {
	a2asrv.PassthroughCallInterceptor
}

func (login) Before(ctx context.Context, call *a2asrv.CallContext, _ *a2asrv.Request) (context.Context, any, error) {
	names, _ := call.ServiceParams().Get("User")
	call.User = a2asrv.NewAuthenticatedUser(names[0], nil)
	return ctx, nil, nil
}

func newServer(agent *poet, opts ...a2asrv.RequestHandlerOption) *httptest.Server {
	opts = append(opts, a2asrv.WithCallInterceptors(login{}))
	return httptest.NewServer(userFromPath(a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(agent, opts...))))
}

func serve(t *testing.T, agent *poet, opts ...a2asrv.RequestHandlerOption) string {
	t.Helper()
	server := newServer(agent, opts...)
	t.Cleanup(server.Close)
	return server.URL
}

func cluster(store *a2astore.Store, queues eventqueue.Manager) a2asrv.RequestHandlerOption {
	return a2asrv.WithClusterMode(a2asrv.ClusterConfig{TaskStore: store, QueueManager: queues, WorkQueue: workqueue.NewInMemory(nil)})
}

// client is a2a-go's, for one user.
type client struct {
	*a2aclient.Client
	t *testing.T
}

func connect(t *testing.T, url, user string) client {
	t.Helper()
	c, err := a2aclient.NewFromEndpoints(t.Context(), []*a2a.AgentInterface{a2a.NewAgentInterface(url+"/"+user, a2a.TransportProtocolJSONRPC)})
	check(t, err)
	return client{c, t}
}

func request(id a2a.TaskID, text string) *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: a2a.NewMessageForTask(a2a.MessageRoleUser, a2a.TaskInfo{TaskID: id}, a2a.NewTextPart(text))}
}

func (c client) send(id a2a.TaskID, text string) a2a.Event {
	c.t.Helper()
	result, err := c.SendMessage(as(c.t, ""), request(id, text))
	check(c.t, err)
	return result
}

func (c client) get(id a2a.TaskID) string {
	c.t.Helper()
	task, err := c.GetTask(as(c.t, ""), &a2a.GetTaskRequest{ID: id})
	check(c.t, err)
	return brief(task)
}

// begin starts a task, and returns its stream after the first event.
func (c client) begin(text string) (stream, a2a.TaskID) {
	c.t.Helper()
	s := c.follow(c.SendStreamingMessage(as(c.t, ""), request("", text)))
	return s, s.expect("submitted [" + text + "] []").TaskInfo().TaskID
}

func (c client) subscribe(id a2a.TaskID) stream {
	return c.follow(c.SubscribeToTask(as(c.t, ""), &a2a.SubscribeToTaskRequest{ID: id}))
}

func (c client) follow(events iter.Seq2[a2a.Event, error]) stream {
	next, stop := iter.Pull2(events)
	c.t.Cleanup(stop)
	return stream{c.t, next}
}

type stream struct {
	t    *testing.T
	next func() (a2a.Event, error, bool)
}

func (s stream) expect(want string) a2a.Event {
	s.t.Helper()
	event, err, _ := s.next()
	check(s.t, err)
	equal(s.t, brief(event), want)
	return event
}

// pace has an agent take steps, and expects an event from each.
func (s stream) pace(agent *poet, events ...string) {
	s.t.Helper()
	for _, want := range events {
		agent.step()
		s.expect(want)
	}
}

func (s stream) expectEnd() {
	s.t.Helper()
	if event, err, more := s.next(); more {
		s.t.Fatalf("the stream goes on with %s, %v", brief(event), err)
	}
}
