package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/taskjournal/taskjournal/engine"
)

// sharedNeeds is how many tasks all the others need.
const sharedNeeds = 50

// measureDependents times an open after a few records that are much work: each completes a
// task that many others need. It compares that with the same journal straight after a snapshot.
func (b *bench) measureDependents() error {
	if !b.wants("open-dependents") {
		return nil
	}
	b.say("open-dependents")
	const clean = "after a snapshot"
	orders := map[string]order{}
	for _, name := range []string{ours, clean} {
		dir, err := b.scratch("dependents")
		if err != nil {
			return err
		}
		if err := completeSharedNeeds(dir, b.main()/sharedNeeds, name == clean); err != nil {
			return err
		}
		orders[name] = order{Do: doOpen, Store: ours, Dir: dir, Task: "dependent0"}
	}
	times, err := b.timeOrders(orders)
	if err != nil {
		return err
	}
	b.addRow(compare("open-dependents", "ms", times, clean, lower, 3))
	return nil
}

// completeSharedNeeds makes a journal whose dependents all need the same tasks, and then
// completes each of those with an Engine of its own, as the command line does.
func completeSharedNeeds(dir string, dependents int, snapshot bool) error {
	ctx := context.Background()
	var needs []string
	var creations []engine.Command
	for i := range sharedNeeds {
		needs = append(needs, fmt.Sprint("need", i))
		creations = append(creations, engine.CreateTask{ID: needs[i], To: "first", Description: "A shared step"})
	}
	for i := range dependents {
		creations = append(creations, engine.CreateTask{ID: fmt.Sprint("dependent", i), To: "second", Description: "A later step", Needs: needs})
	}
	e, err := engine.Create(ctx, dir, engine.Options{})
	if err != nil {
		return err
	}
	_, err = e.Do(ctx, engine.Request{Command: engine.Batch{Commands: creations}})
	if err := errors.Join(err, e.Close()); err != nil {
		return err
	}
	for _, id := range needs {
		e, err := engine.Open(ctx, dir, engine.Options{})
		if err != nil {
			return err
		}
		moves := []engine.Command{engine.MoveTask{ID: id, State: "working"}, engine.MoveTask{ID: id, State: "completed"}}
		_, err = e.Do(ctx, engine.Request{Command: engine.Batch{Commands: moves}})
		if err == nil && snapshot && id == needs[len(needs)-1] {
			err = e.Snapshot(ctx, true)
		}
		if err := errors.Join(err, e.Close()); err != nil {
			return err
		}
	}
	return nil
}
