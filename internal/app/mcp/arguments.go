package mcp

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/internal/app/api"
)

// describe returns the schema of a struct's fields, with notes on some.
//
// Every property has one plain type, and there is no union, reference or default. Clients pass
// schemas on to models that take less than JSON Schema: they refuse those, or turn them into strings.
func describe(t reflect.Type, notes map[string]string) *api.Schema {
	s := api.Schemas(nil).Object(t)
	giveTypes(s)
	for name, note := range notes {
		s.Properties[name].Description = note
	}
	return s
}

// giveTypes declares as an object what may be any JSON. Any other value is still taken there.
func giveTypes(s *api.Schema) {
	if s == nil {
		return
	}
	if s.Type == "" {
		s.Type = "object"
	}
	giveTypes(s.Items)
	giveTypes(s.Values)
	for _, property := range s.Properties {
		giveTypes(property)
	}
}

// kindsOf has the first byte, as jsontext gives it, of each value that a type of schema other than string takes.
var kindsOf = map[string]string{"object": "{[", "array": "[", "integer": "0", "number": "0", "boolean": "tf"}

// normalize undoes what clients and models do to arguments. It leaves out an optional one that
// is null or "", and decodes one that has been sent as a string of JSON where the schema has no string.
// What does not fit the schema it leaves alone, for the decoder to refuse. If nothing needs that, it returns v itself.
func normalize(v jsontext.Value, s *api.Schema) jsontext.Value {
	if v.Kind() == '"' && s.Type != "string" {
		var text string
		if json.Unmarshal(v, &text) == nil {
			if inner := jsontext.Value(text); inner.IsValid() && bytes.ContainsRune([]byte(kindsOf[s.Type]), rune(inner.Kind())) {
				v = inner
			}
		}
	}
	switch {
	case v.Kind() == '[' && s.Items != nil && s.Items.Properties != nil:
		return normalizeItems(v, s.Items)
	case v.Kind() == '{' && len(s.Properties) > 0:
		return normalizeMembers(v, s)
	}
	return v
}

// maxNormalized is above the limit of any array that a model writes itself.
const maxNormalized = 1 << 20

func normalizeItems(v jsontext.Value, s *api.Schema) jsontext.Value {
	var items []jsontext.Value
	if len(v) > maxNormalized || json.Unmarshal(v, &items) != nil {
		return v
	}
	changed := false
	for i, item := range items {
		items[i] = normalize(item, s)
		changed = changed || !bytes.Equal(item, items[i])
	}
	return encodeIf(changed, items, v)
}

func normalizeMembers(v jsontext.Value, s *api.Schema) jsontext.Value {
	var members map[string]jsontext.Value
	if json.Unmarshal(v, &members) != nil {
		return v
	}
	changed := false
	for name, member := range members {
		property := s.Properties[name]
		switch {
		case property == nil:
		case (member.Kind() == 'n' || string(member) == `""`) && !slices.Contains(s.Required, name):
			delete(members, name)
			changed = true
		default:
			members[name] = normalize(member, property)
			changed = changed || !bytes.Equal(member, members[name])
		}
	}
	return encodeIf(changed, members, v)
}

func encodeIf[T any](changed bool, value T, otherwise jsontext.Value) jsontext.Value {
	if !changed {
		return otherwise
	}
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		return otherwise
	}
	return text
}
