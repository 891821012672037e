package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/taskjournal/taskjournal/internal/rig"
	"github.com/taskjournal/taskjournal/internal/vfs"
)

// Names in a journal's directory.
const (
	metaName       = "meta.json"
	lockName       = "lock"
	headName       = "head"
	logName        = "log"
	quarantineName = "quarantine"
	sealLockName   = "seal.lock"
)

// Options adjusts a Dir. The zero value is ready for use.
type Options struct {
	// Actor signs the log's own records. The default is "journal".
	Actor string
	// LockTimeout bounds a writer's wait for its turn. The default is 30 s.
	LockTimeout time.Duration
	// Clock gives records their time. The default is time.Now.
	Clock func() time.Time
	// Warn hears, from any goroutine, of trouble that fails no call, such as a
	// torn tail that was repaired or a segment that could not be sealed.
	Warn func(error)
	// Rig is for this module's own tests.
	Rig *rig.Rig
}

func (o Options) resolve() Options {
	o.Actor = cmp.Or(o.Actor, "journal")
	o.LockTimeout = cmp.Or(o.LockTimeout, 30*time.Second)
	if o.Clock == nil {
		o.Clock = time.Now
	}
	if o.Warn == nil {
		o.Warn = func(error) {}
	}
	return o
}

// pacer spaces out the checks that open files still have their names. Only a
// person replaces them unannounced, as when restoring a backup, and a check on
// every call would cost a busy writer a few percent.
type pacer struct{ last time.Time }

const checkNamesEvery = 2 * time.Millisecond

func (p *pacer) due() bool {
	if time.Since(p.last) < checkNamesEvery {
		return false
	}
	p.last = time.Now()
	return true
}

// Dir is a Log in a directory. Until its first Begin it takes no lock and
// changes nothing, so it can read a read-only copy.
type Dir struct {
	path  string
	id    string
	opts  Options
	rig   rig.Rig
	fs    vfs.FS
	shelf shelf

	// copying is set in Copy's destination, which gets no record of its own.
	copying bool

	turn    chan struct{} // holds a token while a goroutine has the write lock, or waits for it
	synced  atomic.Uint64 // how far writer vouches for the log
	erasing atomic.Bool
	sealer  sealer
	bell    bell

	mu      sync.Mutex
	signals *signals // nil until the end has been found
	named   pacer
	layout  uint64
	durable mark
	writer  *writer // set once, by the first to hold turn
	written mark    // where the last Append left the end
	writing bool    // a Tx is open
	failure error   // why nothing works any more
}

var _ Log = (*Dir)(nil)

// Open opens the journal in a directory. It reads only meta.json, so damage to
// the log is reported by the call that meets it.
func Open(path string, opts Options) (*Dir, error) {
	d := newDir(path, opts)
	var err error
	if d.id, err = readMeta(d.fs, path); err != nil {
		return nil, err
	}
	return d, nil
}

func newDir(path string, opts Options) *Dir {
	d := &Dir{path: path, opts: opts.resolve(), rig: opts.Rig.Resolve(), turn: make(chan struct{}, 1)}
	d.fs = d.rig.FS
	d.shelf.fs, d.shelf.dir = d.fs, filepath.Join(path, logName)
	return d
}

// ID implements Log.
func (d *Dir) ID() string { return d.id }

// Head implements Log. When nothing has changed it costs three small reads.
func (d *Dir) Head(ctx context.Context) (Position, error) { return d.head(ctx, 0, false) }

// head reaches seq need if the log does, acknowledged or not. With afresh set it
// trusts no open file, and so notices a replaced journal.
func (d *Dir) head(ctx context.Context, need uint64, afresh bool) (Position, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure != nil {
		return Position{}, d.failure
	}
	if d.signals != nil && !afresh {
		if done, err := d.catchUp(ctx, need); done || err != nil {
			return d.durable.Position, err
		}
	}
	err := d.shelf.lookAgain(func() error { return d.reload(ctx) })
	return d.durable.Position, err
}

