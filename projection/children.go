package projection

import (
	"cmp"
	"slices"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/statemachine"
)

const (
	childKeys = "children/" // a list of tasks for each parent
	// treeKeys is followed by the id of a task that has children and no parent. Its value is the
	// number of that task's open descendants.
	treeKeys = "tree/"
)

// maxOpenDescendants bounds the open sub-tasks under one task that has no parent, so that
// one batch can always cancel them all.
const maxOpenDescendants = 40_000

// Children returns a task's children, oldest first.
func (tx *Tx) Children(t *Task) ([]*Task, error) {
	if !t.HasChildren() {
		return nil, nil
	}
	return tx.readList(childKeys, t.ID)
}

// HasChildren reports whether any task has t as its parent.
func (t *Task) HasChildren() bool { return t.work().children > 0 }

// addChild enters a new task among its parent's children.
func (tx *Tx) addChild(t *Task, r *journal.Record) error {
	if t.Work.Parent == t.ID {
		return violate(ErrCycle, "task %q cannot be its own parent", t.ID)
	}
	old, err := tx.Task(TaskStreams + t.Work.Parent)
	switch {
	case err != nil:
		return err
	case old.Machine != statemachine.Task().Name():
		return violate(ErrInvalidParent, "task %q is of the machine %s, and only one of the machine task can be a parent; leave the parent out", old.ID, old.Machine)
	case old.Terminal && t.Work.RetryOf == "":
		return violate(ErrInvalidParent, "task %q is %s, and takes no more children; leave the parent out, or name its retry", old.ID, old.State)
	}
	if err := tx.checkChildNeeds(old, t.Work.Needs); err != nil {
		return err
	}
	parent := *old
	w := parent.edit()
	w.children++
	t.Work.root = cmp.Or(w.root, parent.ID)
	if !t.Terminal {
		w.openChildren++
		if err := tx.countDescendant(t, 1, r.Seq); err != nil {
			return err
		}
	}
	tx.core.put(TaskStreams+parent.ID, r.Seq, &parent)
	return tx.appendToList(childKeys, parent.ID, t.ID, r.Seq)
}

// checkChildNeeds refuses the needs of a new child if its parent would then wait for itself.
func (tx *Tx) checkChildNeeds(parent *Task, needs []string) error {
	if !parent.work().Awaiting || parent.Terminal {
		return nil
	}
	return tx.checkNoCycle(parent, needs, "it awaits its children, and the new one would need")
}

// CheckSibling returns ErrCycle or ErrInvalidParent if t's parent would refuse another child with t's
// needs, as a retry of t is.
func (tx *Tx) CheckSibling(t *Task) error {
	if t.work().Parent == "" {
		return nil
	}
	parent, err := tx.Task(TaskStreams + t.Work.Parent)
	if err != nil {
		return err
	}
	if _, err := tx.treeSize(t, 1); err != nil {
		return err
	}
	return tx.checkChildNeeds(parent, t.Work.Needs)
}

// treeSize returns the number of open tasks in t's tree after a change, or ErrInvalidParent if that is too many.
func (tx *Tx) treeSize(t *Task, delta int) (number, error) {
	n, _, err := get[number](tx.core, treeKeys+t.Work.root, decodeNumber)
	if err == nil && int(n)+delta > maxOpenDescendants {
		err = violate(ErrInvalidParent, "task %q has %d open descendants, which is the limit; let some end first", t.Work.root, n)
	}
	return number(int(n) + delta), err
}

// countDescendant adds to the number of open tasks in t's tree.
func (tx *Tx) countDescendant(t *Task, delta int, seq uint64) error {
	n, err := tx.treeSize(t, delta)
	if err == nil {
		tx.core.put(treeKeys+t.Work.root, seq, n)
	}
	return err
}

// endChild tells a task's parent that record seq has ended the task.
func (tx *Tx) endChild(t *Task, seq uint64) error {
	old, err := tx.Task(TaskStreams + t.Work.Parent)
	if err != nil {
		return err
	}
	parent := *old
	parent.edit().openChildren--
	tx.core.put(TaskStreams+parent.ID, seq, &parent)
	return tx.countDescendant(t, -1, seq)
}

// checkAwait refuses to let t wait for its children if it has none, or if one of them waits for it. It
// also refuses a second await of the same ended children, which a program could repeat for ever at no cost.
func (tx *Tx) checkAwait(t *Task) error {
	if !t.HasChildren() {
		return violate(ErrNoChildren, "task %q has no children to await; create them with this task as their parent, and await again", t.ID)
	}
	if w := t.work(); w.awaited == w.children && w.openChildren == 0 {
		return violate(ErrNoChildren, "task %q has awaited all of its children already, and they have ended; use their results, or create more first", t.ID)
	}
	open, err := tx.openChildren(t)
	if err != nil {
		return err
	}
	return tx.checkNoCycle(t, open, "it would await its child")
}

func (tx *Tx) openChildren(t *Task) (ids []string, err error) {
	if t.work().openChildren == 0 {
		return nil, nil
	}
	children, err := tx.Children(t)
	for _, child := range children {
		if !child.Terminal {
			ids = append(ids, child.ID)
		}
	}
	return ids, err
}

// Descendants returns a task's children, theirs and so on, a generation at a time.
func (tx *Tx) Descendants(t *Task) ([]*Task, error) {
	all, err := tx.Children(t)
	for i := 0; i < len(all) && err == nil; i++ {
		var children []*Task
		children, err = tx.Children(all[i])
		all = append(all, children...)
	}
	return all, err
}

// OpenDescendants is Descendants without those that have ended. It looks below those too.
func (tx *Tx) OpenDescendants(t *Task) ([]*Task, error) {
	all, err := tx.Descendants(t)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(d *Task) bool { return d.Terminal }), nil
}

// cascade is the descendants of a canceled task that are yet to be canceled, in the same batch.
type cascade struct {
	ancestor string
	tasks    []*Task
}

// requireCascade requires the cancellation of each open descendant of a task that has just been canceled.
func (tx *Tx) requireCascade(t *Task) (err error) {
	tx.cascade.ancestor = t.ID
	tx.cascade.tasks, err = tx.OpenDescendants(t)
	return err
}

// requireNextCancellation makes the cancellation of the next descendant due, if no other record is.
func (tx *Tx) requireNextCancellation() {
	c := &tx.cascade
	if len(c.tasks) == 0 || tx.due.Type != "" {
		return
	}
	move := TaskMoved{From: c.tasks[0].State, To: statemachine.Canceled, Ancestor: c.ancestor}
	tx.due = Sequel{Stream: TaskStreams + c.tasks[0].ID, Type: TypeTaskMoved, data: exactData[TaskMoved]{move}}
	c.tasks = c.tasks[1:]
}
