package engine

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

const (
	maxAttempts = 1 << 20
	maxNeeds    = 10_000
)

// CreateTask starts a task.
type CreateTask struct {
	ID          string            `json:"id,omitzero"` // default: a new UUID
	To          string            `json:"to"`          // the agent who is to do it; for a child, by default its parent's
	From        string            `json:"from,omitzero"`
	Description string            `json:"description"`
	Machine     string            `json:"machine,omitzero"`  // default: "task"
	State       string            `json:"state,omitzero"`    // default: the machine's first initial state
	Priority    *int              `json:"priority,omitzero"` // 0 is the highest; default: 2
	Metadata    map[string]string `json:"metadata,omitempty"`
	ExpectRev   *uint64           `json:"expect_rev,omitzero"`
	// Extra, here and in MoveTask, AddMessage and AttachArtifact, is a JSON object of up
	// to 1 MiB, for what another protocol says and a task has no field for. It is screened
	// like any text and stored as the record's body.extra, which the engine never reads.
	Extra stdjson.RawMessage `json:"extra,omitzero"`

	// The rest are terms for the inbox, and so only for the machine "task".

	// Attempts is how many may fail or expire. With the default of 1, nothing is spawned twice.
	Attempts int `json:"attempts,omitzero"`
	// Backoff is the wait after the first failure, 1s by default. It doubles with each further one, up to an hour.
	Backoff *Duration `json:"backoff,omitzero"`
	// Needs are existing tasks that must complete first. One that has been retried stands for its retry.
	Needs []string `json:"needs,omitempty"`
	// Require are artifact types that the run which completes the task must have receipts for.
	Require []string `json:"require,omitempty"`
	// NotBefore keeps the task from being claimed until then.
	NotBefore *Delay `json:"not_before,omitzero"`
	// ConcurrencyKey is shared by tasks, of any agents, of which one may be held at a time,
	// or as many as a [LimitInbox] allows.
	ConcurrencyKey string `json:"concurrency_key,omitzero"`
	// Parent is an open task that can await this one, and whose cancellation cancels it.
	Parent string `json:"parent,omitzero"`

	// Input is any JSON of up to 1 MiB, for the program that does the task, of whatever machine. It is
	// screened and erased like the description, and its numbers keep their digits.
	Input stdjson.RawMessage `json:"input,omitzero"`
}

func (c *CreateTask) hasTerms() bool {
	return c.Attempts > 1 || c.Backoff != nil || len(c.Needs) > 0 || len(c.Require) > 0 || c.NotBefore != nil || c.ConcurrencyKey != "" || c.Parent != ""
}

func checkAttempts(n int) error {
	if n < 0 || n > maxAttempts {
		return Errorf(InvalidArgument, "attempts is %d; give 1 to %d", n, maxAttempts)
	}
	return nil
}

// checkTerms checks the fields that are for the inbox.
func (c *CreateTask) checkTerms() error {
	switch {
	case !c.hasTerms():
		return checkAttempts(c.Attempts)
	case c.Machine != "" && c.Machine != statemachine.Task().Name():
		return Errorf(InvalidArgument, "attempts, backoff, needs, require, not_before, concurrency_key and parent are for the inbox, which takes only the machine task; leave them or the machine out")
	case c.Backoff != nil && (*c.Backoff < 0 || time.Duration(*c.Backoff) > maxLease):
		return Errorf(InvalidArgument, "backoff is %v; give 0s to 7d", time.Duration(*c.Backoff))
	case len(c.Needs) > maxNeeds || len(c.Require) > MaxEntries:
		return Errorf(TooLarge, "a task needs at most %d tasks, and requires at most %d types; gather some under a task of their own", maxNeeds, MaxEntries)
	case c.ID != "" && slices.Contains(c.Needs, c.ID):
		return Errorf(DependencyCycle, "task %q cannot need itself; leave it out of needs", c.ID)
	}
	err := cmp.Or(checkAttempts(c.Attempts), c.NotBefore.check(), checkOptionalName("concurrency_key", c.ConcurrencyKey), checkOptionalName("parent", c.Parent))
	for _, name := range slices.Concat(c.Needs, c.Require) {
		err = cmp.Or(err, checkName("a name in needs or require", name))
	}
	return err
}

