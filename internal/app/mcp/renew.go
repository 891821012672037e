package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
)

// renewer keeps alive the claims that this connection has made, for as long as it lives and up to a limit.
type renewer struct {
	ctx     context.Context //nolint:containedctx // It is the connection's, which outlasts the calls that start a renewal.
	stop    context.CancelFunc
	journal api.Journal
	limit   time.Duration
	warn    func(error)
	running sync.WaitGroup

	mu sync.Mutex
	// renewed has, for each claim that is kept alive, a signal that the client has renewed it, perhaps for a shorter lease.
	renewed map[string]chan struct{}
}

func newRenewer(ctx context.Context, j api.Journal, opts Options) *renewer {
	r := &renewer{journal: j, limit: opts.AutoRenew, warn: opts.Warn, renewed: map[string]chan struct{}{}}
	r.ctx, r.stop = context.WithCancel(ctx)
	return r
}

// close stops renewing. The leases then lapse, as those of any runner that has died.
func (r *renewer) close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
}

// note is given the reply to each of the client's commands.
func (r *renewer) note(reply engine.Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.limit == 0 || reply.Claim == nil || r.ctx.Err() != nil {
		return
	}
	claim := *reply.Claim
	switch {
	case reply.Spawn != nil && *reply.Spawn:
		renewed := make(chan struct{}, 1)
		r.renewed[claim.ID] = renewed
		r.running.Go(func() { r.keep(claim.ID, claim.Lease(), renewed) })
	case reply.Canceled != nil || !claim.Live():
		select {
		case r.renewed[claim.ID] <- struct{}{}:
		default:
		}
	}
}

// keep renews a claim until it ends, the limit is reached, or the connection closes.
func (r *renewer) keep(id string, lease time.Duration, changed <-chan struct{}) {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.renewed, id)
	}()
	ctx, cancel := context.WithTimeout(r.ctx, r.limit)
	defer cancel()
	for pause, warned := lease/3, false; ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(pause):
		}
		reply, err := r.journal.Do(ctx, engine.Request{Command: engine.RenewClaim{Claim: id}})
		switch {
		case ctx.Err() != nil || errors.Is(err, engine.StaleClaim) || err == nil && !reply.Claim.Live():
			return
		case err == nil:
			lease = reply.Claim.Lease()
			pause = lease / 3
		default:
			pause = lease/30 + time.Millisecond
			if !warned {
				warned = true
				r.warn(fmt.Errorf("claim %s could not be renewed, and that is tried again: %w", id, err))
			}
		}
	}
}
