package aggregate

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// options are those of package encoding/json, which users know. Text that is not UTF-8 is refused and
// not changed, and nothing is escaped that need not be. A value is stored by the methods of its pointer wherever
// it is, since those are the ones that read it back.
var options = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false), jsontext.EscapeForHTML(false),
	jsonv1.ReportErrorsWithLegacySemantics(false), jsonv1.CallMethodsWithLegacySemantics(false))

func encode[T any](value *T) ([]byte, error) {
	text, err := json.Marshal(value, options)
	if err != nil {
		return nil, fmt.Errorf("a %T cannot be stored: %w", *value, err)
	}
	return text, nil
}

// decode returns the zero value for no text.
func decode[T any](text []byte) (value T, err error) {
	if len(text) == 0 {
		return value, nil
	}
	if err := json.Unmarshal(text, &value, options); err != nil {
		return value, fmt.Errorf("what is stored is not a %T: %w", value, err)
	}
	return value, nil
}

// checkType returns an error if a value of a type might not come back from JSON as it was.
func checkType(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] {
		return nil
	}
	seen[t] = true
	if t.Kind() == reflect.Struct && t.NumField() > 1 {
		for f := range t.Fields() {
			if f.Anonymous && marshals(f.Type) {
				return fmt.Errorf("%v embeds %v, whose methods would store it without the other fields; give that field a name", t, f.Type)
			}
		}
	}
	switch {
	case t.Kind() == reflect.Interface:
		return fmt.Errorf("%v is an interface, and JSON does not keep the type of its value; use a concrete type, or json.RawMessage", t)
	case t.Kind() == reflect.Pointer:
		return checkType(t.Elem(), seen)
	case marshals(t) && unmarshals(t):
		return nil
	case marshals(t):
		return fmt.Errorf("%v has a method to marshal it, and none to unmarshal it; add that", t)
	}
	switch t.Kind() {
	case reflect.Map:
		return errors.Join(checkType(t.Key(), seen), checkType(t.Elem(), seen))
	case reflect.Slice, reflect.Array:
		return checkType(t.Elem(), seen)
	case reflect.Struct:
		return checkFields(t, t, map[string]bool{}, seen)
	default:
		return nil
	}
}

// checkFields checks the fields that t gives to the JSON object of outer, which is t itself or embeds it.
// names holds those that the object has so far.
func checkFields(outer, t reflect.Type, names map[string]bool, seen map[reflect.Type]bool) error {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" || f.Name == "_" {
			continue
		}
		if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
			return fmt.Errorf(`the field %v.%s is not exported, and would be lost; export it, or tag it json:"-"`, t, f.Name)
		}
		given, _, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		// JSON takes the fields of an embedded struct for the outer one's. Such a struct is
		// entered under a name that no field can have, which ends the search if it embeds itself.
		name, inlined := cmp.Or(given, f.Name), f.Anonymous && given == "" && inner.Kind() == reflect.Struct
		key := name
		if inlined {
			key = "," + inner.PkgPath() + "," + inner.String()
		}
		if names[key] {
			return fmt.Errorf("%v has two fields with the name %q, and one would be lost; rename one, or give it a json tag", outer, name)
		}
		names[key] = true
		var err error
		if inlined {
			err = checkFields(outer, inner, names, seen)
		} else {
			err = checkType(f.Type, seen)
		}
		if err != nil {
			return fmt.Errorf("in %s: %w", f.Name, err)
		}
	}
	return nil
}

func marshals(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
}

func unmarshals(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t)
}

// implements reports whether a type or its pointer has the methods of I.
func implements[I any](t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[I]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}
