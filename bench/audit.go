package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
)

func (b *bench) measureAudit(all histories) error {
	if b.wants("timeline-flat") {
		b.say("timeline-flat")
		if err := b.measureTimelines(all[b.main()][0], all[b.tenth()][0]); err != nil {
			return err
		}
	}
	if !b.wants("checkpoint") {
		return nil
	}
	b.say("checkpoint")
	const peer = "full replay"
	seconds := samples{}
	for range b.rounds {
		for name, do := range map[string]string{ours: doCheckpoint, peer: doReplay} {
			a, err := ask(order{Do: do, Store: ours, Dir: all[b.main()][0].dir})
			if err != nil || a.Count < int64(b.main()) {
				return errors.Join(err, fmt.Errorf("%s covered %d records", do, a.Count))
			}
			seconds.add(name, float64(a.Nanos)/1e9)
		}
	}
	b.addRow(compare("checkpoint", "s", seconds, peer, lower, 1))
	return nil
}

// measureTimelines times a fresh process, from before it opens the journal.
func (b *bench) measureTimelines(large, small history) error {
	peer, times := "at "+number(float64(small.size))+" records", samples{}
	for range b.rounds {
		launches := samples{}
		for range b.launches {
			for name, h := range map[string]history{ours: large, peer: small} {
				a, err := ask(order{Do: doTimeline, Store: ours, Dir: h.dir, Task: h.middleTask()})
				if err != nil || a.Count != eventsPerTask {
					return errors.Join(err, fmt.Errorf("the timeline of %s has %d entries", h.middleTask(), a.Count))
				}
				launches.add(name, float64(a.Nanos)/1e6)
			}
		}
		for name := range launches {
			times.add(name, median(launches[name]))
		}
	}
	b.addRow(compare("timeline-flat", "ms", times, peer, lower, 1.5))
	return nil
}

func (o order) review(s journalStore, opened time.Time) (a answer, err error) {
	ctx := context.Background()
	if o.Do == doTimeline {
		err = audit.Timeline(ctx, s.Engine, audit.Query{Subject: engine.Subject{Task: o.Task}}, func(audit.Entry) error { a.Count++; return nil })
	} else if key, keyErr := audit.GenerateKey("bench"); keyErr != nil {
		return a, keyErr
	} else {
		var c audit.Checkpoint
		c, err = audit.Sign(ctx, s.Log(), key, nil)
		a.Count = int64(c.Size)
	}
	a.Nanos = int64(time.Since(opened))
	return a, err
}
