package engine

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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
func ParseRequest(text []byte) (Request, error) {
	if len(text) > MaxRequestBytes {
		return Request{}, Errorf(TooLarge, "the request is over the limit of %d MiB; split it", MaxRequestBytes>>20)
	}
	if trimmed := bytes.TrimSpace(text); !bytes.HasPrefix(trimmed, []byte("{")) {
		return Request{}, Errorf(InvalidRequest, "a request is one JSON object, and this does not start with a brace; jq -c '.[]' turns an array into one object a line")
	}
	req, err := parseRequest(text)
	if err == nil {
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

func parseRequest(text []byte) (req Request, err error) {
	var envelope struct {
		Action string         `json:"action"`
		Schema *string        `json:"schema"`
		ID     string         `json:"request_id"`
		Key    *string        `json:"key"`
		Args   jsontext.Value `json:",embed"`
	}
	err = json.Unmarshal(text, &envelope)
	switch {
	case slices.Contains(directActions, envelope.Action):
		return req, directMutation("the action " + envelope.Action)
	case err != nil:
		return req, invalidRequest(err)
	case envelope.Schema != nil && *envelope.Schema != RequestSchema:
		return req, Errorf(SchemaMismatch, "the schema %.60q is unknown; this release reads %s, which is also the default", *envelope.Schema, RequestSchema)
	}
	if req.ID = envelope.ID; envelope.Key != nil {
		req.Key, err = *envelope.Key, checkName("key", *envelope.Key)
	}
	if err = cmp.Or(err, checkOptionalName("request_id", req.ID)); err != nil {
		return req, err
	}
	if envelope.Action == batchAction {
		req.Command, err = decodeBatch(envelope.Args)
	} else {
		req.Command, err = decodeAction(envelope.Action, envelope.Args)
	}
	return req, err
}

func decodeAction(action string, args []byte) (Command, error) {
	if i := slices.IndexFunc(actions, func(a Action) bool { return a.Name == action }); i >= 0 {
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

func decodeCommand[C Command](args []byte) (Command, error) {
	var c C
	err := decodeArgs(args, &c)
	return c, err
}

var argumentOptions = sync.OnceValue(func() json.Options {
	return json.JoinOptions(json.RejectUnknownMembers(true),
		json.WithUnmarshalers(json.JoinUnmarshalers(json.UnmarshalFunc(wholeNumber[int]), json.UnmarshalFunc(wholeNumber[uint64]))))
})

// wholeNumber reads 2.0 as 2, since some languages write every number so.
func wholeNumber[N int | uint64](text []byte, n *N) error {
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil || f < 0 || f >= 1<<53 || float64(N(f)) != f {
		return strconv.ErrSyntax
	}
	*n = N(f)
	return nil
}

func decodeArgs[T any](args []byte, into *T) error {
	if len(args) == 0 {
		return nil
	}
	if err := json.Unmarshal(args, into, argumentOptions()); err != nil {
		return invalidRequest(err)
	}
	return nil
}

func decodeBatch(args []byte) (Command, error) {
	var fields struct {
		Commands []struct {
			Action string         `json:"action"`
			Args   jsontext.Value `json:",embed"`
		} `json:"commands"`
	}
	if err := decodeArgs(args, &fields); err != nil {
		return nil, err
	}
	var b Batch
	for i, c := range fields.Commands {
		command, err := decodeAction(c.Action, c.Args)
		if err != nil {
			return nil, inBatch(i, err)
		}
		b.Commands = append(b.Commands, command)
	}
	return b, nil
}

func invalidRequest(err error) *Error {
	return Errorf(InvalidRequest, "the request is not valid: %s", describeJSONError(err))
}
