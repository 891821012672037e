package engine

import (
	"context"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/projection"
)

// Why tells where a task stands in relation to its inbox, and what it waits for.
type Why struct {
	Task     projection.Task     `json:"task"`
	Standing projection.Standing `json:"standing"`
	// Reason says the same in a sentence, with the next step.
	Reason string            `json:"reason"`
	Claim  *projection.Claim `json:"claim,omitzero"` // the latest
	// BlockedBy has what it needs that has not completed, and the open children that it awaits.
	BlockedBy []projection.Task `json:"blocked_by,omitempty"`

	// Cause is what holds up the tasks that it waits for, if that is not just work under way.
	Cause *Cause `json:"cause,omitzero"`
	// Pause is set while its inbox is paused, whatever its standing is.
	Pause *Pause `json:"pause,omitzero"`
	// Limit is the one that it waits for.
	Limit *Limit `json:"limit,omitzero"`
	// Question is the one that it has asked, while it waits for the answer.
	Question *Event `json:"question,omitzero"`
	// Failure is the reason that was given when it failed or was canceled.
	Failure string `json:"failure,omitzero"`
	// Hold is the reason for which an import keeps it out of every inbox.
	Hold string `json:"hold,omitzero"`
	// Next has the arguments of each command that lets it go on, as a Mission's does. TEXT stands for what only the user knows.
	Next [][]string `json:"next,omitempty"`

	// Lapsed is set if it is held by a claim whose lease has run out.
	Lapsed bool `json:"lapsed,omitzero"`
	// Description is the start of the task's, if an [InboxQuery] asks for that.
	Description string `json:"description,omitzero"`
}

// Pause is a pause of an inbox, with its reason.
type Pause struct {
	projection.Pause
	Reason string `json:"reason,omitzero"`
}

// Limit is a limit on the held tasks of an agent or of a concurrency key.
type Limit struct {
	Agent          string `json:"agent,omitzero"`
	ConcurrencyKey string `json:"concurrency_key,omitzero"`
	Limit          int    `json:"limit"`
	Held           int    `json:"held"`
	// Holders has the first few of those that are held.
	Holders []Holder `json:"holders,omitempty"`
}

// Holder is a held task that counts against a Limit.
type Holder struct {
	Task   string `json:"task"`
	Runner string `json:"runner"`
}

// maxNamed bounds the tasks that a sentence names, and the Holders of a Limit.
const maxNamed = 10

// Why explains why a task is, or is not, being worked on.
func (e *Engine) Why(ctx context.Context, id string) (found Why, err error) {
	err = e.explainEach(ctx, func(tx *projection.Tx, _ time.Time) ([]*projection.Task, error) {
		t, err := tx.Task(projection.TaskStreams + id)
		return []*projection.Task{t}, err
	}, func(_ int, why *Why) { found = *why })
	return found, err
}

// explainEach explains the tasks that pick returns, all at one moment, and calls visit for each
// with its index. Their text is read afterwards and one at a time, when commits no longer wait.
func (e *Engine) explainEach(ctx context.Context, pick func(*projection.Tx, time.Time) ([]*projection.Task, error), visit func(int, *Why)) error {
	var whys []Why
	var then time.Time
	err := e.inspect(ctx, func(tx *projection.Tx, now time.Time) error {
		tasks, err := pick(tx, now)
		if err != nil {
			return err
		}
		whys, then = nil, now
		causes := newCauseFinder(tx, now)
		for _, t := range tasks {
			why, err := explain(causes, t)
			if err != nil {
				return err
			}
			whys = append(whys, why)
		}
		return nil
	})
	if err != nil {
		return err
	}
	pauses := pauseReasons{}
	for i, why := range whys {
		if err := e.completeWhy(ctx, &why, pauses); err != nil {
			return wrap(err)
		}
		why.Reason = why.sentence(then)
		visit(i, &why)
	}
	return nil
}

