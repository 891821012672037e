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

// sourced is data that says whether another record is likely to repeat it.
type sourced interface{ recurs() bool }

func (s Sourced) recurs() bool   { return s.Occurred.IsZero() }
func (m TaskMoved) recurs() bool { return m.Sourced.recurs() && m.Claim == "" }
func (c TaskCreated) recurs() bool {
	return c.Sourced.recurs() && c.Needs == nil && c.RetryOf == "" && c.Mission == ""
}

const (
	maxMemoEntries = 4096
	maxMemoBytes   = 1024 // of one record's data
)

// recallData is decodeData through the memo of tx, which may be nil.
func recallData[T sourced](tx *Tx, r *journal.Record) (T, error) {
	if tx == nil {
		return decodeData[T](r)
	}
	m := &tx.memo
	if data, ok := (*m)[string(r.Data)].(T); ok {
		return data, nil
	}
	data, err := decodeData[T](r)
	if err == nil && len(r.Data) <= maxMemoBytes && data.recurs() {
		if *m == nil || len(*m) == maxMemoEntries {
			*m = memo{}
		}
		(*m)[string(r.Data)] = data
	}
	return data, err
}
