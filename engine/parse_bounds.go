package engine

import (
	"bytes"
	"reflect"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A few bytes of JSON can decode to a large struct, so a request's arrays and maps
// are counted before they are decoded.

const (
	// maxListed bounds the lists for which no rule gives a count. It is more records than
	// one batch can hold.
	maxListed = 1 << 19
	// maxEdges is the limit of statemachine.New.
	maxEdges = 4096
)

// entryLimits gives the most entries of each array and map in a command, by its path in
// JSON. One that is not listed can have none, and a test finds any such.
var entryLimits = map[string]int{
	"metadata":           MaxEntries,
	"parts":              MaxEntries,
	"require":            MaxEntries,
	"needs":              maxNeeds,
	"add_needs":          maxNeeds,
	"drop_needs":         maxNeeds,
	"ids":                maxListed,
	"filter.state":       MaxEntries,
	"filter.agent":       MaxEntries,
	"filter.parent":      MaxEntries,
	"filter.text":        MaxEntries,
	"filter.search":      MaxEntries,
	"filter.needs":       MaxEntries,
	"filter.metadata":    MaxEntries,
	"filter.metadata_in": MaxEntries,
	"subjects":           MaxEntries,
	"seq":                maxErased,
	"trace":              MaxTraceLines,
	"mark.streams":       maxLiveStreams,
	"check.trace":        MaxTraceLines,
	"check.command":      MaxTextBytes + 1, // Its words are joined by spaces.
	"command":            MaxTextBytes + 1,
	"edges":              maxEdges,
	"initial":            maxListed,
	"terminal":           maxListed,
	"flaws":              maxListed,
	"origin.metadata":    MaxEntries,
	"origin.needs":       maxListed,
	"origin.met_needs":   maxListed,
}

// checkCounts refuses the arguments of a command of type t if an array or a map in them has too
// many entries. It keeps nothing in memory, and leaves all other faults to the decoder.
func checkCounts(args []byte, t reflect.Type) error {
	if len(args) <= 2*MaxEntries { // An entry takes two bytes at least.
		return nil
	}
	c := counter{dec: jsontext.NewDecoder(bytes.NewBuffer(args), jsontext.AllowDuplicateNames(true))}
	c.value(t, "")
	return c.refusal
}

// counter walks JSON beside the Go type that it would be decoded into.
type counter struct {
	dec     *jsontext.Decoder
	stopped bool // by a refusal, or by JSON that is not valid
	refusal error
}

// value reads one value. t is nil for a field that the command does not have.
func (c *counter) value(t reflect.Type, path string) {
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := c.dec.PeekKind(); {
	case t != nil && t.Kind() == reflect.Struct && kind == '{':
		fields := jsonFields(t)
		c.entries(func(int) {
			name, _ := c.dec.ReadToken() // The next read meets the same fault.
			field, inner := fields[name.String()], name.String()
			if path != "" {
				inner = path + "." + inner
			}
			c.value(field, inner)
		})
	case t != nil && hasEntries(t) && (kind == '[' || kind == '{'):
		limit := entryLimits[path]
		c.entries(func(count int) {
			if count > limit {
				c.stopped, c.refusal = true, tooMany(path, limit)
				return
			}
			if kind == '{' {
				_ = c.dec.SkipValue() // The next read meets the same fault.
			}
			c.value(t.Elem(), path)
		})
	default:
		c.stopped = c.dec.SkipValue() != nil
	}
}

// entries calls read for each entry of the array or object that comes next, counting from 1.
func (c *counter) entries(read func(count int)) {
	_, _ = c.dec.ReadToken() // It has been peeked at.
	for count := 1; !c.stopped; count++ {
		if kind := c.dec.PeekKind(); kind == ']' || kind == '}' {
			_, err := c.dec.ReadToken()
			c.stopped = err != nil
			return
		}
		read(count)
	}
}

// hasEntries reports whether t is decoded entry by entry. Raw JSON and base64 are kept as bytes.
func hasEntries(t reflect.Type) bool {
	return t.Kind() == reflect.Map || t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8
}

func tooMany(path string, limit int) error {
	return Errorf(TooLarge, "%s is over the limit of %d entries; give fewer, or split the request", path, limit)
}

// fieldTypes caches jsonFields, from a reflect.Type to its result.
var fieldTypes sync.Map

// jsonFields returns the types of a struct's fields by their names in JSON.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	cached, _ := fieldTypes.Load(t)
	if fields, ok := cached.(map[string]reflect.Type); ok {
		return fields
	}
	fields := map[string]reflect.Type{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f.Type
		}
	}
	fieldTypes.Store(t, fields)
	return fields
}
