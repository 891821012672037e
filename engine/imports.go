package engine

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

// MaxSourceBytes limits ImportEvent.Source, so that its record always fits.
const MaxSourceBytes = 4 << 20

// ImportEvent stores one record of another system's log. It invents no history,
// and turns what breaks a rule into a finding, which changes no task's state.
//
// The request's key must be made from the source record: a key that is taken
// means a duplicate, whatever the other fields say.
type ImportEvent struct {
	// Task is created if it is new, from the next four fields. If Task is empty,
	// only the Flaws are stored.
	Task        string
	To          string
	Machine     string // default: "task"
	Description string // default: the id
	Metadata    map[string]string

	// State, if the task's machine has it, makes the event a transition.
	// Otherwise it is a note, which says Text.
	State    string
	Text     string
	Occurred time.Time // the source's time, or zero

	Line   int                // where the source record is in its file
	Source stdjson.RawMessage // the record itself, as any JSON value
	Flaws  []Flaw             // what the importer found wrong with it
}

// Flaw is a rule that a source record breaks.
type Flaw struct {
	Rule   string // a stable name, such as "bad_time"
	Detail string
}

// Imported tells what an ImportEvent became.
type Imported struct {
	Created  bool `json:"created"`
	Moved    bool `json:"moved"`
	Noted    bool `json:"noted"`
	Findings int  `json:"findings"`
}

// sourceBody is the body of an imported event or a finding.
type sourceBody struct {
	Text   string             `json:"text,omitzero"`
	Line   int                `json:"line,omitzero"`
	Source stdjson.RawMessage `json:"source,omitzero"`
}

type importStep struct{ ImportEvent }

func (c ImportEvent) prepare(p *preparation) (step, error) {
	if c.Task == "" && len(c.Flaws) == 0 {
		return nil, refuse(InvalidArgument, "an imported event needs a task, or a flaw that says why it has none")
	}
	source, err := checkJSON("source", c.Source, MaxSourceBytes)
	err = firstError(err, checkOptionalName("task", c.Task), checkOptionalName("to", c.To), checkOptionalName("machine", c.Machine),
		checkText("description", c.Description, MaxTextBytes), checkText("text", c.Text, MaxTextBytes), checkMetadata(c.Metadata))
	flaws := make([]Flaw, len(c.Flaws))
	for i, f := range c.Flaws {
		err = firstError(err, checkName("rule", f.Rule), checkText("detail", f.Detail, MaxTextBytes))
		flaws[i] = Flaw{f.Rule, p.text("detail", f.Detail)}
	}
	if err != nil {
		return nil, err
	}
	c.Flaws, c.Source, c.Metadata = flaws, p.json("source", source), p.metadata(c.Metadata)
	c.Description, c.Text = p.text("description", c.Description), p.text("text", c.Text)
	if p.refusal != nil {
		// The text is refused. What happened to the task is not text, and skipping
		// it would turn the task's later events into findings.
		c.Description, c.Text, c.Metadata, c.Source = "", "", nil, nil
		c.Flaws = []Flaw{{string(AdmissionRefused), "its text was not stored, because it looks like it holds a credential"}}
		p.refusal, p.masked = nil, nil
	}
	p.identity = nil
	return &importStep{c}, nil
}

func (s *importStep) run(b *batch, reply *Reply) error {
	var did Imported
	stream, flaws := projection.ImportStream, s.Flaws[:len(s.Flaws):len(s.Flaws)]
	if s.Task != "" {
		stream = projection.TaskStreams + s.Task
		more, err := s.apply(b, &did)
		if err != nil {
			return err
		}
		flaws = append(flaws, more...)
	}
	for _, f := range flaws {
		data := projection.Finding{Rule: f.Rule, Sourced: s.sourced()}
		if err := emitJSON(b, stream, projection.TypeFinding, data, sourceBody{f.Detail, s.Line, s.Source}); err != nil {
			return err
		}
	}
	did.Findings = len(flaws)
	reply.Seq, reply.Imported = b.seq(), &did
	return nil
}

func (s *importStep) sourced() projection.Sourced {
	return projection.Sourced{Imported: true, Occurred: s.Occurred.UTC()}
}

// apply creates the task if need be, and then moves it or adds a note.
func (s *importStep) apply(b *batch, did *Imported) (flaws []Flaw, err error) {
	t, err := b.tx.Task(projection.TaskStreams + s.Task)
	if did.Created = errors.Is(err, projection.ErrNoTask); did.Created {
		t, err = s.create(b)
	}
	if err != nil {
		return nil, err
	}
	if !s.Occurred.IsZero() && s.Occurred.Before(t.LastOccurred) {
		flaws = append(flaws, Flaw{"time_fell", "its time is before " + t.LastOccurred.Format(time.RFC3339Nano) + ", that of the task's previous event"})
	}
	m, err := b.tx.Machine(t.Machine)
	if err != nil {
		return nil, err
	}
	stream, body := projection.TaskStreams+s.Task, sourceBody{Line: s.Line, Source: s.Source}
	state, isState := m.Lookup(s.State)
	if !isState || did.Created && state == t.State { // The latter only says that the task began.
		body.Text, did.Noted = s.Text, true
		return flaws, emitJSON(b, stream, projection.TypeTaskNoted, s.sourced(), body)
	}
	edge, err := m.Edge(t.State, state)
	if err == nil { // The task may since have been claimed, or be one that requires artifacts.
		if err = b.tx.CheckMovable(t, state, ""); projection.Damaged(err) {
			return nil, err
		}
	}
	if err != nil {
		return append(flaws, Flaw{string(IllegalTransition), err.Error()}), nil //nolint:nilerr // It becomes the finding.
	}
	did.Moved = true
	return flaws, emitJSON(b, stream, projection.TypeTaskMoved, projection.TaskMoved{From: edge.From, To: edge.To, Role: edge.Role, Sourced: s.sourced()}, body)
}

func (s *importStep) create(b *batch) (*projection.Task, error) {
	data := projection.TaskCreated{Machine: cmp.Or(s.Machine, statemachine.Task().Name()), To: s.To, Sourced: s.sourced()}
	body := taskBody{Description: s.Description, Metadata: s.Metadata}
	if strings.TrimSpace(body.Description) == "" {
		body.Description = s.Task
	}
	if err := emitJSON(b, projection.TaskStreams+s.Task, projection.TypeTaskCreated, data, body); err != nil {
		return nil, err
	}
	return b.tx.Task(projection.TaskStreams + s.Task)
}

func (s *importStep) recall(*recollection) (Reply, error) { return Reply{}, errOtherCommand }

func emitJSON[D, B any](b *batch, stream, recordType string, data D, body B) error {
	text, err := json.Marshal(&body, deterministic)
	if err != nil {
		return fmt.Errorf("%s cannot be encoded: %w", recordType, err)
	}
	return emitData(b, stream, recordType, data, text)
}
