package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/taskjournal/taskjournal/internal/blob"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Backup copies the journal in dir to dest, with its blobs and secrets, while
// others go on writing. The copy is a journal that holds every commit
// acknowledged before the call. It has no snapshots, which are derived.
//
// Run again, Backup adds only what is new. It takes out of dest only what has been
// erased. If the journal no longer holds all that dest does, the code is HistoryChanged.
func Backup(ctx context.Context, dir, dest string, opts Options, progress func(done, total uint64)) (journal.Copied, error) {
	if err := checkApart(dir, dest); err != nil {
		return journal.Copied{}, err
	}
	e, err := Open(ctx, dir, opts) // It refuses a log that falls short of a snapshot.
	if err != nil {
		return journal.Copied{}, err
	}
	defer e.Close()
	copied, err := journal.Copy(ctx, e.log, dest, e.opts.journal(), journal.CopyOptions{Update: true, Progress: progress, Erase: eraseInCopy(ctx, dest, e.opts)})
	return copied, wrap(err)
}

// eraseInCopy replays dest, and leaves no snapshot there.
func eraseInCopy(ctx context.Context, dest string, opts Options) func(*journal.Dir) error {
	return func(log *journal.Dir) (err error) {
		e := &Engine{opts: opts, rig: opts.Rig.Resolve(), log: log}
		e.blobs, e.upkeep.engine = blob.New(e.rig.FS, dest, opts.Rand), e
		if e.state, err = projection.Load(ctx, log, projection.Options{Rig: opts.Rig}); err != nil {
			return err
		}
		defer e.state.Close()
		return e.finishErasures(ctx, true)
	}
}

// Restore verifies the journal in src, copies it to dest, and takes a snapshot
// there. dest must be missing or empty, or left by a Restore that was
// interrupted. If src has a problem, nothing is created.
func Restore(ctx context.Context, src, dest string, opts Options, progress func(done, total uint64)) (journal.Copied, error) {
	opts, err := opts.resolve()
	if err = firstError(err, checkApart(src, dest)); err != nil {
		return journal.Copied{}, err
	}
	stage := func(n uint64) func(done, total uint64) {
		return func(done, total uint64) {
			if progress != nil {
				progress(n*total+done, 2*total)
			}
		}
	}
	report, err := Verify(ctx, src, opts, stage(0))
	if err != nil {
		return journal.Copied{}, err
	}
	if !report.OK {
		p := report.Problems[0]
		return journal.Copied{}, refuse(p.Code, "%s fails verification, so nothing was restored; use another backup, or repair a copy of this one. %s", src, p.Message)
	}
	from, err := journal.Open(src, opts.journal())
	if err != nil {
		return journal.Copied{}, wrap(err)
	}
	defer from.Close()
	copied, err := journal.Copy(ctx, from, dest, opts.journal(), journal.CopyOptions{Progress: stage(1), Erase: eraseInCopy(ctx, dest, opts)})
	if err == nil {
		if err = resume(ctx, dest, opts, true); err != nil {
			err = fmt.Errorf("the records are restored, but %s does not open: %w", dest, err)
		}
	}
	return copied, wrap(err)
}

// checkApart refuses a destination that is, or lies in, its source.
func checkApart(source, dest string) error {
	journalInfo, err := os.Stat(source)
	if err != nil {
		return nil //nolint:nilerr // Opening it says what is wrong.
	}
	dir, err := filepath.Abs(dest)
	for last := ""; err == nil && dir != last; last, dir = dir, filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, journalInfo) {
			return refuse(InvalidArgument, "%s is, or lies inside, the journal that is to be copied; name a directory outside %s", dest, source)
		}
	}
	return wrap(err)
}
