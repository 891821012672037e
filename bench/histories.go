package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/workload"
)

const historiesRead = 200

func taskID(n int) string { return fmt.Sprint("task-", n) }

// history is a store, cleanly closed, with a known content.
type history struct {
	store string
	size  int
	dir   string
}

// middleTask has all its events, and lies far from both ends of the history.
func (h history) middleTask() string { return taskID(h.size / eventsPerTask / 2) }

// histories holds the stores of each size, ours first.
type histories map[int][]history

// readers are the contenders that differ when they read.
var readers = []string{ours, "sqlite", "pebble", "pebble-large", "bbolt"}

const smallest = "pebble-zstd"

func (b *bench) measureHistories() error {
	all, err := b.buildHistories()
	if err != nil || len(all) == 0 {
		return err
	}
	syscall.Sync()
	settle()
	// Those that change the stores come last.
	for _, step := range []func(histories) error{b.measureSize, b.measureOpens, b.measureReplay, b.measureAudit, b.measureTails, b.measureKilled} {
		if err := step(all); err != nil {
			return err
		}
	}
	return nil
}

// buildHistories times nothing, so the largest is built, and its memory
// measured, beside the others.
func (b *bench) buildHistories() (histories, error) {
	all := histories{}
	for _, size := range b.sizes {
		var stores []string
		switch {
		case size == b.largest() && b.wants("open-flat", "memory"), size == b.sizes[0] && b.wants("open-flat") && !b.wants("open-clean"):
			stores = readers[:1]
		case size == b.largest():
		case b.wants("open-clean"), size == b.main() && b.wants("open-killed", "size"):
			stores = readers
		case size == b.main() && b.wants("replay"):
			stores = readers[:2]
		case size == b.main() && b.wants("timeline-flat", "checkpoint", "memory"), size == b.tenth() && b.wants("timeline-flat"):
			stores = readers[:1]
		}
		if size == b.main() && b.wants("size") {
			stores = append(slices.Clip(stores), smallest)
		}
		for _, name := range stores {
			dir, err := b.scratch(name)
			if err != nil {
				return nil, err
			}
			all[size] = append(all[size], history{name, size, dir})
		}
	}
	var wg sync.WaitGroup
	var errs [2]error
	smallerBuilt := make(chan struct{})
	for i, sizes := range [][]int{{b.largest()}, b.sizes[:len(b.sizes)-1]} {
		wg.Go(func() {
			for _, size := range sizes {
				for _, h := range all[size] {
					errs[i] = errors.Join(errs[i], b.build(h))
				}
			}
			if i == 1 {
				close(smallerBuilt)
			} else if errs[i] == nil {
				errs[i] = b.measureMemory(all, smallerBuilt)
			}
		})
	}
	wg.Wait()
	return all, errors.Join(errs[:]...)
}

func (b *bench) build(h history) error {
	b.say("building %s records in %s", number(float64(h.size)), h.store)
	if h.size == b.largest() { // Verify checks this one, in the row for memory.
		shape := workload.Shape{Events: h.size, Tasks: h.size / eventsPerTask, Seed: 1}
		_, err := workload.Generate(context.Background(), h.dir, shape, engine.Options{}, nil)
		return err
	}
	s, err := open(h.store, h.dir, false)
	if err != nil {
		return err
	}
	want, err := fill(s, h.size, "")
	if err == nil {
		err = checkCensus(h.store, s, want)
	}
	err = errors.Join(err, s.close())
	if err != nil {
		return err
	}
	// One more opening lets Pebble drop the logs that it keeps for reuse.
	_, err = ask(order{Do: doTidy, Store: h.store, Dir: h.dir})
	return err
}

func (b *bench) measureSize(all histories) error {
	if !b.wants("size") {
		return nil
	}
	sizes := samples{}
	for _, h := range all[b.main()] {
		bytes, err := diskBytes(h.dir)
		if err != nil {
			return err
		}
		sizes.add(h.store, float64(bytes)/1e6)
	}
	// This part varies from run to run. The snapshot before the newest is kept too, and shares no layer with it after a full merge.
	snapshots, err := diskBytes(filepath.Join(all[b.main()][0].dir, "snapshots"))
	if err != nil {
		return err
	}
	b.addRow(compare("size", "MB", sizes, sizes.best(lower, ""), lower, 0), compare("against Pebble's defaults", "MB", sizes, "pebble", lower, 0),
		compare("of which snapshots", "MB", samples{ours: {float64(snapshots) / 1e6}}, "", lower, 0))
	all[b.main()] = all[b.main()][:len(readers)]
	return nil
}

