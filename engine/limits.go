package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on what a command may hold. Replay does not check them.
const (
	MaxNameBytes    = 256      // an id, agent, role, key, stream, type or metadata key
	MaxTextBytes    = 64 << 10 // a description, reason or metadata value
	MaxPartBytes    = 1 << 20  // one part of a message or artifact
	MaxEntries      = 256      // parts in a message; metadata entries
	MaxPriority     = 1 << 20  // the lowest priority
	MaxDepth        = 128      // nesting of JSON data
	MaxRequestBytes = 16 << 20 // a request as JSON
)

// No message here repeats free text, which may hold a secret.

func checkName(field, name string) error {
	printable := 0
	for printable < len(name) && name[printable]-' ' < 0x7f-' ' {
		printable++
	}
	switch {
	case name == "":
		return refuse(InvalidArgument, "%s is missing; give 1 to %d bytes", field, MaxNameBytes)
	case len(name) > MaxNameBytes:
		return refuse(TooLarge, "%s has %d bytes and the limit is %d; shorten it", field, len(name), MaxNameBytes)
	case printable == len(name):
	case !utf8.ValidString(name):
		return notUTF8(field)
	case strings.ContainsFunc(name, unicode.IsControl):
		return refuse(InvalidArgument, "%s holds a control character; remove it", field)
	}
	return nil
}

// IsName reports whether s can be an id, an actor, an agent or a key.
func IsName(s string) bool { return checkName("", s) == nil }

func checkOptionalName(field, name string) error {
	if name == "" {
		return nil
	}
	return checkName(field, name)
}

func notUTF8(field string) error {
	return refuse(InvalidArgument, "%s is not valid UTF-8; convert it", field)
}

func checkText(field, text string, limit int) error {
	if len(text) > limit {
		return overLimit(field, limit)
	}
	if !utf8.ValidString(text) {
		return notUTF8(field)
	}
	return nil
}

func overLimit(field string, limit int) error {
	return refuse(TooLarge, "%s is over the limit of %d KiB; shorten it, or keep the content in a file and refer to that", field, limit>>10)
}

func checkMetadata(metadata map[string]string) error {
	if len(metadata) == 0 {
		return nil
	}
	if len(metadata) > MaxEntries {
		return refuse(TooLarge, "metadata has %d entries and the limit is %d", len(metadata), MaxEntries)
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if err := checkName("a metadata key", key); err != nil {
			return err
		}
		if err := checkText("metadata."+key, metadata[key], MaxTextBytes); err != nil {
			return err
		}
	}
	return nil
}

// checkJSON returns a compact copy of one JSON value, with its numbers and the
// order of its keys as they were.
func checkJSON(field string, raw json.RawMessage, limit int) (json.RawMessage, error) {
	if len(raw) > MaxRequestBytes {
		return nil, overLimit(field, limit)
	}
	compact, err := jsontext.AppendFormat(nil, raw)
	if err != nil || bytes.Count(raw, []byte("{"))+bytes.Count(raw, []byte("[")) > MaxDepth {
		err = cmp.Or(findJSONFault(field, raw), err)
	}
	if err == nil && len(compact) > limit {
		err = overLimit(field, limit)
	}
	if err != nil {
		return nil, err
	}
	return compact, nil
}

func findJSONFault(field string, raw json.RawMessage) error {
	dec := jsontext.NewDecoder(bytes.NewBuffer(raw))
	for first := true; first || dec.StackDepth() > 0; first = false {
		if _, err := dec.ReadToken(); err != nil {
			return refuse(InvalidArgument, "%s is not valid JSON: %s", field, describeJSONError(err))
		}
		if dec.StackDepth() > MaxDepth {
			return refuse(TooLarge, "%s is nested more than %d levels deep; flatten it", field, MaxDepth)
		}
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return refuse(InvalidArgument, "%s goes on after its JSON value; give one value", field)
	}
	return nil
}

// checkObject is checkJSON for an object. It returns nil for nothing.
func checkObject(field string, raw json.RawMessage) (json.RawMessage, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	compact, err := checkJSON(field, raw, MaxRequestBytes)
	if err == nil && compact[0] != '{' {
		return nil, refuse(InvalidArgument, `%s must be a JSON object; wrap the value, as in {"value":…}`, field)
	}
	return compact, err
}

// firstError returns the first of several checks that failed.
func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
