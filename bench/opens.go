package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/rig"
)

// timeOpen returns the milliseconds that a fresh process takes, by its own
// clock, to open a store and read one task. With a prefix it also commits.
func timeOpen(h history, prefix string) (float64, error) {
	a, err := ask(order{Do: doOpen, Store: h.store, Dir: h.dir, Task: h.middleTask(), Prefix: prefix})
	if err == nil && a.Count != eventsPerTask {
		err = fmt.Errorf("%s has %s at rev %d, not %d", h.store, h.middleTask(), a.Count, eventsPerTask)
	}
	return float64(a.Nanos) / 1e6, err
}

// timeOpens takes turns among the stores, launch by launch, and gives each one
// sample a round: the median of its launches.
func (b *bench) timeOpens(stores []history) (map[history][]float64, error) {
	result := map[history][]float64{}
	for range b.rounds {
		launches := map[history][]float64{}
		for range b.launches {
			for _, h := range stores {
				t, err := timeOpen(h, "")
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

func (b *bench) measureOpens(all histories) error {
	if b.wants("open-flat") {
		b.say("open-flat")
		large, small := all[b.largest()][0], all[b.sizes[0]][0]
		times, err := b.timeOpens([]history{large, small})
		if err != nil {
			return err
		}
		peer := "at " + number(float64(small.size)) + " records"
		b.addRow(compare("open-flat", "ms", samples{ours: times[large], peer: times[small]}, peer, lower, 1.5))
		b.recovery.add(ours, float64(large.size), median(times[large]))
	}
	if !b.wants("open-clean") {
		return nil
	}
	b.say("open-clean")
	var warm samples
	for _, size := range b.sizes[:len(b.sizes)-1] {
		times, err := b.timeOpens(all[size])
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
	b.addRow(compare("open-clean", "ms", warm, "sqlite", lower, 1),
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
			t, err := timeOpen(h, "")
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
	tails, err := b.measureTails(all[b.main()][0])
	if err != nil {
		return err
	}
	times := samples{}
	random := rand.New(rand.NewPCG(1, 1))
	for round := range b.rounds {
		// The kill falls anywhere in a store's cycle of flushes.
		load := b.slice/2 + time.Duration(random.Int64N(int64(b.slice/2)))
		for _, h := range all[b.main()] {
			if err := killUnderLoad(h, fmt.Sprintf("k%dw", round), load); err != nil {
				return err
			}
			t, err := timeOpen(h, fmt.Sprintf("after%dw", round))
			if err != nil {
				return err
			}
			times.add(h.store, t)
		}
	}
	b.addRow(compare("open-killed", "ms", times, times.best(lower, "pebble"), lower, 1), tails...)
	return nil
}

func killUnderLoad(h history, prefix string, load time.Duration) error {
	name := h.store
	if name == "sqlite" {
		name = "sqlite-grouped"
	}
	c, err := spawn(order{Do: doWrite, Store: name, Dir: h.dir, Prefix: prefix, Writers: 256, Length: int64(time.Minute)})
	if err != nil {
		return err
	}
	defer c.kill()
	if _, err := c.hear(); err != nil {
		return err
	}
	c.proceed()
	time.Sleep(load)
	return nil
}

// measureTails grows the tail with snapshots switched off, which only this
// module's own code can do, and times an ordinary opening at each length.
func (b *bench) measureTails(h history) (figures []figure, err error) {
	never := &rig.Rig{SnapshotEvery: math.MaxInt64, SnapshotAtClose: math.MaxInt64, MaxTail: math.MaxInt64}
	withEngine := func(use func(*engine.Engine) error) error {
		e, err := engine.Open(context.Background(), h.dir, engine.Options{Rig: never})
		if err != nil {
			return err
		}
		return errors.Join(use(e), e.Close())
	}
	grown := 0
	for _, tail := range b.tails {
		err := withEngine(func(e *engine.Engine) error {
			_, err := fill(journalStore{e}, tail-grown, fmt.Sprintf("tail%d-", tail))
			return err
		})
		if grown = tail; err != nil {
			return nil, err
		}
		var times []float64
		for range b.rounds {
			t, err := timeOpen(h, "")
			if err != nil {
				return nil, err
			}
			times = append(times, t)
		}
		figures = append(figures, compare(fmt.Sprintf("open with a tail of %d records", tail), "ms", samples{ours: times}, "", lower, 0))
	}
	return figures, withEngine(func(e *engine.Engine) error { return e.Snapshot(context.Background(), false) })
}
