package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/internal/base/present"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

// This file brings a task into line with an ImportCurrent.
//
// A new task that its source holds back is addressed to nobody. One that has an agent already
// cannot lose it, and is set aside as input-required instead. Either way the reason is in the
// task's latest note. Moves and notes are of level 1, so a task can always be kept from being run.

// upgradeAdvice ends the reason for something that is left undone at level 1.
const upgradeAdvice = "that needs level 2, so import again with --upgrade"

// mayUseLevel2 reports whether the journal is at level 2, or may be raised to it.
func (in *importing) mayUseLevel2() (bool, error) {
	level, _, err := in.b.tx.Level()
	return level > 1 || in.Upgrade, err
}

// isHeldBack reports whether the source has the task as open, and yet does not offer it.
func (in *importing) isHeldBack(hold string) bool {
	return hold != "" && in.State == statemachine.Created
}

// ends reports whether the source has the task as ended.
func (in *importing) ends() bool { return statemachine.Task().Terminal(in.State) }

// notBefore returns the source's not-before time, or zero if that is over.
func (in *importing) notBefore() time.Time {
	return (&Delay{Until: in.Origin.NotBefore}).end(in.b.now)
}

func deferredHold(until time.Time) string {
	return "its source defers it until " + until.Format(time.RFC3339)
}

// createCurrent creates the task, and notes its source.
func (in *importing) createCurrent() error {
	to, notBefore := in.Origin.To, in.notBefore()
	hold, err := in.hold()
	if err != nil {
		return err
	}
	allowed, err := in.mayUseLevel2()
	if err != nil {
		return err
	}
	if !notBefore.IsZero() && !allowed && !in.ends() && hold == "" {
		hold = deferredHold(notBefore) + "; " + upgradeAdvice
		in.did.NeedsUpgrade = true
	}
	if !allowed || in.ends() {
		notBefore = time.Time{}
	}
	if in.isHeldBack(hold) {
		to = ""
	}
	if _, err := in.create(to, notBefore); err != nil {
		return err
	}
	return in.noteHold(hold)
}

// repeat runs in the place of an event whose key is taken. A source record that is the same as
// before can still mean something new: other records may now hold it back, or Upgrade may be set.
func (s *importStep) repeat(b *builder) error {
	p := b.pending
	p.reply = Reply{}
	if s.Kind != ImportCurrent {
		return nil
	}
	if err := b.admit(p); err != nil {
		return err
	}
	s, _ = p.step.(*importStep) // admit may have prepared the step anew.
	return b.add(func() error {
		in := (&importing{ImportEvent: &s.ImportEvent, b: b}).repeatedFor(s.Task)
		t, err := b.tx.Task(in.stream)
		if errors.Is(err, projection.ErrNoTask) { // The key was another event's.
			return nil
		} else if err != nil || !t.Imported || in.isOlder(t) {
			return err
		}
		if !in.ends() { // The record's time is not when the change came about.
			in.Occurred = time.Time{}
		}
		err = in.reconcile(t)
		in.did.Findings = nil // They were stored with the record.
		if len(b.records) > 0 || in.did.NeedsUpgrade {
			p.reply.Imported = &in.did
		}
		return err
	})
}

// reconcile applies the event to an imported task, or to its latest retry.
func (in *importing) reconcile(imported *projection.Task) error {
	in.checkTime(imported)
	// The source still has the text of a task that was erased here, and each of its changes would bring that back.
	erasedAt, err := in.b.tx.ErasedAt(imported.FirstSeq)
	if err != nil {
		return err
	}
	if erasedAt != 0 {
		ev := *in.ImportEvent
		ev.Source = nil
		in.ImportEvent = &ev
	}
	t, err := latestRetry(in.b.tx, imported.ID)
	if err != nil {
		return err
	}
	if t.Terminal && t.Machine == statemachine.Task().Name() {
		return in.reconcileEnded(imported, t)
	}
	if t.ID == imported.ID {
		return in.reconcileTask(t)
	}
	// The source's text stays with the imported task, so that erasing that reaches all of it.
	if !in.repeated {
		in.notesState = in.ends()
		if err := in.noteHold(in.Hold); err != nil {
			return err
		}
	}
	retry := in.repeatedFor(t.ID)
	err = retry.reconcileTask(t)
	in.did = retry.did
	return err
}

