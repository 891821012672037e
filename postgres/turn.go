package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskjournal/taskjournal/journal"
)

// turn is a transaction that has locked the head row.
type turn struct {
	log     *log
	conn    *pgxpool.Conn // nil once it has ended
	server  *string       // that it is to
	head    headRow
	done    bool
	removed bool // some blobs, which only a commit makes final
}

func (l *log) Begin(ctx context.Context) (journal.Tx, error) {
	select {
	case l.turn <- struct{}{}:
	default:
		timer := time.NewTimer(l.patience)
		defer timer.Stop()
		select {
		case l.turn <- struct{}{}:
		case <-timer.C:
			return nil, fmt.Errorf("%w: this process's own writer has had %s for %v. Nothing was written; try again", journal.ErrLockTimeout, l.label, l.patience)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	t := &turn{log: l}
	err := l.retry(ctx, func() error { return t.lock(ctx) })
	if err != nil {
		<-l.turn
		return nil, err
	}
	if l.current = t; len(t.head.erasing) > 0 {
		l.erasing.Store(true)
	}
	if err = l.describe(l.checkDurable(t.head.durability)); err == nil && t.head.copying && !l.receiving {
		err = fmt.Errorf("%s is a backup or a restore that has not finished, so it takes no writes; run that command again", l.label)
	}
	if err != nil {
		t.Abort()
		return nil, err
	}
	return t, nil
}

func (t *turn) lock(ctx context.Context) (err error) {
	l := t.log
	ctx, cancel := l.limit(ctx, l.primary.Load(), l.patience+silenceTime)
	defer cancel()
	if t.conn, err = l.pool.Acquire(ctx); err != nil {
		return err
	}
	t.server = l.primary.Load()
	var b pgx.Batch
	seen := l.seen.get()
	b.Queue(`BEGIN`)
	b.Queue(lockHead, l.number).QueryRow(func(row pgx.Row) (err error) {
		t.head, err = l.scanHead(row, seen)
		return err
	})
	if err = t.conn.SendBatch(ctx, &b).Close(); err != nil {
		t.release()
	}
	return err
}

// release closes a connection whose transaction is still open, which ends that.
func (t *turn) release() {
	giveBack(t.conn)
	t.conn = nil
}

func (t *turn) End() journal.Position { return t.head.Position }
func (t *turn) Now() time.Time        { return t.head.now }

// run does work that a lost connection undoes.
func (t *turn) run(ctx context.Context, work func(context.Context, *pgx.Conn) error) error {
	if t.conn == nil {
		return errors.New("postgres: the turn has ended")
	}
	limited, cancel := t.log.limit(ctx, t.server, silenceTime)
	defer cancel()
	err := work(limited, t.conn.Conn())
	if transient(err) {
		return cmp.Or(ctx.Err(), t.log.turnLost(err))
	}
	return t.log.describe(err)
}

func (l *log) turnLost(why error) error {
	return fmt.Errorf("%w: the connection to %s ended (%v). Nothing was written; try again", journal.ErrTurnLost, l.label, why) //nolint:errorlint // The cause must not pass for the caller's own timeout.
}

func (t *turn) Scan(ctx context.Context, after journal.Position, visit func(*journal.Record) error) error {
	if after == t.End() {
		return nil
	}
	return t.log.scan(ctx, after, t.head.Seq, func(after uint64) (p page, err error) {
		err = t.run(ctx, func(ctx context.Context, c *pgx.Conn) (err error) {
			p, err = t.log.readPage(ctx, c, after, t.head.Seq)
			return err
		})
		return p, err
	}, visit)
}

const appendLines = `WITH added AS (INSERT INTO taskjournal.records SELECT $1, $2 + n, line FROM unnest($3::bytea[]) WITH ORDINALITY AS lines(line, n))
	UPDATE taskjournal.journals SET seq = $4, hash = $5, bytes = bytes + $6, erasing = erasing || $7::bigint[] WHERE number = $1`

// Append commits. So does an empty group on a head that is not known to be durable,
// since a refusal or a duplicate may rest on that head.
func (t *turn) Append(g *journal.Group) (journal.Position, error) {
	if t.conn == nil {
		return journal.Position{}, errors.New("postgres: Append after the turn has ended")
	}
	defer t.Abort()
	l, end := t.log, g.End()
	if g.Start() != t.End() {
		return journal.Position{}, errors.New("postgres: the group does not start at the end of the log")
	}
	if end != t.End() || !l.sure(&t.head) {
		if err := t.commit(g); err != nil {
			return journal.Position{}, err
		}
		l.herald.announce(l, end.Seq)
	}
	if l.seen.raise(end); len(g.Erasures()) > 0 {
		l.erasing.Store(true)
	}
	l.bell.ring()
	return end, nil
}

func (t *turn) commit(g *journal.Group) error {
	l, end := t.log, g.End()
	var b pgx.Batch
	if len(g.Bytes()) > 0 {
		b.Queue(appendLines, l.number, g.Start().Seq, slices.Collect(bytes.Lines(g.Bytes())), end.Seq, end.Hash[:], len(g.Bytes()), g.Erasures())
	}
	b.Queue(`COMMIT`)
	ctx, cancel := l.limit(context.Background(), t.server, max(l.patience, silenceTime))
	defer cancel()
	err := unwarned(t.conn.Conn(), func() error { return t.conn.SendBatch(ctx, &b).Close() })
	if t.release(); !transient(err) { // The server has said how it ended.
		return l.describe(err)
	}
	return l.settle(end, err)
}

// settle learns what became of a commit that gave no answer. Once it has the lock,
// that transaction is over, or was another server's. Its own commit then waits for
// the standby, as that one may not have.
func (l *log) settle(end journal.Position, cause error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*max(l.patience, silenceTime))
	defer cancel()
	var found journal.Hash
	err := l.within(ctx, l.patience+silenceTime, func(ctx context.Context, c *pgx.Conn) error {
		return pgx.BeginFunc(ctx, c, func(pgx.Tx) (err error) {
			seen := l.seen.get()
			if _, err = l.scanHead(c.QueryRow(ctx, lockHead, l.number), seen); err == nil {
				found, err = l.hashAt(ctx, c, end.Seq)
			}
			return err
		})
	})
	switch {
	case errors.Is(err, journal.ErrHistoryChanged):
		return err
	case err != nil:
		return fmt.Errorf("%w: the commit had no answer (%v), and nor had the look that would tell: %v", journal.ErrOutcomeUnknown, cause, err) //nolint:errorlint // Neither is what happened to the commit.
	case found != end.Hash:
		return l.turnLost(cause)
	}
	return nil
}

func (t *turn) Abort() {
	l := t.log
	if t.done {
		return
	}
	if t.done = true; t.conn != nil {
		err := t.run(context.Background(), func(ctx context.Context, c *pgx.Conn) error {
			return unwarned(c, func() error {
				_, err := c.Exec(ctx, map[bool]string{true: `COMMIT`, false: `ROLLBACK`}[t.removed])
				return err
			})
		})
		if t.release(); err != nil && t.removed {
			l.removal.Store(&err)
		}
	}
	l.current = nil
	<-l.turn
}
