package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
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

func (h Hash) String() string { return string(h.appendHex(nil)) }

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return h.appendHex(nil), nil }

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

// encode writes h in hex, eight digits at a time. Each record needs two.
func (h *Hash) encode(digits *[hexLen]byte) {
	const ones = 0x0101010101010101
	for i := 0; i < len(h); i += 4 {
		x := uint64(binary.BigEndian.Uint32(h[i:]))
		x = (x | x<<16) & 0x0000ffff0000ffff
		x = (x | x<<8) & 0x00ff00ff00ff00ff
		x = (x | x<<4) & (0x0f * ones) // One digit's value in each byte.
		letters := (x + 6*ones) >> 4 & ones
		binary.BigEndian.PutUint64(digits[2*i:], x+'0'*ones+letters*('a'-'0'-10))
	}
}

func (h *Hash) appendHex(b []byte) []byte {
	var digits [hexLen]byte
	h.encode(&digits)
	return append(b, digits[:]...)
}

// chain computes record hashes without allocating.
type chain struct{ buf []byte }

// link returns the hash of a record. covered is its line up to the end of
// data. It has body, or erased (that body's hex digest), or neither.
func (c *chain) link(prev Hash, covered, body, erased []byte) Hash {
	b := append(prev.appendHex(c.buf[:0]), covered...)
	if body != nil {
		digest := Hash(sha256.Sum256(body))
		b = digest.appendHex(b)
	}
	if b = append(b, erased...); cap(b) <= 64<<10 {
		c.buf = b
	}
	return sha256.Sum256(b)
}