// repeatedFor returns a run of the same event for a task, which stores none of the source's text.
func (in *importing) repeatedFor(id string) *importing {
	ev := *in.ImportEvent
	ev.Text, ev.Line, ev.Source = "", 0, nil
	return &importing{ImportEvent: &ev, b: in.b, stream: projection.TaskStreams + id, did: in.did, repeated: true}
}

func (in *importing) reconcileTask(t *projection.Task) error {
	if t.Machine != statemachine.Task().Name() {
		in.flaw(string(TaskExists), "the journal has a task of the machine %s with this id, which was left as it is", t.Machine)
		return nil
	}
	if in.ends() {
		return in.end(t)
	}
	earlier, err := in.earlierTerms(t)
	if err != nil {
		return err
	}
	hold, err := in.hold()
	if err != nil {
		return err
	}
	if !in.isHeldBack(hold) {
		unapplied, err := in.updateTerms(t, earlier)
		if err != nil {
			return err
		}
		hold = cmp.Or(hold, unapplied)
	}
	if err := in.place(earlier, hold); err != nil {
		return err
	}
	return in.finish(hold, earlier.hold)
}

// finish writes a note if the hold has changed, or if no other record has kept the event's source or state.
func (in *importing) finish(hold, earlierHold string) error {
	if hold == earlierHold && !in.notesState && (in.repeated || in.did.Type != "") {
		return nil
	}
	return in.noteHold(hold)
}

func (in *importing) noteHold(hold string) error {
	note := EventText{Text: in.Text, Reason: hold}
	if note.Text == "" && hold == "" && in.repeated {
		note.Text = "it is no longer held back"
	}
	if in.notesState {
		note.Metadata = map[string]string{sourceStateKey: in.State}
	}
	if in.did.Type != "" { // A move has the source.
		return emitJSON(in.b, in.stream, projection.TypeTaskNoted, in.sourced(), note)
	}
	return in.store(projection.TypeTaskNoted, sourcedData(in.Occurred), note)
}

// end moves an open task to the state in which its source has ended it.
func (in *importing) end(t *projection.Task) error {
	err := in.b.tx.CheckMovable(t, in.State, "")
	if err == nil {
		return in.moveTo(t, in.State, false)
	}
	if projection.Damaged(err) {
		return err
	}
	in.flaw(string(IllegalTransition), "%v. If the attempt leaves it open, importing again ends it", err)
	return nil
}

// place takes the task out of its inbox, or puts it back, if its source has changed its mind.
func (in *importing) place(earlier *importedTerms, hold string) error {
	t, err := in.b.tx.Task(in.stream) // An update may have changed it.
	if err != nil {
		return err
	}
	want := placementOf(in.State, false)
	// Whoever has addressed a task that was held back has chosen to run it anyway.
	overruled := earlier.to == "" && earlier.hold != "" && earlier.placement == offered
	if in.isHeldBack(hold) && t.To != "" && !overruled {
		want = setAside
	}
	standing := t.Standing(in.b.now)
	isOut := standing == projection.NeedsInput || standing == projection.TakenOver || standing == projection.NoInbox
	switch {
	case want == earlier.placement:
		return nil
	case earlier.movedHere && want == offered:
		// It stays where it is. Only a note can then tell a later import that the source had offered it.
		in.notesState = hold == ""
		return nil
	case t.Terms().Held:
		return nil
	case earlier.movedHere && isOut:
		return nil // It is where a person or an attempt has put it, such as at a question.
	case want == setAside && t.State == statemachine.InputRequired, want == offered && t.State == statemachine.Created:
		return nil
	case want == setAside:
		return in.moveTo(t, statemachine.InputRequired, false)
	}
	return in.moveTo(t, statemachine.Working, want == offered)
}

// moveTo moves a task by the edges of its machine, and through another state if no edge leads straight
// there. With answered set the last move, which is from input-required, puts it back in its inbox.
func (in *importing) moveTo(t *projection.Task, state string, answered bool) error {
	from := t.State
	if !slices.Contains(statemachine.Task().Next(from), state) {
		via := statemachine.Working
		if from == statemachine.Working {
			via = statemachine.InputRequired
		}
		passing := EventText{Reason: fmt.Sprintf("in passing, since no edge leads from %s to %s", from, state)}
		if err := emitJSON(in.b, in.stream, projection.TypeTaskMoved, projection.TaskMoved{From: from, To: via, Sourced: in.sourced()}, passing); err != nil {
			return err
		}
		from = via
	}
	data, err := in.b.movedData(projection.TaskMoved{From: from, To: state, Answered: answered, Sourced: in.sourced()})
	if err != nil {
		return err
	}
	return in.store(projection.TypeTaskMoved, data, EventText{})
}

