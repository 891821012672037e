package postgres

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/taskjournal/taskjournal/journal"
)

// courtesyTime bounds the work that nothing rests on, and spaces out its tries.
const courtesyTime = time.Second

func (l *log) channel() string { return fmt.Sprint("taskjournal_", l.number) }

// herald announces commits, in the background and several at a time. Nothing rests on
// an announcement. It is a transaction of its own, since one that notifies holds a lock
// of the whole server until it has committed, and that would make all journals take turns.
type herald struct {
	mu      sync.Mutex
	due     uint64 // 0 if there is nothing to announce
	running bool
	done    sync.WaitGroup
}

func (h *herald) announce(l *log, seq uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.due = seq; !h.running {
		h.running = true
		h.done.Go(func() {
			for seq := h.next(); seq != 0; seq = h.next() {
				ctx, cancel := context.WithTimeout(context.Background(), courtesyTime)
				_ = l.borrow(ctx, func(c *pgx.Conn) error {
					_, err := c.Exec(ctx, `WITH raised AS (UPDATE taskjournal.announced SET seq = $2 WHERE journal = $1 AND seq < $2)
						SELECT set_config('synchronous_commit', 'off', true), pg_notify($3, '')`, l.number, seq, l.channel())
					return err
				})
				cancel()
			}
		})
	}
}

func (h *herald) next() (seq uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	seq, h.due, h.running = h.due, 0, h.due != 0
	return seq
}

func (h *herald) finish() { h.done.Wait() }

// bell wakes the goroutines in Wait. From the first of them on, it keeps a connection that listens.
type bell struct {
	mu     sync.Mutex
	rung   chan struct{} // nil while nobody waits
	stop   context.CancelFunc
	closed bool
	done   sync.WaitGroup
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}

// next returns a channel that the next ring closes.
func (b *bell) next(l *log) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stop == nil && !b.closed {
		var ctx context.Context
		ctx, b.stop = context.WithCancel(context.Background())
		b.done.Go(func() {
			for ctx.Err() == nil {
				b.listen(ctx, l)
				select {
				case <-ctx.Done():
				case <-time.After(courtesyTime):
				}
			}
		})
	}
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	return b.rung
}

// listen returns when its connection ends.
func (b *bell) listen(ctx context.Context, l *log) {
	c, err := pgx.ConnectConfig(ctx, l.pool.Config().ConnConfig)
	if err != nil {
		return
	}
	defer func() { _ = c.Close(ctx) }()
	for _, err = c.Exec(ctx, "LISTEN "+l.channel()); err == nil; _, err = c.WaitForNotification(ctx) {
		b.ring() // The first is for what happened before it listened.
	}
}

func (b *bell) close() {
	b.mu.Lock()
	if b.closed = true; b.stop != nil {
		b.stop()
	}
	b.mu.Unlock()
	b.done.Wait()
	b.ring()
}

func (l *log) Wait(ctx context.Context, seq uint64) (journal.Position, error) {
	timer := time.NewTimer(l.poll)
	defer timer.Stop()
	for {
		rung := l.bell.next(l)
		if head, err := l.Head(ctx); err != nil || head.Seq > seq {
			return head, err
		}
		timer.Reset(l.poll)
		select {
		case <-rung:
		case <-timer.C:
		case <-ctx.Done():
			return journal.Position{}, ctx.Err()
		}
	}
}
