package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/journal"
)

// Resolve implements api.Journal.
func (c *Client) Resolve(ctx context.Context, p engine.Point) (uint64, error) {
	at, err := api.Head.Ask(ctx, c.present(), api.HeadParams{At: p})
	return at.Seq, err
}

// Records implements api.Journal.
func (c *Client) Records(ctx context.Context, q engine.RecordQuery) ([]journal.Record, error) {
	list, err := api.Records.Ask(ctx, c, q)
	records := make([]journal.Record, len(list.Records))
	for i := 0; i < len(records) && err == nil; i++ {
		records[i], err = parse([]byte(list.Records[i].Line), list.Records[i].Previous)
	}
	return records, err
}

// parse checks a line from the server against the position before it.
func parse(line []byte, previous journal.Position) (journal.Record, error) {
	r, err := journal.ParseRecord(line, previous)
	if err != nil && !errors.Is(err, journal.ErrTooNew) {
		err = engine.Errorf(engine.Corrupt, "seq %d is damaged as it came from the server: %v; run verify there", previous.Seq+1, err)
	}
	return r, err
}

// Log returns the server's log, for reading. The chain is checked here.
func (c *Client) Log() journal.Log { return remoteLog{c.present()} }

// present returns a Client that is at no point in the past, since the log is always read whole.
func (c *Client) present() *Client { return c.At(engine.Point{}) }

// remoteLog is a journal.Log that can only be read.
type remoteLog struct{ *Client }

func (l remoteLog) ID() string { return l.identity.Journal }

func (l remoteLog) Head(ctx context.Context) (journal.Position, error) {
	return api.Head.Ask(ctx, l.Client, api.HeadParams{})
}

// Wait looks at the head after each quiet poll, since the server may have come back with a restored, shorter log.
func (l remoteLog) Wait(ctx context.Context, seq uint64) (journal.Position, error) {
	for {
		head, err := api.Head.AskOnce(ctx, l.Client, api.HeadParams{After: seq, Wait: api.PollWait})
		if !errors.Is(err, engine.Timeout) || ctx.Err() != nil {
			return head, err
		}
		head, err = l.Head(ctx)
		if err != nil {
			return head, err
		}
		if head.Seq < seq {
			return head, fmt.Errorf("%w: the server's log now ends at seq %d, and seq %d was read from it; read it again", journal.ErrHistoryChanged, head.Seq, seq)
		}
	}
}

// page returns some lines that follow a seq, and the position that the server has there.
func (l remoteLog) page(ctx context.Context, after, count uint64) (lines []byte, at journal.Position, err error) {
	at.Seq = after
	path := api.Log.URL(api.LogParams{From: after + 1, Limit: int(min(max(count, 1), 1<<14))}, engine.Point{})
	err = l.call(ctx, exchange{Route: api.Log.Route, path: path, read: func(header http.Header, body io.ReadCloser) (err error) {
		lines, err = io.ReadAll(body)
		return errors.Join(err, at.Hash.UnmarshalText([]byte(header.Get(api.PreviousHeader))))
	}})
	return lines, at, err
}

func noRecord(seq uint64) error {
	return fmt.Errorf("%w: seq %d is not in the log", journal.ErrNoRecord, seq)
}

func (l remoteLog) Scan(ctx context.Context, after journal.Position, to uint64, visit func(*journal.Record) error) error {
	for first := true; first || after.Seq < to; first = false {
		lines, at, err := l.page(ctx, after.Seq, to-min(to, after.Seq))
		switch {
		case errors.Is(err, engine.NotFound) || err == nil && at != after:
			return fmt.Errorf("%w: the server's log does not hold seq %d as it was read; read it again from the start", journal.ErrHistoryChanged, after.Seq)
		case err != nil || after.Seq >= to:
			return err
		case len(lines) == 0:
			return noRecord(to)
		}
		for line := range bytes.Lines(lines) {
			r, err := parse(line, after)
			if err == nil {
				after = r.Position()
				err = visit(&r)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (l remoteLog) Record(ctx context.Context, seq uint64) (journal.Record, error) {
	line, at, err := l.page(ctx, max(seq, 1)-1, 1)
	if errors.Is(err, engine.NotFound) || err == nil && (len(line) == 0 || seq == 0) {
		err = noRecord(seq)
	}
	if err != nil {
		return journal.Record{}, err
	}
	return parse(line, at)
}

func (remoteLog) Begin(context.Context) (journal.Tx, error) {
	return nil, engine.Errorf(engine.DirectMutation, "a server's log is written only by commands")
}

// Sync has nothing to wait for, since a server shows only what is durable.
func (remoteLog) Sync(journal.Position) error { return nil }

func (remoteLog) Close() error { return nil }