// updateTerms applies what the source has changed of the task's terms. If that cannot be done, and the
// task would be run too soon or not at all, it returns the reason as a hold.
func (in *importing) updateTerms(t *projection.Task, earlier *importedTerms) (hold string, err error) {
	u, err := in.changedTerms(t, earlier)
	if err != nil {
		return "", err
	}
	if u.To != "" && u.To != t.To && t.Terms().Held {
		in.flaw("changed_terms", "it is now for %q, but a runner holds it; importing again readdresses it, if the attempt leaves it open", u.To)
		u.To = ""
	}
	data, changes, refusal := (&updateStep{UpdateTask: u}).difference(in.b, t)
	if refusal == nil && !changes {
		return "", nil
	}
	if refusal == nil {
		refusal = in.b.tx.CheckUpdate(t, &data)
	}
	if refusal != nil && !errors.Is(refusal, projection.ErrCycle) && !errors.Is(refusal, TooLarge) {
		return "", refusal
	}
	allowed, err := in.mayUseLevel2()
	switch {
	case err != nil:
		return "", err
	case refusal != nil:
		in.flaw("changed_terms", "its new terms were not applied: %v", refusal)
		return fmt.Sprintf("the needs that its source gives it cannot be applied: %v", refusal), nil
	case !allowed:
		return in.leaveForUpgrade(t, &data), nil
	}
	data.Sourced = in.sourced()
	body, err := json.Marshal(updateBody{Description: u.Description})
	if err != nil {
		return "", err
	}
	in.did.Updated = true
	return "", emitData(in.b, in.stream, projection.TypeTaskUpdated, data, body)
}

// leaveForUpgrade reports an update that a journal at level 1 cannot take, and returns its hold.
func (in *importing) leaveForUpgrade(t *projection.Task, u *projection.TaskUpdated) (hold string) {
	in.did.NeedsUpgrade = true
	u.Description = false // The note has the new text.
	if changes := present.UpdateClauses(u); changes != "" {
		in.flaw("changed_terms", "its terms have changed (%s), and were not applied; %s", strings.TrimPrefix(changes, ", "), upgradeAdvice)
	}
	switch {
	case len(u.AddNeeds) > 0:
		hold = fmt.Sprintf("its source now has it wait for %q", u.AddNeeds[0])
	case u.NotBefore.After(in.b.now):
		hold = deferredHold(u.NotBefore)
	case t.To == "" && u.To != "":
		hold = fmt.Sprintf("its source now offers it to %q", u.To)
	default:
		return ""
	}
	return hold + "; " + upgradeAdvice
}

// changedTerms returns an update of the terms in which the event differs from the earlier ones.
func (in *importing) changedTerms(t *projection.Task, earlier *importedTerms) (u UpdateTask, err error) {
	o := &in.Origin
	if o.To != earlier.to {
		u.To = o.To
	}
	if o.Priority != nil && *o.Priority != earlier.priority {
		u.Priority = o.Priority
	}
	if o.Description != earlier.description && !earlier.erased && strings.TrimSpace(o.Description) != "" {
		u.Description = o.Description
	}
	if until := in.notBefore(); !until.Equal((&Delay{Until: earlier.notBefore}).end(in.b.now)) {
		u.NotBefore = &Delay{Until: until}
	}
	wanted, err := in.needs()
	if err != nil {
		return u, err
	}
	var unmet [3][]string
	for i, ids := range [...][]string{wanted, earlier.needs, t.Terms().Needs} {
		unmet[i], err = in.unmetAmong(ids)
		if err != nil {
			return u, err
		}
	}
	wanted, before, has := unmet[0], unmet[1], unmet[2]
	u.AddNeeds = without(without(wanted, before), has)
	u.DropNeeds = without(has, slices.Concat(wanted, without(has, before)))
	return u, nil
}

// unmetAmong returns those of some needs that have not completed, each as its latest retry. The
// others make no difference to when a task runs, so they are not worth an update.
func (in *importing) unmetAmong(ids []string) (unmet []string, err error) {
	for _, id := range ids {
		need, err := latestRetry(in.b.tx, id)
		if err != nil {
			return nil, err
		}
		if !need.Completed() {
			unmet = append(unmet, need.ID)
		}
	}
	return set(unmet), nil
}
