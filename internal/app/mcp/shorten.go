package mcp

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
)

const (
	// minMembers is more than any of the journal's own objects has, so only users' data loses members.
	minMembers = 64
	// maxParts bounds the paths that a shortened reply lists, and maxPathBytes each of them.
	maxParts, maxPathBytes = 20, 120
)

// node is a JSON value, with its members in order and its numbers as they were written.
type node struct {
	kind     jsontext.Kind
	name     string // as a member of an object
	text     string // of a string, or the literal of another scalar
	children []node
}

func parseNode(d *jsontext.Decoder) (node, error) {
	token, err := d.ReadToken()
	if err != nil {
		return node{}, err
	}
	n := node{kind: token.Kind()}
	if n.kind != '{' && n.kind != '[' {
		n.text = token.String()
		return n, nil
	}
	for d.PeekKind() != '}' && d.PeekKind() != ']' {
		var name string
		if n.kind == '{' {
			if err := json.UnmarshalDecode(d, &name); err != nil {
				return n, err
			}
		}
		child, err := parseNode(d)
		if err != nil {
			return n, err
		}
		child.name = name
		n.children = append(n.children, child)
	}
	_, err = d.ReadToken()
	return n, err
}

// caps says how much of each string, array and nesting is kept.
type caps struct{ bytes, items, depth int }

// tighter lowers the first two together, until an id might be cut. It then lowers the items alone, and last the depth.
func (c caps) tighter() caps {
	switch {
	case c.bytes > engine.MaxNameBytes:
		c.bytes = max(c.bytes*3/4, engine.MaxNameBytes)
		c.items = c.bytes / 8
	case c.items > 2:
		c.items /= 2
	default:
		c.depth = min(c.depth, 8) - 1
	}
	return c
}

// shortened is the member that marks a reply which is not whole.
type shortened struct {
	Bytes int `json:"bytes"` // of the whole reply
	// Parts are JSON Pointers to the first of the values that have lost something.
	Parts  []string `json:"parts"`
	Advice string   `json:"advice,omitzero"`
}

// shorten returns an object in at most limit bytes, and the paths of what it has cut. Long strings and
// arrays lose their middle, so a reply keeps its fields and their types, and a trace its end.
func shorten(whole jsontext.Value, limit int, advice string) (_ jsontext.Value, parts []string) {
	if len(whole) <= limit {
		return whole, nil
	}
	root, _ := parseNode(jsontext.NewDecoder(bytes.NewReader(whole))) // It has just been encoded.
	for c := (caps{limit, limit / 8, engine.MaxDepth * 2}); ; c = c.tighter() {
		w := cutter{caps: c, limit: limit}
		w.write(&root, "", 0)
		mark, _ := encode(shortened{len(whole), w.parts, advice}, nil)
		text := slices.Concat(w.text[:len(w.text)-1], []byte(`,"shortened":`), mark, []byte("}"))
		if len(text) <= limit {
			return text, w.parts
		}
		if c.depth == 1 {
			mark, _ = encode(shortened{len(whole), []string{"/"}, advice}, nil)
			return slices.Concat([]byte(`{"shortened":`), mark, []byte("}")), nil
		}
	}
}

// cutter writes a node within some caps. It gives up once it is over the limit.
type cutter struct {
	caps
	limit int
	text  []byte
	parts []string
}

func (w *cutter) noteCut(path jsontext.Pointer) {
	for len(path) > maxPathBytes {
		path = path.Parent()
	}
	if len(w.parts) < maxParts && !slices.Contains(w.parts, string(path)) {
		w.parts = append(w.parts, string(path))
	}
}

func (w *cutter) write(n *node, path jsontext.Pointer, depth int) {
	switch {
	case n.kind == '{' || n.kind == '[':
		w.writeChildren(n, path, depth)
	case len(n.text) > w.bytes: // A number that long becomes a string too, since part of it would be another number.
		w.noteCut(path)
		w.text, _ = jsontext.AppendQuote(w.text, withoutMiddle(n.text, w.bytes))
	case n.kind == '"':
		w.text, _ = jsontext.AppendQuote(w.text, n.text)
	default:
		w.text = append(w.text, n.text...)
	}
}

