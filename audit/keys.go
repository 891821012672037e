package audit

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/vfs"
	"github.com/taskjournal/taskjournal/journal"
)

const (
	privatePrefix = "PRIVATE+KEY+"
	maxKeyBytes   = 4096
)

// Key is an Ed25519 key that signs checkpoints and bundles.
type Key struct {
	signer          note.Signer
	private, public string
}

// GenerateKey makes a new key. Its name, which has no spaces or plus signs, appears in signatures.
func GenerateKey(name string) (*Key, error) {
	private, _, err := note.GenerateKey(rand.Reader, name)
	if err != nil {
		return nil, err
	}
	key, err := ParseKey(private)
	if err != nil {
		return nil, invalid("%.60q cannot name a key; use letters, digits and punctuation, with no space or plus sign", name)
	}
	return key, nil
}

// ParseKey reads what Key.Private returns. An error never repeats the text.
func ParseKey(text string) (*Key, error) {
	k := &Key{private: strings.TrimSpace(text)}
	var err error
	if k.signer, err = note.NewSigner(k.private); err != nil || strings.ContainsFunc(k.signer.Name(), func(r rune) bool { return r < ' ' }) {
		return nil, invalid("the signing key is not one line that starts with %s, as audit keygen writes it; a public key cannot sign", privatePrefix)
	}
	seed, _ := base64.StdEncoding.DecodeString(strings.SplitN(k.private, "+", 5)[4]) // NewSigner has checked it.
	public, _ := ed25519.NewKeyFromSeed(seed[1:]).Public().(ed25519.PublicKey)
	k.public, err = note.NewEd25519VerifierKey(k.signer.Name(), public)
	return k, err
}

// Private returns the key as one line of text, which is a secret.
func (k *Key) Private() string { return k.private }

// Public returns the key that verifies k's signatures, as one line of text.
func (k *Key) Public() string { return k.public }

// parsePublic reads public keys, one a line. Any of them is trusted.
func parsePublic(text string) (note.Verifiers, error) {
	if strings.Contains(text, privatePrefix) {
		return nil, invalid("the public key is a private one, which should stay secret; audit public-key prints its public half")
	}
	var list []note.Verifier
	seen := map[string]bool{}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || seen[line] {
			continue
		}
		v, err := note.NewVerifier(line)
		if err != nil {
			return nil, invalid("a public key is one line, NAME+HASH+KEY, as audit public-key prints it, and this is not")
		}
		list, seen[line] = append(list, v), true
	}
	if len(list) == 0 {
		return nil, invalid("the public key is empty; give what audit public-key prints")
	}
	return note.VerifierList(list...), nil
}

func keyPath(dir string) string { return filepath.Join(dir, "secrets", "checkpoint.key") }

func readJournalKey(fsys vfs.FS, dir string) (*Key, error) {
	text, err := vfs.ReadFile(fsys, keyPath(dir), maxKeyBytes)
	if err != nil {
		return nil, err
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return nil, &engine.Error{Code: engine.Corrupt, Message: keyPath(dir) + " is not a signing key; copy it from a backup, or move it away to have a new one made"}
	}
	return key, nil
}

// JournalKey returns the key in the secrets of the journal in dir, and creates it
// durably if there is none. Whoever can rewrite the journal can use this key, so
// one that is kept elsewhere proves more.
func JournalKey(ctx context.Context, dir string, opts engine.Options) (key *Key, created bool, err error) {
	fsys := opts.Rig.Resolve().FS
	log, err := journal.Open(dir, journal.Options{Rig: opts.Rig})
	if err != nil {
		return nil, false, wrap(err)
	}
	defer log.Close()
	if key, err = readJournalKey(fsys, dir); !errors.Is(err, fs.ErrNotExist) {
		if err == nil {
			_ = fsys.SyncDir(filepath.Dir(keyPath(dir))) // Its creator may have died first. A read-only copy may refuse.
		}
		return key, false, wrap(err)
	}
	if key, created, err = createJournalKey(ctx, fsys, dir, originPrefix+log.ID()); err != nil {
		err = fmt.Errorf("the journal has no signing key, and none could be made in it: %w; on a read-only copy, make one with audit keygen and give it as --signing-key", err)
	}
	return key, created, wrap(err)
}

func createJournalKey(ctx context.Context, fsys vfs.FS, dir, name string) (key *Key, created bool, err error) {
	var release func()
	err = vfs.ErrBusy
	for wait := time.Duration(0); errors.Is(err, vfs.ErrBusy) && ctx.Err() == nil && wait < 300*time.Millisecond; wait += 5 * time.Millisecond {
		time.Sleep(wait)
		release, err = fsys.TryLock(filepath.Join(dir, "key.lock"))
	}
	if err != nil {
		return nil, false, err
	}
	defer release()
	secrets := filepath.Dir(keyPath(dir))
	if err := vfs.EnsureDir(fsys, secrets); err != nil {
		return nil, false, err
	}
	if key, err = readJournalKey(fsys, dir); !errors.Is(err, fs.ErrNotExist) {
		return key, false, errors.Join(err, fsys.SyncDir(secrets))
	}
	if key, err = GenerateKey(name); err == nil {
		err = vfs.Publish(fsys, keyPath(dir), ".new-checkpoint-key", vfs.Bytes([]byte(key.private+"\n")))
	}
	return key, true, err
}
