package projection

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/journal"
)

// Custom is a projection of your own over streams of your own. It gets what
// the built-in one has: its rules check each append before it is written, and
// its state is kept in snapshots.
type Custom struct {
	// Name is 1 to 64 lower-case letters, digits, '-' or '_'.
	Name string
	// Version must rise whenever Apply or Streams changes. Snapshots of another
	// version are passed over.
	Version int
	// Streams is a prefix of the streams to fold, such as "account/".
	Streams string
	// Apply folds one event into the store. It must depend on nothing else, and
	// must not call the engine.
	//
	// An error refuses an append. If the event is stored already, as when a
	// program without this projection wrote it, the projection stops before that
	// batch and reports ErrStopped; everything else goes on.
	Apply func(Store, Event) error
}

// Event is a record as a Custom sees it. It has no body, since a body can be
// erased. Data is valid only during Apply.
type Event struct {
	Seq    uint64
	Time   time.Time
	Stream string
	Rev    uint64
	Type   string
	Actor  string
	Data   json.RawMessage
}

// Store is a Custom's ordered map. It is valid only during Apply, and copies
// the values that pass through it.
type Store interface {
	// Get returns nil for an absent key.
	Get(key string) []byte
	Set(key string, value []byte)
	Delete(key string)
}

func checkCustoms(customs []Custom) error {
	taken := map[string]bool{coreName: true}
	for _, c := range customs {
		switch {
		case c.Name == "" || len(c.Name) > 64 || strings.Trim(c.Name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "":
			return fmt.Errorf("projection %q: a name is 1 to 64 lower-case letters, digits, '-' or '_'", c.Name)
		case taken[c.Name]:
			return fmt.Errorf("projection %q: the name is taken", c.Name)
		case c.Apply == nil || c.Version < 0:
			return fmt.Errorf("projection %q: it needs an Apply function, and a version of 0 or more", c.Name)
		case strings.Contains(c.Streams, "/") && Reserved(c.Streams):
			return fmt.Errorf("projection %q: the streams %q are the journal's own", c.Name, c.Streams)
		}
		taken[c.Name] = true
	}
	return nil
}

// raw is a value that is stored as it is.
type raw string

func (v raw) appendTo(b []byte) []byte { return append(b, v...) }

func decodeRaw(_ string, d *decoder) value {
	v := raw(d.text)
	d.text = ""
	return v
}

func getRaw(g getter, key string) ([]byte, error) {
	v, ok, err := get[raw](g, key, decodeRaw)
	if !ok {
		return nil, err
	}
	return append([]byte{}, v...), nil
}

// customStore keeps a read error to itself, so that Apply cannot mistake it
// for a reason to reject the event.
type customStore struct {
	overlay *overlay
	seq     uint64
	err     error
}

func (s *customStore) Get(key string) []byte {
	v, err := getRaw(s.overlay, key)
	s.err = errors.Join(s.err, err)
	return v
}

func (s *customStore) Set(key string, value []byte) { s.overlay.put(key, s.seq, raw(value)) }
func (s *customStore) Delete(key string)            { s.overlay.put(key, s.seq, nil) }

func (o *overlay) foldCustom(r *journal.Record) error {
	c := o.table.custom
	if !strings.HasPrefix(r.Stream, c.Streams) || Reserved(r.Stream) {
		return nil
	}
	if o.stopped != nil {
		return o.stopped
	}
	store := &customStore{overlay: o, seq: r.Seq}
	o.steps = 0
	err := c.apply(store, Event{r.Seq, r.Time, r.Stream, r.Rev, r.Type, r.Actor, bytes.Clone(r.Data)})
	o.endRecord(r.Seq)
	if store.err != nil || err == nil {
		return store.err
	}
	return &violation{errors.Join(ErrRejected, err), fmt.Sprintf("projection %s refuses the event: %v", c.Name, err)}
}

// apply turns a panic into a rejection, since the caller also runs other
// goroutines' commands.
func (c *Custom) apply(store Store, e Event) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return c.Apply(store, e)
}

func (o *overlay) stop(r *journal.Record, cause error) {
	o.rollback()
	o.stopped = violate(ErrStopped, "projection %s is stopped at seq %d, in stream %q (%v); make it accept that record, and raise its version",
		o.table.custom.Name, r.Seq, r.Stream, cause)
}

// customTable returns a Custom's table, and its error if it has stopped. It needs the State's lock.
func (s *State) customTable(name string) (*table, error) {
	for _, t := range s.tables[1:] {
		if t.custom.Name == name {
			return t, t.stopped
		}
	}
	return nil, noProjection(name)
}

func noProjection(name string) error {
	return violate(ErrNoProjection, "no projection named %q was registered when the journal was opened", name)
}

// Get returns a key's value in a Custom projection, or nil.
func (s *State) Get(ctx context.Context, projection, key string) (value []byte, err error) {
	err = s.read(ctx, func() error {
		t, err := s.customTable(projection)
		if err == nil {
			value, err = getRaw(t, key)
		}
		return err
	})
	return value, err
}

// Get is State.Get with the Tx's own records folded in.
func (tx *Tx) Get(projection, key string) ([]byte, error) {
	for _, o := range tx.overlays[1:] {
		if o.table.custom.Name != projection {
			continue
		}
		if o.stopped != nil {
			return nil, o.stopped
		}
		return getRaw(o, key)
	}
	return nil, noProjection(projection)
}

// Range calls visit, in order, for the keys of a Custom projection that have a
// prefix, until it returns false. It sees one moment, and holds up no writer.
func (s *State) Range(ctx context.Context, projection, prefix string, visit func(key string, value []byte) bool) error {
	return s.RangeFrom(ctx, projection, prefix, prefix, visit)
}

// RangeFrom is Range without the keys that sort before from.
func (s *State) RangeFrom(ctx context.Context, projection, prefix, from string, visit func(key string, value []byte) bool) error {
	return s.view(ctx, projection, func(f frozenTable) error {
		return f.scan(prefix, from, func(key, value []byte) bool {
			from = string(key) + "\x00" // Where to go on if the snapshot is damaged.
			return visit(string(key), bytes.Clone(value))
		})
	})
}

// Stopped returns why each stopped Custom projection has stopped.
func (s *State) Stopped() []error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var reasons []error
	for _, t := range s.tables {
		if t.stopped != nil {
			reasons = append(reasons, t.stopped)
		}
	}
	return reasons
}
