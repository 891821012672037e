package engine

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// StartAttempt records the process that a runner has spawned for a claim.
type StartAttempt struct {
	Claim string `json:"claim"`
	projection.Process
}

// RenewClaim extends a lease from now. It works on a lapsed lease that nobody has
// expired. If the task has been canceled or failed, it writes nothing, and the
// reply says so.
type RenewClaim struct {
	Claim string   `json:"claim"`
	Lease Duration `json:"lease,omitzero"` // default: as long as before
}

// ReleaseClaim gives a task back to its inbox, and uses up no attempt.
type ReleaseClaim struct {
	Claim  string `json:"claim"`
	Reason string `json:"reason,omitzero"`
	// NotBefore keeps the task from being claimed again until then.
	NotBefore *Delay `json:"not_before,omitzero"`
	// ByHolder says that the attempt's own work is releasing it. Its runner then lets that
	// work end by itself, and does not stop it as it does one whose claim is taken away.
	ByHolder bool `json:"by_holder,omitzero"`
}

// AwaitChildren ends an attempt, and uses none up. Its task is ready again once all of its
// children have ended, in any state, and its next attempt finds them in [Task.Children].
type AwaitChildren struct {
	_ incomparable

	Claim string `json:"claim"`
}

// AskInput pauses an attempt with a question, and moves its task to
// input-required until [AnswerTask]. It uses up no attempt.
type AskInput struct {
	Claim string `json:"claim"`
	Text  string `json:"text"`
}

// endingTypes are those of the records that endAttempt may write before a move.
var endingTypes = []string{projection.TypeAttemptStarted, projection.TypeAttemptEnded}

// holderStep is a command that a claim's holder gives.
type holderStep struct {
	claim string
	// types are those of the records that it may write, in order.
	types []string
	// do returns false if there was nothing to do.
	do func(b *builder, c *projection.Claim) (bool, error)
}

func (s *holderStep) renews() bool { return s.types[0] == projection.TypeClaimRenewed }

func (s *holderStep) run(b *builder, reply *Reply) error {
	c, err := b.tx.Claim(s.claim)
	if err != nil {
		return err
	}
	wrote, err := s.do(b, c)
	// A renewal that writes nothing is no repeat: its claim was canceled.
	reply.Deduplicated = !wrote && !s.renews()
	return err
}

func (s *holderStep) describe(r *commandRecords, reply *Reply) error {
	var last *journal.Record
	for _, recordType := range s.types {
		record, err := r.nextIf(recordType, func(record *journal.Record) bool {
			return recordType == projection.TypeTaskMessage || claimOf(record) == s.claim
		})
		if record != nil && recordType == projection.TypeAttemptStarted {
			err = r.followMission()
		}
		if err != nil {
			return err
		}
		last = cmp.Or(record, last)
	}
	if err := r.describeAttempt(s.claim, last, reply); err != nil {
		return err
	}
	if s.renews() {
		reply.Canceled = new(reply.Claim.State == projection.AttemptCanceled)
	}
	return nil
}

// claimOf returns the id of the claim that a record is about, if any.
func claimOf(r *journal.Record) string {
	if id, ok := strings.CutPrefix(r.Stream, projection.ClaimStreams); ok {
		return id
	}
	var data struct {
		Claim string `json:"claim"`
	}
	_ = json.Unmarshal(r.Data, &data) // Replay has checked it.
	return data.Claim
}

// describeAttempt takes the move that may follow from an attempt's record, and puts the claim and
// its task in the reply. last is the command's last record so far, or nil.
func (r *commandRecords) describeAttempt(id string, last *journal.Record, reply *Reply) error {
	move, err := r.nextIf(projection.TypeTaskMoved, func(record *journal.Record) bool { return claimOf(record) == id })
	if move != nil {
		last = move
		err = r.followMission()
	}
	if err != nil {
		return err
	}
	claim, err := r.claim(id)
	if err != nil {
		return err
	}
	reply.Claim = &claim
	if last != nil && strings.HasPrefix(last.Stream, projection.TaskStreams) {
		reply.Task, err = r.taskAfter(last)
	} else {
		reply.Task, err = r.task(claim.Task)
	}
	return err
}

