package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
)

// recheckEvery is how soon a wait with nothing to tell notices that its token is revoked.
const recheckEvery = time.Second

var errStopping = engine.Errorf(engine.Unavailable, "the server is stopping, and nothing was done; try again")

// whileWaiting runs a long poll or a stream. Its context also ends when the server stops or
// the token is revoked, and work's error then gives way to that cause.
func (c *call) whileWaiting(work func(context.Context) error) error {
	select {
	case c.waiting <- struct{}{}:
		defer func() { <-c.waiting }()
	default:
		return engine.Errorf(engine.Unavailable, "%d requests are waiting already, which is the limit; try again, or start the server with a higher --max-connections", cap(c.waiting))
	}
	ctx, end := context.WithCancelCause(c.r.Context())
	defer end(nil)
	go func() {
		tick := time.NewTicker(recheckEvery)
		defer tick.Stop()
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-c.stopping.Done():
				end(errStopping)
			case <-tick.C:
				if err := c.recheck(); err != nil {
					end(err)
				}
			}
		}
	}()
	err := work(ctx)
	if errors.Is(err, context.Canceled) {
		return cmp.Or(context.Cause(ctx), err)
	}
	return err
}

// longPoll runs work for at most a time, after which the code is Timeout.
func (c *call) longPoll(wait engine.Duration, work func(context.Context) error) error {
	if err := api.CheckWait(wait); err != nil {
		return err
	}
	return c.whileWaiting(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(wait))
		defer cancel()
		return work(ctx)
	})
}

// acquire takes a lock that is a channel with room for one, and gives up when ctx ends.
func acquire(ctx context.Context, lock chan struct{}) (release func(), err error) {
	select {
	case lock <- struct{}{}:
		return func() { <-lock }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
