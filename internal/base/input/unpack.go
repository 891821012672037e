package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// maxWindow is what zstd itself decodes without being asked for more memory.
const maxWindow = 128 << 20

// Unpacked is a file's content, decompressed if it is gzip or zstd. Compressed
// data that stops short reads as a file that does.
type Unpacked struct {
	r        io.Reader
	kind     string // of compression
	cutShort bool
	close    func()
}

// Unpack tells the compression by the first bytes, and not by a file's name.
func Unpack(r io.Reader) (u *Unpacked, err error) {
	b := bufio.NewReader(r)
	magic, err := b.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	u = (&Unpacked{r: b, close: func() {}})
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		u.kind = "gzip"
		z, err := gzip.NewReader(b)
		if err != nil {
			return nil, u.damaged(err)
		}
		u.r = members{z, b}
	case string(magic) == "\x28\xb5\x2f\xfd" || len(magic) == 4 && magic[0]>>4 == 5 && string(magic[1:]) == "\x2a\x4d\x18": // A frame, or a skippable one.
		z, err := zstd.NewReader(b, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		u.r, u.kind, u.close = z, "zstd", z.Close
	}
	return u, nil
}

// members reads gzip as its own program does, which passes over NULs after a member.
type members struct {
	*gzip.Reader
	source *bufio.Reader
}

func (m members) Read(p []byte) (int, error) {
	m.Multistream(false)
	n, err := m.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	for {
		if c, err := m.source.ReadByte(); err != nil {
			return n, err
		} else if c != 0 {
			return n, errors.Join(m.source.UnreadByte(), m.Reset(m.source))
		}
	}
}

// ErrPacking occurs when compressed data cannot be read.
var ErrPacking = errors.New("the compressed data cannot be read")

func (u *Unpacked) damaged(err error) error {
	return fmt.Errorf("%w (%w); test the file with %s -t, or unpack it first", ErrPacking, err, u.kind)
}

func (u *Unpacked) Read(p []byte) (int, error) {
	n, err := u.r.Read(p)
	switch {
	case u.kind == "" || err == nil || errors.Is(err, io.EOF):
	case errors.Is(err, io.ErrUnexpectedEOF):
		u.cutShort, err = true, io.EOF
	default:
		err = u.damaged(err)
	}
	return n, err
}

// Compressed reports whether the file is gzip or zstd.
func (u *Unpacked) Compressed() bool { return u.kind != "" }

// CutShort reports whether compressed data, now read, lacked its end.
func (u *Unpacked) CutShort() bool { return u.cutShort }

// Close releases the decoder.
func (u *Unpacked) Close() { u.close() }
