package fuzz

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/base/input"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/statemachine"
)

// FuzzEnvelope signs whatever it is given, so that the hash lets it through to
// the parser, and holds what the parser accepts to the JSON library.
func FuzzEnvelope(f *testing.F) {
	f.Add(`{"seq":1,"time":"2026-12-25T10:00:01.250000Z","stream":"a\"b","rev":1,"after":7,"type":"t","actor":"é","key":"k","more":true,"data":{"a":[1.5e-3,null,{}]}`, `{"b":"\ud83d\ude00"}`)
	f.Add(`{"seq":1,"time":"2026-12-25T10:00:01.250000Z","stream":"s","type":"t","actor":"a","data":{}`, ``)
	f.Fuzz(func(t *testing.T, covered, body string) {
		line, signed := covered, strings.Repeat("0", 64)+covered
		if body != "" {
			line, signed = line+`,"body":`+body, signed+fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
		}
		line += fmt.Sprintf(",\"hash\":\"%x\"}\n", sha256.Sum256([]byte(signed)))
		r, err := journal.ParseRecord([]byte(line), journal.Position{})
		if err != nil {
			return
		}
		var want struct {
			Seq    uint64         `json:"seq"`
			Time   time.Time      `json:"time"`
			Stream string         `json:"stream"`
			Rev    uint64         `json:"rev"`
			After  uint64         `json:"after"`
			Type   string         `json:"type"`
			Actor  string         `json:"actor"`
			Key    string         `json:"key"`
			More   bool           `json:"more"`
			Data   jsontext.Value `json:"data"`
			Body   jsontext.Value `json:"body"`
			Hash   journal.Hash   `json:"hash"`
		}
		if err := json.Unmarshal([]byte(line), &want, json.RejectUnknownMembers(true)); err != nil {
			t.Fatalf("we accept %q, and the library says: %v", line, err)
		}
		if r.Seq != want.Seq || !r.Time.Equal(want.Time) || r.Stream != want.Stream || r.Rev != want.Rev || r.After != want.After || r.Type != want.Type ||
			r.Actor != want.Actor || r.Key != want.Key || r.More != want.More || !bytes.Equal(r.Data, want.Data) || !bytes.Equal(r.Body, want.Body) || r.Hash != want.Hash {
			t.Fatalf("we read %+v, and the library %+v", r, want)
		}
	})
}