// explain gathers what the state tells of a task's standing.
func explain(causes *causeFinder, t *projection.Task) (why Why, err error) {
	tx := causes.tx
	why.Task = *t
	why.Standing, err = tx.Standing(t, causes.now)
	if err != nil {
		return why, err
	}
	if id := t.Terms().Claim; id != "" {
		c, err := tx.Claim(id)
		if err != nil {
			return why, err
		}
		why.Claim, why.Lapsed = new(*c), c.Live() && !causes.now.Before(c.Expires)
	}
	why.offer(nextCommand(t, why.Standing))
	if t.Terminal || why.Standing == projection.NoInbox {
		return why, nil
	}
	control, err := tx.Control(t.To, "")
	if err != nil {
		return why, err
	}
	why.Pause = pauseOf(control)
	if why.Standing == projection.AtLimit {
		why.Limit, err = reachedLimit(tx, control, t.Terms().ConcurrencyKey)
		return why, err
	}
	return why, causes.explainWait(&why, t)
}

func pauseOf(c projection.Control) *Pause {
	if c.Pause == nil {
		return nil
	}
	return &Pause{Pause: *c.Pause}
}

// offer makes a command the only next one, or with nil leaves none.
func (why *Why) offer(command []string) {
	why.Next = nil
	if command != nil {
		why.Next = [][]string{command}
	}
}

// nextCommand returns the arguments of the command that lets a task of some standing go on, or nil.
func nextCommand(t *projection.Task, standing projection.Standing) []string {
	switch {
	case standing == projection.Ended && t.CheckRetry() == nil:
		return withOperands([]string{"task", "retry"}, t.ID)
	case standing == projection.NeedsInput:
		return withOperands([]string{"task", "answer"}, t.ID, "TEXT")
	case standing == projection.Scheduled:
		return withOperands([]string{"task", "update", "--not-before", "0s"}, t.ID)
	case standing == projection.InboxPaused:
		return withOperands([]string{"inbox", "resume"}, t.To)
	}
	return nil
}

// withOperands ends a command with some operands, of which the first may look like a flag.
func withOperands(command []string, operands ...string) []string {
	if strings.HasPrefix(operands[0], "-") {
		command = append(command, "--")
	}
	return append(command, operands...)
}

// reachedLimit returns the agent's limit if that has been reached, and else that of a concurrency key.
func reachedLimit(tx *projection.Tx, agent projection.Control, key string) (*Limit, error) {
	limit, err := limitOf(tx, agent)
	if err != nil || agent.Limit > 0 && limit.Held >= limit.Limit {
		return limit, err
	}
	control, err := tx.Control("", key)
	if err != nil {
		return nil, err
	}
	return limitOf(tx, control)
}

func limitOf(tx *projection.Tx, c projection.Control) (_ *Limit, err error) {
	limit := &Limit{Agent: c.Agent, ConcurrencyKey: c.ConcurrencyKey, Limit: c.Limit}
	limit.Held, err = tx.HeldCount(c)
	if err != nil {
		return nil, err
	}
	var held []*projection.Task
	err = tx.Holders(c.Agent, c.ConcurrencyKey, upTo(maxNamed, &held))
	for _, t := range held {
		claim, err := tx.Claim(t.Work.Claim)
		if err != nil {
			return nil, err
		}
		limit.Holders = append(limit.Holders, Holder{t.ID, claim.Runner})
	}
	return limit, err
}

// upTo returns a visitor that appends n tasks to a list, and then ends the walk.
func upTo(n int, list *[]*projection.Task) func(*projection.Task) bool {
	end := len(*list) + n
	return func(t *projection.Task) bool {
		*list = append(*list, t)
		return len(*list) < end
	}
}

// completeWhy reads from the log the text that explains a standing.
func (e *Engine) completeWhy(ctx context.Context, why *Why, pauses pauseReasons) (err error) {
	if err := pauses.read(ctx, e, why.Pause); err != nil {
		return err
	}
	why.Question, err = e.pendingQuestion(ctx, &why.Task)
	if err != nil {
		return err
	}
	if why.Standing == projection.NoInbox && why.Task.Imported || why.Standing == projection.NeedsInput && why.Question == nil {
		why.Hold, err = e.readHold(ctx, &why.Task)
		return err
	}
	why.Failure, err = e.failureReason(ctx, &why.Task)
	return err
}
