package engine

import (
	"bytes"
	stdjson "encoding/json"
	"fmt"
	"hash"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/internal/base/screen"
)

// preparation is what a command uses while it prepares.
type preparation struct {
	engine     *Engine
	actor      string
	grant      *Grant
	warnings   []string // for the reply
	screen     screen.Screen
	identity   hash.Hash // of the request; nil without a key
	identified bool      // the command that is being prepared is in identity
	decisions  int       // how many of the request's commands so far are a Decide

	// Memory for the common case, a command of one small record.
	first write
	buf   []byte
}

// write returns a step that appends one record.
func (p *preparation) write(stream, recordType string, expectRev *uint64) *write {
	w := &p.first
	if w.stream != "" {
		w = new(write)
	}
	w.stream, w.recordType, w.expectRev = stream, recordType, expectRev
	return w
}

// quoted returns text, which is valid UTF-8, as a JSON string between two
// pieces of JSON. It makes the simplest bodies several times faster than Marshal.
func (p *preparation) quoted(before, text, after string) []byte {
	b := p.buf[len(p.buf):]
	if need := len(before) + len(text) + len(after) + len(`""`); cap(b) < need {
		b = make([]byte, 0, need)
	}
	b, _ = jsontext.AppendQuote(append(b, before...), text)
	b = append(b, after...)
	p.buf = b
	return slices.Clip(b)
}

// roleData returns the data of a message.
func (p *preparation) roleData(role string) []byte { return p.quoted(`{"role":`, role, `}`) }

// reasonBody returns the body that gives a screened reason, or nil for none.
func (p *preparation) reasonBody(reason string) []byte {
	if reason == "" {
		return nil
	}
	return p.quoted(`{"reason":`, reason, `}`)
}

// textBody returns the body of a message that is one part of text.
func (p *preparation) textBody(text string) []byte {
	return p.quoted(`{"parts":[{"type":"text","text":`, p.screen.Text("text", text), `}]}`)
}

// maxWarnings keeps the reply to a large Batch readable.
const maxWarnings = 20

// warn tells the caller of a likely slip, once.
func (p *preparation) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(p.warnings) < maxWarnings && !slices.Contains(p.warnings, text) {
		p.warnings = append(p.warnings, text)
	}
}

// warnOfSpaces warns of a name that looks like another.
func (p *preparation) warnOfSpaces(what, name string) {
	if trimmed := strings.TrimSpace(name); trimmed != name {
		p.warn("the %s %q has white space at an end, and so is not %q; if that is a slip, give it again without", what, name, trimmed)
	}
}

// digestBytes is enough to tell a retry from a mistake, which is all it is for.
const digestBytes = 12

var deterministic = json.Deterministic(true)

// namesChecked spares the library a second search for repeated names, in which it keeps them all
// in memory. It is for JSON that checkJSON has passed.
var namesChecked = jsontext.AllowDuplicateNames(true)

// prepareCommand returns a command's step, and adds the command to the request's digest.
func (p *preparation) prepareCommand(c Command) (step, error) {
	a, c, err := lookUp(c)
	if err != nil {
		return nil, err
	}
	if p.identity != nil {
		p.identity.Write([]byte(a.Name))
	}
	p.identified = false
	s, err := c.prepare(p)
	if err != nil {
		return nil, err
	}
	if scope, limited := a.scopeFor(p.grant, c); limited && scope.Task != "" {
		s = &scopedStep{s, scope.Task}
	}
	if p.identified {
		return s, nil
	}
	return s, p.identify(c)
}

// identify adds a command's fields to the request's digest. A prepare method calls it only
// if a command can be spelled in several ways, with the command in one of them. The command
// is not yet masked, so that a retry matches whatever the policy has become.
//
// Stored digests are compared for ever: a command's JSON tags and the order of its fields
// never change, and a field that is added must be left out when it is zero.
func (p *preparation) identify(c Command) error {
	p.identified = true
	if p.identity == nil {
		return nil
	}
	return json.MarshalWrite(p.identity, c, deterministic, namesChecked)
}

// extra checks a command's Extra and returns it screened, or nil if there is none.
// It leaves the field in its one spelling, for the request's digest.
func (p *preparation) extra(field *stdjson.RawMessage) (stdjson.RawMessage, error) {
	object, err := checkObject("extra", *field)
	*field = nil
	if err != nil || len(object) <= len("{}") {
		return nil, err
	}
	if len(object) > MaxPartBytes {
		return nil, overLimit("extra", MaxPartBytes)
	}
	*field = p.canonical(object)
	return p.screen.JSON("extra", object), nil
}

// withExtra adds a screened Extra to a body, which is nil or an object with members.
func withExtra(body []byte, extra stdjson.RawMessage) []byte {
	switch {
	case extra == nil:
		return body
	case len(body) == 0:
		return slices.Concat([]byte(`{"extra":`), extra, []byte("}"))
	}
	return slices.Concat(body[:len(body)-1], []byte(`,"extra":`), extra, []byte("}"))
}

// canonical returns valid JSON in one spelling, for a request's digest.
// Integers keep all their digits.
func (p *preparation) canonical(raw stdjson.RawMessage) stdjson.RawMessage {
	if p.identity == nil || raw == nil {
		return raw
	}
	v := jsontext.Value(bytes.Clone(raw))
	if v.Canonicalize(jsontext.CanonicalizeRawInts(false), namesChecked) != nil {
		return raw
	}
	return stdjson.RawMessage(v)
}