// FuzzData requires that exactly the library's objects are written, and that
// each is read back as the same value.
func FuzzData(f *testing.F) {
	for _, seed := range []string{`{}`, "{ \"a\" : [ -0.1E+2, true, \"\u2028\\n\" ] }", `{"a":1,"\u0061":2}`, `{"a":"\ud800"}`, `[1]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) == 0 || bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > engine.MaxDepth {
			return
		}
		var g journal.Group
		err := g.Add([]journal.Record{{Stream: "s", Type: "t", Actor: "a", Data: data}})
		want := jsontext.Value(bytes.Clone(data))
		if valid := want.IsValid() && want.Kind() == '{'; valid != (err == nil) {
			t.Fatalf("the library says %v of %q, and we say: %v", valid, data, err)
		} else if !valid {
			return
		}
		r, err := journal.ParseRecord(g.Bytes(), journal.Position{})
		got := jsontext.Value(r.Data)
		if err = errors.Join(err, got.Canonicalize(), want.Canonicalize()); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%q is read back as %q, %v", data, got, err)
		}
	})
}

// FuzzRequest requires that any request is a command or a refusal of bad input.
func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"action":"task.create","id":"t","to":"b","description":"d","priority":1.0,"metadata":{"a":"b"},"key":"k"}`))
	f.Add([]byte(`{"action":"batch","commands":[{"action":"task.message","parts":[{"name":"f","content":"AA=="}]},{"action":"task.prune","older_than":"1.5d"}]}`))
	f.Add([]byte(`{"action":"task.update","id":"t","add_needs":["a"],"not_before":"2026-12-25T10:00:00Z"}`))
	f.Add([]byte(`{"action":"task.cancel","filter":{"state":["created"],"agent":"a","metadata_in":{"a":["b"]},"since":"2026-12-25T10:00:00Z"},"dry_run":true}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		req, err := engine.ParseRequest(text)
		if err == nil && (req.Command == nil || !jsontext.Value(text).IsValid()) {
			t.Fatalf("accepted %q as %+v", text, req)
		}
		if err != nil && engine.AsError(err).Code.Exit() != 2 && !errors.Is(err, engine.DirectMutation) {
			t.Fatalf("%q gives %#v", text, err)
		}
	})
}

// FuzzDelay requires that any text is refused as bad input, or else delays a task for as long as it says.
func FuzzDelay(f *testing.F) {
	for _, seed := range []string{"90m", "1.5d", "0s", "-1s", "1ns", "2001-09-09T03:46:41.0000005+02:00", "9998-12-31T23:59:59Z", "9999-12-31T23:00:00-05:00", "15250w", "NaNd"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s := newScenario(0, noFaults)
		e, err := s.open(s.disk.Start())
		check(t, err)
		var delay, again engine.Delay
		err = delay.UnmarshalText([]byte(text))
		if err == nil {
			_, err = e.Do(t.Context(), engine.Request{Key: "k", Command: engine.CreateTask{ID: "t", To: "a", Description: "d", NotBefore: &delay}})
		}
		if errors.Is(err, engine.InvalidArgument) {
			return
		}
		check(t, err)
		written, err := delay.MarshalText()
		check(t, errors.Join(err, again.UnmarshalText(written)))
		if !again.Until.Equal(delay.Until) || again.For != delay.For {
			t.Fatalf("%+v is read back as %+v", delay, again)
		}
		check(t, e.Snapshot(t.Context(), false))
		check(t, verify(s, dir))
		// The journal's times have whole microseconds.
		waits := delay.For >= time.Microsecond || delay.Until.Sub(s.now) >= time.Microsecond
		_, err = e.Do(t.Context(), engine.Request{Command: engine.ClaimTask{Agent: "a"}})
		if waits && !errors.Is(err, engine.NothingToClaim) || !waits && err != nil {
			t.Fatalf("after a delay of %+v, a claim gives %v", delay, err)
		}
	})
}

// FuzzMachine requires that an accepted machine strands no task.
func FuzzMachine(f *testing.F) {
	f.Add([]byte(`{"name":"m","initial":["a"],"terminal":["c"],"edges":[{"from":"a","to":"b-b"},{"from":"b-b","to":"c","role":"r"}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		define, err := engine.ParseMachine(text)
		if err != nil {
			return
		}
		m, err := statemachine.New(define.Definition)
		if err != nil {
			return
		}
		for _, state := range m.States() {
			if found, _ := m.Lookup(statemachine.Fold(state)); m.Terminal(state) == (len(m.Next(state)) > 0) || found != state {
				t.Fatalf("state %q of %s is read as %q, and leads to %v", state, text, found, m.Next(state))
			}
		}
	})
}

// FuzzSplitters requires that they drop nothing but separators.
func FuzzSplitters(f *testing.F) {
	f.Add("[{\"a\":\"}\\\"\"},\r\n 7]\n{\"cut\n\n[INFO] x")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\xef") || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
			return // A byte order mark is dropped too.
		}
		for separators, next := range map[string]func() (input.Piece, error){
			" \t\r\n":    input.NewLines(strings.NewReader(text), len(text)+1).Next,
			" \t\r\n,[]": input.NewValues(strings.NewReader(text), len(text)+1).Next,
		} {
			rest := text
			for p, err := next(); !errors.Is(err, io.EOF); p, err = next() {
				before, after, found := strings.Cut(rest, string(p.Text))
				if rest = after; err != nil || len(p.Text) == 0 || !found || strings.Trim(before, separators) != "" {
					t.Fatalf("%q gives %q after %q, %v", text, p.Text, before, err)
				}
			}
			if strings.Trim(rest, separators) != "" {
				t.Fatalf("%q loses %q", text, rest)
			}
		}
	})
}
