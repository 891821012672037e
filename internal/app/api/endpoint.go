package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
)

// Limits that a client must know.
const (
	MaxWait      = 5 * time.Minute // of a long poll
	MaxEachLines = 2048            // of one body of Each
)

// Durations of a long poll.
const (
	// DefaultWait is for a route that always waits, when the request does not say how long.
	DefaultWait = engine.Duration(30 * time.Second)
	// PollWait is what a client asks for in each request of a longer wait.
	PollWait = engine.Duration(30 * time.Second)
)

// CheckWait refuses a wait that is over MaxWait.
func CheckWait(wait engine.Duration) error {
	if time.Duration(wait) > MaxWait {
		return engine.Errorf(engine.InvalidArgument, "wait is over the limit of %v; ask again when it has run out", MaxWait)
	}
	return nil
}

// PreviousHeader gives, for a page of the log, the hash of the record before it.
const PreviousHeader = "Taskjournal-Previous"

// DamagedHeader is on every answer of a server that has only the first part of a damaged journal. It
// has the last seq of that part.
const DamagedHeader = "Taskjournal-Sound-Through"

// Media types.
const (
	JSON   = "application/json"
	Lines  = "application/x-ndjson"
	Bytes  = "application/octet-stream"
	Stream = "text/event-stream"
	Text   = "text/plain"
)

// Access says who may call an endpoint. Its text is shown in the OpenAPI document.
type Access string

// The kinds of access.
const (
	Public Access = "no token"
	Anyone Access = "any token"
	// ByAction leaves the decision to the engine, which knows the roles of each action.
	ByAction Access = "the action's roles"
	Readers  Access = "reader, author, reviewer, service"
	// Scoped admits the Readers, and also a runner that asks about its own inbox or claims.
	Scoped Access = "those, and a runner for its own"
	// Holder admits the runner who has made the claim that the request names. The handler checks that.
	Holder Access = "the claim's runner"
	Admins Access = "admin"
)

// Route is the part of an endpoint that does not depend on its types.
type Route struct {
	// Name is the operationId in OpenAPI, and the action that apply takes for the route. It never changes.
	Name    string
	Method  string // default: GET
	Path    string
	Access  Access
	Summary string
	// Past is set if the route takes the parameter at, for the whole journal as it was then.
	Past bool
	// Quick is set if an answer about the present never takes a scan of the log or of all
	// tasks. A client then gives up on a server that does not answer in time.
	Quick bool
	// Takes and Gives are the media types of the request's body and of the answer. Gives is JSON by default.
	Takes, Gives string

	// ParamsType and ResultType are the endpoint's Q and R, which declare fills in.
	ParamsType, ResultType reflect.Type
}

// Endpoint is a row of the table. Its parameters are the fields of the struct Q, and its result is R.
type Endpoint[Q, R any] struct {
	Route

	// scope names each inbox, task or attempt that a request is about, all of which must be a
	// runner's own. A Scoped route needs it.
	scope func(Q) []engine.Scope
	// answer computes the result. A row with neither answer nor stream has a handler in the server.
	answer func(*engine.Engine, context.Context, Q) (R, error)
	// stream is what a server calls in the place of answer, for a result that may be too large to
	// hold. It must write the JSON of an R, and while it writes it may read only the log and the blobs.
	stream func(context.Context, View, Q) (JSONWriter, error)
	// wait says how long a request asks to wait. Unless that is zero, the request is a long
	// poll, and await computes its result.
	wait  func(Q) engine.Duration
	await func(*engine.Engine, context.Context, Q) (R, error)
	// inJSON is how apply answers a route that has a handler in the server.
	inJSON func(context.Context, Journal, invocation[Q]) (any, error)
}

// View is the journal as a request sees it.
type View struct {
	// Engine is at the point that the request asked for. It may be closed while the answer is written.
	*engine.Engine
	Present *engine.Engine
}

// Row is an [Endpoint] of any types.
type Row interface {
	Describe() Route
	// IsQuery reports whether the row says how it is answered, and so needs no handler in the server.
	IsQuery() bool
	// InApply reports whether apply takes the route's name as an action.
	InApply() bool
	// Bind parses a request's parameters.
	Bind(rawQuery string, pathValue func(name string) string) (Call, error)
}

// Call is a parsed request to an endpoint.
type Call struct {
	Params any // the endpoint's Q
	At     engine.Point
	// Scopes is what the request is about. If it names nothing, it has the zero scope, which is no runner's.
	Scopes []engine.Scope
	// Wait is not zero for a long poll, whose Answer blocks until there is a result or ctx ends.
	Wait engine.Duration
	// Answer returns a JSONWriter, or a pointer to the endpoint's R. It is only for a query.
	Answer func(context.Context, View) (any, error)

	// ask is Answer for apply, whose journal may be a server's, and for any row that is InApply.
	ask func(ctx context.Context, j Journal, body jsontext.Value) (any, error)
}

