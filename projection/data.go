package projection

import (
	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
)

var strict = json.RejectUnknownMembers(true)

// decodeData refuses a field that it does not know: a release that adds one
// must first raise the journal's level.
func decodeData[T any](r *journal.Record) (data T, err error) {
	if len(r.Data) > len("{}") {
		if err := json.Unmarshal(r.Data, &data, strict); err != nil {
			return data, violate(ErrMalformed, "the data is not that of %s: %v", r.Type, err)
		}
	}
	return data, nil
}

func unknownType(r *journal.Record) error {
	return violate(ErrMalformed, "a record of type %q does not belong in this stream", r.Type)
}

// memo remembers decoded data. Most records repeat another's data byte for
// byte, such as {"from":"created","to":"working"}, so this spares both the
// decoding and a copy of its strings for each task.
type memo map[string]sourced

type sourced interface{ source() Sourced }

func (s Sourced) source() Sourced { return s }

const (
	maxMemoEntries = 4096
	maxMemoBytes   = 1024 // of one record's data
)

// recallData is decodeData through m, which may be nil.
func recallData[T sourced](m *memo, r *journal.Record) (T, error) {
	if m == nil {
		return decodeData[T](r)
	}
	if data, ok := (*m)[string(r.Data)].(T); ok {
		return data, nil
	}
	data, err := decodeData[T](r)
	if err == nil && len(r.Data) <= maxMemoBytes && data.source().Occurred.IsZero() {
		if *m == nil || len(*m) == maxMemoEntries {
			*m = memo{}
		}
		(*m)[string(r.Data)] = data
	}
	return data, err
}
