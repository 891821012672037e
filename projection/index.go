package projection

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/snapshot"
	"github.com/taskjournal/taskjournal/statemachine"
)

// An index is a set of lists of tasks. An entry's key is a kind, a name, a NUL and the task's
// position in the list, and its value is the task's id. Pruned tasks are listed only as such.
//
// Indexes exist only in snapshots: they are derived from the changed tasks
// when a layer is written, and a query looks at the few tasks changed since.
// Keeping them up record by record would more than double the cost of replay.
const (
	// These are in order of creation.
	byCreation = snapshot.ScanOnly + "o"
	byAgent    = snapshot.ScanOnly + "a" // from or to
	byState    = snapshot.ScanOnly + "s" // the folded name
	byPending  = snapshot.ScanOnly + "p" // open, by whom it is addressed to
	byPruned   = snapshot.ScanOnly + "x"

	// The first release's snapshots lack the rest.
	byParent     = snapshot.ScanOnly + "c"
	byNeed       = snapshot.ScanOnly + "d" // an id among the task's Needs
	byUnresolved = snapshot.ScanOnly + "f"
	// byUpdate is in order of UpdatedAt. Each task is in one of its lists, which updateList names.
	byUpdate = snapshot.ScanOnly + "u"

	// The number of tasks in a state, or with no name, of pruned tasks.
	countKeys = snapshot.ScanOnly + "n"
)

// The names of byUpdate's lists start with one of these. Except for the pruned, the folded state follows.
const (
	updatedOpen       = "o"
	updatedUnresolved = "f"
	updatedEnded      = "e" // in any other way
	updatedPruned     = "x"
)

// list names one index list.
type list struct{ kind, name string }

func (l list) prefix() string { return l.kind + l.name + "\x00" }

// inFirstRelease reports whether that release's snapshots have the list.
func (l list) inFirstRelease() bool {
	return l.kind != byParent && l.kind != byNeed && l.kind != byUnresolved && l.kind != byUpdate
}

// position is where a task is in a list. Its time is 0 in a list by creation.
type position struct {
	time int64 // in Unix microseconds
	seq  uint64
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.time, other.time), cmp.Compare(p.seq, other.seq))
}

func (t *Task) position(inUpdateOrder bool) position {
	if inUpdateOrder {
		return position{t.UpdatedAt.UnixMicro(), t.FirstSeq}
	}
	return position{seq: t.FirstSeq}
}

// signBit makes the bytes of a time before 1970 sort first.
const signBit = 1 << 63

func (l list) key(p position) string {
	key := append(append(append(make([]byte, 0, 64), l.kind...), l.name...), 0)
	if l.kind == byUpdate {
		key = binary.BigEndian.AppendUint64(key, uint64(p.time)^signBit)
	}
	return string(binary.BigEndian.AppendUint64(key, p.seq))
}

// parsePosition reads what follows a list's prefix in a key.
func parsePosition(b []byte) (p position, ok bool) {
	if len(b) == 16 {
		p.time, b = int64(binary.BigEndian.Uint64(b)^signBit), b[8:]
	}
	if len(b) != 8 {
		return p, false
	}
	p.seq = binary.BigEndian.Uint64(b)
	return p, true
}

// listing is a task's entry in a list.
type listing struct {
	list list
	at   position
}

func (l listing) key() string { return l.list.key(l.at) }

// listings appends t's entries in the lists, other than those of byNeed. t may be nil.
func (t *Task) listings(in []listing) []listing {
	if t == nil {
		return in
	}
	state := statemachine.Fold(t.State)
	in = append(in, listing{t.updateList(state), t.position(true)})
	add := func(kind, name string) { in = append(in, listing{list{kind, name}, t.position(false)}) }
	if t.Pruned {
		add(byPruned, "")
		return in
	}
	add(byCreation, "")
	add(byState, state)
	add(byAgent, t.From)
	if t.To != "" && t.To != t.From {
		add(byAgent, t.To)
	}
	if t.To != "" && !t.Terminal {
		add(byPending, t.To)
	}
	if parent := t.work().Parent; parent != "" {
		add(byParent, parent)
	}
	if t.Unresolved() {
		add(byUnresolved, "")
	}
	return in
}

// listedNeeds returns the ids under which byNeed has t, which may be nil. There can be thousands.
func (t *Task) listedNeeds() []string {
	if t == nil || t.Pruned {
		return nil
	}
	return t.work().Needs
}

// needChanges adds to some lists the entries of byNeed that go with a change of one task.
func needChanges(byList map[list][]snapshot.Entry, was, is *Task) {
	before, after := was.listedNeeds(), is.listedNeeds()
	if slices.Equal(before, after) {
		return
	}
	// addOthers gives a value to the entry of each id that is not among some others. A nil value removes it.
	addOthers := func(ids, others []string, value []byte) {
		others = slices.Sorted(slices.Values(others))
		for _, id := range ids {
			if _, found := slices.BinarySearch(others, id); !found {
				l := list{byNeed, id}
				byList[l] = append(byList[l], snapshot.Entry{Key: l.key(is.position(false)), Value: value})
			}
		}
	}
	addOthers(before, after, nil)
	addOthers(after, before, []byte(is.ID))
}

// updateList returns t's list of byUpdate, given its folded state.
func (t *Task) updateList(state string) list {
	switch {
	case t.Pruned:
		return list{byUpdate, updatedPruned}
	case !t.Terminal:
		return list{byUpdate, updatedOpen + state}
	case t.Unresolved():
		return list{byUpdate, updatedUnresolved + state}
	}
	return list{byUpdate, updatedEnded + state}
}

