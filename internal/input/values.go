package input

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

// Values splits input into JSON objects, whether they come one to a line, in an
// array, pretty-printed or run together. It only counts brackets, so a Piece
// may not be valid JSON. What is broken costs its own Piece and no other: a
// string cannot span lines, and a brace in the first column starts afresh.
type Values struct {
	r       *bufio.Reader
	limit   int
	buf     []byte
	line    int
	last    byte
	inArray bool
	err     error

	lists    []string // not nil if objects are unwrapped
	inObject bool
	member   string // whose value is being read, as it is quoted
}

// NewValues returns a reader of values of up to limit bytes.
func NewValues(r io.Reader, limit int) *Values { return &Values{r: decode(r), limit: limit, line: 1} }

// Ahead returns the next few kilobytes, without moving past them.
func (v *Values) Ahead() []byte {
	ahead, _ := v.r.Peek(v.r.Size())
	return ahead
}

// Unwrap makes Next return the members of an object one by one, and of the
// members that it names the elements one by one. So a store that is one large
// object is streamed too.
func (v *Values) Unwrap(lists ...string) { v.lists = lists }

// Unclosed reports whether the input, now read, ended inside an array or an unwrapped object.
func (v *Values) Unclosed() bool { return v.inArray || v.inObject }

func (v *Values) peek() (byte, bool) {
	if v.err != nil {
		return 0, false
	}
	var next []byte
	if next, v.err = v.r.Peek(1); v.err != nil {
		return 0, false
	}
	return next[0], true
}

func (v *Values) step(c byte) {
	if c == '\r' || c == '\n' && v.last != '\r' {
		v.line++
	}
	v.last = c
	_, _ = v.r.Discard(1)
}

func isBreak(c byte) bool { return c == '\n' || c == '\r' }

// Next returns the next value, or io.EOF.
func (v *Values) Next() (Piece, error) {
	for {
		c, ok := v.peek()
		switch {
		case !ok:
			return Piece{}, v.err
		case c == ' ' || c == '\t' || isBreak(c) || c == ',' || v.frames(c):
		case skipBOM(v.r):
			continue
		default:
			p := v.value(c)
			if v.err != nil && !errors.Is(v.err, io.EOF) {
				return Piece{}, v.err
			}
			if v.inObject && v.member == "" && c == '"' {
				v.member = string(p.Text)
				continue
			}
			if p.Member = strings.Trim(v.member, `"`); !v.inArray {
				v.member = ""
			}
			return p, nil
		}
		v.step(c)
	}
}

// frames notes a byte that belongs to the array or the object around the values.
func (v *Values) frames(c byte) bool {
	switch {
	case v.inArray:
		if v.inArray = c != ']'; v.inArray {
			return false
		}
		v.member = ""
	case v.inObject && c == '}':
		v.inObject, v.member = false, ""
	case v.inObject:
		v.inArray = c == '[' && slices.Contains(v.lists, strings.Trim(v.member, `"`))
		return v.inArray || c == ':'
	case c == '{' && v.lists != nil:
		v.inObject = true
	case c == '[' && v.opensArray():
		v.inArray = true
	default:
		return false
	}
	return true
}

// closers returns the bytes that end a value which has no brackets of its own.
func (v *Values) closers() string {
	if v.inArray {
		return ",]"
	} else if v.inObject {
		return ",:}"
	}
	return ""
}

// opensArray tells an array of records from a stray line such as "[INFO] ready".
func (v *Values) opensArray() bool {
	ahead, _ := v.r.Peek(256)
	rest := bytes.TrimLeft(ahead[1:], " \t\r\n")
	return len(rest) == 0 || rest[0] == '{' || rest[0] == ']'
}

// value reads an object to its closing brace, and anything else to the end of
// its line or its place in the array.
func (v *Values) value(first byte) Piece {
	p := Piece{Line: v.line}
	var n nesting
	closers, bracketed := v.closers(), first == '{' || first == '[' && v.inObject
	for v.buf = v.buf[:0]; ; {
		c, ok := v.peek()
		if !ok || isBreak(c) && (n.quoted || !bracketed) ||
			c == '{' && isBreak(v.last) && len(v.buf) > 0 ||
			n.depth == 0 && !n.quoted && len(v.buf) > 0 && strings.IndexByte(closers, c) >= 0 {
			break
		}
		if p.TooLong = len(v.buf) >= v.limit; !p.TooLong {
			v.buf = append(v.buf, c)
		}
		v.step(c)
		if n.see(c); bracketed && n.depth == 0 {
			break
		}
	}
	p.Text = bytes.TrimRight(v.buf, " \t\r\n")
	return p
}

type nesting struct {
	depth           int
	quoted, escaped bool
}

func (n *nesting) see(c byte) {
	switch {
	case n.escaped:
		n.escaped = false
	case n.quoted:
		n.escaped, n.quoted = c == '\\', c != '"'
	case c == '"':
		n.quoted = true
	case c == '{' || c == '[':
		n.depth++
	case c == '}' || c == ']':
		n.depth--
	}
}