func (b *bench) measureReplay(all histories) error {
	if !b.wants("replay") {
		return nil
	}
	b.say("replay")
	times, cpu, digests := samples{}, samples{}, samples{}
	for range b.rounds {
		for _, h := range all[b.main()][:2] {
			a, err := ask(order{Do: doReplay, Store: h.store, Dir: h.dir})
			if err != nil {
				return err
			}
			if a.Count < int64(h.size) {
				return fmt.Errorf("%s replayed %d of %d records", h.store, a.Count, h.size)
			}
			cpu.add(h.store, float64(a.CPUNanos)/1e9)
			times.add(h.store, float64(a.Nanos)/1e9)
			if h.store == ours {
				digests.add(ours, float64(a.DigestNanos)/1e9)
			}
		}
	}
	b.recovery.add(ours+"-full-replay", float64(b.main()), median(times[ours])*1000)
	for _, size := range b.sizes[:len(b.sizes)-2] {
		for _, h := range all[size][:min(1, len(all[size]))] {
			a, err := ask(order{Do: doReplay, Store: ours, Dir: h.dir})
			if err != nil {
				return err
			}
			b.recovery.add(ours+"-full-replay", float64(size), float64(a.Nanos)/1e6)
		}
	}
	b.addRow(compare("replay", "s", times, "sqlite", lower, 0.55), compare("processor time", "s", cpu, "sqlite", lower, 0), compare("state digest", "s", digests, "", lower, 0))
	return nil
}

// measureMemory runs the real command line. It reads the next smaller history only once smallerBuilt is closed.
func (b *bench) measureMemory(all histories, smallerBuilt <-chan struct{}) error {
	if !b.wants("memory") {
		return nil
	}
	b.say("memory: one-shot commands, then verify")
	h := all[b.largest()][0]
	var peaks []float64
	for _, args := range [][]string{
		{"task", "show", h.middleTask()}, {"task", "list", "--pending", "--limit", "100"}, {"status"}, {"task", "message", taskID(1), "measured"}, {"verify"},
	} {
		a, err := ask(order{Do: doMeasure, Command: append([]string{b.program(), "--journal", h.dir}, args...)})
		if err != nil {
			return err
		}
		peaks = append(peaks, float64(a.Count)/(1<<20))
	}
	streamed, err := b.measureArtifact()
	if err != nil {
		return err
	}
	// The message left a tail of one record.
	if _, err := ask(order{Do: doMeasure, Command: []string{b.program(), "--journal", h.dir, "snapshot", "create"}}); err != nil {
		return err
	}
	<-smallerBuilt
	smaller, err := ask(order{Do: doMeasure, Command: []string{b.program(), "--journal", all[b.main()][0].dir, "verify"}})
	if err != nil {
		return err
	}
	fewer := number(float64(b.main())) + " records"
	oneShot, verify := peaks[:len(peaks)-1], peaks[len(peaks)-1:]
	b.addRow(compare("memory", "MiB", samples{ours: {quantile(oneShot, 1)}, "show, list, status, message": oneShot, "limit": {64}}, "limit", lower, 1),
		compare("verify", "MiB", samples{ours: verify, "limit": {256}}, "limit", lower, 1),
		compare("verify against a smaller history", "MiB", samples{ours: verify, fewer: {float64(smaller.Count) / (1 << 20)}}, fewer, lower, 0), streamed)
	return nil
}

// measureArtifact submits a file of 1 GiB, or at a smaller scale a smaller one.
func (b *bench) measureArtifact() (figure, error) {
	dir, err := b.newQueue(ours, 0, nil)
	if err != nil {
		return figure{}, err
	}
	file, size := dir+".artifact", int64(b.largest())<<30/int64(full.largest())
	if err := errors.Join(os.WriteFile(file, nil, 0o600), os.Truncate(file, size)); err != nil {
		return figure{}, err
	}
	a, err := ask(order{Do: doMeasure, Command: []string{b.program(), "--journal", dir, "artifact", "submit", "--run", "r", "--type", "t", file}})
	peak := samples{ours: {float64(a.Count) / (1 << 20)}, "limit": {64}}
	return compare(fmt.Sprintf("submitting %d MiB", size>>20), "MiB", peak, "limit", lower, 1), errors.Join(err, os.RemoveAll(dir))
}
