package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/taskjournal/taskjournal/projection"
)

// maxLimit is the highest limit on held tasks.
const maxLimit = 1 << 20

// PauseInbox stops all claims from an agent's inbox, or from every inbox, until [ResumeInbox].
// Attempts that are running go on. Of the commands for one agent and those for all, the latest holds.
type PauseInbox struct {
	_ incomparable

	// Either Agent or All is given. All also covers the agents that have no task yet.
	Agent  string `json:"agent,omitzero"`
	All    bool   `json:"all,omitzero"`
	Reason string `json:"reason,omitzero"`
	// ExpectPause, here and in ResumeInbox, refuses the command with StaleRev unless the pause
	// that is in force has this seq. 0 stands for none. With All, it is about the pause of all inboxes alone.
	// The refusal's Rev is the seq of the pause in force.
	ExpectPause *uint64 `json:"expect_pause,omitzero"`
}

// ResumeInbox ends a pause. With All it ends every pause. Without a key it writes nothing if there is none.
type ResumeInbox struct {
	_ incomparable

	Agent       string  `json:"agent,omitzero"`
	All         bool    `json:"all,omitzero"`
	Reason      string  `json:"reason,omitzero"`
	ExpectPause *uint64 `json:"expect_pause,omitzero"`
}

// LimitInbox sets how many tasks of an agent, or of a concurrency key, may be held at a time.
// Lowering a limit ends no attempt.
type LimitInbox struct {
	_ incomparable

	// Either Agent or ConcurrencyKey is given.
	Agent          string `json:"agent,omitzero"`
	ConcurrencyKey string `json:"concurrency_key,omitzero"`
	// Limit must be given. 0 restores the default: no limit for an agent, and 1 for a key.
	Limit *int `json:"limit"`
}

// controlStep writes one record of a pause or a limit, unless that would change nothing.
type controlStep struct {
	agent, key         string // with neither, it is about all inboxes
	recordType         string
	data, body         []byte
	changes            func(*projection.Tx) (bool, error) // nil if it always does
	warnOfUnknownAgent bool
	expectPause        *uint64
}

func (s *controlStep) stream() string {
	switch {
	case s.key != "":
		return projection.ConcurrencyKeyStreams + s.key
	case s.agent != "":
		return projection.InboxStreams + s.agent
	}
	return projection.AllInboxesStream
}

func (s *controlStep) run(b *builder, reply *Reply) error {
	if err := s.checkPause(b); err != nil {
		return err
	}
	if s.warnOfUnknownAgent && s.agent != "" {
		known, err := knowsAgent(b, s.agent)
		if err != nil {
			return err
		}
		if !known {
			reply.Warnings = append(reply.Warnings, fmt.Sprintf("the agent %q has no open task; if that is unexpected, check the name against status", s.agent))
		}
	}
	// A key needs a record, or a repeat would undo what has been changed since.
	if s.changes != nil && b.key == "" {
		changes, err := s.changes(b.tx)
		reply.Deduplicated = !changes
		if !changes || err != nil {
			return err
		}
	}
	return b.emit(s.stream(), s.recordType, s.data, s.body)
}

// checkPause refuses a command that was decided on when another pause was in force.
func (s *controlStep) checkPause(b *builder) error {
	if s.expectPause == nil {
		return nil
	}
	control, err := b.tx.Control(s.agent, "")
	switch p := control.Pause; {
	case err != nil:
		return err
	case p == nil && *s.expectPause != 0:
		return Errorf(StaleRev, "the pause of seq %d is not in force, nor is any other; read the status again and decide anew", *s.expectPause)
	case p != nil && p.Seq != *s.expectPause:
		stale := Errorf(StaleRev, "%s, at seq %d; read the status again and decide anew", pauseOf(control).sentence(s.agent, b.now), p.Seq)
		stale.Rev = p.Seq
		return stale
	}
	return nil
}

// knowsAgent reports whether an agent has an open task, or a pause of its own.
func knowsAgent(b *builder, agent string) (bool, error) {
	control, err := b.tx.Control(agent, "")
	if err != nil || control.Pause != nil && !control.Pause.All {
		return true, err
	}
	backlog, err := b.tx.Backlog(agent, b.now)
	return backlog != projection.Backlog{}, err
}

func (s *controlStep) describe(r *commandRecords, reply *Reply) error {
	record, err := r.nextIf(s.recordType, inStream(s.stream()))
	if record != nil {
		reply.Stream, reply.Rev = record.Stream, record.Rev
	}
	return err
}

// switchStep returns the step of a pause or a resumption.
func (p *preparation) switchStep(recordType string, c PauseInbox) (*controlStep, error) {
	if c.All == (c.Agent != "") {
		return nil, Errorf(InvalidArgument, "name one agent, or give all, and not both")
	}
	if err := cmp.Or(checkOptionalName("agent", c.Agent), checkText("reason", c.Reason, MaxTextBytes)); err != nil {
		return nil, err
	}
	p.warnOfSpaces("agent", c.Agent)
	body := p.reasonBody(p.screen.Text("reason", c.Reason))
	return &controlStep{agent: c.Agent, recordType: recordType, body: body, warnOfUnknownAgent: true, expectPause: c.ExpectPause}, nil
}

func (c PauseInbox) prepare(p *preparation) (step, error) {
	return p.switchStep(projection.TypeInboxPaused, c)
}

func (c ResumeInbox) prepare(p *preparation) (step, error) {
	s, err := p.switchStep(projection.TypeInboxResumed, PauseInbox(c))
	if err != nil {
		return nil, err
	}
	s.changes = func(tx *projection.Tx) (bool, error) {
		if !c.All {
			control, err := tx.Control(c.Agent, "")
			return control.Pause != nil, err
		}
		controls, err := tx.Controls()
		return slices.ContainsFunc(controls, func(c projection.Control) bool { return c.Pause != nil }), err
	}
	return s, nil
}

func (c LimitInbox) prepare(p *preparation) (step, error) {
	switch {
	case (c.Agent == "") == (c.ConcurrencyKey == ""):
		return nil, Errorf(InvalidArgument, "name an agent or a concurrency key, and not both")
	case c.Limit == nil || *c.Limit < 0 || *c.Limit > maxLimit:
		return nil, Errorf(InvalidArgument, "limit is missing or out of range; give 1 to %d, or 0 to restore the default", maxLimit)
	}
	if err := cmp.Or(checkOptionalName("agent", c.Agent), checkOptionalName("concurrency_key", c.ConcurrencyKey)); err != nil {
		return nil, err
	}
	p.warnOfSpaces("agent", c.Agent)
	p.warnOfSpaces("concurrency key", c.ConcurrencyKey)
	limit := *c.Limit
	if c.ConcurrencyKey != "" && limit == projection.DefaultKeyLimit {
		limit = 0
	}
	s := &controlStep{agent: c.Agent, key: c.ConcurrencyKey, recordType: projection.TypeInboxLimited, warnOfUnknownAgent: limit != 0}
	s.data = fmt.Appendf(nil, `{"limit":%d}`, limit)
	s.changes = func(tx *projection.Tx) (bool, error) {
		control, err := tx.Control(c.Agent, c.ConcurrencyKey)
		if c.ConcurrencyKey != "" {
			return control.Limit != cmp.Or(limit, projection.DefaultKeyLimit), err
		}
		return control.Limit != limit, err
	}
	return s, nil
}
