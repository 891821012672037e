package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/taskjournal/taskjournal/internal/blob"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

func (e *Engine) checkBlobs() error {
	if e.blobs == nil {
		return refuse(InvalidArgument, "an Engine from New has no place for artifacts and traces; use Open")
	}
	return nil
}

func (e *Engine) putBlob(ctx context.Context, content io.Reader) (stored projection.Blob, err error) {
	if err := e.checkBlobs(); err != nil {
		return stored, err
	}
	if stored.Digest, stored.Size, err = e.blobs.Put(ctx, content); err != nil {
		err = fmt.Errorf("the content could not be stored, and nothing was recorded: %w; if the disk is full, make room and try again", err)
	}
	return stored, err
}

// checkStored runs under the write lock, as collecting does, so no record ever
// names a blob that has been collected.
func (b *batch) checkStored(stored projection.Blob) error {
	if stored.IsZero() {
		return nil
	}
	has, err := b.engine.blobs.Has(stored.Digest)
	if err == nil && !has {
		err = refuse(Failed, "the content was collected before its record could be written; give the command again")
	}
	return err
}

// OpenBlob reads the content of an artifact or a trace. It checks the digest as it
// goes, so the content can be trusted only once Read has returned io.EOF.
func (e *Engine) OpenBlob(_ context.Context, b projection.Blob) (io.ReadCloser, error) {
	if err := e.checkBlobs(); err != nil {
		return nil, err
	}
	content, err := e.blobs.Open(b.Digest, b.Size)
	return content, wrap(err)
}

// Collected tells what CollectBlobs removed, or would remove.
type Collected struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// collectEvery bounds how long the write lock is held.
const collectEvery = 256

// CollectBlobs removes the blobs that no record names, such as a crash or a refusal
// leaves, if they were last written more than olderThan ago. It is safe beside any
// writers: at worst one is told to give its command again.
func (e *Engine) CollectBlobs(ctx context.Context, olderThan time.Duration, dryRun bool) (total Collected, err error) {
	if err := e.checkBlobs(); err != nil {
		return total, err
	}
	entries, err := e.blobs.List()
	if err != nil {
		return total, wrap(err)
	}
	for chunk := range slices.Chunk(entries, collectEvery) {
		// The first look spares writers a wait where there is nothing to collect.
		look := &collection{entries: chunk, before: time.Now().Add(-olderThan), dryRun: true}
		err := e.inspect(ctx, func(tx *projection.Tx, _ time.Time) error {
			look.done = Collected{}
			return look.collect(e.blobs, tx)
		})
		if err == nil && !dryRun && look.done.Files > 0 {
			look.dryRun, look.done = false, Collected{}
			_, err = e.Do(ctx, Request{Command: look})
		}
		if total.Files, total.Bytes = total.Files+look.done.Files, total.Bytes+look.done.Bytes; err != nil {
			return total, err
		}
	}
	return total, nil
}

// collection is a command that writes no record. It runs as one so as to see the
// very end of the log, and to keep that from moving.
type collection struct {
	entries []blob.Entry
	before  time.Time
	dryRun  bool
	done    Collected
}

func (c *collection) prepare(*preparation) (step, error)  { return c, nil }
func (c *collection) run(b *batch, _ *Reply) error        { return c.collect(b.engine.blobs, b.tx) }
func (c *collection) recall(*recollection) (Reply, error) { return Reply{}, errOtherCommand }

func (c *collection) collect(store *blob.Store, tx *projection.Tx) error {
	for _, entry := range c.entries {
		if entry.Digest != (journal.Hash{}) {
			if use, err := tx.BlobUse(entry.Digest); err != nil {
				return err
			} else if use.Named {
				continue
			}
		}
		size, written, err := store.Stat(entry)
		if err == nil && written.After(c.before) {
			continue
		} else if err == nil && !c.dryRun {
			err = store.Remove(entry)
		}
		if err == nil {
			c.done.Files, c.done.Bytes = c.done.Files+1, c.done.Bytes+size
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
