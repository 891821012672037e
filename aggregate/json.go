package aggregate

import (
	"encoding"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// options are those of package encoding/json, which users know. Text that is not UTF-8 is refused and
// not changed, and nothing is escaped that need not be.
var options = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false), jsontext.EscapeForHTML(false), jsonv1.ReportErrorsWithLegacySemantics(false))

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

// lostField names a field within a type that JSON leaves out though no tag asks for that, or returns "".
func lostField(t reflect.Type, seen map[reflect.Type]bool) string {
	pointer := reflect.PointerTo(t)
	encodesItself := pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
	if seen[t] || encodesItself {
		return ""
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return lostField(t.Elem(), seen)
	case reflect.Struct:
	default:
		return ""
	}
	for f := range t.Fields() {
		switch {
		case f.Tag.Get("json") == "-" || f.Name == "_":
		case !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct): // JSON takes the fields of an embedded struct.
			return t.String() + "." + f.Name
		default:
			if inner := lostField(f.Type, seen); inner != "" {
				return inner
			}
		}
	}
	return ""
}
