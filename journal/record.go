package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"time"
)

// Limits that every Log enforces when it writes.
const (
	MaxRecordBytes = 16 << 20 // one line, with its line feed
	MaxBatchBytes  = 64 << 20 // the lines of one atomic batch
)

// Stream is the stream of the log's own records, which have no Rev or After.
const Stream = "journal"

// Types of the log's own records.
const (
	TypeCreated  = "journal.created"  // the first record: format and id
	TypeRepaired = "journal.repaired" // bytes were moved to quarantine
	TypeErased   = "journal.erased"   // lists the records whose bodies may go
	TypeUpgraded = "journal.upgraded" // what follows needs a later release
)

// The newest format, and level within it, that this release understands.
const (
	format = 1
	level  = 1
)

const timeLayout = "2006-01-02T15:04:05.000000Z"

// Record is one event.
type Record struct {
	Seq    uint64    // 1, 2, 3 … with no gap; this alone is the order
	Time   time.Time // when it was appended, to the microsecond
	Stream string
	Rev    uint64 // 1, 2, 3 … within the stream
	After  uint64 // Seq of the stream's previous record, or 0
	Type   string
	Actor  string
	Key    string // the command's idempotency key, if any
	More   bool   // its batch goes on
	Erased bool   // it had a body, and now has only that body's digest

	Data json.RawMessage // an object: the facts that rules need
	Body json.RawMessage // an object or nil: free text, which rules never read

	Hash Hash
	Line []byte // the stored bytes, with the line feed
}

// Position returns the place in the log just after r.
func (r *Record) Position() Position { return Position{Seq: r.Seq, Hash: r.Hash} }

// Clone returns a copy of r that shares no memory with it.
func (r *Record) Clone() Record {
	c := *r
	c.Data, c.Body, c.Line = bytes.Clone(r.Data), bytes.Clone(r.Body), bytes.Clone(r.Line)
	return c
}

// Position names a record and, through its hash, all history up to it.
// The zero Position is the start of every log.
type Position struct {
	Seq  uint64 `json:"seq"`
	Hash Hash   `json:"hash"`
}

// Hash is a SHA-256 digest. Its text form is 64 lower-case hex digits.
type Hash [sha256.Size]byte

const hexLen = 2 * sha256.Size

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	if !h.decode(text) {
		return fmt.Errorf("a hash is %d lower-case hex digits", hexLen)
	}
	return nil
}

// hexValue maps a lower-case hex digit to its value and all else to 0xff.
var hexValue = func() (t [256]byte) {
	for i := range t {
		t[i] = 0xff
	}
	for i, c := range "0123456789abcdef" {
		t[c] = byte(i)
	}
	return t
}()

func (h *Hash) decode(text []byte) bool {
	if len(text) != hexLen {
		return false
	}
	var seen byte
	for i := range h {
		hi, lo := hexValue[text[2*i]], hexValue[text[2*i+1]]
		h[i], seen = hi<<4|lo, seen|hi|lo
	}
	return seen < 16
}

// chain computes record hashes without allocating.
type chain struct {
	sha hash.Hash
	buf [hexLen]byte
}

// link returns the hash of a record. covered is its line up to the end of
// data. It has body, or erased (that body's hex digest), or neither.
func (c *chain) link(prev Hash, covered, body, erased []byte) Hash {
	if c.sha == nil {
		c.sha = sha256.New()
	}
	c.sha.Reset()
	hex.Encode(c.buf[:], prev[:])
	c.sha.Write(c.buf[:])
	c.sha.Write(covered)
	if body != nil {
		digest := sha256.Sum256(body)
		hex.Encode(c.buf[:], digest[:])
		c.sha.Write(c.buf[:])
	} else if erased != nil {
		c.sha.Write(erased)
	}
	return Hash(c.sha.Sum(c.buf[:0]))
}
