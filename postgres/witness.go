package postgres

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/taskjournal/taskjournal/journal"
)

// witness is the furthest durable position that this host has seen. It shares that
// with the host's other processes through the file seen in the cache: a seq, a hash
// and a checksum. The file is a lower bound, so it is neither locked nor synced.
type witness struct {
	mu   sync.Mutex
	at   journal.Position
	file *os.File
}

const witnessBytes = 8 + len(journal.Hash{}) + 8

func (w *witness) open(cache string) (err error) {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	if w.file, err = os.OpenFile(filepath.Join(cache, "seen"), os.O_RDWR|os.O_CREATE, 0o600); err == nil {
		w.at = w.stored()
	}
	return err
}

func (w *witness) stored() (at journal.Position) {
	var b [witnessBytes]byte
	sum := len(b) - 8
	if _, err := w.file.ReadAt(b[:], 0); err != nil || xxhash.Sum64(b[:sum]) != binary.BigEndian.Uint64(b[sum:]) {
		return at
	}
	return journal.Position{Seq: binary.BigEndian.Uint64(b[:]), Hash: journal.Hash(b[8:sum])}
}

func (w *witness) get() journal.Position {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.at
}

func (w *witness) raise(at journal.Position) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at.Seq <= w.at.Seq {
		return
	}
	if w.at = at; w.stored().Seq < at.Seq {
		b := append(binary.BigEndian.AppendUint64(nil, at.Seq), at.Hash[:]...)
		_, _ = w.file.WriteAt(binary.BigEndian.AppendUint64(b, xxhash.Sum64(b)), 0)
	}
}

func (w *witness) close() { _ = w.file.Close() } // A nil file only gives an error.
