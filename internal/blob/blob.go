// Package blob keeps what a journal holds beside its log: content named by its
// SHA-256, and the secret that signs receipts.
package blob

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/taskjournal/taskjournal/internal/vfs"
	"github.com/taskjournal/taskjournal/journal"
)

// tempPrefix starts the name of content that is still arriving.
const tempPrefix = ".incoming-"

// copyTemp is what an interrupted backup leaves.
const copyTemp = ".copying"

// Store is the blobs and secrets of the journal in one directory. It is safe
// for many goroutines and processes.
type Store struct {
	fs      vfs.FS
	dir     string
	secrets string
	random  io.Reader
	ready   atomic.Bool // dir is known to be durable
	key     atomic.Pointer[Key]
}

// New returns a Store. It touches no file.
func New(fsys vfs.FS, journalDir string, random io.Reader) *Store {
	return &Store{fs: fsys, dir: filepath.Join(journalDir, "blobs"), secrets: filepath.Join(journalDir, "secrets"), random: random}
}

func (s *Store) path(digest journal.Hash) string { return filepath.Join(s.dir, digest.String()) }

// Put stores content durably, and holds little of it in memory. Content that is
// there already is replaced, which mends it if it was damaged and makes it young.
func (s *Store) Put(ctx context.Context, content io.Reader) (digest journal.Hash, size int64, err error) {
	if !s.ready.Load() {
		if err := vfs.EnsureDir(s.fs, s.dir); err != nil {
			return digest, 0, err
		}
		s.ready.Store(true)
	}
	temp, release, err := s.newTemp()
	if err != nil {
		return digest, 0, err
	}
	sum := sha256.New()
	defer release()
	err = vfs.WriteSynced(s.fs, temp, func(out io.Writer) error {
		for err == nil {
			var n int64
			n, err = io.CopyN(io.MultiWriter(out, sum), content, 1<<20)
			if size += n; err == nil {
				err = ctx.Err()
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	if err != nil {
		return digest, 0, err
	}
	sum.Sum(digest[:0])
	if err := s.fs.Rename(temp, s.path(digest)); err != nil {
		_ = s.fs.Remove(temp)
		return digest, 0, err
	}
	return digest, size, s.fs.SyncDir(s.dir)
}

// newTemp tries again if a collector takes the file for abandoned before it is locked.
func (s *Store) newTemp() (temp string, release func(), err error) {
	for range 4 {
		var unique [12]byte
		if _, err := io.ReadFull(s.random, unique[:]); err != nil {
			return "", nil, err
		}
		temp = filepath.Join(s.dir, fmt.Sprintf("%s%x", tempPrefix, unique))
		if release, err = s.hold(temp); !errors.Is(err, vfs.ErrBusy) && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return temp, release, err
}

// hold locks content that is arriving, which tells it from what a dead process has
// left. Windows needs no lock, since it removes no file that is open.
func (s *Store) hold(temp string) (release func(), err error) {
	if runtime.GOOS == "windows" {
		return func() {}, nil
	}
	return s.fs.TryLock(temp)
}

// Arriving reports whether a live process is still writing an entry.
func (s *Store) Arriving(e Entry) (bool, error) {
	if e.Digest != (journal.Hash{}) {
		return false, nil
	}
	release, err := s.hold(filepath.Join(s.dir, e.name))
	if err == nil {
		release()
	} else if errors.Is(err, vfs.ErrBusy) {
		return true, nil
	}
	return false, err
}

// Has reports whether a blob is there.
func (s *Store) Has(digest journal.Hash) (bool, error) {
	_, err := s.Size(digest)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// Size returns that of a blob's file.
func (s *Store) Size(digest journal.Hash) (int64, error) { return vfs.Size(s.fs, s.path(digest)) }

// DamageError reports a blob that is missing, or is not what its name says.
type DamageError struct {
	File, Reason string
	Missing      bool
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s %s; copy it from a backup, or store the same content again", e.File, e.Reason)
}

// Open reads a blob. If that is damaged, the last Read gives a *DamageError in
// the place of io.EOF.
func (s *Store) Open(digest journal.Hash, size int64) (io.ReadCloser, error) {
	path := s.path(digest)
	f, err := s.fs.Open(path, vfs.Read)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &DamageError{File: path, Reason: "is missing", Missing: true}
	} else if err != nil {
		return nil, err
	}
	has, err := f.Size()
	if err == nil && has != size {
		err = &DamageError{File: path, Reason: fmt.Sprintf("has %d bytes, and its record says %d", has, size)}
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return &reader{f, io.NewSectionReader(f, 0, size), sha256.New(), digest, path}, nil
}

type reader struct {
	io.Closer
	content io.Reader
	sum     hash.Hash
	want    journal.Hash
	path    string
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	if r.sum.Write(p[:n]); errors.Is(err, io.EOF) && journal.Hash(r.sum.Sum(nil)) != r.want {
		err = &DamageError{File: r.path, Reason: "does not match its digest"}
	}
	return n, err
}

// Entry is a file among the blobs.
type Entry struct {
	Digest journal.Hash // zero for content that never finished arriving
	name   string
}

// List returns the blobs and the unfinished files. It leaves out any other name.
func (s *Store) List() (entries []Entry, err error) {
	names, err := s.fs.List(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	slices.Sort(names)
	for _, name := range names {
		if e := (Entry{name: name}); strings.HasPrefix(name, tempPrefix) || name == copyTemp || e.Digest.UnmarshalText([]byte(name)) == nil {
			entries = append(entries, e)
		}
	}
	return entries, err
}

// Stat returns an entry's size, and when it was last written.
func (s *Store) Stat(e Entry) (size int64, written time.Time, err error) {
	f, err := s.fs.Open(filepath.Join(s.dir, e.name), vfs.Read)
	if err != nil {
		return 0, written, err
	}
	defer f.Close()
	if size, err = f.Size(); err == nil {
		written, err = vfs.Modified(f)
	}
	return size, written, err
}

// Sync makes removals durable.
func (s *Store) Sync() error { return s.fs.SyncDir(s.dir) }

// Remove removes an entry, which a power loss may bring back until Sync.
// One that is arriving gives vfs.ErrBusy.
func (s *Store) Remove(e Entry) error {
	name := filepath.Join(s.dir, e.name)
	if e.Digest == (journal.Hash{}) {
		release, err := s.hold(name)
		if err != nil {
			return err
		}
		defer release()
	}
	return s.fs.Remove(name)
}