// set returns names sorted and once each, in memory of its own.
func set(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// taskBody is the body of task.created.
type taskBody struct {
	Description string            `json:"description"`
	Metadata    map[string]string `json:"metadata,omitempty"`
}

func checkPriority(priority *int) error {
	if priority != nil && (*priority < 0 || *priority > MaxPriority) {
		return Errorf(InvalidArgument, "priority is %d; give a number from 0, the highest, to %d", *priority, MaxPriority)
	}
	return nil
}

func (c CreateTask) check() error {
	if strings.TrimSpace(c.Description) == "" {
		return Errorf(InvalidArgument, "description is empty; say what the task is")
	}
	return cmp.Or(checkPriority(c.Priority),
		checkOptionalName("id", c.ID), checkName("to", cmp.Or(c.To, c.Parent)), checkOptionalName("from", c.From),
		checkOptionalName("machine", c.Machine), checkOptionalName("state", c.State),
		checkText("description", c.Description, MaxTextBytes), checkMetadata(c.Metadata), c.checkTerms())
}

// warnOfSlips warns of names that are allowed, and are unlikely to be meant.
func (c *CreateTask) warnOfSlips(p *preparation) {
	p.warnOfSpaces("id", c.ID)
	p.warnOfSpaces("agent", c.To)
	p.warnOfSpaces("concurrency key", c.ConcurrencyKey)
	if strings.Contains(c.To, ",") {
		p.warn("%q is taken as the name of one agent; a task has one, so create a task for each", c.To)
	}
	for _, name := range c.Require {
		p.warnOfSpaces("required type", name)
		if strings.Contains(name, ",") {
			p.warn("%q is taken as one required type; for several, name each on its own", name)
		}
	}
}

func (c CreateTask) prepare(p *preparation) (step, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	c.warnOfSlips(p)
	c.Machine = cmp.Or(c.Machine, statemachine.Task().Name())
	if c.From == p.actor {
		c.From = ""
	}
	if c.Priority != nil && *c.Priority == projection.DefaultPriority {
		c.Priority = nil
	}
	c.Needs, c.Require = set(c.Needs), set(c.Require)
	if c.Attempts == 1 {
		c.Attempts = 0
	}
	extra, err := p.extra(&c.Extra)
	if err != nil {
		return nil, err
	}
	input, err := p.input(&c.Input)
	if err != nil {
		return nil, err
	}
	state := c.State
	c.State = statemachine.Fold(state)
	err = p.identify(c)
	generatedID := c.ID == ""
	if err == nil && generatedID {
		c.ID, err = p.engine.newID()
	}
	if err != nil {
		return nil, err
	}
	w := p.write(projection.TaskStreams+c.ID, projection.TypeTaskCreated, c.ExpectRev)
	w.decide, w.state, w.generatedID = decideCreation, state, generatedID
	w.created = plainCreation{Machine: c.Machine, From: c.From, To: c.To}
	if c.Priority != nil || c.hasTerms() || state != "" {
		w.terms = new(c)
	}
	if description := p.screen.Text("description", c.Description); len(c.Metadata) == 0 {
		w.body = p.quoted(`{"description":`, description, `}`)
	} else {
		w.body, err = json.Marshal(&taskBody{description, p.screen.Metadata(c.Metadata)}, deterministic)
	}
	w.body = withExtra(w.body, extra)
	return withInput(w, w.stream, input), err
}

// decideCreation encodes a creation's data. Needs and the first state are looked up, under the lock.
func decideCreation(w *write, b *builder) (_ []byte, err error) {
	c := w.terms
	if c == nil {
		return b.creations.encode(w.created)
	}
	data, err := c.terms(b)
	if err != nil {
		return nil, err
	}
	if w.state != "" {
		m, err := b.tx.Machine(data.Machine)
		if err != nil {
			return nil, err
		}
		data.State = spell(m, w.state)
	}
	return json.Marshal(&data)
}

// terms returns the data of the task's creation, without its first state.
func (c *CreateTask) terms(b *builder) (data projection.TaskCreated, err error) {
	data = projection.TaskCreated{
		Machine: c.Machine, From: c.From, To: c.To, Priority: c.Priority, Attempts: c.Attempts, Require: c.Require,
		NotBefore: c.NotBefore.end(b.now), ConcurrencyKey: c.ConcurrencyKey, Parent: c.Parent,
	}
	if c.Backoff != nil {
		data.BackoffMS = new(time.Duration(*c.Backoff).Milliseconds())
	}
	if c.Parent != "" {
		parent, err := b.tx.Task(projection.TaskStreams + c.Parent)
		if err != nil {
			return data, fmt.Errorf("parent: %w", err)
		}
		data.To = cmp.Or(c.To, parent.To)
		if err := c.checkRunnersChild(b, parent); err != nil {
			return data, err
		}
	}
	data.Needs, err = b.followRetries(c.Needs)
	if err != nil {
		return data, fmt.Errorf("needs: %w", err)
	}
	return data, nil
}

// checkRunnersChild holds an actor who has only a runner's role to the children that it may
// create. The parent is known to be in that runner's inbox.
func (c *CreateTask) checkRunnersChild(b *builder, parent *projection.Task) error {
	if b.grant.Has(RoleAuthor, RoleService) {
		return nil
	}
	holder := ""
	if terms := parent.Terms(); terms.Held {
		claim, err := b.tx.Claim(terms.Claim)
		if err != nil {
			return err
		}
		holder = claim.Runner
	}
	if holder != b.pending.request.Actor {
		return Errorf(WrongRole, "a runner creates children only of a task that it holds, and it does not hold %q; claim that first", parent.ID)
	}
	if c.To != "" && c.To != parent.To || c.From != "" {
		return Errorf(WrongRole, "a runner creates children only for its own agent, %q, and in its own name; leave to and from out, or use a token with the role author", parent.To)
	}
	// A need opens that task's artifacts to the child's runner.
	for _, id := range c.Needs {
		need, err := latestRetry(b.tx, id)
		if err != nil && !errors.Is(err, projection.ErrNoTask) {
			return err
		}
		if err != nil || need.To != parent.To {
			return Errorf(WrongRole, "a runner's child needs only tasks of its own agent, %q, and %q is none; check the id, or use a token with the role author", parent.To, id)
		}
	}
	return nil
}
