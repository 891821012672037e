package projection

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/snapshot"
	"github.com/taskjournal/taskjournal/statemachine"
)

// An index key is a kind, a name, a NUL and the task's FirstSeq, so that each
// list is in order of creation. Its value is the task's id. Pruned tasks are
// listed only as such.
//
// Indexes exist only in snapshots: they are derived from the changed tasks
// when a layer is written, and a query looks at the few tasks changed since.
// Keeping them up record by record would more than double the cost of replay.
const (
	byCreation = snapshot.ScanOnly + "o"
	byAgent    = snapshot.ScanOnly + "a" // from or to
	byState    = snapshot.ScanOnly + "s" // the folded name
	byPending  = snapshot.ScanOnly + "p" // open, by whom it is addressed to
	byPruned   = snapshot.ScanOnly + "x"

	// The number of tasks in a state, or with no name, of pruned tasks.
	countKeys = snapshot.ScanOnly + "n"
)

// list names one index list.
type list struct{ kind, name string }

func (l list) prefix() string { return l.kind + l.name + "\x00" }

func (l list) key(firstSeq uint64) string {
	var seq [8]byte
	binary.BigEndian.PutUint64(seq[:], firstSeq)
	return l.kind + l.name + "\x00" + string(seq[:])
}

// lists appends the lists that t is in. t may be nil.
func (t *Task) lists(in []list) []list {
	if t == nil {
		return in
	}
	if t.Pruned {
		return append(in, list{kind: byPruned})
	}
	in = append(in, list{kind: byCreation}, list{byState, statemachine.Fold(t.State)}, list{byAgent, t.From})
	if t.To != "" && t.To != t.From {
		in = append(in, list{byAgent, t.To})
	}
	if t.To != "" && !t.Terminal {
		in = append(in, list{byPending, t.To})
	}
	return in
}

// tally counts tasks by state, and pruned tasks under "".
type tally map[string]int64

func (c tally) add(t *Task, n int64) {
	switch {
	case t == nil:
	case t.Pruned:
		c[""] += n
	default:
		c[t.State] += n
	}
}

func loadTally(base *snapshot.Snapshot) (tally, error) {
	counts := tally{}
	err := frozen{base: base}.scan(countKeys, "", func(key, value []byte) bool {
		n, _ := binary.Uvarint(value)
		counts[string(key[len(countKeys):])] = int64(n)
		return true
	})
	return counts, err
}

// eachChange calls visit with each changed task, and what base holds for it.
func eachChange(base *snapshot.Snapshot, entries []*entry, visit func(was, is *Task)) error {
	for _, e := range entries {
		is, ok := e.val.(*Task)
		if !ok {
			continue
		}
		var was *Task
		if is.FirstSeq <= base.Position().Seq {
			val, err := load(base, e.key, decodeTask)
			if err != nil {
				return err
			}
			was, _ = val.(*Task)
		}
		visit(was, is)
	}
	return nil
}

// indexChanges returns, sorted, the index entries that go with changed entries.
func indexChanges(base *snapshot.Snapshot, entries []*entry) ([]snapshot.Entry, error) {
	counts, err := loadTally(base)
	if err != nil {
		return nil, err
	}
	var changes []snapshot.Entry
	var before, after []list
	err = eachChange(base, entries, func(was, is *Task) {
		counts.add(was, -1)
		counts.add(is, 1)
		before, after = was.lists(before[:0]), is.lists(after[:0])
		for _, l := range before {
			if !slices.Contains(after, l) {
				changes = append(changes, snapshot.Entry{Key: l.key(is.FirstSeq)})
			}
		}
		var id []byte
		for _, l := range after {
			if !slices.Contains(before, l) {
				if id == nil {
					id = []byte(is.ID)
				}
				changes = append(changes, snapshot.Entry{Key: l.key(is.FirstSeq), Value: id})
			}
		}
	})
	for state := range maps.Keys(counts) {
		e := snapshot.Entry{Key: countKeys + state}
		if n := counts[state]; n != 0 {
			e.Value = appendUint(nil, uint64(n))
		}
		changes = append(changes, e)
	}
	slices.SortFunc(changes, func(a, b snapshot.Entry) int { return strings.Compare(a.Key, b.Key) })
	return changes, err
}
