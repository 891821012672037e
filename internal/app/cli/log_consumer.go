package cli

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/taskjournal/taskjournal/consumer"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/journal"
)

// consumerJournal is a local journal or a server's, as a consumer needs it.
type consumerJournal struct{ warningJournal }

func (j consumerJournal) Consumer(ctx context.Context, name string) (engine.Consumer, error) {
	return api.Consumer.Ask(ctx, j.Journal, api.ConsumerName{Name: name})
}

// exitBrokenPipe is the status that a shell gives a program which SIGPIPE has ended.
const exitBrokenPipe = exitStatus(128 + syscall.SIGPIPE)

// consume prints the records that a named consumer has yet to get.
func (r *logReader) consume(ctx context.Context) (err error) {
	switch {
	case r.cursorFile != "" || r.skipDamaged:
		return usage("--consumer keeps its place in the journal, and needs that to be sound; leave out --cursor-file and --skip-damaged")
	case r.limit != nil && *r.limit == 0:
		return nil
	}
	var j api.Journal
	if r.follow {
		r.remote.retryFor = time.Minute
		j, err = untilSignal(ctx, r.app, r.open)
	} else {
		j, err = r.open(ctx)
	}
	if err != nil {
		return err
	}
	ctx, stop := r.interruptibleOutput(ctx)
	defer stop()
	// If SIGPIPE ended this reader, the next would have to wait for its lease.
	defer surviveBrokenPipe()()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	opts := consumer.Options{Name: r.consumer, From: orZero(r.from), Drain: !r.follow, Lease: time.Duration(r.lease), Flush: r.out.Flush, Warn: r.warn}
	err = consumer.Run(ctx, consumerJournal{warningJournal{j, r.app}}, opts, func(_ context.Context, record *journal.Record) ([]engine.Command, error) {
		if !r.filter.match(record) {
			return nil, nil
		}
		// Output that cannot be written ends this reader, and is no fault of the record.
		err := r.write(record)
		if err != nil {
			end(err)
		} else if r.hasEnough() {
			end(nil)
		}
		return nil, err
	})
	flushErr := r.out.Flush()
	switch {
	case errors.Is(flushErr, syscall.EPIPE):
		return exitBrokenPipe
	case errors.Is(flushErr, errStalled):
		return r.endStalled()
	case errors.Is(err, context.Canceled) && (r.follow || r.hasEnough()):
		return nil
	}
	return err
}
