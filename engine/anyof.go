package engine

import (
	"slices"
	"strconv"
)

// AnyOf is a list of values for one field of a query, which then matches any of them.
// The zero AnyOf has none. Unlike a slice it can be compared, and so can a query that holds it.
//
// A field of this type has a twin of type string, such as States and State. A value in
// the twin counts as one more in the list.
type AnyOf struct {
	quoted string // the values as Go string literals, one after another
}

// Any returns the list of some values.
func Any(values ...string) AnyOf {
	var quoted []byte
	for _, value := range values {
		quoted = strconv.AppendQuote(quoted, value)
	}
	return AnyOf{string(quoted)}
}

// Values returns the values in the order in which they were given.
func (a AnyOf) Values() (values []string) {
	for rest := a.quoted; rest != ""; {
		literal, _ := strconv.QuotedPrefix(rest) // Any has written it, so it is well formed.
		value, _ := strconv.Unquote(literal)
		values, rest = append(values, value), rest[len(literal):]
	}
	return values
}

// with returns the filter that a list makes together with its twin.
func (a AnyOf) with(twin string) filter {
	values := a.Values()
	if twin != "" {
		values = append(values, twin)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// filter is the values that a field may have, sorted and distinct. An empty one passes all.
type filter []string

func (f filter) passes(value string) bool {
	_, found := slices.BinarySearch(f, value)
	return found || len(f) == 0
}

// only returns the filter's value if it has exactly one, and else "".
func (f filter) only() string {
	if len(f) != 1 {
		return ""
	}
	return f[0]
}

// incomparable is the type of a blank first field in a command or a query that has no slice or map yet. No program
// can then compare the struct with ==, so a later release may add one, and needs no AnyOf.
type incomparable [0]func()
