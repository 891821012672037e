package engine

import (
	"bytes"
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/internal/base/jsonscan"
	"github.com/taskjournal/taskjournal/internal/base/timetext"
)

// RequestSchema is the value that a JSON request's schema field may have.
const RequestSchema = "taskjournal.request.v1"

const batchAction = "batch"

// directActions are other systems' ways to write a result without its checks.
var directActions = []string{"landed", "receipt_import", "mission_post"}

// ParseRequest decodes a request from one JSON object: action, the command's
// fields, and optionally key, request_id and schema.
//
//	{"action":"task.move","id":"t1","state":"working","key":"k1"}
//	{"action":"batch","commands":[{"action":"task.create",…},…]}
//
// An unknown or repeated field is refused. So is an actor, since authority
// never comes from the request. A refusal has the request's id if it can be read.
func ParseRequest(text []byte) (Request, error) { return ParseRequestFor(text, nil) }

// ParseRequestFor is [ParseRequest] for the holder of a Grant, which becomes the request's.
// An action that none of its roles may give is refused before its arguments are decoded.
func ParseRequestFor(text []byte, g *Grant) (Request, error) {
	if len(text) > MaxRequestBytes {
		return Request{}, Errorf(TooLarge, "the request is over the limit of %d MiB; split it", MaxRequestBytes>>20)
	}
	if trimmed := bytes.TrimSpace(text); !bytes.HasPrefix(trimmed, []byte("{")) {
		return Request{}, Errorf(InvalidRequest, "a request is one JSON object, and this does not start with a brace; jq -c '.[]' turns an array into one object a line")
	}
	req, err := parseRequest(text, g)
	if err == nil {
		req.Grant = g
		return req, nil
	}
	var loose struct {
		ID string `json:"request_id"`
	}
	_ = json.Unmarshal(text, &loose, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	failure := AsError(err)
	if checkName("", loose.ID) == nil {
		failure.RequestID = loose.ID
	}
	return Request{}, failure
}

// parseRequest returns the request's id with an error too, if it has got that far.
func parseRequest(text []byte, g *Grant) (req Request, err error) {
	var envelope struct {
		Action string         `json:"action"`
		Schema *string        `json:"schema"`
		ID     string         `json:"request_id"`
		Key    *string        `json:"key"`
		Args   jsontext.Value `json:",embed"`
	}
	unique, err := jsonscan.UniqueNames(text)
	if err == nil {
		err = json.Unmarshal(text, &envelope, unique)
	}
	switch {
	case slices.Contains(directActions, envelope.Action):
		return req, directMutation("the action " + envelope.Action)
	case err != nil:
		return req, invalidRequest(err)
	case envelope.Schema != nil && *envelope.Schema != RequestSchema:
		return req, Errorf(SchemaMismatch, "the schema %.60q is unknown; this release reads %s, which is also the default", *envelope.Schema, RequestSchema)
	}
	req.ID = envelope.ID
	if envelope.Key != nil {
		req.Key, err = *envelope.Key, checkName("key", *envelope.Key)
	}
	err = cmp.Or(err, checkOptionalName("request_id", req.ID))
	if err != nil {
		return req, err
	}
	if envelope.Action == batchAction {
		req.Command, err = decodeBatch(envelope.Args, g)
	} else {
		req.Command, err = decodeAction(envelope.Action, envelope.Args, g)
	}
	return req, err
}

// decodeAction finds an action's row, checks the role, and only then decodes the arguments.
func decodeAction(action string, args []byte, g *Grant) (Command, error) {
	if i := slices.IndexFunc(actions, func(a Action) bool { return a.Name == action }); i >= 0 {
		if err := actions[i].checkRole(args, g); err != nil {
			return nil, err
		}
		return actions[i].decode(args)
	}
	if slices.Contains(directActions, action) {
		return nil, directMutation("the action " + action)
	}
	var names []string
	for _, a := range actions {
		names = append(names, a.Name)
	}
	known := strings.Join(slices.Sorted(slices.Values(names)), ", ")
	return nil, Errorf(InvalidRequest, "the action %.40q is unknown here; use one of %s, or a batch of those", action, known)
}

// checkRole refuses early what Engine.permit would refuse whatever the arguments are.
func (a *Action) checkRole(args []byte, g *Grant) error {
	if a.admits(g) || len(g.Roles) == 0 { // With no role at all, the refusal is MissingAuthority.
		return nil
	}
	// Such a command's arguments are kept as bytes, so decoding them costs little.
	if a.traits.forNobody != nil {
		if c, err := a.decode(args); err == nil && a.traits.forNobody(c) {
			return nil
		}
	}
	return g.Need(a.Name, a.Roles...)
}

func decodeCommand[C Command](args []byte) (Command, error) {
	if err := checkCounts(args, reflect.TypeFor[C]()); err != nil {
		return nil, err
	}
	var c C
	err := decodeArgs(args, &c)
	return c, err
}

// argumentOptions are for most commands, and selectionOptions for those that have a Selection.
var (
	argumentOptions  = sync.OnceValue(func() json.Options { return optionsWith(nil) })
	selectionOptions = sync.OnceValue(func() json.Options { return optionsWith(json.UnmarshalFromFunc(selectionValue)) })
)

// optionsWith returns options that try some unmarshalers before those of all commands.
// They do not look for repeated names, since parseRequest has refused those.
func optionsWith(first *json.Unmarshalers) json.Options {
	return json.JoinOptions(json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(true), json.WithUnmarshalers(
		json.JoinUnmarshalers(first, json.UnmarshalFunc(wholeNumber[int]), json.UnmarshalFunc(wholeNumber[uint64]), json.UnmarshalFromFunc(spelledTime))))
}

// wholeNumber reads 2.0 as 2, since some languages write every number so.
func wholeNumber[N int | uint64](text []byte, n *N) error {
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil || f < 0 || f >= 1<<53 || float64(N(f)) != f {
		return strconv.ErrSyntax
	}
	*n = N(f)
	return nil
}

// spelledTime reads a time in RFC 3339, or as Git or date prints it.
func spelledTime(dec *jsontext.Decoder, t *time.Time) error {
	if dec.PeekKind() != '"' {
		return errors.ErrUnsupported // The default then takes null, and words the refusal of the rest.
	}
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	text := token.String()
	if t.UnmarshalText([]byte(text)) == nil {
		return nil
	}
	*t, err = timetext.ParseZoned(text)
	if err != nil && !errors.Is(err, timetext.ErrSyntax) {
		return Errorf(InvalidArgument, "%v", err) // A refusal repeats only the words of an Error.
	}
	return err
}

func decodeArgs[T any](args []byte, into *T) error {
	if len(args) == 0 {
		return nil
	}
	options := argumentOptions
	if _, selects := any(into).(interface{ selectsTasks() }); selects {
		options = selectionOptions
	}
	if err := json.Unmarshal(args, into, options()); err != nil {
		return invalidRequest(err)
	}
	return nil
}

func decodeBatch(args []byte, g *Grant) (Command, error) {
	var fields struct {
		Commands batchDecoder `json:"commands"`
	}
	d := &fields.Commands
	d.grant = g
	err := decodeArgs(args, &fields)
	err = cmp.Or(d.refusal, err)
	if err != nil {
		return nil, err
	}
	return Batch{d.commands}, nil
}

// batchDecoder decodes a batch's commands one at a time, and stops at the first that is refused.
type batchDecoder struct {
	grant    *Grant
	commands []Command
	refusal  error
}

// UnmarshalJSONFrom reads the array of commands.
func (d *batchDecoder) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '[' {
		return json.UnmarshalDecode(dec, new([]struct{})) // It takes null, and words the refusal of the rest.
	}
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != ']' {
		err = d.decodeNext(dec)
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}

func (d *batchDecoder) decodeNext(dec *jsontext.Decoder) error {
	if len(d.commands) == maxListed {
		d.refusal = tooMany("commands", maxListed)
		return d.refusal
	}
	var envelope struct {
		Action string         `json:"action"`
		Args   jsontext.Value `json:",embed"`
	}
	if err := json.UnmarshalDecode(dec, &envelope); err != nil {
		return err
	}
	command, err := decodeAction(envelope.Action, envelope.Args, d.grant)
	if err != nil {
		d.refusal = inBatch(len(d.commands), err)
		return d.refusal
	}
	d.commands = append(d.commands, command)
	return nil
}

func invalidRequest(err error) *Error {
	return Errorf(InvalidRequest, "the request is not valid: %s", describeJSONError(err))
}

// FormatRequest is the inverse of [ParseRequest]. It leaves out the actor and the
// Grant, and cannot carry the reader of a SubmitArtifact.
func FormatRequest(req Request) ([]byte, error) {
	a, c, err := lookUp(req.Command)
	if err != nil {
		return nil, err
	}
	if a == &decideRow {
		return nil, Errorf(InvalidArgument, "a Decide holds a function, and has no JSON form; give it to an Engine")
	}
	envelope := struct {
		Action string         `json:"action"`
		Key    string         `json:"key,omitzero"`
		ID     string         `json:"request_id,omitzero"`
		Args   jsontext.Value `json:",embed"`
	}{Action: a.Name, Key: req.Key, ID: req.ID}
	if batch, ok := c.(Batch); ok {
		commands := make([]jsontext.Value, len(batch.Commands))
		for i := range commands {
			commands[i], err = FormatRequest(Request{Command: batch.Commands[i]})
			if err != nil {
				return nil, wrap(inBatch(i, err))
			}
		}
		envelope.Args, err = json.Marshal(map[string][]jsontext.Value{"commands": commands})
	} else {
		envelope.Args, err = json.Marshal(c, deterministic)
	}
	var text []byte
	if err == nil {
		text, err = json.Marshal(&envelope)
	}
	if err != nil {
		return nil, Errorf(InvalidArgument, "an argument is not valid UTF-8, or not valid JSON: %s", describeJSONError(err))
	}
	return text, nil
}
