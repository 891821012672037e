package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
)

const (
	// maxAnswerBytes bounds an answer of apply, which is held whole so that a failure cannot leave half a line.
	maxAnswerBytes = 256 << 20
	// maxValues bounds the values of a line's parameters, as net/url does those of a query.
	maxValues = 10_000
)

// LineCall is a line of apply that is not a plain command: it names a route, or it is a claim that waits.
type LineCall struct {
	RequestID string
	// Wait is how long it may wait, or 0.
	Wait engine.Duration

	call Call
	body jsontext.Value

	claim *engine.Request
	drain bool
}

// ParseLine parses a line of apply. The result has a Request, a Call or an Err.
func ParseLine(number int, text []byte) RequestLine {
	line := RequestLine{Number: number}
	// Commands are tried first, so that they pay nothing for the rest.
	line.Request, line.Err = engine.ParseRequest(text)
	if line.Err == nil {
		return line
	}
	var head struct {
		Action string         `json:"action"`
		ID     string         `json:"request_id"`
		Wait   jsontext.Value `json:"wait"`
	}
	if json.Unmarshal(text, &head) != nil || head.ID != "" && !engine.IsName(head.ID) {
		return line
	}
	var err error
	switch i := slices.IndexFunc(table, func(r Row) bool { return r.InApply() && r.Describe().Name == head.Action }); {
	case i >= 0:
		line.Call, err = parseRouteCall(table[i], text)
	case head.Action == "inbox.claim" && head.Wait != nil:
		line.Call, err = parseWaitingClaim(text)
	case errors.Is(line.Err, engine.InvalidRequest) && !isCommand(head.Action):
		err = fmt.Errorf("%w. apply also takes %s", line.Err, strings.Join(RouteActions(), ", "))
	default:
		return line
	}
	if err == nil {
		err = CheckWait(line.Call.Wait)
	}
	if err != nil {
		return RequestLine{Number: number, Err: withRequestID(err, head.ID)}
	}
	line.Call.RequestID, line.Err = head.ID, nil
	return line
}

func isCommand(action string) bool {
	return action == "batch" || slices.ContainsFunc(engine.Actions(), func(a engine.Action) bool { return a.Name == action })
}

// RouteActions lists the names of the routes that apply takes as actions.
func RouteActions() (names []string) {
	for _, row := range table {
		if row.InApply() {
			names = append(names, row.Describe().Name)
		}
	}
	slices.Sort(names)
	return names
}

func withRequestID(err error, id string) error {
	failure := engine.AsError(err)
	failure.RequestID = id
	return failure
}

func parseWaitingClaim(text []byte) (*LineCall, error) {
	var line struct {
		Wait  engine.Duration `json:"wait"`
		Drain bool            `json:"drain"`
		Rest  jsontext.Value  `json:",embed"`
	}
	if json.Unmarshal(text, &line) != nil {
		return nil, engine.Errorf(engine.InvalidRequest, `wait or drain is not valid; give a duration such as "30s", and true or false`)
	}
	req, err := engine.ParseRequest(line.Rest)
	return &LineCall{Wait: line.Wait, claim: &req, drain: line.Drain}, err
}

// parseRouteCall spells a line's fields as the parameters of a URL, so that the route's own parser reads them.
func parseRouteCall(row Row, text []byte) (*LineCall, error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, engine.Errorf(engine.InvalidRequest, "the request is not valid: %v", err)
	}
	route, c := row.Describe(), &LineCall{}
	if route.Takes != "" {
		c.body = fields["body"]
		delete(fields, "body")
	}
	delete(fields, "action")
	delete(fields, "request_id")
	query := url.Values{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		values, err := parameterValues(fields[name], 0)
		if err != nil {
			return nil, engine.Errorf(engine.InvalidRequest, "the parameter %.40q is not valid: %v", name, err)
		}
		query[name] = values
	}
	for _, p := range route.Params() {
		if p.InPath && len(query[p.Name]) == 0 {
			return nil, engine.Errorf(engine.InvalidRequest, "%s needs the field %s", route.Name, p.Name)
		}
	}
	var err error
	c.call, err = row.Bind(query.Encode(), func(string) string { return placeholder })
	c.Wait = c.call.Wait
	return c, err
}