// catchUp reads on from the known end. It reports false if that cannot be trusted.
func (d *Dir) catchUp(ctx context.Context, need uint64) (bool, error) {
	if d.named.due() && vfs.Replaced(d.signals.head) {
		return false, nil
	}
	layout, err := d.signals.layout()
	if err != nil || layout != d.layout {
		return false, err
	}
	head, err := d.signals.witness()
	if err != nil {
		return false, err
	}
	// Our own commit is about to move durable, and nobody else has finished one.
	if (d.writing || d.written.Seq > d.durable.Seq) && head.Seq != 0 && max(head.Seq, need) <= d.durable.Seq {
		return true, nil
	}
	end, _, err := d.extend(ctx, d.durable, nil)
	if err != nil || end.Seq < head.Seq {
		return false, err
	}
	// Our listing may date from the middle of a roll, and head have failed to follow.
	if end.offset >= d.rig.SegmentBytes && !d.shelf.lacks(segmentName{end.Seq + 1, false}, segmentName{end.Seq + 1, true}) {
		return false, nil
	}
	return true, d.show(end, head)
}

func (d *Dir) reload(ctx context.Context) error {
	d.signals.close()
	d.signals = nil
	signals, err := d.openSignals(vfs.Read)
	if err != nil {
		return err
	}
	if err := d.reloadWith(ctx, signals); err != nil {
		signals.close()
		return err
	}
	d.signals = signals
	return nil
}

// reloadWith reads head before the log, so the log that it sees reaches head.
func (d *Dir) reloadWith(ctx context.Context, signals *signals) (err error) {
	if d.layout, err = signals.layout(); err != nil {
		return err
	}
	head, err := signals.witness()
	if err != nil {
		return err
	}
	end, ok := d.guessEnding(ctx, head, signals.active())
	if !ok {
		found, err := d.findEnding(ctx, head)
		if err != nil {
			return err
		}
		end = found.mark
	}
	if d.durable.Seq != 0 && d.durable.Position != end.Position {
		if _, err := d.shelf.find(ctx, d.durable.Position, end.Seq); err != nil {
			return err
		}
	}
	return d.show(end, head)
}

// show makes end the durable end. Batches above head may be only in the page
// cache, as when their writer was killed before its sync, so it syncs them.
func (d *Dir) show(end mark, head Position) error {
	if end.Seq > max(head.Seq, d.durable.Seq) {
		s, _, err := d.shelf.holding(end.segment)
		if err != nil {
			return err
		}
		defer s.release()
		if err := s.file.Sync(); err != nil {
			d.failure = syncFailed(err)
			return d.failure
		}
	}
	d.durable = end
	d.shelf.remember(end)
	return nil
}

// reach returns a durable seq, which is at least seq if the log has got there.
func (d *Dir) reach(ctx context.Context, seq uint64) (uint64, error) {
	d.mu.Lock()
	known, err := d.durable.Seq, d.failure
	d.mu.Unlock()
	if err != nil || known >= max(seq, 1) {
		return known, err
	}
	head, err := d.head(ctx, seq, false)
	return head.Seq, err
}

func noRecord(seq, last uint64) error {
	return fmt.Errorf("%w: asked for seq %d, and the log holds 1 to %d", ErrNoRecord, seq, last)
}

// Scan implements Log. A long scan decompresses and hashes on several cores.
func (d *Dir) Scan(ctx context.Context, after Position, to uint64, visit func(*Record) error) error {
	last, err := d.reach(ctx, max(after.Seq, to))
	if err != nil {
		return err
	}
	if to > last && after.Seq <= last {
		return noRecord(to, last)
	}
	return d.shelf.scan(ctx, after, to, last, visit)
}

// Record implements Log. It costs one frame of a sealed segment, or a few
// small reads of a plain one.
func (d *Dir) Record(ctx context.Context, seq uint64) (record Record, err error) {
	last, err := d.reach(ctx, seq)
	if err != nil {
		return record, err
	}
	if seq == 0 || seq > last {
		return record, noRecord(seq, last)
	}
	return d.shelf.record(ctx, seq, last)
}

// Close implements Log. A writer finishes sealing, and trims the reserve so
// that the journal at rest is plain JSONL.
func (d *Dir) Close() error {
	d.sealer.stop()
	d.turn <- struct{}{}
	defer func() { <-d.turn }()
	if errors.Is(d.failed(), ErrClosed) {
		return nil
	}
	var err error
	if d.writer != nil && d.failed() == nil {
		if err = d.Sync(d.written.Position); err == nil {
			d.writer.trim()
		}
	}
	d.mu.Lock()
	d.failure = ErrClosed
	d.signals.close()
	d.mu.Unlock()
	if d.writer != nil {
		d.writer.close()
	}
	d.bell.close()
	d.shelf.close()
	return err
}
