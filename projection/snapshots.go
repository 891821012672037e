package projection

import (
	"context"
	"errors"
	"time"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/snapshot"
)

// The built-in projection's snapshots have a version for each release that changed their layout.
// A release that lacks a level so cannot start from a snapshot taken after the upgrade. It
// replays, meets the journal.upgraded record, and stops.
//
// The first release's have the same values, and lack some indexes. A journal that has no other
// is opened from one of those, and is replayed only when such an index is needed.
const (
	snapshotVersion        = 6
	earlierSnapshotVersion = 4
)

// errUnindexed is handled as damage is: the state is recovered without that snapshot.
var errUnindexed = errors.New("the snapshot is of an earlier release, and lacks an index")

// Tail measures what the next recovery would have to replay.
type Tail struct {
	Records uint64
	Bytes   int64
	// Steps counts the keys that are read or written by those records that touch many,
	// such as the completion of a task with many dependents.
	Steps uint64
	// Littered is set if a snapshot was passed over, and a new one would clear it away, or if
	// the one in use is of an earlier release.
	Littered bool
}

// Tail returns the longest tail of any running projection.
func (s *State) Tail() Tail {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tail := Tail{Littered: s.hasUnusable.Load() || s.tables[0].unindexed}
	for _, t := range s.tables {
		if t.stopped == nil {
			tail.Records = max(tail.Records, t.at.Seq-t.base.Position().Seq)
			tail.Bytes = max(tail.Bytes, t.tailBytes)
			tail.Steps = max(tail.Steps, t.steps)
		}
	}
	return tail
}

// Snapshots describes every snapshot in the directory, of any projection.
func (s *State) Snapshots() ([]snapshot.Info, error) {
	if s.opts.Dir == "" {
		return nil, nil
	}
	return s.stores[0].List()
}

// Adopt moves the state onto the newest snapshots that it has caught up with,
// whoever took them, which frees the memory of what they hold. It writes nothing.
func (s *State) Adopt() error {
	for i, store := range s.stores {
		s.mu.RLock()
		at, from, unindexed := s.tables[i].at, s.tables[i].base.Position(), s.tables[i].unindexed
		s.mu.RUnlock()
		snap, err := store.Latest(at.Seq)
		if err != nil {
			return err
		}
		// What was folded onto a snapshot of the first release lacks marks that depend on earlier ones.
		if unindexed && snap.Position().Seq >= from.Seq {
			snap.Close()
			return s.Reload(context.Background())
		}
		s.rebase(i, snap)
	}
	return nil
}

// rebase moves the ith table onto snap, if snap lies between the table's base and its
// position. It closes whichever of the two snapshots is no longer used.
func (s *State) rebase(i int, snap *snapshot.Snapshot) {
	s.fold.Lock()
	s.mu.Lock()
	t := s.tables[i]
	if seq := snap.Position().Seq; !s.closed && !snap.Damaged() && seq >= t.base.Position().Seq && seq <= t.at.Seq {
		snap = t.rebase(snap, s.tuning.CachedEntries)
	}
	s.mu.Unlock()
	s.fold.Unlock()
	snap.Close()
}

// Save takes a snapshot of each running projection, while commits go on. It
// returns snapshot.ErrBusy if another process keeps the snapshot lock for all
// of wait. With whole set it builds on no file in the directory.
func (s *State) Save(ctx context.Context, wait time.Duration, whole bool) error {
	for i, store := range s.stores {
		err := s.view(ctx, s.name(i), func(f frozenTable) error {
			if f.unindexed {
				return errUnindexed
			}
			// Past an upgrade the first release cannot open the journal, and needs no snapshot.
			var upgraded value
			if i == 0 {
				var err error
				upgraded, err = f.get(levelKey, decodeUpgrade)
				if err != nil {
					return err
				}
			}
			snap, err := store.Take(ctx, snapshot.Update{
				At: f.at, Base: f.base, Whole: whole, DropEarlier: upgraded != nil, Wait: wait,
				Changes: func(base *snapshot.Snapshot) ([]snapshot.Entry, error) {
					if err := s.ensureDurable(ctx, f.at); err != nil {
						return nil, err
					}
					return s.changes(f, base, i == 0)
				},
			})
			if err == nil {
				s.rebase(i, snap)
			}
			return err
		})
		if err != nil && !errors.Is(err, ErrStopped) {
			return err
		}
	}
	s.hasUnusable.Store(false)
	return nil
}

// ensureDurable makes sure that the log will never fall short of a snapshot at a
// position, which would pass for lost records. It runs under the snapshot lock,
// as a repair does. Having read the records is not enough: after another process's failed
// sync, they reach the disk only when a writer next takes the write lock.
func (s *State) ensureDurable(ctx context.Context, at journal.Position) error {
	tx, err := s.log.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Abort()
	var nothing journal.Group
	nothing.Reset(tx.End())
	end, err := tx.Append(&nothing)
	if err == nil {
		err = s.log.Sync(end)
	}
	if err == nil {
		_, err = s.log.Head(ctx) // It notices a repair.
	}
	if err == nil {
		err = journal.Cursor{Position: at}.Check(ctx, s.log)
	}
	return err
}

// changes returns the entries that lead from base to f, with those of the indexes if indexed is set.
func (s *State) changes(f frozenTable, base *snapshot.Snapshot, indexed bool) ([]snapshot.Entry, error) {
	entries := f.since(base.Position().Seq, "")
	if !indexed {
		return encodeEntries(entries), nil
	}
	branches, err := summaryChanges(base, entries)
	if err != nil {
		return nil, err
	}
	missions, err := missionChanges(base, entries)
	if err != nil {
		return nil, err
	}
	tasks := byCreationOrder(entries, f.at.Seq)
	queues, err := queueChanges(base, entries)
	if err != nil {
		return nil, err
	}
	indexes, err := indexChanges(base, tasks, s.saved.Load(), queues, branches, missions)
	if len(tasks) <= s.tuning.CachedEntries {
		s.saved.Store(&recentTasks{at: f.at, tasks: tasks})
	}
	return append(encodeEntries(entries), indexes...), err
}

// Scrub reads the snapshots in use, and recovers without any that is damaged,
// so that the next Save does not build on it.
func (s *State) Scrub(ctx context.Context) error {
	for i := range s.stores {
		err := s.view(ctx, s.name(i), func(f frozenTable) error { return f.base.Check() })
		if err != nil && !errors.Is(err, ErrStopped) {
			return err
		}
	}
	return nil
}

func (s *State) name(table int) string {
	if table == 0 {
		return coreName
	}
	return s.opts.Custom[table-1].Name
}

// NeedsMerge reports whether Merge has work to do.
func (s *State) NeedsMerge() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, t := range s.tables {
		if t.base.NeedsMerge() {
			return true
		}
	}
	return false
}

// Merge joins snapshot layers of like size, and moves the state onto the
// result. Commits and Save go on meanwhile.
func (s *State) Merge(ctx context.Context) error {
	for _, store := range s.stores {
		if err := s.retryOnDamage(ctx, func() error { return store.Merge(ctx) }); err != nil {
			return err
		}
	}
	return s.Adopt()
}

// Base describes the snapshot on disk from which the built-in projection would
// be recovered now. It is zero if there is none.
func (s *State) Base() (snapshot.Info, error) {
	infos, err := s.Snapshots()
	for _, store := range []*snapshot.Store{s.stores[0], s.earlier} {
		for _, info := range infos {
			if snap, err := store.Open(info); err == nil {
				snap.Close()
				return info, nil
			}
		}
	}
	return snapshot.Info{}, err
}
