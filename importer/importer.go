// Package importer brings other systems' records into a journal.
//
// Real logs break strict rules. An import keeps every source record, invents no
// history, and stores what does not fit as a finding: the record, its line
// number and the rule that it broke. Each record's idempotency key is made from
// its content, so importing a file again adds only what is new in it, and an
// interrupted import goes on when it is run again.
package importer

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Journal is what an import needs of an *engine.Engine.
type Journal interface {
	DoEach(context.Context, []engine.Request) []engine.Result
	Machine(ctx context.Context, name string) (*statemachine.Machine, error)
}

// Counts tells what an import did. Each record read becomes a transition, a
// note, a finding or a duplicate. One with a lesser flaw, such as a time that
// falls, is a finding as well.
type Counts struct {
	Read        int `json:"read"`
	Tasks       int `json:"tasks"` // created
	Transitions int `json:"transitions"`
	Notes       int `json:"notes"`
	Findings    int `json:"findings"`
	Duplicates  int `json:"duplicates"`
	Masked      int `json:"masked,omitzero"` // records in which a credential was replaced
}

// Requests are committed so many at a time, to share syncs within bounded memory.
const (
	chunkRecords = 2048
	chunkBytes   = 8 << 20
)

// sink gives events their keys, commits them in order, and counts the outcomes.
type sink struct {
	journal  Journal
	counts   Counts
	requests []engine.Request
	bytes    int
	seen     map[[16]byte]uint32
}

// add queues an event. identity is its source record in one spelling.
func (s *sink) add(event engine.ImportEvent, actor string, identity []byte) {
	sum := sha256.Sum256(identity)
	id := [16]byte(sum[:])
	if s.seen == nil {
		s.seen = map[[16]byte]uint32{}
	}
	s.seen[id]++ // Two equal lines are two records.
	key := "import:" + base64.RawURLEncoding.EncodeToString(id[:]) + ":" + strconv.Itoa(int(s.seen[id]))
	s.requests = append(s.requests, engine.Request{Command: event, Key: key, Actor: actor})
	s.bytes += len(event.Source)
}

func (s *sink) full() bool { return len(s.requests) >= chunkRecords || s.bytes >= chunkBytes }

func (s *sink) flush(ctx context.Context) (err error) {
	for i, result := range s.journal.DoEach(ctx, s.requests) {
		if result.Err == nil {
			s.counts.add(result.Reply)
		} else if event, _ := s.requests[i].Command.(engine.ImportEvent); err == nil {
			err = fmt.Errorf("line %d: %w; the lines before it are imported, and importing again goes on from here", event.Line, result.Err)
		}
	}
	s.requests, s.bytes = s.requests[:0], 0
	return err
}

func (c *Counts) add(reply engine.Reply) {
	count := func(n *int, happened bool) {
		if happened {
			*n++
		}
	}
	c.Read++
	count(&c.Duplicates, reply.Deduplicated)
	count(&c.Masked, len(reply.Masked) > 0)
	if did := reply.Imported; did != nil {
		count(&c.Tasks, did.Created)
		count(&c.Transitions, did.Moved)
		count(&c.Notes, did.Noted)
		c.Findings += did.Findings
	}
}

func invalid(format string, args ...any) error {
	return &engine.Error{Code: engine.InvalidArgument, Message: fmt.Sprintf(format, args...)}
}