// parameterValues gives no value for null, several for an array, and KEY=VALUE for each member of an object.
func parameterValues(v jsontext.Value, depth int) (values []string, err error) {
	switch kind := v.Kind(); {
	case kind == 'n':
		return nil, nil
	case kind == '"':
		var text string
		err = json.Unmarshal(v, &text)
		return []string{text}, err
	case kind != '[' && kind != '{':
		text := string(v)
		if whole, fraction, _ := strings.Cut(text, "."); strings.Trim(fraction, "0") == "" { // Some languages write 2 as 2.0.
			text = whole
		}
		return []string{text}, nil
	case depth > 1 || depth == 1 && kind == '{':
		return nil, errors.New("give a value, an array of values, or an object of those")
	}
	members := jsontext.NewDecoder(bytes.NewReader(v))
	_, err = members.ReadToken()
	for err == nil && members.PeekKind() != ']' && members.PeekKind() != '}' {
		var more []string
		more, err = memberValues(members, v.Kind() == '{', depth+1)
		values = append(values, more...)
		if len(values) > maxValues {
			return nil, fmt.Errorf("it has over %d values; give fewer", maxValues)
		}
	}
	if err == nil && v.Kind() == '[' && len(values) == 0 { // To drop the filter would list everything.
		err = errors.New("it is empty; give a value, or leave it out")
	}
	return values, err
}

// memberValues reads the next member of an object or an array.
func memberValues(members *jsontext.Decoder, named bool, depth int) ([]string, error) {
	var key string
	if named {
		if err := json.UnmarshalDecode(members, &key); err != nil {
			return nil, err
		}
	}
	member, err := members.ReadValue()
	if err != nil {
		return nil, err
	}
	values, err := parameterValues(member, depth)
	for i := 0; named && i < len(values); i++ {
		values[i] = formatPair(key, values[i])
	}
	return values, err
}

// AnswerCall carries out a line that has a Call. It returns what to print, which is a *Refusal if the result has an error.
func (l RequestLine) AnswerCall(ctx context.Context, j Journal, warn func(error)) (answer any, result *engine.Result) {
	c, limited := l.Call, ctx
	if c.Wait != 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, time.Duration(c.Wait))
		defer cancel()
	}
	result = &engine.Result{}
	switch {
	case c.claim == nil:
		answer, result.Err = c.answerRoute(limited, j)
	case c.Wait == 0:
		result.Reply, result.Err = j.Do(ctx, *c.claim)
	default:
		result.Reply, result.Err = j.AwaitClaim(limited, *c.claim, c.drain)
	}
	if result.Err != nil {
		return l.refusal(withRequestID(result.Err, c.RequestID)), result
	}
	if c.claim != nil {
		answer = Answer(context.WithoutCancel(ctx), j, result.Reply, warn)
	}
	return answer, result
}

// answerRoute returns the route's own answer, with the request's id put first.
func (c *LineCall) answerRoute(ctx context.Context, j Journal) (any, error) {
	result, err := c.call.ask(ctx, j, c.body)
	if err != nil {
		return nil, err
	}
	text, err := encodeAnswer(result)
	return &struct {
		RequestID string         `json:"request_id,omitzero"`
		Result    jsontext.Value `json:",embed"`
	}{c.RequestID, text}, err
}

// askEngine answers a query from the present or the past of a local journal.
func (c Call) askEngine(ctx context.Context, j Journal) (any, error) {
	present, ok := j.(*engine.Engine)
	if !ok {
		return nil, fmt.Errorf("a %T is neither an engine nor a client", j)
	}
	view := View{present, present}
	if !c.At.IsZero() {
		past, err := present.At(ctx, c.At)
		if err != nil {
			return nil, err
		}
		defer past.Close()
		view.Engine = past
	}
	return c.Answer(ctx, view)
}

func encodeAnswer(result any) (jsontext.Value, error) {
	var all answerBuffer
	var err error
	if large, ok := result.(JSONWriter); ok {
		err = large.WriteJSON(&all)
	} else {
		err = json.MarshalWrite(&all, result, JSONOptions)
	}
	if refusal, ok := errors.AsType[*engine.Error](err); ok {
		return nil, refusal
	}
	return all.text, err
}

// fetch returns the whole body of a server's answer.
func fetch(ctx context.Context, server Remote, route Route, url string) ([]byte, error) {
	var all answerBuffer
	err := server.Fetch(ctx, route, url, func(body io.Reader) error {
		all.text = nil // An earlier try may have filled part of it.
		_, err := io.Copy(&all, body)
		return err
	})
	return all.text, err
}

// answerBuffer collects an answer of up to maxAnswerBytes.
type answerBuffer struct{ text []byte }

func (b *answerBuffer) Write(p []byte) (int, error) {
	if len(b.text)+len(p) > maxAnswerBytes {
		return 0, engine.Errorf(engine.TooLarge, "the answer is over apply's limit of %d MiB; ask for less, or use a command such as artifact get", maxAnswerBytes>>20)
	}
	b.text = append(b.text, p...)
	return len(p), nil
}
