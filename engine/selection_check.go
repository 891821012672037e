package engine

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An empty value in a Selection is usually an unset variable. Taken as left out it would
// pick more tasks, or make a dry run real, so each kind of empty value is refused here.

func (s *Selection) check() error {
	switch empty := s.emptyField(); {
	case empty != "":
		return Errorf(InvalidArgument, "%s is empty, or has an empty value; give one, or leave it out", empty)
	case len(s.IDs) == 0 && s.Filter.picksAll():
		return Errorf(InvalidArgument, "no task is named; give ids, or a filter such as a state or an agent")
	case len(s.IDs) > 0 && !s.Filter.picksAll():
		return Errorf(InvalidArgument, "give ids or a filter, and not both")
	case len(s.IDs) > maxListed:
		return tooMany("ids", maxListed)
	}
	for _, id := range s.IDs {
		if err := checkName("an id", id); err != nil {
			return err
		}
	}
	return nil
}

// emptyField names a list or a map that was given with no value or with an empty one, or returns "".
func (s *Selection) emptyField() string {
	f := &s.Filter
	isEmpty := func(list []string) bool { return list != nil && len(list) == 0 || slices.Contains(list, "") }
	hasNoWord := func(search string) bool { return strings.TrimSpace(search) == "" }
	lacksChoice := func(choices []string) bool { return choices == nil || isEmpty(choices) }
	switch {
	case isEmpty(s.IDs):
		return "ids"
	case isEmpty(f.States):
		return "the filter's state"
	case isEmpty(f.Agents):
		return "the filter's agent"
	case isEmpty(f.Parents):
		return "the filter's parent"
	case isEmpty(f.Texts):
		return "the filter's text"
	case isEmpty(f.Needs):
		return "the filter's needs"
	case isEmpty(f.Searches), slices.ContainsFunc(f.Searches, hasNoWord):
		return "the filter's search"
	case lacksKey(f.Metadata), isEmpty(slices.Collect(maps.Values(f.Metadata))):
		return "the filter's metadata"
	case lacksKey(f.MetadataIn), slices.ContainsFunc(slices.Collect(maps.Values(f.MetadataIn)), lacksChoice):
		return "the filter's metadata_in"
	}
	return ""
}

// lacksKey reports whether a map was given with no key, or with an empty one.
func lacksKey[V string | []string](m map[string]V) bool {
	_, hasEmpty := m[""]
	return m != nil && len(m) == 0 || hasEmpty
}

// selectsTasks marks the commands whose JSON is read with selectionValue.
func (*Selection) selectsTasks() {}

// selectionValue refuses the empty values of JSON that a Selection could not show: null, and the zero
// time. It also takes one string for a list, as a listing does.
func selectionValue(dec *jsontext.Decoder, into any) error {
	kind := dec.PeekKind()
	if kind == 'n' {
		return Errorf(InvalidArgument, "a command for many tasks takes no null; give a value, or leave it out")
	}
	if list, isList := into.(*[]string); isList && kind == '"' {
		token, err := dec.ReadToken()
		*list = []string{token.String()}
		return err
	}
	if t, isTime := into.(*time.Time); isTime {
		err := spelledTime(dec, t)
		if err == nil && t.IsZero() {
			return Errorf(InvalidArgument, "that is how an unset time is written; give a real one, or leave it out")
		}
		return err
	}
	return errors.ErrUnsupported
}