// stateCounts counts tasks by state, and pruned tasks under "".
type stateCounts map[string]int64

func (c stateCounts) add(t *Task, n int64) {
	switch {
	case t == nil:
	case t.Pruned:
		c[""] += n
	default:
		c[t.State] += n
	}
}

func loadStateCounts(base *snapshot.Snapshot) (stateCounts, error) {
	counts := stateCounts{}
	err := frozenTable{base: base}.scan(countKeys, "", func(key, value []byte) bool {
		n, _ := binary.Uvarint(value)
		counts[string(key[len(countKeys):])] = int64(n)
		return true
	})
	return counts, err
}

// recentTasks are the tasks changed since a snapshot, in order of creation.
// The last one built is kept, for the next page of the same listing.
type recentTasks struct {
	base, at journal.Position
	tasks    []*Task
}

func (s *State) recentTasks(f frozenTable) []*Task {
	if r := s.listing.Load(); r != nil && r.base == f.base.Position() && r.at == f.at {
		return r.tasks
	}
	r := &recentTasks{base: f.base.Position(), at: f.at, tasks: byCreationOrder(f.tail, f.at.Seq)}
	s.listing.Store(r)
	return r.tasks
}

// byCreationOrder returns the latest version of each task among a table's
// entries at seq.
func byCreationOrder(entries []*entry, seq uint64) []*Task {
	var tasks []*Task
	for _, e := range entries {
		if t, ok := e.val.(*Task); ok && e.current(seq) {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, func(a, b *Task) int {
		return cmp.Or(cmp.Compare(a.FirstSeq, b.FirstSeq), cmp.Compare(b.LastSeq, a.LastSeq))
	})
	return slices.CompactFunc(tasks, func(a, b *Task) bool { return a.FirstSeq == b.FirstSeq })
}

// eachChange calls visit with each changed task, and what base holds for it.
// known, which may be nil, spares a lookup for the tasks that it has.
func eachChange(base *snapshot.Snapshot, changed []*Task, known *recentTasks, visit func(was, is *Task) error) error {
	var old []*Task
	if known != nil && known.at == base.Position() {
		old = known.tasks
	}
	for _, is := range changed {
		for len(old) > 0 && old[0].FirstSeq < is.FirstSeq {
			old = old[1:]
		}
		var was *Task
		if len(old) > 0 && old[0].FirstSeq == is.FirstSeq {
			was = old[0]
		} else if is.FirstSeq <= base.Position().Seq {
			val, err := load(base, TaskStreams+is.ID, decodeTask)
			if err != nil {
				return err
			}
			was, _ = val.(*Task)
		}
		if err := visit(was, is); err != nil {
			return err
		}
	}
	return nil
}

// queueChanges returns base's queues with the changes among some entries that are not tasks.
func queueChanges(base *snapshot.Snapshot, entries []*entry) (_ *queues, err error) {
	qs := newQueues(base)
	for _, e := range entries {
		decode := queuedDecoder(e.key)
		if _, isTask := e.val.(*Task); isTask || decode == nil {
			continue
		}
		var was value
		if !newerThan(base, e.val) {
			was, err = load(base, e.key, decode)
		}
		if err == nil {
			err = qs.move(e.key, was, e.val)
		}
		if err != nil {
			return nil, err
		}
	}
	return qs, nil
}

// indexChanges returns, sorted, the index entries that go with some changed tasks, which
// come in order of creation. qs has the other changes to the queues. Each of others has the sorted
// entries of one more index.
func indexChanges(base *snapshot.Snapshot, changed []*Task, known *recentTasks, qs *queues, others ...[]snapshot.Entry) ([]snapshot.Entry, error) {
	counts, err := loadStateCounts(base)
	if err != nil {
		return nil, err
	}
	byList := map[list][]snapshot.Entry{}
	var before, after []listing
	err = eachChange(base, changed, known, func(was, is *Task) error {
		counts.add(was, -1)
		counts.add(is, 1)
		before, after = was.listings(before[:0]), is.listings(after[:0])
		for _, l := range before {
			if !slices.Contains(after, l) {
				byList[l.list] = append(byList[l.list], snapshot.Entry{Key: l.key()})
			}
		}
		id := []byte(is.ID)
		for _, l := range after {
			if !slices.Contains(before, l) {
				byList[l.list] = append(byList[l.list], snapshot.Entry{Key: l.key(), Value: id})
			}
		}
		needChanges(byList, was, is)
		return qs.move(TaskStreams+is.ID, was, is)
	})
	if err != nil {
		return nil, err
	}
	var runs [][]snapshot.Entry
	for l, entries := range byList {
		if l.kind == byUpdate { // The others were sorted as they grew.
			sortEntries(entries)
		}
		runs = append(runs, entries)
	}
	for _, run := range append(others, qs.entries()) {
		if len(run) > 0 {
			runs = append(runs, run)
		}
	}
	for state, n := range counts {
		e := snapshot.Entry{Key: countKeys + state}
		if n != 0 {
			e.Value = appendUint(nil, uint64(n))
		}
		runs = append(runs, []snapshot.Entry{e})
	}
	slices.SortFunc(runs, func(a, b []snapshot.Entry) int { return strings.Compare(a[0].Key, b[0].Key) })
	return slices.Concat(runs...), nil
}

func sortEntries(entries []snapshot.Entry) {
	slices.SortFunc(entries, func(a, b snapshot.Entry) int { return strings.Compare(a.Key, b.Key) })
}