var table []Row

// Rows lists every endpoint.
func Rows() []Row { return slices.Clone(table) }

// declare fills in a row's defaults, and adds it to the table.
func declare[Q, R any](e Endpoint[Q, R]) Endpoint[Q, R] {
	if (e.Access == Scoped) != (e.scope != nil) || (e.wait != nil) != (e.await != nil) {
		panic("api: " + e.Path + " must have scope exactly if it is Scoped, and wait exactly if it has await")
	}
	e.Method, e.Gives = cmp.Or(e.Method, http.MethodGet), cmp.Or(e.Gives, JSON)
	e.ParamsType, e.ResultType = reflect.TypeFor[Q](), reflect.TypeFor[R]()
	table = append(table, e)
	return e
}

// Describe implements Row.
func (e Endpoint[Q, R]) Describe() Route { return e.Route }

// IsQuery implements Row.
func (e Endpoint[Q, R]) IsQuery() bool { return e.answer != nil || e.stream != nil || e.await != nil }

// InApply implements Row.
func (e Endpoint[Q, R]) InApply() bool { return e.IsQuery() || e.inJSON != nil }

// Bind implements Row.
func (e Endpoint[Q, R]) Bind(rawQuery string, pathValue func(name string) string) (Call, error) {
	q, at, err := e.parse(rawQuery, pathValue)
	if err != nil {
		return Call{}, err
	}
	call := Call{Params: q, At: at}
	if e.scope != nil {
		call.Scopes = e.scope(q)
	}
	if len(call.Scopes) == 0 {
		call.Scopes = []engine.Scope{{}}
	}
	answer := e.answer
	if e.waits(q) && at.IsZero() { // The past never changes, so there is nothing to wait for in it.
		call.Wait, answer = e.wait(q), e.await
	}
	call.Answer = func(ctx context.Context, v View) (any, error) {
		if e.stream != nil && call.Wait == 0 {
			return e.stream(ctx, v, q)
		}
		result, err := answer(v.Engine, ctx, q)
		return &result, err
	}
	call.ask = func(ctx context.Context, j Journal, body jsontext.Value) (any, error) {
		if e.inJSON != nil {
			return e.inJSON(ctx, j, invocation[Q]{q, body, e.Route, e.URL(q, at)})
		}
		if server, ok := j.(Remote); ok {
			text, err := fetch(ctx, server, e.Route, e.URL(q, cmp.Or(at, server.Point())))
			return jsontext.Value(text), err
		}
		return call.askEngine(ctx, j)
	}
	return call, nil
}

func (e Endpoint[Q, R]) waits(q Q) bool { return e.wait != nil && e.wait(q) != 0 }

// Ask answers a query from a local engine or from a server. If q asks to wait, Ask
// returns when there is a result or ctx ends, however many long polls that takes.
func (e Endpoint[Q, R]) Ask(ctx context.Context, j Journal, q Q) (result R, err error) {
	switch j := j.(type) {
	case *engine.Engine:
		return e.askEngine(ctx, j, q)
	case Remote:
		for {
			result, err = e.AskOnce(ctx, j, q)
			if !e.waits(q) || !errors.Is(err, engine.Timeout) || ctx.Err() != nil {
				return result, err
			}
		}
	}
	return result, fmt.Errorf("a %T is neither an engine nor a client", j)
}

func (e Endpoint[Q, R]) askEngine(ctx context.Context, local *engine.Engine, q Q) (result R, err error) {
	switch {
	case e.waits(q):
		return e.await(local, ctx, q)
	case e.answer != nil:
		return e.answer(local, ctx, q)
	case e.stream == nil:
		return result, fmt.Errorf("only a server answers %s %s", e.Method, e.Path)
	}
	// The row can only write its result, so that is read back.
	writer, err := e.stream(ctx, View{local, local}, q)
	if err != nil {
		return result, err
	}
	var text bytes.Buffer
	if err := writer.WriteJSON(&text); err != nil {
		return result, err
	}
	err = json.Unmarshal(text.Bytes(), &result)
	return result, err
}

// AskOnce makes one request to a server, or one long poll.
func (e Endpoint[Q, R]) AskOnce(ctx context.Context, server Remote, q Q) (result R, err error) {
	err = server.Fetch(ctx, e.Route, e.URL(q, server.Point()), func(body io.Reader) error {
		result = *new(R) // An earlier try may have filled part of it.
		return json.UnmarshalRead(body, &result)
	})
	return result, err
}
