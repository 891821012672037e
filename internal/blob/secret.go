package blob

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/internal/vfs"
	"github.com/taskjournal/taskjournal/journal"
)

// A key is 64 hex digits in secrets/hmac-ID.key. Records name the ID, so a
// journal that loses its key can go on with a new one.
const (
	keyPrefix = "hmac-"
	keyExt    = ".key"
	keyTemp   = ".new-key"
)

// Key signs receipts and sentinels.
type Key struct {
	ID     string
	secret []byte
}

// Sign returns the HMAC-SHA256 of a record's type, a run, an artifact type and
// a digest, each after its length as 8 bytes, big-endian.
func (k *Key) Sign(recordType, run, artifactType string, digest journal.Hash) (sum journal.Hash) {
	mac := hmac.New(sha256.New, k.secret)
	for _, field := range [...]string{recordType, run, artifactType, digest.String()} {
		mac.Write(append(binary.BigEndian.AppendUint64(nil, uint64(len(field))), field...))
	}
	mac.Sum(sum[:0])
	return sum
}

// Keys returns the keys that are there, by ID.
func (s *Store) Keys() (keys []*Key, err error) {
	names, err := s.fs.List(s.secrets)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	slices.Sort(names)
	for _, name := range names {
		rest, hasPrefix := strings.CutPrefix(name, keyPrefix)
		id, hasExt := strings.CutSuffix(rest, keyExt)
		if !hasPrefix || !hasExt {
			continue
		}
		path := filepath.Join(s.secrets, name)
		text, err := vfs.ReadFile(s.fs, path, 256)
		if err != nil {
			return nil, err
		}
		secret, err := hex.DecodeString(string(bytes.TrimSpace(text)))
		if err != nil || len(secret) != sha256.Size || keyID(secret) != id {
			return nil, &DamageError{File: path, Reason: "is not the key that its name says"}
		}
		keys = append(keys, &Key{id, secret})
	}
	return keys, err
}

func keyID(secret []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(secret)) }

// SigningKey returns a durable key, which it creates if there is none. It needs
// the journal's write lock.
func (s *Store) SigningKey() (*Key, error) {
	if key := s.key.Load(); key != nil {
		return key, nil
	}
	if err := vfs.EnsureDir(s.fs, s.secrets); err != nil {
		return nil, err
	}
	keys, err := s.Keys()
	if err != nil {
		return nil, err
	}
	if len(keys) > 0 {
		err = s.fs.SyncDir(s.secrets) // Its creator may have died first.
	} else {
		secret := make([]byte, sha256.Size)
		if _, err := io.ReadFull(s.random, secret); err != nil {
			return nil, err
		}
		keys = []*Key{{keyID(secret), secret}}
		err = vfs.Publish(s.fs, filepath.Join(s.secrets, keyPrefix+keys[0].ID+keyExt), keyTemp, vfs.Bytes(fmt.Appendf(nil, "%x\n", secret)))
	}
	if err != nil {
		return nil, err
	}
	s.key.Store(keys[0])
	return keys[0], nil
}
