package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/taskjournal/taskjournal/internal/vfs"
)

const (
	// copyingName marks a directory that Copy has created and never finished. It
	// can be read, and takes no other writer.
	copyingName    = "copying"
	unfinishedNote = " is a backup or a restore that has not finished, so it may lack its source's later records"
	copyLockName   = "copy.lock"
	copyGroupBytes = 1 << 20
)

// CopyOptions says what Copy may find at its destination.
type CopyOptions struct {
	// Update lets it extend an earlier copy. Without it the destination must be
	// missing, empty, or a copy that was interrupted.
	Update bool
	// Progress, if not nil, is told now and then how many records are done.
	Progress func(done, total uint64)
	// Erase, if not nil, is called in the place of dest's FinishErasures if an erasure has been copied.
	Erase func(dest *Dir) error
}

// Copied tells what Copy did.
type Copied struct {
	Head    Position `json:"head"`    // the copy's last record
	Records uint64   `json:"records"` // that this call added
	Files   int      `json:"files"`   // blobs, secrets and quarantined files that it added
}

// Copy makes dest a journal with all that from holds at the time of the call,
// while others go on writing to it. It adds only what dest lacks, checks that
// against the chain, and never takes a record out of dest. After a crash dest
// holds whole batches and no fewer than before, and the next Copy goes on. An erasure
// that it copies is carried out in dest too.
func Copy(ctx context.Context, from Log, dest string, opts Options, how CopyOptions) (done Copied, err error) {
	if done.Head, err = from.Head(ctx); err != nil {
		return done, err
	}
	to, err := openCopy(ctx, from, dest, opts, how.Update)
	if err != nil {
		return done, err
	}
	defer to.Close()
	release, err := to.fs.TryLock(filepath.Join(dest, copyLockName))
	if errors.Is(err, vfs.ErrBusy) {
		return done, fmt.Errorf("%w: another process is copying to %s; wait until it ends", ErrLockTimeout, dest)
	} else if err != nil {
		return done, err
	}
	defer release()

	start, err := to.Head(ctx)
	if err != nil {
		return done, err
	}
	if err := (Cursor{Position: start}).Check(ctx, from); errors.Is(err, ErrHistoryChanged) {
		return done, fmt.Errorf("%w: %s holds seq %d with hash %.12s…, and the journal does not. One of them was repaired, restored or written to since the last copy. "+
			"Nothing was changed; keep that directory, and name a new one", ErrHistoryChanged, dest, start.Seq, start.Hash)
	} else if err != nil {
		return done, err
	}
	if files, ok := from.(*Dir); ok {
		if err := files.warnOfDoubts(ctx, opts.resolve().Warn); err != nil {
			return done, err
		}
	}
	if done.Head.Seq <= start.Seq { // Another Copy has overtaken this one.
		done.Head = start
	}
	for at := start; ; {
		// A file is stored before the record that names it, so those that are there
		// now serve every record through the head that was read before.
		if files, ok := from.(*Dir); ok {
			added, err := files.copyFiles(ctx, to)
			if done.Files += added; err != nil {
				return done, err
			}
		}
		if err := to.copyRecords(ctx, from, at, done.Head.Seq, how.Progress); err != nil {
			return done, err
		}
		at, done.Records = done.Head, done.Head.Seq-start.Seq
		// An erasure meanwhile may have taken bodies and blobs before they were copied.
		if done.Head, err = pastErasures(ctx, from, at); err != nil {
			return done, err
		} else if done.Head == at {
			break
		}
	}
	if err := to.finishCopy(done.Head); err != nil || !to.Erasing() {
		return done, err
	}
	if how.Erase == nil {
		return done, to.FinishErasures(ctx, FinishOptions{Wait: true})
	}
	return done, how.Erase(to)
}

