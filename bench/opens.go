package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/rig"
)

// timeOpen returns the milliseconds that a fresh process takes, by its own
// clock, to open a store and read one task.
func timeOpen(h history) (float64, error) {
	a, err := ask(order{Do: doOpen, Store: h.store, Dir: h.dir, Task: h.middleTask()})
	if err == nil && a.Count != eventsPerTask {
		err = fmt.Errorf("%s has %s at rev %d, not %d", h.store, h.middleTask(), a.Count, eventsPerTask)
	}
	return float64(a.Nanos) / 1e6, err
}

// timeOpens takes turns among the stores, launch by launch, and gives each one
// sample a round: the median of its launches.
func (b *bench) timeOpens(stores []history, each int) (map[history][]float64, error) {
	result := map[history][]float64{}
	for range b.rounds {
		launches := map[history][]float64{}
		for range each {
			for _, h := range stores {
				t, err := timeOpen(h)
				if err != nil {
					return nil, err
				}
				launches[h] = append(launches[h], t)
			}
		}
		for h, times := range launches {
			result[h] = append(result[h], median(times))
		}
	}
	return result, nil
}

// timeOrders is timeOpens for children that have any orders, by name.
func (b *bench) timeOrders(orders map[string]order) (samples, error) {
	times := samples{}
	for range b.rounds {
		launches := samples{}
		for range b.launches {
			for name, o := range orders {
				a, err := ask(o)
				if err != nil {
					return nil, err
				}
				launches.add(name, float64(a.Nanos)/1e6)
			}
		}
		for name, values := range launches {
			times.add(name, median(values))
		}
	}
	return times, nil
}

func (b *bench) measureOpens(all histories) error {
	if b.wants("open-flat") {
		b.say("open-flat")
		large, small := all[b.largest()][0], all[b.sizes[0]][0]
		times, err := b.timeOpens([]history{large, small}, b.launches)
		if err != nil {
			return err
		}
		peer := "at " + number(float64(small.size)) + " records"
		b.addRow(compare("open-flat", "ms", samples{ours: times[large], peer: times[small]}, peer, lower, 1.25))
		b.recovery.add(ours, float64(large.size), median(times[large]))
	}
	if !b.wants("open-clean") {
		return nil
	}
	b.say("open-clean")
	var warm samples
	for _, size := range b.sizes[:len(b.sizes)-1] {
		times, err := b.timeOpens(all[size], b.launches)
		if err != nil {
			return err
		}
		warm = samples{}
		for h, values := range times {
			warm[h.store] = values
		}
		b.recovery.addMedians(float64(size), warm)
	}
	reads, cold, err := b.measureReads(all[b.main()])
	b.addRow(compare("open-clean", "ms", warm, "sqlite", lower, 0.7),
		compare("cold cache", "ms", cold, "sqlite", lower, 0), compare("reading a history", "µs/record", reads, reads.best(lower, ""), lower, 0))
	return err
}

// measureReads leaves the page cache warm again.
func (b *bench) measureReads(stores []history) (reads, cold samples, err error) {
	reads, cold = samples{}, samples{}
	for range b.rounds {
		for _, h := range stores {
			a, err := ask(order{Do: doHistory, Store: h.store, Dir: h.dir, Tasks: h.size / eventsPerTask})
			if err != nil || a.Count != historiesRead*eventsPerTask {
				return nil, nil, errors.Join(err, fmt.Errorf("%s gave %d events of %d tasks", h.store, a.Count, historiesRead))
			}
			reads.add(h.store, float64(a.Nanos)/1e3/float64(a.Count))
		}
	}
	for range b.rounds {
		for _, h := range stores {
			if err := evict(h.dir); err != nil {
				return nil, nil, err
			}
			t, err := timeOpen(h)
			if err != nil {
				return nil, nil, err
			}
			cold.add(h.store, t)
		}
	}
	for _, h := range stores {
		err = errors.Join(err, warmUp(h.dir))
	}
	return reads, cold, err
}

