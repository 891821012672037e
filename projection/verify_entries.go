package projection

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/snapshot"
)

// comparison is one pass over a replayed state and a snapshot at its position. It emits the entries
// that the state calls for, and those that the snapshot has.
//
// It derives the indexes from the replayed values alone, and shares with the code that keeps them
// up only the functions that say where one value belongs.
type comparison struct {
	snap     *snapshot.Snapshot
	replayed *overlay
	// earlier is set for a snapshot of the first release. Of that, all is checked that this release
	// reads, which leaves out the queues.
	earlier bool
	emit    emitFunc

	counts   stateCounts
	branches map[block]*blockSummary // one for every 4,096 records
	listings []listing
	buf      []byte
}

// compare returns an error unless a snapshot has just the entries that the replayed state calls for.
func compare(ctx context.Context, snap *snapshot.Snapshot, o *overlay, earlier bool) error {
	return compareSets(func(emit emitFunc) error {
		c := comparison{snap: snap, replayed: o, earlier: earlier, emit: emit, counts: stateCounts{}, branches: map[block]*blockSummary{}}
		if err := c.wantState(ctx); err != nil {
			return err
		}
		return scanAll(ctx, snap, c.seeStored)
	})
}

// scanAll visits each entry of a snapshot until there is an error.
func scanAll(ctx context.Context, snap *snapshot.Snapshot, visit func(key string, value []byte) error) error {
	var stop error
	seen := 0
	err := snap.Scan("", nil, func(key, value []byte) bool {
		stop = visit(string(key), value)
		seen++
		if stop == nil && seen%4096 == 0 {
			stop = ctx.Err()
		}
		return stop == nil
	})
	return cmp.Or(err, stop)
}

// builtIn reports whether the projection is the one that has indexes.
func (c *comparison) builtIn() bool { return c.replayed.table.custom == nil }

// wantState emits all that the replayed state calls for, whether it is in memory or has been spilled.
func (c *comparison) wantState(ctx context.Context) error {
	if err := scanAll(ctx, c.replayed.table.base, c.wantSpilled); err != nil {
		return err
	}
	for _, e := range c.replayed.changed {
		if e.val == nil {
			continue
		}
		c.buf = e.val.appendTo(c.buf[:0])
		if err := c.wantValue(e.key, c.buf, e.val); err != nil {
			return err
		}
	}
	for state, n := range c.counts {
		c.emit(wanted, countKeys+state, appendUint(nil, uint64(n)))
	}
	for _, b := range slices.SortedFunc(maps.Keys(c.branches), func(a, b block) int { return strings.Compare(a.key(), b.key()) }) {
		if err := c.wantSummary(b.key(), c.branches[b].appendTo(nil)); err != nil {
			return err
		}
	}
	return nil
}

// wantSpilled is wantValue for an entry of the temporary files, unless a later record has changed it.
func (c *comparison) wantSpilled(key string, text []byte) error {
	if c.replayed.changed[key] != nil || c.builtIn() && strings.HasPrefix(key, trieKeys) {
		return nil
	}
	decode := queuedDecoder(key)
	if strings.HasPrefix(key, leafKeys) {
		decode = decodeLeaf
	}
	if decode == nil || !c.builtIn() { // Nothing is derived from it.
		return c.wantValue(key, text, nil)
	}
	val, err := decodeValue(key, text, decode)
	if err != nil {
		return err
	}
	return c.wantValue(key, text, val)
}

// decodeLeaf is decodeSummary for a block of height 0, whose number ends its key.
func decodeLeaf(key string, d *decoder) value {
	val := decodeSummary(key, d)
	if s, ok := val.(*blockSummary); ok {
		s.block.number = binary.BigEndian.Uint64([]byte(key[len(leafKeys):]))
	}
	return val
}

// wantValue emits a value's own entry, and those that it has in the indexes. text is its encoding.
func (c *comparison) wantValue(key string, text []byte, val value) error {
	if c.earlier && !inFirstRelease(key) {
		return nil
	}
	switch v := val.(type) {
	case *blockSummary:
		c.addToBranches(v)
		return c.wantSummary(key, text)
	case *Task:
		c.counts.add(v, 1)
		c.listings = v.listings(c.listings[:0])
		for _, need := range v.listedNeeds() {
			c.listings = append(c.listings, listing{list{byNeed, need}, v.position(false)})
		}
		id := []byte(v.ID)
		for _, l := range c.listings {
			if !c.earlier || l.list.inFirstRelease() {
				c.emit(wanted, l.key(), id)
			}
		}
	case *Mission:
		if !c.earlier {
			c.emit(wanted, v.listKey(), nil)
		}
	}
	c.emit(wanted, key, text)
	if !c.earlier {
		c.wantQueued(key, val)
	}
	return nil
}

func (c *comparison) addToBranches(leaf *blockSummary) {
	for height := 1; height <= treeHeight; height++ {
		b := blockOf(leaf.block.span().First, height)
		if c.branches[b] == nil {
			c.branches[b] = newSummary(b)
		}
		c.branches[b].include(leaf)
	}
}

// wantSummary emits only the key of a summary. A stored one need not have the very bytes of the
// replay's, so it is looked up, and an empty value stands for one that agrees.
func (c *comparison) wantSummary(key string, replayed []byte) error {
	text, err := c.snap.Get(key)
	if sameSummary(text, replayed) {
		replayed = nil
	}
	c.emit(wanted, key, replayed)
	return err
}

// seeStored emits an entry of the snapshot.
func (c *comparison) seeStored(key string, value []byte) error {
	switch {
	case !c.builtIn():
	case strings.HasPrefix(key, trieKeys) && c.earlier:
		return nil
	case strings.HasPrefix(key, rootKeys):
		return c.seeQueue(key, value)
	case strings.HasPrefix(key, trieKeys), strings.HasPrefix(key, leafKeys), strings.HasPrefix(key, branchKeys):
		value = nil // Whatever calls for such a key looks at its value.
	}
	c.emit(stored, key, value)
	return nil
}

// inFirstRelease reports whether that release's fold of the same records writes a key too.
func inFirstRelease(key string) bool {
	return !slices.ContainsFunc([]string{leafKeys, notableKeys, usedRunKeys, approvedKeys}, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
