package mcp

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
)

// FuzzPart requires that any path and offset are refused or give a piece that fits, and that
// the pieces of a text add up to it.
func FuzzPart(f *testing.F) {
	const limit = 2000
	f.Add("/list/0", 0, strings.Repeat("é\n", 2000))
	f.Add("/list/-1/~2", -1, "short")
	f.Add("/", 7, "\x00\"")
	f.Fuzz(func(t *testing.T, path string, offset int, text string) {
		text = strings.ToValidUTF8(text, "")
		whole, err := json.Marshal(map[string][]string{"list": {text}})
		if err != nil {
			t.Fatal(err)
		}
		read := func(path string, offset int) (piece, error) {
			p, err := readPart(jsontext.Value(whole), partArguments{path, offset}, limit)
			if encoded, _ := encode(p, nil); len(encoded) > limit {
				t.Fatalf("the piece has %d bytes", len(encoded))
			}
			return p, err
		}
		if _, err := read(path, offset); err != nil && engine.AsError(err).Code != engine.InvalidArgument {
			t.Fatal(err)
		}
		var joined strings.Builder
		for more := true; more; {
			p, err := read("/list/0", joined.Len())
			if err != nil || p.Next != 0 && p.Text == "" {
				t.Fatalf("at %d it gives %+v, %v", joined.Len(), p, err)
			}
			joined.WriteString(p.Text)
			more = p.Next != 0
		}
		if joined.String() != text {
			t.Fatalf("the pieces add up to %q", joined.String())
		}
	})
}