func (b *bench) measureKilled(all histories) error {
	if !b.wants("open-killed") {
		return nil
	}
	b.say("open-killed")
	times := samples{}
	random := rand.New(rand.NewPCG(1, 1))
	for round := range b.rounds {
		// The kill falls anywhere in a store's cycle of flushes.
		load := b.slice/2 + time.Duration(random.Int64N(int64(b.slice/2)))
		for _, h := range all[b.main()] {
			acked, err := killUnderLoad(h, fmt.Sprintf("k%dw", round), load)
			if err != nil {
				return err
			}
			a, err := ask(order{Do: doOpen, Store: h.store, Dir: h.dir, Task: acked.Task, Prefix: fmt.Sprintf("after%dw", round)})
			if err != nil || a.Count < acked.Count {
				return errors.Join(err, fmt.Errorf("%s acknowledged rev %d of %s, and has rev %d after the kill", h.store, acked.Count, acked.Task, a.Count))
			}
			times.add(h.store, float64(a.Nanos)/1e6)
		}
	}
	b.addRow(compare("open-killed", "ms", times, times.best(lower, "pebble"), lower, 0.2), b.tailFigures...)
	return nil
}

// killUnderLoad returns one writer's acknowledgement from just before the kill.
func killUnderLoad(h history, prefix string, load time.Duration) (acked answer, err error) {
	name := h.store
	if name == "sqlite" {
		name = "sqlite-grouped"
	}
	c, err := spawn(order{Do: doWrite, Store: name, Dir: h.dir, Prefix: prefix, Writers: 256, Length: int64(time.Minute), Acks: true})
	if err != nil {
		return acked, err
	}
	_, err = c.hear()
	c.proceed()
	for start := time.Now(); err == nil && (acked.Task == "" || time.Since(start) < load); {
		acked, err = c.hear()
	}
	return acked, errors.Join(err, c.kill())
}

// measureTails grows the tail with snapshots switched off, which only this
// module's own code can do, and times an ordinary opening at each length. It is
// the worst kind of tail: each record is for another task, found in the snapshot.
func (b *bench) measureTails(all histories) error {
	if !b.wants("open-clean", "open-killed") {
		return nil
	}
	b.say("recovery against the length of the tail")
	stores := all[b.main()][:2]
	h, grown := stores[0], 0
	never := &rig.Rig{SnapshotEvery: math.MaxInt64, SnapshotAtClose: math.MaxInt64, MaxTail: math.MaxInt64}
	withEngine := func(use func(*engine.Engine) error) error {
		e, err := engine.Open(context.Background(), h.dir, engine.Options{Rig: never})
		if err != nil {
			return err
		}
		return errors.Join(use(e), e.Close())
	}
	for i, tail := range b.tails {
		var requests []engine.Request
		for tasks := h.size / eventsPerTask; grown < tail; grown++ {
			id := taskID(1 + grown*7919%tasks)
			if id == h.middleTask() {
				id = taskID(1)
			}
			requests = append(requests, engine.Request{Command: engine.AddMessage{ID: id, Text: strings.Repeat("a late remark ", 6)}})
		}
		if err := withEngine(func(e *engine.Engine) error { return e.DoEach(context.Background(), requests)[len(requests)-1].Err }); err != nil {
			return err
		}
		launches := 1
		if i == 0 {
			launches = b.launches
		}
		times, err := b.timeOpens(stores, launches)
		if err != nil {
			return err
		}
		f := compare(fmt.Sprintf("open with a tail of %d records", tail), "ms", samples{ours: times[h], "sqlite": times[stores[1]]}, "sqlite", lower, 0)
		b.tailFigures = append(b.tailFigures, f)
		if at := slices.IndexFunc(b.rows, func(r row) bool { return r.Name == "open-clean" }); i == 0 && at >= 0 {
			b.rows[at].add(compare(f.Name+", the longest after a clean close", f.Unit, f.Samples, "sqlite", lower, 2))
		}
	}
	return withEngine(func(e *engine.Engine) error { return e.Snapshot(context.Background(), false) })
}
