package projection

import (
	"slices"

	"github.com/taskjournal/taskjournal/journal"
)

// overlay holds a Tx's changes to one table until they are durable.
type overlay struct {
	table   *table
	at      journal.Position
	bytes   int64
	stopped error
	changed map[string]*entry

	// While undoable, put records what it replaces.
	undoable bool
	undo     []replaced

	// A command reads a key, and then the rules read it again. One slot for
	// each of the last few keys spares the second search.
	recent [4]*entry
	next   int
}

type replaced struct {
	key string
	was *entry
}

func (o *overlay) get(key string, decode decodeFunc) (value, error) {
	if e := o.changed[key]; e != nil {
		return e.val, nil
	}
	if o.undoable {
		for _, e := range o.recent {
			if e != nil && e.key == key {
				return e.val, nil
			}
		}
	}
	e := o.table.cached(key)
	if e == nil {
		val, err := load(o.table.base, key, decode)
		if err != nil || !o.undoable {
			return val, err
		}
		e = &entry{key: key, val: val}
	}
	o.recent[o.next%len(o.recent)] = e
	o.next++
	return e.val, nil
}

func (o *overlay) put(key string, seq uint64, val value) {
	if o.undoable {
		o.undo = append(o.undo, replaced{key, o.changed[key]})
	}
	o.changed[key] = &entry{key, seq, val}
}

// rewrite reports whether key's value is the overlay's own and need not be
// kept for an undo, and so may be changed in place by record seq.
func (o *overlay) rewrite(key string, seq uint64) bool {
	if o.undoable {
		return false
	}
	e := o.changed[key]
	if e != nil {
		e.seq = seq
	}
	return e != nil
}

func (o *overlay) rollback() {
	for _, u := range slices.Backward(o.undo) {
		if u.was == nil {
			delete(o.changed, u.key)
		} else {
			o.changed[u.key] = u.was
		}
	}
	o.undo = o.undo[:0]
}

// publish needs the State's write lock.
func (o *overlay) publish() {
	t := o.table
	t.tail = slices.Grow(t.tail, len(o.changed))
	adopt := len(t.young) == 0 && len(o.changed) > reusableOverlay
	for key, e := range o.changed {
		if t.tail = append(t.tail, e); !adopt {
			t.young[key] = e
		}
	}
	if adopt {
		t.young = o.changed
	}
	t.at, t.tailBytes, t.stopped = o.at, t.tailBytes+o.bytes, o.stopped
}

// reusableOverlay is the size up to which a map is cleared and used again.
const reusableOverlay = 1024

func (o *overlay) reset(t *table) {
	changed := o.changed
	if changed == nil || len(changed) > reusableOverlay {
		changed = map[string]*entry{}
	}
	clear(changed)
	*o = overlay{table: t, at: t.at, stopped: t.stopped, changed: changed, undo: o.undo[:0], undoable: t.custom != nil}
}
