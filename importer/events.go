package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/input"
	"github.com/taskjournal/taskjournal/statemachine"
)

// maxRecordBytes leaves room to store any source record with each byte escaped.
const maxRecordBytes = 1 << 20

// EventLog says how to read a log of JSON objects, each an event of some task.
type EventLog struct {
	// The fields that hold the task's id, the event's name, who did it and when.
	// A dotted path reaches into objects. The defaults are "id", "state",
	// "actor" and "time"; the last two may then be absent.
	IDField, StateField, ActorField, TimeField string
	// Map turns values of the state field into states. A value that is neither
	// mapped nor a state makes its event a note.
	Map map[string]string
	// To addresses the new tasks. Without it they are in no inbox.
	To string
	// Machine is that of the new tasks. The default is "task".
	Machine string
	// Warn hears of records that could not be read as events, and of assumptions.
	Warn func(error)
}

// Events imports JSONL, or a JSON array. Before it writes anything it checks
// the options against the first records, so that a mistyped field name does not
// fill the journal with findings. After an error, Counts tells what was stored.
func Events(ctx context.Context, j Journal, r io.Reader, format EventLog) (Counts, error) {
	if err := format.check(ctx, j); err != nil {
		return Counts{}, err
	}
	reader := newEventReader(format)
	out := sink{journal: j}
	values := input.NewValues(r, maxRecordBytes)
	for end := false; !end; {
		piece, err := values.Next()
		if end = errors.Is(err, io.EOF); err == nil {
			out.add(reader.read(piece))
		} else if !end {
			return out.counts, err
		}
		if !end && !out.full() {
			continue
		}
		if err := reader.approve(); err != nil {
			return out.counts, err
		}
		if err := out.flush(ctx); err != nil {
			return out.counts, err
		}
	}
	if reader.records == 0 {
		reader.warn(errors.New("the input holds no records"))
	}
	if values.Unclosed() {
		reader.warn(errors.New("the array has no closing bracket, so the file may have been cut short"))
	}
	if reader.firstTooLong != 0 {
		return out.counts, &engine.Error{Code: engine.TooLarge, Message: fmt.Sprintf(
			"line %d is over the limit of %d MiB for a source record, so only its start was kept, in a finding. The other lines are imported; shorten it and import again",
			reader.firstTooLong, maxRecordBytes>>20)}
	}
	return out.counts, nil
}

func (f *EventLog) check(ctx context.Context, j Journal) error {
	if f.To != "" && !isName(f.To) {
		return invalid("to: an agent's name is 1 to %d bytes with no control character", engine.MaxNameBytes)
	}
	m, err := j.Machine(ctx, cmp.Or(f.Machine, statemachine.Task().Name()))
	if err != nil {
		return err
	}
	for _, value := range slices.Sorted(maps.Keys(f.Map)) {
		if _, ok := m.Lookup(f.Map[value]); !ok {
			return invalid("map: %q is mapped to %q, which is no state of machine %s; its states are %s",
				value, f.Map[value], m.Name(), strings.Join(m.States(), ", "))
		}
	}
	return nil
}

// field is one of the fields that an EventLog names.
type field struct {
	flag, path string
	required   bool
	seen       bool
}

// eventReader turns source records into events.
type eventReader struct {
	EventLog
	id, state, actor, time field

	// Until the options are approved, it gathers what the check needs, and
	// holds its warnings back.
	approved bool
	records  int
	names    map[string]bool
	held     []error

	warnings     int
	assumedUTC   bool
	firstTooLong int
}

func newEventReader(f EventLog) *eventReader {
	return &eventReader{
		EventLog: f, names: map[string]bool{},
		id:    field{flag: "id-field", path: cmp.Or(f.IDField, "id"), required: true},
		state: field{flag: "state-field", path: cmp.Or(f.StateField, "state"), required: true},
		actor: field{flag: "actor-field", path: cmp.Or(f.ActorField, "actor"), required: f.ActorField != ""},
		time:  field{flag: "time-field", path: cmp.Or(f.TimeField, "time"), required: f.TimeField != ""},
	}
}

