package engine

import (
	"encoding/json"
	"slices"
)

// extra checks a command's Extra and returns it screened, or nil if there is none.
// It leaves the field in its one spelling, for the request's digest.
func (p *preparation) extra(field *json.RawMessage) (json.RawMessage, error) {
	object, err := checkObject("extra", *field)
	if *field = nil; err != nil || len(object) <= len("{}") {
		return nil, err
	}
	if len(object) > MaxPartBytes {
		return nil, overLimit("extra", MaxPartBytes)
	}
	*field = p.canonical(object)
	return p.json("extra", object), nil
}

// withExtra adds a screened Extra to a body, which is nil or an object with members.
func withExtra(body []byte, extra json.RawMessage) []byte {
	switch {
	case extra == nil:
		return body
	case len(body) == 0:
		return slices.Concat([]byte(`{"extra":`), extra, []byte("}"))
	}
	return slices.Concat(body[:len(body)-1], []byte(`,"extra":`), extra, []byte("}"))
}
