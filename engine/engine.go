// Package engine is the Go API of Task Journal: typed commands that append to a
// journal, and queries of the state that it replays to.
//
// An [Engine] is safe for many goroutines, and any number of Engines, in any
// number of processes, can share a journal. Every change is a [Command] given to
// [Engine.Do], which returns once the change is on disk. Commands that wait at
// the same time share one write and one sync. No reply, refusal or query rests
// on a record that is not durable.
//
//	command → records → projection.Tx.Try → journal.Tx.Append → journal.Log.Sync → reply
//
// Errors are of type [*Error], whose [Code] is stable. Snapshots are taken in
// the background and by [Engine.Close], so that the next [Open] is quick.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/taskjournal/taskjournal/internal/base/blob"
	"github.com/taskjournal/taskjournal/internal/base/commit"
	"github.com/taskjournal/taskjournal/internal/rig"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Options adjusts an Engine. The zero value is ready for use.
type Options struct {
	// Actor signs requests that name none. The default is $USER, or "unknown".
	Actor string
	// LockTimeout bounds a command's wait for other processes. The default is 30 s.
	LockTimeout time.Duration
	// Projections are your own, folded and checked beside the built-in one.
	Projections []projection.Custom
	// Warn hears, from any goroutine, of trouble that fails no call: a repaired
	// tail, a snapshot passed over or not taken, a stopped projection. It must
	// not call the Engine.
	Warn func(error)
	// Clock gives records their time, unless the back end has a clock. The default is time.Now.
	Clock func() time.Time
	// Rand gives salts and generated ids, to many goroutines at once. The
	// default is crypto/rand.
	Rand io.Reader
	// Backends, if not nil, returns the back end that a journal's name stands for, or nil for
	// a directory. Every function here that takes a name uses it. postgres.Backends makes one.
	Backends func(name string) journal.Backend
	// Rig is for this module's own tests.
	Rig *rig.Rig
}

// resolve returns o with its defaults filled in.
func (o Options) resolve() (Options, error) {
	o.Actor = cmp.Or(o.Actor, os.Getenv("USER"), "unknown")
	if o.Warn == nil {
		o.Warn = func(error) {}
	}
	if o.Clock == nil {
		o.Clock = time.Now
	}
	if o.Rand == nil {
		o.Rand = rand.Reader
	}
	return o, checkName("actor", o.Actor)
}

func (o Options) journal() journal.Options {
	return journal.Options{Actor: o.Actor, LockTimeout: o.LockTimeout, Clock: o.Clock, Warn: o.Warn, Rig: o.Rig}
}

func (o Options) projection(snapshotDir string) projection.Options {
	return projection.Options{Dir: snapshotDir, Custom: o.Projections, Warn: o.Warn, Rig: o.Rig}
}

// Engine is an open journal. Until its first command it changes nothing on
// disk, so it can query a read-only copy.
type Engine struct {
	opts      Options
	tuning    rig.Rig
	log       journal.Log
	snapshots string
	store     journal.Store
	key       atomic.Pointer[blob.Key] // that signs receipts, once it is known to be durable
	outages   outageLog
	schemas   schemaCache
	crons     cronCache
	state     *projection.State

	policy      atomic.Pointer[policy] // the last one seen by a commit
	committer   *commit.Committer[pending]
	maintenance maintenance
	live        liveState
	origin      *Engine // if this one is a past of it
	damage      *Damage
	closing     sync.Once

	finishedErasure atomic.Uint64 // the seq of one that LastErasure has found finished
}

// Open opens the journal in a directory, or in one of Options.Backends, and recovers
// its state from the newest snapshot and the records after it.
func Open(ctx context.Context, name string, opts Options) (*Engine, error) {
	return open(ctx, name, opts, Options.openStore)
}

// Create makes a journal, and opens it. A directory must be missing or empty. If a
// journal is there already, the code is JournalExists.
func Create(ctx context.Context, name string, opts Options) (*Engine, error) {
	return open(ctx, name, opts, Options.createStore)
}

func open(ctx context.Context, name string, opts Options, how func(Options, context.Context, string) (*journal.Store, error)) (*Engine, error) {
	opts, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	store, err := how(opts, ctx, name)
	if err != nil {
		return nil, wrap(err)
	}
	return New(ctx, *store, opts)
}

// New runs an Engine on any Store, whose Log it closes when it is closed or if it
// fails. With no Cache, every start replays the whole log. With no Blobs and Secrets,
// it has no place for artifacts and traces.
func New(ctx context.Context, store journal.Store, opts Options) (*Engine, error) {
	opts, err := opts.resolve()
	log := store.Log
	e := &Engine{opts: opts, tuning: opts.Rig.Resolve(), store: store, log: log, snapshots: snapshotDir(store.Cache)}
	if err == nil {
		e.state, err = projection.Load(ctx, log, opts.projection(e.snapshots))
	}
	if err != nil {
		_ = log.Close()
		return nil, wrap(err)
	}
	e.maintenance.engine = e
	e.committer = commit.New(commit.Options{
		Log: log, State: e.state, GroupBytes: cmp.Or(e.tuning.GroupBytes, maxGroupBytes),
		StaleAfter: e.tuning.StaleAfter, PollFor: e.tuning.PollFor, Warn: opts.Warn,
	}, &builder{engine: e})
	e.policy.Store(defaultPolicy)
	e.readClock()
	return e, nil
}

// Log returns the journal's records, for reading. Appending to it directly
// bypasses the rules.
func (e *Engine) Log() journal.Log { return e.log }

// Close answers the commands that it has accepted. If the Engine has written,
// it then leaves a fresh snapshot and plain JSONL. Nothing is lost if a process
// ends without it.
func (e *Engine) Close() (err error) {
	e.closing.Do(func() {
		if e.origin != nil {
			e.state.Close()
			return
		}
		e.committer.Close()
		e.maintenance.finish()
		e.state.Close()
		err = wrap(e.log.Close())
	})
	return err
}

// ask runs a query of the state, once that is up to date.
func ask[R any](ctx context.Context, e *Engine, query func() (R, error)) (result R, err error) {
	err = e.refresh(ctx)
	if err == nil {
		result, err = query()
	}
	return result, wrap(err)
}

// refresh brings the state up to date for a query.
func (e *Engine) refresh(ctx context.Context) error {
	err := e.state.Refresh(ctx)
	if err == nil {
		e.maintenance.snapshotIfDue()
	}
	return err
}

// inspect runs a query on the present state, at the present time.
func (e *Engine) inspect(ctx context.Context, query func(tx *projection.Tx, now time.Time) error) error {
	if err := e.refresh(ctx); err != nil {
		return wrap(err)
	}
	return wrap(e.state.Inspect(ctx, func(tx *projection.Tx) error { return query(tx, e.now()) }))
}
