package journal

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/internal/vfs"
)

// A quarantined file has this suffix until a record in the log tells of it.
const (
	unrecordedExt  = ".unrecorded"
	quarantineTemp = ".saving"
)

// recover opens the active segment and makes it safe to build on. It runs
// under the write lock, and each step can be repeated after a crash.
func (w *writer) recover(ctx context.Context) (err error) {
	d := w.dir
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.closeFiles()
	defer func() {
		if err != nil {
			w.closeFiles()
		}
	}()
	head, end, err := d.survey(ctx) // Before anything is created or changed.
	if err != nil {
		return err
	}
	if w.signals, err = d.openSignals(vfs.Ensure); err != nil {
		return err
	}
	w.cached = false
	if w.headLock, err = d.fs.OpenLock(w.signals.headPath); err != nil {
		return err
	}
	if w.layout, err = w.signals.layout(); err != nil {
		return err
	}
	w.end = end.mark
	if err := w.openSegment(head, end); err != nil {
		return err
	}
	if end.torn > 0 {
		if err := w.quarantine(end.torn); err != nil {
			return err
		}
	}
	if head.Seq < w.end.Seq {
		if err := w.flush(w.end); err != nil {
			return err
		}
	}
	// These go down too if the log has been cut, so that no later sync is skipped.
	d.mu.Lock()
	d.written = w.end
	d.synced.Store(w.end.Seq)
	d.mu.Unlock()
	d.settle(w.end)
	if head.Seq == 0 { // As in a new journal, head must outlast the next crash.
		if err := errors.Join(w.signals.head.Sync(), d.fs.SyncDir(d.path)); err != nil {
			return d.fail(err)
		}
		d.opts.Warn(fmt.Errorf("%s was missing or damaged, and now says seq %d; if the log had lost records from its end, nothing shows it", w.signals.headPath, w.end.Seq))
	}
	names, _, err := d.shelf.files()
	if err != nil {
		return err
	}
	w.sealDue = slices.ContainsFunc(names, func(n segmentName) bool { return !n.sealed && n.first < w.end.segment })
	return nil
}

func (w *writer) openSegment(head Position, end ending) (err error) {
	d := w.dir
	// Whoever created the journal or the segment may have died before it
	// synced the name. Once head has got that far, someone has.
	if head.Seq <= 1 {
		if err := d.fs.SyncDir(d.path); err != nil {
			return d.fail(err)
		}
	}
	if end.sealed { // A copy that left out the empty segment after it.
		if w.layout, err = w.signals.raiseLayout(); err != nil {
			return err
		}
		return w.startSegment()
	}
	if head.Seq < end.segment {
		if err := d.fs.SyncDir(d.shelf.dir); err != nil {
			return d.fail(err)
		}
	}
	if w.file, err = d.fs.Open(d.shelf.path(segmentName{first: end.segment}), vfs.Write); err != nil {
		return err
	}
	if w.size, err = w.file.Size(); err != nil {
		return err
	}
	w.padded = w.padded || w.size > end.offset+end.torn

	// If someone's sync of the bytes above head failed, their pages are clean
	// and were never written, and our new descriptor will not be told. Writing
	// them again makes the next sync mean what it says.
	var from int64
	if end.witnessed.segment == end.segment {
		from = end.witnessed.offset
	}
	if from < end.offset {
		_, err = io.Copy(io.NewOffsetWriter(w.file, from), io.NewSectionReader(w.file, from, end.offset-from))
	}
	return err
}

// quarantine saves a torn tail durably, and only then cuts it off.
func (w *writer) quarantine(size int64) error {
	d := w.dir
	dir := filepath.Join(d.path, quarantineName)
	if err := vfs.EnsureDir(d.fs, dir); err != nil {
		return err
	}
	digest, temp := sha256.New(), filepath.Join(dir, quarantineTemp)
	err := vfs.WriteSynced(d.fs, temp, func(out io.Writer) error {
		_, err := io.Copy(io.MultiWriter(out, digest), io.NewSectionReader(w.file, w.end.offset, size))
		return err
	})
	if err != nil {
		return fmt.Errorf("the log has a torn tail, which could not be saved: %w; make room on the disk and try again", err)
	}
	name := fmt.Sprintf("%020d-%.8x.torn%s", w.end.Seq, digest.Sum(nil), unrecordedExt)
	if err := d.fs.Rename(temp, filepath.Join(dir, name)); err != nil {
		return err
	}
	if err := d.fs.SyncDir(dir); err != nil {
		return err
	}
	if err := w.cut(); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return d.fail(err)
	}
	return nil
}

// repaired is the data of a journal.repaired record.
type repaired struct {
	File  string `json:"file"` // relative to the journal
	Bytes int64  `json:"bytes"`
}

// recordRepairs appends a record for each quarantined file that has none. A
// crash may make it record one twice, but never skip one.
func (w *writer) recordRepairs() error {
	d := w.dir
	dir := filepath.Join(d.path, quarantineName)
	names, err := d.fs.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	slices.Sort(names)
	for _, name := range names {
		if final, ok := strings.CutSuffix(name, unrecordedExt); ok && err == nil {
			err = w.recordRepair(dir, final)
		}
	}
	return err
}

func (w *writer) recordRepair(dir, name string) error {
	d, final := w.dir, filepath.Join(dir, name)
	size, err := vfs.Size(d.fs, final+unrecordedExt)
	if err != nil {
		return err
	}
	data, err := json.Marshal(repaired{File: path.Join(quarantineName, name), Bytes: size})
	if err != nil {
		return err
	}
	var g Group
	g.Reset(w.end.Position)
	if err := g.Add([]Record{{Time: d.opts.Clock(), Stream: Stream, Type: TypeRepaired, Actor: d.opts.Actor, Data: data}}); err != nil {
		return err
	}
	if err := w.append(&g); err != nil {
		return err
	}
	w.syncing.Lock()
	err = w.flush(w.end)
	if w.syncing.Unlock(); err != nil {
		return err
	}
	d.opts.Warn(fmt.Errorf("a write that did not finish left %d bytes at the end of the log; they are now in %s", size, final))
	return d.fs.Rename(final+unrecordedExt, final)
}
