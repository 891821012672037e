package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/projection"
)

// UpdateTask changes an open task. A zero field changes nothing. Without a key nothing is written if the
// task is as it asks already, unless it gives text, which is not compared. A task that is held keeps its agent.
// Its other changes apply to later attempts. A mission's dispatch keeps its agent, its attempts and its description.
type UpdateTask struct {
	ID       string `json:"id"`
	To       string `json:"to,omitzero"`
	Priority *int   `json:"priority,omitzero"`
	// Attempts is the new total, which must be more than have failed.
	Attempts  int      `json:"attempts,omitzero"`
	AddNeeds  []string `json:"add_needs,omitempty"`
	DropNeeds []string `json:"drop_needs,omitempty"`
	// NotBefore takes the place of any delay or back-off. One that is over ends those.
	NotBefore   *Delay `json:"not_before,omitzero"`
	Description string `json:"description,omitzero"`
	// Metadata sets the keys that it has, and removes those whose value is empty.
	Metadata  map[string]string `json:"metadata,omitempty"`
	Reason    string            `json:"reason,omitzero"`
	ExpectRev *uint64           `json:"expect_rev,omitzero"`
}

// updateBody is the body of task.updated.
type updateBody struct {
	Description string            `json:"description,omitzero"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	Reason      string            `json:"reason,omitzero"`
}

// updateStep is an UpdateTask with its screened text.
type updateStep struct {
	UpdateTask
	body []byte
}

func (c UpdateTask) check() error {
	changesFacts := c.To != "" || c.Priority != nil || c.Attempts != 0 || len(c.AddNeeds)+len(c.DropNeeds) > 0 || c.NotBefore != nil
	switch {
	case !changesFacts && c.Description == "" && len(c.Metadata) == 0:
		return Errorf(InvalidArgument, "the update changes nothing; give an agent, a priority, attempts, needs, a not-before time, a description or metadata")
	case c.Description != "" && strings.TrimSpace(c.Description) == "":
		return Errorf(InvalidArgument, "description is empty; say what the task is")
	case len(c.AddNeeds) > maxNeeds || len(c.DropNeeds) > maxNeeds:
		return tooManyNeeds()
	}
	err := cmp.Or(checkName("id", c.ID), checkOptionalName("to", c.To), checkPriority(c.Priority), checkAttempts(c.Attempts), c.NotBefore.check(),
		checkText("description", c.Description, MaxTextBytes), checkText("reason", c.Reason, MaxTextBytes), checkMetadata(c.Metadata))
	for _, id := range slices.Concat(c.AddNeeds, c.DropNeeds) {
		err = cmp.Or(err, checkName("a name in add_needs or drop_needs", id))
	}
	return err
}

func tooManyNeeds() error {
	return Errorf(TooLarge, "a task needs at most %d tasks; gather some under a task of their own", maxNeeds)
}

func (c UpdateTask) prepare(p *preparation) (step, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	c.AddNeeds, c.DropNeeds = set(c.AddNeeds), set(c.DropNeeds)
	for _, id := range c.AddNeeds {
		if _, both := slices.BinarySearch(c.DropNeeds, id); both {
			return nil, Errorf(InvalidArgument, "the need %q is both added and dropped; give it once", id)
		}
	}
	p.warnOfSpaces("agent", c.To)
	body := updateBody{p.screen.Text("description", c.Description), p.screen.Metadata(c.Metadata), p.screen.Text("reason", c.Reason)}
	text, err := json.Marshal(&body, deterministic)
	if err != nil {
		return nil, err
	}
	return &updateStep{c, text}, p.identify(c)
}

func (s *updateStep) run(b *builder, reply *Reply) error {
	t, err := b.existing(projection.TaskStreams+s.ID, s.ExpectRev)
	if err != nil {
		return err
	}
	data, changes, err := s.difference(b, t)
	if err != nil {
		return err
	}
	// A key needs a record, or a repeat would undo what has been changed since.
	if !changes && b.key == "" {
		reply.Deduplicated = true
		return b.tx.CheckUpdate(t, &data)
	}
	return emitData(b, projection.TaskStreams+s.ID, projection.TypeTaskUpdated, data, s.body)
}

// difference returns what the command changes in t, and whether that is anything.
func (s *updateStep) difference(b *builder, t *projection.Task) (data projection.TaskUpdated, changes bool, err error) {
	terms := t.Terms()
	if s.To != t.To {
		data.To = s.To
	}
	if s.Priority != nil && *s.Priority != t.Priority {
		data.Priority = s.Priority
	}
	if s.Attempts != terms.MaxAttempts {
		data.Attempts = s.Attempts
	}
	data.NotBefore = s.NotBefore.end(b.now)
	if s.NotBefore != nil && data.NotBefore.IsZero() && terms.NotBefore.After(b.now) {
		data.NotBefore = b.now
	} else if terms.Scheduled && data.NotBefore.Equal(terms.NotBefore) {
		data.NotBefore = time.Time{}
	}
	data.Description, data.Metadata = s.Description != "", len(s.Metadata) > 0
	if data.Description || data.Metadata {
		data.TextAfter = t.TextSeq
	}
	data.AddNeeds, data.DropNeeds, err = s.changedNeeds(b, t)
	changes = data.To != "" || data.Priority != nil || data.Attempts != 0 || !data.NotBefore.IsZero() ||
		data.Description || data.Metadata || len(data.AddNeeds)+len(data.DropNeeds) > 0
	return data, changes, err
}

// changedNeeds returns the needs to add that t lacks, and those to drop as t names them. A task
// and its retries count as one need.
func (s *updateStep) changedNeeds(b *builder, t *projection.Task) (add, drop []string, err error) {
	if len(s.AddNeeds)+len(s.DropNeeds) == 0 {
		return nil, nil, nil
	}
	needs := t.Terms().Needs
	named := make(map[string][]string, len(needs)) // t's needs, by their latest retries
	for _, id := range needs {
		last, err := latestRetry(b.tx, id)
		if err != nil {
			return nil, nil, err
		}
		named[last.ID] = append(named[last.ID], id)
	}
	dropped, err := b.followRetries(s.DropNeeds)
	if err != nil {
		return nil, nil, fmt.Errorf("drop_needs: %w", err)
	}
	for _, id := range dropped {
		if named[id] == nil {
			return nil, nil, Errorf(NotFound, "task %q does not need %q; task show lists its needs", t.ID, id)
		}
		drop = append(drop, named[id]...)
		delete(named, id)
	}
	added, err := b.followRetries(s.AddNeeds)
	if err != nil {
		return nil, nil, fmt.Errorf("add_needs: %w", err)
	}
	add = slices.DeleteFunc(added, func(id string) bool { return named[id] != nil })
	if len(needs)+len(add)-len(drop) > maxNeeds && len(add) > 0 {
		return nil, nil, tooManyNeeds()
	}
	return add, drop, nil
}

func (s *updateStep) describe(r *commandRecords, reply *Reply) error {
	stream := projection.TaskStreams + s.ID
	record, err := r.nextIf(projection.TypeTaskUpdated, inStream(stream))
	if err != nil {
		return err
	}
	if record == nil {
		reply.Task, err = r.task(s.ID)
	} else {
		reply.Task, err = r.taskAfter(record)
	}
	return err
}
