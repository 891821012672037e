package journal_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/journal"
)

// The format's test vectors, which docs/format.md shows too.
const vectors = `{"seq":1,"time":"2026-12-25T10:00:00.000000Z","stream":"journal","type":"journal.created","actor":"ops","data":{"format":1,"id":"019b54f2-6d00-7000-8000-000000000001"},"hash":"1a31df67aafa69f9b0bcfffb85cb7a38e925f550d904d5f28028381ff7c899eb"}
{"seq":2,"time":"2026-12-25T10:00:01.250000Z","stream":"task/t1","rev":1,"type":"task.created","actor":"planner","data":{"machine":"task","to":"builder"},"body":{"salt":"q3Jx0mB7c2VkZm9v","description":"Tidy the changelog"},"hash":"c55ee350d3d053cb63b0cea1a73f8641f324623e49fcfc650cc597b73034c16d"}
{"seq":3,"time":"2026-12-25T10:00:09.500000Z","stream":"task/t1","rev":2,"after":2,"type":"task.moved","actor":"builder","data":{"from":"created","to":"working"},"hash":"029201d26dcfcff34d9a4f91e264be7a6b2c4f004dc0bdeb1eb4653eae6db62f"}
`

func parseVectors(t *testing.T) (records []journal.Record) {
	t.Helper()
	var prev journal.Position
	for _, line := range splitLines([]byte(vectors)) {
		r, err := journal.ParseRecord(line, prev)
		check(t, err)
		records, prev = append(records, r), r.Position()
	}
	return records
}

func TestVectorsParseAndEncodeToTheSameBytes(t *testing.T) {
	var g journal.Group
	for _, r := range parseVectors(t) {
		check(t, g.Add([]journal.Record{r}))
	}
	if string(g.Bytes()) != vectors {
		t.Errorf("encoded\n%s", g.Bytes())
	}
	if !bytes.Contains(readFile(t, "../docs/format.md"), []byte(vectors)) {
		t.Error("docs/format.md does not show the vectors")
	}
}

func TestAnErasedBodyKeepsTheHash(t *testing.T) {
	records := parseVectors(t)
	body := records[1].Body
	line := bytes.Replace(records[1].Line, fmt.Appendf(nil, `"body":%s`, body), fmt.Appendf(nil, `"erased":"%x"`, sha256.Sum256(body)), 1)
	r, err := journal.ParseRecord(line, records[0].Position())
	if err != nil || !r.Erased || r.Body != nil || r.Hash != records[1].Hash {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestEveryChangedByteOfALineIsRefused(t *testing.T) {
	records := parseVectors(t)
	for i := range records[1].Line {
		for _, mask := range []byte{1, 0x20, 0x80} {
			line := bytes.Clone(records[1].Line)
			line[i] ^= mask
			if _, err := journal.ParseRecord(line, records[0].Position()); err == nil {
				t.Errorf("accepted %s", line)
			}
		}
	}
}

func TestARightHashDoesNotExcuseAWrongForm(t *testing.T) {
	const envelope = `{"seq":1,"time":"2026-12-25T10:00:00.000000Z","stream":"s","type":"t","actor":"a","data":`
	sign := func(covered string) []byte {
		return fmt.Appendf(nil, "%s,\"hash\":\"%x\"}\n", covered, sha256.Sum256([]byte(strings.Repeat("0", 64)+covered)))
	}
	_, err := journal.ParseRecord(sign(envelope+`{"a":[1.5e3,null,"\ud83d\ude00"]}`), journal.Position{})
	check(t, err)
	for _, covered := range []string{
		envelope + `{"a":1,"a":2}`, envelope + `{"a":1,"\u0061":2}`, envelope + `{"a": 1}`, envelope + `[]`, envelope + `{"a":01}`,
		envelope + "{\"a\":\"\u2028\"}", envelope + "{\"a\":\"\xff\"}", envelope + `{"a":"\ud83d"}`, envelope + `{},"extra":1`,
		strings.Replace(envelope, "12-25", "02-30", 1) + `{}`, strings.Replace(envelope, `"actor"`, `"more":false,"actor"`, 1) + `{}`,
	} {
		if _, err := journal.ParseRecord(sign(covered), journal.Position{}); err == nil {
			t.Errorf("accepted %s", covered)
		}
	}
}

func TestWhatIsAddedIsOneLineForEverySplitter(t *testing.T) {
	r := record("")
	r.Stream, r.Body = "a\u2028b\"", []byte("{\n \"text\": \"x\u0085y\u2029\"\r\n}")
	var g journal.Group
	check(t, g.Add([]journal.Record{r}))
	if i := bytes.IndexAny(g.Bytes(), "\n\r\u0085\u2028\u2029"); i != len(g.Bytes())-1 {
		t.Errorf("the line breaks at byte %d: %q", i, g.Bytes())
	}
	if got, err := journal.ParseRecord(g.Bytes(), journal.Position{}); err != nil || got.Stream != r.Stream {
		t.Errorf("read back %q, %v", got.Stream, err)
	}
}

func TestARefusedBatchLeavesTheGroupAsItWas(t *testing.T) {
	var g journal.Group
	check(t, g.Add([]journal.Record{record("kept")}))
	before, bad, large := string(g.Bytes()), record(""), record(strings.Repeat("x", journal.MaxRecordBytes-50))
	bad.Data = []byte(`{"a":1,"a":2}`)
	if g.Add([]journal.Record{record("ok"), bad}) == nil {
		t.Error("accepted a repeated key")
	}
	wantError(t, g.Add([]journal.Record{record("ok"), large}), journal.ErrTooLarge)
	if string(g.Bytes()) != before || g.End().Seq != 1 {
		t.Errorf("the group holds %q", g.Bytes())
	}
}
