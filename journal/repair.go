package journal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/internal/vfs"
)

const (
	// While records are being cut, head holds the last lost seq and a hash of
	// zeros, which stops everyone until a repair has finished.
	repairUnfinished = "a repair is under way or was interrupted"
	repairTemp       = ".repairing"
)

// RepairOptions says what Repair may do, and what its caller knows.
type RepairOptions struct {
	// Apply carries the plan out. Without it nothing is changed.
	Apply bool
	// Check, if not nil, sees each record of the chain in order. The log is cut
	// before the batch of the first that it refuses.
	Check func(*Record) error
	// Derived are files of one directory that were made from a log, such as
	// snapshots. They are removed, and saved first if they know of lost records.
	Derived []string
	// Reached is, by journal id, the last seq that they know of.
	Reached map[string]uint64
}

// Plan is what a repair would do, or has done.
type Plan struct {
	Damage []string `json:"damage"`
	Steps  []Step   `json:"steps"`
	// Keep is the end of the longest run of whole, chained batches from seq 1.
	Keep Position `json:"keep"`
	// LostFrom and LostTo are the records that leave the log, or zeros.
	LostFrom uint64 `json:"lost_from,omitzero"`
	LostTo   uint64 `json:"lost_to,omitzero"`
	// Acknowledged is the seq in head. If it is 0, more may be lost than is known.
	Acknowledged uint64 `json:"acknowledged"`
	// Readable counts the lost records that can still be read.
	Readable uint64 `json:"readable"`

	// Once applied, these name files in quarantine/: a copy of all that was
	// changed, and the readable lost records as JSONL.
	Saved       []string `json:"saved,omitempty"`
	RecordsFile string   `json:"records_file,omitzero"`
}

// Step is one change to one file.
type Step struct {
	File   string `json:"file"`
	Action string `json:"action"`
}

// Repair makes the journal in a directory usable again. It keeps every record
// that chains from the first, whatever stray bytes lie between them, and gives
// up the rest. It saves each file before it changes it, and appends
// journal.repaired. After a crash at any step, it can be run again.
func Repair(ctx context.Context, path string, opts Options, how RepairOptions) (Plan, error) {
	d, err := openDamaged(path, opts)
	if err != nil {
		return Plan{}, err
	}
	defer d.Close()
	x, err := d.repair(ctx, how)
	if err != nil {
		return Plan{}, err
	} else if !how.Apply {
		return x.Plan, nil
	}
	// Like any writer, this one records the report that is waiting in quarantine/.
	d.id = x.id
	tx, err := d.Begin(ctx)
	if err == nil {
		tx.Abort()
	}
	return x.Plan, err
}

