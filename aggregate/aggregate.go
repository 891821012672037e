// Package aggregate keeps typed state that is folded from typed events, one stream for each id.
//
// Declare the state and its events, and give the [Aggregate.Projection] to [engine.Open]:
//
//	type Account struct{ Balance int }
//	type Deposited struct{ Amount int }
//
//	func (e Deposited) Apply(a *Account) { a.Balance += e.Amount }
//
//	var accounts = aggregate.New("account", 1, aggregate.Named[Deposited]("deposited"))
//
// [Aggregate.Decide] then makes a command that chooses events from the present state, with no other
// write in between. State and events are stored as JSON, under the rules of package encoding/json.
package aggregate

import (
	"context"
	"fmt"
	"iter"
	"reflect"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Event is something that has happened to a state of type S.
type Event[S any] interface {
	// Apply changes the state. It must depend only on that and on the event, since it runs again on each replay.
	Apply(state *S)
}

// EventType ties a record's type to a Go type. [Named] and [Upgraded] make one.
type EventType[S any] struct {
	name string
	// stored is the type that the record's data has. Unless it is upgraded, new events of that type get the name.
	stored   reflect.Type
	upgraded bool
	decode   func(data []byte) (Event[S], error)
}

// Named declares that events of the Go type E are stored with a name. The name can never change.
func Named[E Event[S], S any](name string) EventType[S] {
	t := Upgraded(name, func(event E) E { return event })
	t.upgraded = false
	return t
}

// Upgraded declares an old version of an event, which is no longer written. A record with its name is read
// as an Old, and then converted.
func Upgraded[Old any, E Event[S], S any](name string, convert func(Old) E) EventType[S] {
	return EventType[S]{name: name, stored: reflect.TypeFor[Old](), upgraded: true, decode: func(data []byte) (Event[S], error) {
		old, err := decode[Old](data)
		if err != nil {
			return nil, err
		}
		return convert(old), nil
	}}
}

// Aggregate is a kind of state with its events. The one with an id has the stream NAME/ID.
// It holds no state itself, and is safe for many goroutines and engines.
type Aggregate[S any] struct {
	name    string
	version int
	byName  map[string]EventType[S]
	names   map[reflect.Type]string
}

// New declares an aggregate. Its name is 1 to 64 lower-case letters, digits, '-' or '_'. Raise its version whenever S,
// an Apply method or an upgrade changes, and all states are folded anew from the log.
//
// It panics if a name or a Go type is declared twice, or if JSON would lose or change part of a type: a field that is
// not exported, an interface, two fields with one name, or the fields beside an embedded type such as time.Time.
func New[S any](name string, version int, types ...EventType[S]) *Aggregate[S] {
	a := &Aggregate[S]{name: name, version: version, byName: map[string]EventType[S]{}, names: map[reflect.Type]string{}}
	stored := []reflect.Type{reflect.TypeFor[S]()}
	for _, t := range types {
		_, nameTaken := a.byName[t.name]
		if nameTaken || !t.upgraded && a.names[t.stored] != "" {
			panic(fmt.Sprintf("aggregate %s: the event %q or its type %v is declared twice", name, t.name, t.stored))
		}
		a.byName[t.name], stored = t, append(stored, t.stored)
		if !t.upgraded {
			a.names[t.stored] = t.name
		}
	}
	for _, t := range stored {
		if err := checkType(t, map[reflect.Type]bool{}); err != nil {
			panic(fmt.Sprintf("aggregate %s cannot store a %v: %v", name, t, err))
		}
	}
	return a
}

func (a *Aggregate[S]) stream(id string) string { return a.name + "/" + id }

// Projection returns what engine.Options.Projections needs in order to keep the aggregate's states.
//
// An event that has no declared type, or that does not decode, is refused when this program would append it.
// If another program has stored one, the projection stops there with engine.ProjectionStopped, so that nothing
// is decided on a state that lacks it.
func (a *Aggregate[S]) Projection() projection.Custom {
	return projection.Custom{Name: a.name, Version: a.version, Streams: a.stream(""), Apply: func(store projection.Store, e projection.Event) error {
		event, err := a.decodeEvent(e.Type, e.Data)
		if err != nil {
			return err
		}
		state, err := decode[S](store.Get(e.Stream))
		if err != nil {
			return err
		}
		event.Apply(&state)
		text, err := encode(&state)
		if err == nil {
			store.Set(e.Stream, text)
		}
		return err
	}}
}

func (a *Aggregate[S]) decodeEvent(name string, data []byte) (Event[S], error) {
	t, declared := a.byName[name]
	if !declared {
		return nil, fmt.Errorf("aggregate %s has no event type %q", a.name, name)
	}
	return t.decode(data)
}

// Decide returns a command that appends the events which decide chooses for an id. Give it to Engine.Do, alone or
// in an engine.Batch, or return it from a consumer. No other goroutine or process writes between the reading of
// the state and the append. An id with no event has the zero state.
//
// An error of decide refuses the command, and errors.Is finds it in what Do returns. decide runs under the write lock,
// perhaps more than once, so it must be quick, have no effect, and not call the Engine.
//
// If the request has a key, list in arguments what decide depends on. The key then gives
// engine.IdempotencyConflict if it comes again with other arguments. They are compared as JSON.
func (a *Aggregate[S]) Decide(id string, decide func(state S) ([]Event[S], error), arguments ...any) engine.Command {
	c := engine.Decide{Projection: a.name, Stream: a.stream(id)}
	var invalid error
	if len(arguments) > 0 {
		c.Arguments, invalid = encode(&arguments)
	}
	if id == "" {
		invalid = fmt.Errorf("the id of the %s is empty", a.name)
	}
	c.Func = func(stored []byte) ([]engine.DecidedEvent, error) {
		if invalid != nil {
			return nil, invalid
		}
		state, err := decode[S](stored)
		if err != nil {
			return nil, err
		}
		events, err := decide(state)
		if err != nil {
			return nil, err
		}
		return a.encodeEvents(events)
	}
	return c
}

func (a *Aggregate[S]) encodeEvents(events []Event[S]) (encoded []engine.DecidedEvent, err error) {
	encoded = make([]engine.DecidedEvent, len(events))
	for i, event := range events {
		encoded[i].Type = a.names[reflect.TypeOf(event)]
		if encoded[i].Type == "" {
			return nil, fmt.Errorf("aggregate %s has no name for an event of type %T; declare it with Named", a.name, event)
		}
		encoded[i].Data, err = encode(&event)
		if err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// Get returns the state of an id, which is zero if it has no event. For the past, give an Engine from Engine.At.
func (a *Aggregate[S]) Get(ctx context.Context, e *engine.Engine, id string) (state S, err error) {
	stored, err := e.Get(ctx, a.name, a.stream(id))
	if err != nil {
		return state, err
	}
	return decode[S](stored)
}

// IDs picks some ids. The zero value picks all.
type IDs struct {
	_ [0]func() // It cannot be compared, so that a later release may add a slice.

	Prefix string
	// From is the least id, and Before the first that is left out.
	From, Before string
}

// Entry is the state of one id.
type Entry[S any] struct {
	ID    string
	State S
}

// Range gives the states of some ids at one moment, in order of the ids' bytes. An error ends the sequence.
func (a *Aggregate[S]) Range(ctx context.Context, e *engine.Engine, ids IDs) iter.Seq2[Entry[S], error] {
	return func(yield func(Entry[S], error) bool) {
		going := true
		err := e.RangeFrom(ctx, a.name, a.stream(ids.Prefix), a.stream(ids.From), func(stream string, stored []byte) bool {
			id := stream[len(a.stream("")):]
			if ids.Before != "" && id >= ids.Before {
				return false
			}
			state, err := decode[S](stored)
			going = yield(Entry[S]{id, state}, err) && err == nil
			return going
		})
		if err != nil && going {
			yield(Entry[S]{}, err)
		}
	}
}

// Recorded is an event with the facts of its record.
type Recorded[S any] struct {
	ID       string
	Event    Event[S] // in its present version
	Seq, Rev uint64
	Time     time.Time
	Actor    string
}

// Decode returns the event that a record holds, as a consumer's handler needs it. For a record of any other
// stream it returns the zero value, whose Event is nil.
func (a *Aggregate[S]) Decode(r *journal.Record) (Recorded[S], error) {
	id, ours := strings.CutPrefix(r.Stream, a.stream(""))
	if !ours {
		return Recorded[S]{}, nil
	}
	event, err := a.decodeEvent(r.Type, r.Data)
	if err != nil {
		return Recorded[S]{}, fmt.Errorf("seq %d: %w", r.Seq, err)
	}
	return Recorded[S]{ID: id, Event: event, Seq: r.Seq, Rev: r.Rev, Time: r.Time, Actor: r.Actor}, nil
}

// Events gives the events of an id, oldest first, and none if it has none. An error ends the sequence.
func (a *Aggregate[S]) Events(ctx context.Context, e *engine.Engine, id string) iter.Seq2[Recorded[S], error] {
	return func(yield func(Recorded[S], error) bool) {
		records, err := a.records(ctx, e, id)
		if err != nil {
			yield(Recorded[S]{}, err)
			return
		}
		for r, err := range records {
			var event Recorded[S]
			if err == nil {
				event, err = a.Decode(r)
			}
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// records is Engine.ScanRecords, but takes a stream with no record for an empty one.
func (a *Aggregate[S]) records(ctx context.Context, e *engine.Engine, id string) (iter.Seq2[*journal.Record, error], error) {
	head, err := e.Stream(ctx, a.stream(id))
	if err != nil || head.Rev == 0 {
		return func(func(*journal.Record, error) bool) {}, err
	}
	return e.ScanRecords(ctx, engine.RecordQuery{Subject: engine.Subject{Stream: a.stream(id)}})
}