// pastErasures returns the end of the last batch after a position that has an erasure, or else that position.
func pastErasures(ctx context.Context, log Log, at Position) (Position, error) {
	head, err := log.Head(ctx)
	if err != nil || head.Seq <= at.Seq {
		return at, err
	}
	erases := false
	err = log.Scan(ctx, at, head.Seq, func(r *Record) error {
		if erases = erases || r.isErasure(); erases && !r.More {
			at, erases = r.Position(), false
		}
		return nil
	})
	return at, err
}

// warnOfDoubts tells what a copy, which will look sound, would otherwise hide.
func (d *Dir) warnOfDoubts(ctx context.Context, warn func(error)) error {
	var c Condition
	if err := d.inspectEnd(ctx, &c); err != nil {
		return err
	}
	unfinished, err := d.unfinishedCopy()
	if unfinished {
		c.Faults = append(c.Faults, d.path+unfinishedNote)
	}
	for _, fault := range c.Faults {
		warn(errors.New(fault))
	}
	return err
}

func openCopy(ctx context.Context, from Log, dest string, opts Options, update bool) (*Dir, error) {
	first, err := from.Record(ctx, 1)
	if err != nil {
		return nil, err
	}
	var g Group
	g.addStored(&first)
	err = create(ctx, opts.Rig.Resolve().FS, dest, seed{id: from.ID(), first: &g, copying: true}, opts.resolve())
	if err != nil && !errors.Is(err, ErrExists) {
		return nil, err
	}
	to, err := Open(dest, opts)
	if err != nil {
		return nil, err
	}
	to.copying = true
	unfinished, err := to.unfinishedCopy()
	switch {
	case err != nil:
	case to.id != from.ID():
		err = fmt.Errorf("%w at %s, and it is not this one; name a new directory", ErrExists, dest)
	case !update && !unfinished:
		err = fmt.Errorf("%w at %s, and is never overwritten; name a new directory", ErrExists, dest)
	default:
		return to, nil
	}
	return nil, errors.Join(err, to.Close())
}

func (d *Dir) unfinishedCopy() (bool, error) {
	_, err := vfs.Size(d.fs, filepath.Join(d.path, copyingName))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// refuseUnfinishedCopy keeps part of a history from being taken for all of it.
func (d *Dir) refuseUnfinishedCopy() error {
	unfinished, err := d.unfinishedCopy()
	if unfinished && !d.copying {
		return fmt.Errorf("%s is a backup or a restore that has not finished, so it takes no writes; run that command again, or delete %s to use it as it is",
			d.path, filepath.Join(d.path, copyingName))
	}
	return err
}

// finishCopy syncs head too, so that a copy which later loses its end says so.
// It writes head first, since an earlier write or sync of it may have failed.
func (d *Dir) finishCopy(at Position) error {
	head := d.writer.signals.head
	if _, err := head.WriteAt(appendHead(nil, d.id, at), 0); err != nil {
		return err
	}
	if err := head.Sync(); err != nil {
		return d.fail(err)
	}
	return d.removeAll([]string{filepath.Join(d.path, copyingName)})
}

func (d *Dir) copyRecords(ctx context.Context, from Log, start Position, end uint64, progress func(done, total uint64)) error {
	var g Group
	g.Reset(start)
	commit := func() error {
		tx, err := d.Begin(ctx)
		if err != nil {
			return err
		}
		written, err := tx.Append(&g)
		if g.Reset(written); progress != nil && err == nil {
			progress(written.Seq-start.Seq, end-start.Seq)
		}
		return errors.Join(err, d.Sync(written))
	}
	err := from.Scan(ctx, start, end, func(r *Record) error {
		if g.addStored(r); !r.More && int64(len(g.text)) >= min(copyGroupBytes, d.rig.SegmentBytes) {
			return commit()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return commit()
}

// addStored appends a line that a Log has checked. The group must not be
// appended before a batch has ended.
func (g *Group) addStored(r *Record) {
	if r.isErasure() {
		g.erasures = append(g.erasures, r.Seq)
	}
	if g.text = append(g.text, r.Line...); !r.More {
		g.ends = append(g.ends, batchEnd{len(g.text), r.Position()})
	}
}
