package api

import (
	"bytes"
	"cmp"
	"context"

	"github.com/taskjournal/taskjournal/journal"
)

const (
	// PageRecords is how many records a page of the log has by default.
	PageRecords = 1000
	// A page ends with the record that takes it past pageBytes.
	pageBytes = 4 << 20
)

// ReadPage formats the records that follow a position, and returns the position of the last. It
// reads before anything is sent, so that a slow client holds no file. It gives the records before
// any damage, and the next page gives the error.
func ReadPage(ctx context.Context, log journal.Log, at journal.Position, to uint64, write func(*bytes.Buffer, *journal.Record)) ([]byte, journal.Position, error) {
	var page bytes.Buffer
	err := log.Scan(ctx, at, to, func(r *journal.Record) error {
		write(&page, r)
		at = r.Position()
		if page.Len() >= pageBytes {
			return errPageFull
		}
		return nil
	})
	if page.Len() > 0 {
		err = nil
	}
	return page.Bytes(), at, err
}

// LogPage returns some stored lines, and the position before them.
func LogPage(ctx context.Context, log journal.Log, q LogParams) (lines []byte, previous journal.Position, err error) {
	previous, err = PositionAt(ctx, log, max(q.From, 1)-1)
	if err != nil {
		return nil, previous, err
	}
	head, err := log.Head(ctx)
	if err != nil {
		return nil, previous, err
	}
	to := min(head.Seq, previous.Seq+uint64(cmp.Or(q.Limit, PageRecords)))
	lines, _, err = ReadPage(ctx, log, previous, to, func(page *bytes.Buffer, r *journal.Record) { page.Write(r.Line) })
	return lines, previous, err
}