func (w *cutter) writeChildren(n *node, path jsontext.Pointer, depth int) {
	keep, closing := w.items, byte(']')
	if n.kind == '{' {
		keep, closing = max(keep, minMembers), '}'
	}
	if depth >= w.depth {
		keep = 0
	}
	if len(n.children) > keep {
		w.noteCut(path)
	}
	w.text = append(w.text, byte(n.kind))
	start := len(w.text)
	for i := 0; i < len(n.children) && len(w.text) <= w.limit; i++ {
		if i >= (keep+1)/2 && i < len(n.children)-keep/2 {
			continue
		}
		if len(w.text) > start {
			w.text = append(w.text, ',')
		}
		child, step := &n.children[i], strconv.Itoa(i)
		if n.kind == '{' {
			step = child.name
			w.text, _ = jsontext.AppendQuote(w.text, child.name)
			w.text = append(w.text, ':')
		}
		w.write(child, path.AppendToken(step), depth+1)
	}
	w.text = append(w.text, closing)
}

// withoutMiddle keeps about size bytes of a text, and says in their midst how many are left out.
func withoutMiddle(text string, size int) string {
	end, resume := runeStart(text, size/2), runeStart(text, len(text)-size/2)
	return fmt.Sprintf("%s[… %d bytes left out …]%s", text[:end], resume-end, text[resume:])
}

// runeStart returns the last offset, up to i, that is not inside a character.
func runeStart(text string, i int) int {
	for i > 0 && i < len(text) && !utf8.RuneStart(text[i]) {
		i--
	}
	return i
}

// piece is some of one value of a reply: of its text if it is a string, and else of its JSON.
type piece struct {
	Part   string `json:"part"`
	Offset int    `json:"offset"`
	Text   string `json:"text"`
	Bytes  int    `json:"bytes"` // of the whole value
	Next   int    `json:"next_offset,omitzero"`
}

// readPart returns as much of a value, from an offset, as a reply can hold.
func readPart(whole jsontext.Value, a partArguments, limit int) (piece, error) {
	value, found := whole, len(a.Part) <= 2*maxPathBytes
	if a.Part != "/" {
		found = found && jsontext.Pointer(a.Part).IsValid()
		for step := range jsontext.Pointer(a.Part).Tokens() {
			value = member(value, step)
		}
	}
	if !found || value == nil {
		return piece{}, engine.Errorf(engine.InvalidArgument, "the reply has no part %.60q; give a path from shortened.parts, such as /description", a.Part)
	}
	text := string(value)
	if value.Kind() == '"' {
		_ = json.Unmarshal(value, &text) // It has just been encoded.
	}
	if a.Offset < 0 || a.Offset > len(text) {
		return piece{}, engine.Errorf(engine.InvalidArgument, "offset is %d, and the part has %d bytes; give the next_offset of the last reply", a.Offset, len(text))
	}
	p := piece{Part: a.Part, Offset: runeStart(text, a.Offset), Bytes: len(text)}
	for size := limit; ; size = size * 7 / 8 {
		end := runeStart(text, min(p.Offset+size, len(text)))
		p.Text, p.Next = text[p.Offset:end], end
		if end == len(text) {
			p.Next = 0
		}
		if encoded, err := encode(p, nil); err != nil || len(encoded) <= limit {
			return p, err
		}
	}
}

// member returns what an object has under a name or an array at an index, or nil.
func member(v jsontext.Value, step string) jsontext.Value {
	var members map[string]jsontext.Value
	if v.Kind() == '{' && json.Unmarshal(v, &members) == nil {
		return members[step]
	}
	var items []jsontext.Value
	i, err := strconv.Atoi(step)
	if err != nil || v.Kind() != '[' || json.Unmarshal(v, &items) != nil || i < 0 || i >= len(items) {
		return nil
	}
	return items[i]
}
