package audit

import (
	"cmp"
	"context"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/base/present"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Attribution says what an entry's actor is worth.
type Attribution string

const (
	// SelfDeclared is a name that the writer gave. Only file permissions stand behind it.
	SelfDeclared Attribution = "self-declared"
	// Authenticated is the actor of a token that a server has checked. It is that server's word, and lies in the
	// record's body: whoever can write the files can claim it, and an erasure takes it away.
	Authenticated Attribution = "authenticated"
	// Imported means that the event is another system's, and the actor whoever its source names, or else who imported it.
	Imported Attribution = "imported"
)

// Journal is what an audit needs of an *engine.Engine.
type Journal interface {
	Log() journal.Log
	Resolve(context.Context, engine.Point) (uint64, error)
	Records(context.Context, engine.RecordQuery) ([]journal.Record, error)
	Task(context.Context, engine.TaskQuery) (engine.Task, error)
	Claim(ctx context.Context, id string) (projection.Claim, error)
	OpenBlob(context.Context, projection.Blob) (io.ReadCloser, error)
}

// Entry is one record, told as a sentence.
type Entry struct {
	Seq         uint64      `json:"seq"`
	Time        time.Time   `json:"time"`              // when it was appended
	Occurred    time.Time   `json:"occurred,omitzero"` // its source's time, if it was imported
	Actor       string      `json:"actor"`
	Attribution Attribution `json:"attribution"`
	Token       string      `json:"token,omitzero"` // the id of the one that authenticated it
	Stream      string      `json:"stream"`
	Type        string      `json:"type"`

	Task    string `json:"task,omitzero"`
	Mission string `json:"mission,omitzero"`
	Claim   string `json:"claim,omitzero"`
	From    string `json:"from,omitzero"` // a state
	To      string `json:"to,omitzero"`

	// Sentence follows the actor's name. It quotes every name that a user chose, and has no free text.
	Sentence string `json:"sentence"`
	// Text is the record's free text: a description, a reason or a message.
	Text   string `json:"text,omitzero"`
	Erased bool   `json:"erased,omitzero"`
	// ErasedBy is the seq of the record that erased it.
	ErasedBy uint64 `json:"erased_by,omitzero"`
}

// When returns the time of the event itself.
func (e *Entry) When() time.Time { return cmp.Or(e.Occurred, e.Time) }

// Query picks records. A zero field picks all.
type Query struct {
	// With a Subject, a query costs that one's own history, which includes the repairs
	// and erasures that may bear on it. Without one, a timeline reads the parts of the log
	// that From, Since and Until leave, and findings read only the records that can give one.
	engine.Subject
	// These name several subjects of one kind, whose records are merged into one timeline.
	Tasks    engine.AnyOf `param:"task"`
	Missions engine.AnyOf `param:"mission"`
	Streams  engine.AnyOf `param:"stream"`

	Actors       []string  `json:"actor"` // any of them
	Since, Until time.Time // of Entry.When
	From         uint64    // the first seq
	At           engine.Point
	Renewals     bool // of leases, and the positions that consumers store, which are otherwise left out
}

// subjects returns all that the query names, and none if it is of the whole journal.
func (q *Query) subjects() (all []engine.Subject) {
	if !q.IsZero() {
		all = append(all, q.Subject)
	}
	for _, id := range q.Tasks.Values() {
		all = append(all, engine.Subject{Task: id})
	}
	for _, id := range q.Missions.Values() {
		all = append(all, engine.Subject{Mission: id})
	}
	for _, name := range q.Streams.Values() {
		all = append(all, engine.Subject{Stream: name})
	}
	return all
}

// picks reports whether an entry passes the query's filters. The subject is the source's concern.
func (q *Query) picks(e *Entry) bool {
	return e.Seq >= q.From && (len(q.Actors) == 0 || slices.Contains(q.Actors, e.Actor)) &&
		!e.When().Before(q.Since) && (q.Until.IsZero() || !e.When().After(q.Until)) &&
		(q.Renewals || e.Type != projection.TypeClaimRenewed && e.Type != projection.TypeConsumerAdvanced || !projection.Reserved(e.Stream))
}

// recordSource calls visit for some records, in order. Each is valid only during the call.
type recordSource func(visit func(*journal.Record) error) error

// logSource gives every record of the log through seq to.
func logSource(ctx context.Context, log journal.Log, to uint64) recordSource {
	return func(visit func(*journal.Record) error) error { return log.Scan(ctx, journal.Position{}, to, visit) }
}

// sliceSource gives records that are in memory, through seq to.
func sliceSource(records []journal.Record, to uint64) recordSource {
	return func(visit func(*journal.Record) error) (err error) {
		for i := 0; i < len(records) && records[i].Seq <= to && err == nil; i++ {
			err = visit(&records[i])
		}
		return err
	}
}

// end checks the query, and returns the last seq that it covers.
func (q *Query) end(ctx context.Context, e Journal) (uint64, error) {
	if !q.Until.IsZero() && q.Until.Before(q.Since) {
		return 0, invalid("the period ends before it begins; swap since and until")
	}
	return e.Resolve(ctx, q.At)
}

// source returns the records that the query has to read without an index: those of its subjects, or else all.
func (q *Query) source(ctx context.Context, e Journal) (recordSource, error) {
	to, err := q.end(ctx, e)
	if err != nil || len(q.subjects()) == 0 {
		return logSource(ctx, e.Log(), to), err
	}
	return subjectSource(ctx, e, q.recordQuery(), to), nil
}

// recordQuery asks for the records of the query's subjects, and for those that bear on them.
func (q *Query) recordQuery() engine.RecordQuery {
	return engine.RecordQuery{
		Subject: q.Subject, Tasks: q.Tasks, Missions: q.Missions, Streams: q.Streams, Renewals: q.Renewals, Runs: true, Erasures: true, Repairs: true,
	}
}

// downloader is the command line's client of a server.
type downloader interface {
	DownloadRecords(context.Context, engine.RecordQuery) (records iter.Seq2[*journal.Record, error], release func(), err error)
}

// subjectSource holds one record at a time. A Journal of the user's own is asked for all
// at once, even one that embeds an Engine, since its Records may do more than the Engine's.
func subjectSource(ctx context.Context, e Journal, q engine.RecordQuery, to uint64) recordSource {
	return func(visit func(*journal.Record) error) (err error) {
		var records iter.Seq2[*journal.Record, error]
		release := func() {}
		switch e := e.(type) {
		case *engine.Engine:
			records, err = e.ScanRecords(ctx, q)
		case downloader:
			records, release, err = e.DownloadRecords(ctx, q)
		default:
			all, err := e.Records(ctx, q)
			if err != nil {
				return err
			}
			return sliceSource(all, to)(visit)
		}
		if err != nil {
			return err
		}
		defer release()
		for r, err := range records {
			if err != nil || r.Seq > to {
				return err
			}
			if err := visit(r); err != nil {
				return err
			}
		}
		return nil
	}
}

// Timeline calls visit for each entry that a query picks, in the order of the log.
func Timeline(ctx context.Context, e Journal, q Query, visit func(Entry) error) error {
	if q.skipsRecords() {
		done, err := askIndex(ctx, e, q, (*excerpt).timeline, pager.TimelinePages, visit)
		if done {
			return err
		}
	}
	records, err := q.source(ctx, e)
	if err != nil {
		return err
	}
	return q.visitEntries(records, q.erasures(ctx, e), visit)
}

// visitEntries calls visit for the entry of each record that the query picks.
func (q *Query) visitEntries(records recordSource, erasures erasureLookup, visit func(Entry) error) error {
	var n present.Narrator
	return wrap(records(func(r *journal.Record) error {
		if r.Seq < q.From && !n.Remembers(r) {
			return nil
		}
		entry := narrate(&n, r)
		if !q.picks(&entry) {
			return nil
		}
		if err := erasures.fillIn(&entry); err != nil {
			return err
		}
		return visit(entry)
	}))
}

// narrate returns the entry of a timeline's next record.
func narrate(n *present.Narrator, r *journal.Record) Entry {
	shown := n.Narrate(r)
	attribution := SelfDeclared
	if shown.Imported {
		attribution = Imported
	} else if shown.Token != "" {
		attribution = Authenticated
	}
	return Entry{
		Seq: r.Seq, Time: r.Time, Actor: r.Actor, Stream: r.Stream, Type: r.Type, Erased: r.Erased,
		Occurred: shown.Occurred.UTC(), Attribution: attribution, Token: shown.Token,
		Task: shown.Task, Mission: shown.Mission, Claim: shown.Claim, From: shown.From, To: shown.To,
		Sentence: shown.Sentence, Text: shown.Text,
	}
}

// dataOf decodes as much of a record's data as fits a T. Verification says whether the data is right.
func dataOf[T any](r *journal.Record) (data T) {
	_ = json.Unmarshal(r.Data, &data)
	return data
}

func invalid(format string, args ...any) error {
	return engine.Errorf(engine.InvalidArgument, format, args...)
}

// wrap gives an error its code, as the engine's own have.
func wrap(err error) error {
	if err == nil {
		return nil
	}
	return engine.AsError(err)
}
