// Package journaltest checks that an implementation of [journal.Log] keeps the
// interface's promises.
//
//	func TestLog(t *testing.T) {
//		journaltest.Run(t, func(t testing.TB) journaltest.Opener {
//			place := createJournal(t)
//			return func() (journal.Log, error) { return openJournal(place) }
//		})
//	}
//
// It cannot cut the power, so durability needs a test of the back end's own.
package journaltest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/journal"
)

// Opener returns a new handle to one journal, such as another process would
// have. The suite closes it.
type Opener func() (journal.Log, error)

// Run runs each check as a subtest. create makes a journal that holds only its
// first record.
func Run(t *testing.T, create func(testing.TB) Opener) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.run(&suite{t, create(t)}) })
	}
}

// suite is one check's journal.
type suite struct {
	testing.TB
	opener Opener
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("%v", err)
	}
}

func (s *suite) wantError(what string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("%s gives %v, want %v", what, err, want)
	}
}

func (s *suite) open() journal.Log {
	s.Helper()
	log, err := s.opener()
	s.must(err)
	s.Cleanup(func() { _ = log.Close() })
	return log
}

func (s *suite) head(log journal.Log) journal.Position {
	s.Helper()
	head, err := log.Head(s.Context())
	s.must(err)
	return head
}

func (s *suite) begin(log journal.Log) journal.Tx {
	s.Helper()
	tx, err := log.Begin(s.Context())
	s.must(err)
	s.Cleanup(tx.Abort)
	return tx
}

// group returns one batch, of a record for each text, which must need no escape.
func group(after journal.Position, texts ...string) (*journal.Group, error) {
	records := make([]journal.Record, len(texts))
	for i, text := range texts {
		records[i] = journal.Record{
			Time: time.Unix(1e9, 0), Stream: "s", Type: "t", Actor: "a",
			// A store that parses JSON would reorder the keys, or respell the number or the escape.
			Data: []byte(`{"z":1.0,"a":"\u0000é"}`), Body: fmt.Appendf(nil, `{"text":"%s"}`, text),
		}
	}
	g := new(journal.Group)
	g.Reset(after)
	return g, g.Add(records)
}

// commit appends and syncs one batch.
func commit(ctx context.Context, log journal.Log, texts ...string) (*journal.Group, error) {
	tx, err := log.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Abort()
	g, err := group(tx.End(), texts...)
	if err != nil {
		return nil, err
	}
	end, err := tx.Append(g)
	if err == nil && end != g.End() {
		err = fmt.Errorf("the append ends at %v, and its group at %v", end, g.End())
	}
	return g, errors.Join(err, log.Sync(end))
}

func (s *suite) commit(log journal.Log, texts ...string) *journal.Group {
	s.Helper()
	g, err := commit(s.Context(), log, texts...)
	s.must(err)
	return g
}

func collect(lines *[]byte) func(*journal.Record) error {
	return func(r *journal.Record) error {
		*lines = append(*lines, r.Line...)
		return nil
	}
}

func (s *suite) wantLines(what string, got, want []byte) {
	s.Helper()
	if string(got) != string(want) {
		s.Fatalf("%s gives %d bytes, want %d:\n%.600s\nwant\n%.600s", what, len(got), len(want), got, want)
	}
}