func (d *Dir) repair(ctx context.Context, how RepairOptions) (*diagnosis, error) {
	if !how.Apply {
		return d.diagnose(ctx, how)
	}
	release, err := d.waitForSeals(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	if _, err := d.lock(ctx); err != nil {
		return nil, err
	}
	defer d.unlock()
	x, err := d.diagnose(ctx, how)
	if err != nil {
		return nil, err
	}
	if len(x.Steps) == 0 {
		return x, d.removeAll(how.Derived)
	}
	if err := x.save(ctx, how); err != nil {
		return nil, fmt.Errorf("what the repair would cut could not be saved, so nothing was changed: %w; make room on the disk and try again", err)
	}
	if err := x.apply(context.WithoutCancel(ctx), how); err != nil {
		return nil, fmt.Errorf("the repair stopped half way: %w; nothing more is lost, so remove the cause and run it again", err)
	}
	return x, nil
}

func (d *Dir) waitForSeals(ctx context.Context) (release func(), err error) {
	name := filepath.Join(d.path, sealLockName)
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if release, err = d.fs.TryLock(name); !errors.Is(err, vfs.ErrBusy) {
			return release, err
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if time.Since(start) > d.opts.LockTimeout {
			return nil, lockTimeout(name, d.opts.LockTimeout)
		}
	}
}

// save copies to quarantine/ all that apply will change.
func (x *diagnosis) save(ctx context.Context, how RepairOptions) error {
	d := x.dir
	var paths []string
	for _, step := range x.Steps {
		paths = append(paths, step.File)
	}
	if how.Reached[x.id] > x.Keep.Seq {
		paths = append(paths, how.Derived...)
	}
	for _, path := range paths {
		saved, err := d.putAside(x.Keep.Seq, "."+filepath.Base(path), vfs.Content(d.fs, path))
		if errors.Is(err, fs.ErrNotExist) || slices.Contains(x.Saved, saved) {
			continue
		} else if err != nil {
			return err
		}
		x.Saved = append(x.Saved, saved)
	}
	if x.Readable == 0 {
		return nil
	}
	names := slices.SortedFunc(slices.Values(slices.Concat(x.rewrite, x.remove)), compareNames)
	names = slices.DeleteFunc(names, func(n segmentName) bool { return slices.Contains(x.twins, n) })
	var err error
	x.RecordsFile, err = d.putAside(x.Keep.Seq, ".lost.jsonl", x.lines(ctx, names, x.Keep, func(r *Record) bool { return r.Seq > x.Keep.Seq }))
	return err
}

// lines returns a function that writes some of the records in some segments.
func (x *diagnosis) lines(ctx context.Context, names []segmentName, after Position, wanted func(*Record) bool) func(io.Writer) error {
	return func(w io.Writer) error {
		out := bufio.NewWriterSize(w, chunkSize)
		err := x.reread(ctx, names, after, func(r *Record) (err error) {
			if wanted(r) {
				_, err = out.Write(r.Line)
			}
			return err
		})
		return errors.Join(err, out.Flush())
	}
}

// apply takes its steps in an order that a crash cannot turn into a silent
// loss: head stops all others before a record goes, and lets them in again only
// when the report is waiting to be recorded.
func (x *diagnosis) apply(ctx context.Context, how RepairOptions) error {
	d := x.dir
	signals := &signals{lock: d.writer.lockFile}
	announce := func() error {
		signals.noteActive(0)
		_, err := signals.raiseLayout()
		return err
	}
	steps := []func() error{announce}
	if x.LostTo != 0 {
		steps = append(steps, func() error { return x.setHead(Position{Seq: x.LostTo}) })
	}
	steps = append(steps, x.report, func() error { return d.removeAll(how.Derived) }, func() error { return x.mendLog(ctx) }, x.mendMeta)
	if x.resetsHead() {
		steps = append(steps, x.resetHead)
	}
	for _, step := range append(steps, announce) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// setHead replaces the file, so that a writer whose sync is still under way
// raises only the old one.
func (x *diagnosis) setHead(at Position) error {
	return vfs.Publish(x.dir.fs, filepath.Join(x.dir.path, headName), repairTemp, vfs.Bytes(appendHead(nil, x.id, at)))
}

func (x *diagnosis) report() error {
	text, err := json.Marshal(&x.Plan, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = x.dir.putAside(x.Keep.Seq, reportExt+unrecordedExt, vfs.Bytes(append(text, '\n')))
	}
	return err
}

// removeAll removes files of one directory, durably.
func (d *Dir) removeAll(paths []string) error {
	for _, path := range paths {
		if err := d.fs.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if len(paths) == 0 {
		return nil
	}
	return d.fs.SyncDir(filepath.Dir(paths[0]))
}

// mendLog removes files first, since a twin may have the name that a segment is
// about to be written under.
func (x *diagnosis) mendLog(ctx context.Context) error {
	sh := &x.dir.shelf
	defer sh.forget()
	if err := vfs.EnsureDir(sh.fs, sh.dir); err != nil {
		return err
	}
	var gone []string
	for _, n := range slices.Backward(x.remove) {
		gone = append(gone, sh.path(n))
	}
	if err := x.dir.removeAll(gone); err != nil {
		return err
	}
	for _, n := range x.rewrite {
		chain := follower{at: x.spans[n].after}
		plain := segmentName{first: chain.at.Seq + 1}
		err := vfs.Publish(sh.fs, sh.path(plain), repairTemp, x.lines(ctx, []segmentName{n}, chain.at, func(r *Record) bool {
			if r.Seq > x.Keep.Seq || !chain.follows(r) {
				return false
			}
			chain.at = r.Position()
			return true
		}))
		if err == nil && n != plain {
			err = x.dir.removeAll([]string{sh.path(n)})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (x *diagnosis) mendMeta() error {
	if x.dir.id == x.id {
		return nil
	}
	return vfs.Publish(x.dir.fs, filepath.Join(x.dir.path, metaName), repairTemp, vfs.Bytes(append(metaText(x.id), '\n')))
}

// resetHead first makes sure that the log is durable as far as head will say.
func (x *diagnosis) resetHead() error {
	sh, at := &x.dir.shelf, x.Keep
	var err error
	if last := len(x.kept) - 1; at.Seq == 0 {
		var g Group
		if err = g.Add([]Record{firstRecord(x.id, x.dir.opts)}); err == nil {
			at, err = g.End(), vfs.Publish(sh.fs, sh.path(segmentName{first: 1}), repairTemp, vfs.Bytes(g.Bytes()))
		}
	} else if last >= 0 && !x.kept[last].sealed { // Its last sync may have failed, or never begun.
		path := sh.path(x.kept[last])
		err = vfs.Publish(sh.fs, path, repairTemp, vfs.Content(sh.fs, path))
	}
	if err != nil {
		return err
	}
	return x.setHead(at)
}