// approve refuses options that fit none of the records read so far.
func (r *eventReader) approve() error {
	if r.approved || r.records == 0 {
		return nil
	}
	if len(r.names) == 0 && r.firstTooLong != 0 {
		return &engine.Error{Code: engine.TooLarge, Message: fmt.Sprintf(
			"line %d is over the limit of %d MiB for a source record. Nothing was imported; give JSONL or a JSON array of events", r.firstTooLong, maxRecordBytes>>20)}
	}
	if len(r.names) == 0 {
		return invalid("no line is a JSON object with fields (%v). Nothing was imported; give JSONL or a JSON array of events", r.held[0])
	}
	for _, f := range []field{r.id, r.state, r.actor, r.time} {
		if f.required && !f.seen {
			names := slices.Sorted(maps.Keys(r.names))
			return invalid("none of the first %d records has a value in %q. Nothing was imported; name the right field with --%s (the records have %s)",
				r.records, f.path, f.flag, strings.Join(names[:min(len(names), 40)], ", "))
		}
	}
	r.approved = true
	for _, err := range r.held {
		r.warn(err)
	}
	return nil
}

const maxWarnings = 10

func (r *eventReader) warn(err error) {
	if !r.approved && r.records > 0 {
		r.held = append(r.held, err)
		return
	}
	if r.warnings++; r.warnings == maxWarnings+1 {
		err = errors.New("further lines have flaws too; each is stored as a finding")
	}
	if r.Warn != nil && r.warnings <= maxWarnings+1 {
		r.Warn(err)
	}
}

func (r *eventReader) flaw(event *engine.ImportEvent, rule, detail string) {
	event.Flaws = append(event.Flaws, engine.Flaw{Rule: rule, Detail: detail})
	r.warn(fmt.Errorf("line %d: %s", event.Line, detail))
}

func (r *eventReader) read(piece input.Piece) (event engine.ImportEvent, actor string, identity []byte) {
	r.records++
	event.Line = piece.Line
	if piece.TooLong {
		r.firstTooLong = cmp.Or(r.firstTooLong, piece.Line)
		event.Source = quoteBytes(piece.Text[:min(len(piece.Text), 1024)])
		r.flaw(&event, "too_large", "it is too large to keep, and only its start is here")
		return event, "", piece.Text
	}
	rec, err := parseRecord(piece.Text)
	if err != nil {
		event.Source = quoteBytes(piece.Text)
		r.flaw(&event, "malformed", err.Error())
		return event, "", piece.Text
	}
	if !r.approved {
		for name := range rec.fields {
			r.names[fmt.Sprintf("%.40q", name)] = true
		}
	}
	event.Source = rec.source
	actor = r.fill(&event, rec)
	return event, actor, rec.canonical
}

func (r *eventReader) value(rec record, f *field) string {
	text := rec.text(f.path)
	f.seen = f.seen || text != ""
	return text
}

// fill sets the event's fields from its record, and returns its actor.
func (r *eventReader) fill(event *engine.ImportEvent, rec record) string {
	id, value, actor := r.value(rec, &r.id), r.value(rec, &r.state), r.value(rec, &r.actor)
	if actor != "" && !isName(actor) {
		r.flaw(event, "bad_actor", fmt.Sprintf("%q is too long for a name, or holds a control character", r.actor.path))
		actor = ""
	}
	if text := r.value(rec, &r.time); text != "" {
		occurred, zoned, err := parseTime(text)
		if event.Occurred = occurred; err != nil {
			r.flaw(event, "bad_time", fmt.Sprintf("%q %v", r.time.path, err))
		} else if !zoned && !r.assumedUTC {
			r.assumedUTC = true
			r.warn(fmt.Errorf("line %d: the time has no zone; such times are taken as UTC", event.Line))
		}
	}
	if !isName(id) {
		r.flaw(event, "no_id", fmt.Sprintf("%q is missing, or is not an id of 1 to %d bytes with no control character", r.id.path, engine.MaxNameBytes))
		return actor
	}
	event.Task, event.To, event.Machine = id, r.To, r.Machine
	if len(value) <= engine.MaxTextBytes {
		event.Text, event.State = value, cmp.Or(r.Map[value], value)
	}
	if description := cmp.Or(rec.text("description"), rec.text("title")); len(description) <= engine.MaxTextBytes {
		event.Description = description
	}
	event.Metadata = rec.metadata(r.id.path, r.state.path, r.actor.path, r.time.path, "description")
	return actor
}
