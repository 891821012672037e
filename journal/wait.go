package journal

import (
	"context"
	"path/filepath"
	"sync"
	"time"
)

// File events are only hints, so a waiter also looks on a timer, and more
// often if the system has no watch to spare.
const (
	lookEvery          = time.Second
	lookEveryUnwatched = 20 * time.Millisecond
)

// bell wakes the goroutines in Wait.
type bell struct {
	mu      sync.Mutex
	rung    chan struct{} // nil while nobody listens
	started bool
	unwatch func() // nil if there is no watch
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}

// listen returns a channel that the next ring closes, and how long to trust it.
// It watches head, which every commit writes just after its sync.
func (b *bell) listen(d *Dir) (<-chan struct{}, time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.started {
		b.started = true
		b.unwatch, _ = d.fs.Watch(filepath.Join(d.path, headName), b.ring)
	}
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	if b.unwatch == nil {
		return b.rung, lookEveryUnwatched
	}
	return b.rung, lookEvery
}

func (b *bell) close() {
	b.mu.Lock()
	unwatch := b.unwatch
	b.started, b.unwatch = true, nil
	b.mu.Unlock()
	if unwatch != nil {
		unwatch()
	}
	b.ring()
}

// Wait implements Log. It returns ErrHistoryChanged within about a second if
// the journal is replaced by one that lacks what this handle has seen.
func (d *Dir) Wait(ctx context.Context, seq uint64) (Position, error) {
	for since := time.Now(); ; {
		rung, trust := d.bell.listen(d)
		afresh := time.Since(since) >= lookEvery
		if afresh {
			since = time.Now()
		}
		if head, err := d.head(ctx, 0, afresh); err != nil || head.Seq > seq {
			return head, err
		}
		timer := time.NewTimer(trust)
		select {
		case <-rung:
		case <-timer.C:
		case <-ctx.Done():
			return Position{}, ctx.Err()
		}
		timer.Stop()
	}
}
