package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
)

// record is one source object.
type record struct {
	fields    map[string]jsontext.Value
	source    []byte // as given
	canonical []byte // the same however it was spaced, ordered or escaped
}

// parseRecord's errors never quote a value, which may be a secret.
func parseRecord(text []byte) (r record, err error) {
	if len(text) == 0 || text[0] != '{' {
		return r, errors.New("it is not a JSON object")
	}
	r.source = bytes.Clone(text)
	err = json.Unmarshal(r.source, &r.fields)
	switch syntax, _ := errors.AsType[*jsontext.SyntacticError](err); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return r, errors.New("it is cut short")
	case !utf8.Valid(text):
		return r, errors.New("it is not valid UTF-8")
	case syntax != nil:
		return r, fmt.Errorf("it is not valid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	case err != nil || tooDeep(text):
		return r, fmt.Errorf("it is nested more than %d levels deep", engine.MaxDepth)
	}
	canonical := jsontext.Value(bytes.Clone(text))
	err = canonical.Canonicalize(jsontext.CanonicalizeRawInts(false))
	r.canonical = canonical
	return r, err
}

func tooDeep(text []byte) bool {
	if bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) <= engine.MaxDepth {
		return false
	}
	for dec := jsontext.NewDecoder(bytes.NewBuffer(text)); dec.StackDepth() <= engine.MaxDepth; {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// text returns the string, number or boolean at a dotted path, or "". A key
// that itself holds dots is found too.
func (r record) text(path string) string {
	if v, ok := r.fields[path]; ok {
		if kind := v.Kind(); kind == '{' || kind == '[' {
			return ""
		}
		return plain(v)
	}
	for i, c := range path {
		var inner record
		if v := r.fields[path[:i]]; c == '.' && v.Kind() == '{' && json.Unmarshal(v, &inner.fields) == nil {
			return inner.text(path[i+1:])
		}
	}
	return ""
}

// plain returns a string's text, nothing for null, and all else as compact JSON.
func plain(v jsontext.Value) string {
	var text []byte
	switch v.Kind() {
	case 'n':
	case '"':
		text, _ = jsontext.AppendUnquote(nil, v)
	default:
		text, _ = jsontext.AppendFormat(nil, v)
	}
	return string(text)
}

// metadata returns the fields that have no place of their own. Any that
// metadata cannot hold are still in the stored source record.
func (r record) metadata(except ...string) map[string]string {
	metadata := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.fields)) {
		if slices.Contains(except, name) || !isName(name) || len(metadata) == engine.MaxEntries {
			continue
		}
		if text := plain(r.fields[name]); text != "" && len(text) <= engine.MaxTextBytes {
			metadata[name] = text
		}
	}
	return metadata
}

func isName(s string) bool {
	return s != "" && len(s) <= engine.MaxNameBytes && utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// quoteBytes returns any bytes as a JSON string, writing those that are not
// text as \xNN.
func quoteBytes(raw []byte) []byte {
	var text []byte
	for len(raw) > 0 && len(text) < maxRecordBytes {
		r, size := utf8.DecodeRune(raw)
		if r == utf8.RuneError && size == 1 || r < ' ' && !unicode.IsSpace(r) || r == '\v' {
			text = fmt.Appendf(text, `\x%02x`, raw[0])
		} else {
			text = append(text, raw[:size]...)
		}
		raw = raw[size:]
	}
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted
}
