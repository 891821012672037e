package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/api"
)

// recheckEvery is how soon a wait with nothing to tell notices that its token is revoked.
const recheckEvery = time.Second

var errStopping = engine.Errorf(engine.Unavailable, "the server is stopping, and nothing was done; try again")

// hold runs a long poll or a stream. Its context also ends when the server stops or
// the token is revoked, and work's error then gives way to that cause.
func (c *call) hold(work func(context.Context) error) error {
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

// poll waits for at most a time, after which the code is Timeout.
func poll[R any](c *call, wait engine.Duration, work func(context.Context) (R, error)) (result R, err error) {
	if time.Duration(wait) > api.MaxWait {
		return result, engine.Errorf(engine.InvalidArgument, "wait is over the limit of %v; ask again when it has run out", api.MaxWait)
	}
	err = c.hold(func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(wait))
		defer cancel()
		result, err = work(ctx)
		return err
	})
	return result, err
}

// watch is poll for a query, whose result a token must not get if it was revoked meanwhile.
func watch[R any](c *call, wait engine.Duration, work func(context.Context) (R, error)) (R, error) {
	result, err := poll(c, wait, work)
	return result, cmp.Or(c.recheck(), err)
}

// take waits for a turn that one request has at a time.
func take(ctx context.Context, turn chan struct{}) (release func(), err error) {
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// pasts keeps the last past that was asked for, since one costs a replay, and the
// pages of a listing or a board all ask for the same.
type pasts struct {
	turn   chan struct{}
	point  engine.Point
	seq    uint64
	engine *engine.Engine
}

func (p *pasts) use(ctx context.Context, present *engine.Engine, at engine.Point, work func(*engine.Engine) error) error {
	seq, err := present.Resolve(ctx, at)
	if err != nil {
		return err
	}
	release, err := take(ctx, p.turn)
	if err != nil {
		return err
	}
	defer release()
	if p.engine == nil || p.point != at || p.seq != seq {
		p.close()
		if p.engine, err = present.At(ctx, at); err != nil {
			return err
		}
		p.point, p.seq = at, seq
	}
	return work(p.engine)
}

func (p *pasts) close() {
	if p.engine != nil {
		_ = p.engine.Close()
		p.engine = nil
	}
}