// checkProcess returns a process as a record holds it.
func checkProcess(p projection.Process) (projection.Process, error) {
	p.StartedAt = p.StartedAt.UTC()
	if p.PID < 0 || p.StartedAt.Year() < 0 || p.StartedAt.Year() > 9999 {
		return p, Errorf(InvalidArgument, "pid is negative, or started_at is not in the years 0 to 9999")
	}
	return p, checkOptionalName("host", p.Host)
}

func (c StartAttempt) prepare(p *preparation) (_ step, err error) {
	c.Process, err = checkProcess(c.Process)
	if err := cmp.Or(checkName("claim", c.Claim), err); err != nil {
		return nil, err
	}
	s := &holderStep{claim: c.Claim, types: []string{projection.TypeAttemptStarted}}
	s.do = func(b *builder, held *projection.Claim) (bool, error) {
		if err := held.CheckLive(); err != nil {
			return false, err
		}
		if held.State == projection.AttemptClaimed {
			return true, emitData(b, projection.TaskStreams+held.Task, projection.TypeAttemptStarted, projection.AttemptStart(c), nil)
		} else if held.Process.Host != c.Host || held.Process.PID != c.PID {
			return false, conflict(held, "has been started already, as pid %d on %q. An attempt is spawned once, so end this process", held.Process.PID, held.Process.Host)
		}
		return false, nil
	}
	return s, p.identify(c)
}

func conflict(c *projection.Claim, format string, args ...any) error {
	err := Errorf(ClaimConflict, "claim "+c.ID+" "+format, args...)
	err.Claim = new(*c)
	return err
}

func (c RenewClaim) prepare(*preparation) (step, error) {
	s := &holderStep{claim: c.Claim, types: []string{projection.TypeClaimRenewed}}
	s.do = func(b *builder, held *projection.Claim) (bool, error) {
		if held.State == projection.AttemptCanceled {
			return false, nil
		}
		lease := b.lease(cmp.Or(time.Duration(c.Lease), held.Lease()))
		return true, emitData(b, projection.ClaimStreams+c.Claim, projection.TypeClaimRenewed, lease, nil)
	}
	return s, cmp.Or(checkName("claim", c.Claim), checkLease(c.Lease))
}

func (c ReleaseClaim) prepare(p *preparation) (step, error) {
	if err := cmp.Or(checkName("claim", c.Claim), checkText("reason", c.Reason, MaxTextBytes), c.NotBefore.check()); err != nil {
		return nil, err
	}
	how := attemptEnding{outcome: projection.AttemptReleased, notBefore: c.NotBefore, endingBody: endingBody{p.screen.Text("reason", c.Reason), c.ByHolder}}
	s := &holderStep{claim: c.Claim, types: endingTypes}
	s.do = func(b *builder, held *projection.Claim) (bool, error) {
		return true, b.endAttempt(held, how)
	}
	c.ByHolder = false // The command line sets it by where it runs, and a repeat may run elsewhere.
	return s, p.identify(c)
}

func (c AwaitChildren) prepare(*preparation) (step, error) {
	s := &holderStep{claim: c.Claim, types: []string{projection.TypeAttemptEnded}}
	s.do = func(b *builder, held *projection.Claim) (bool, error) {
		return true, b.endAttempt(held, attemptEnding{outcome: projection.AttemptAwaiting})
	}
	return s, checkName("claim", c.Claim)
}

func checkQuestion(text string) error {
	if strings.TrimSpace(text) == "" {
		return Errorf(InvalidArgument, "text is empty; say something")
	}
	return checkText("text", text, MaxPartBytes)
}

// say returns a function that adds the actor's message to a task.
func (p *preparation) say(text string) func(b *builder, task string) error {
	data, body := p.roleData(p.actor), p.textBody(text)
	return func(b *builder, task string) error {
		return b.emit(projection.TaskStreams+task, projection.TypeTaskMessage, data, body)
	}
}

func (c AskInput) prepare(p *preparation) (step, error) {
	if err := cmp.Or(checkName("claim", c.Claim), checkQuestion(c.Text)); err != nil {
		return nil, err
	}
	ask := p.say(c.Text)
	s := &holderStep{claim: c.Claim, types: []string{projection.TypeTaskMessage, projection.TypeAttemptEnded}}
	s.do = func(b *builder, held *projection.Claim) (bool, error) {
		if err := ask(b, held.Task); err != nil {
			return false, err
		}
		return true, b.endAttempt(held, attemptEnding{outcome: projection.AttemptPaused})
	}
	return s, nil
}
