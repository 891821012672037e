package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/journal"
)

const (
	heartbeat    = 15 * time.Second
	eventIDHexes = 16
)

func (s *Server) addLog() {
	handle(s, api.Download, (*call).download)
	handle(s, api.Log, (*call).logPage)
	handle(s, api.Events, func(c *call, q api.EventParams) error {
		at, err := c.resume(q)
		if err != nil {
			return err
		}
		return c.whileWaiting(func(ctx context.Context) error { return c.stream(ctx, at) })
	})
}

func (c *call) logPage(q api.LogParams) error {
	page, previous, err := api.LogPage(c.r.Context(), c.engine.Log(), q)
	if err == nil {
		c.w.Header().Set(api.PreviousHeader, previous.Hash.String())
		_, err = c.Write(page)
	}
	return err
}

// eventID names a record by its hash too, so that a follower learns if history has changed.
func eventID(at journal.Position) string {
	return strconv.FormatUint(at.Seq, 10) + "-" + at.Hash.String()[:eventIDHexes]
}

// resume returns the last record that a follower has. It takes a bare seq too.
func (c *call) resume(q api.EventParams) (journal.Position, error) {
	id := c.r.Header.Get("Last-Event-ID")
	if id == "" {
		return api.PositionAt(c.r.Context(), c.engine.Log(), max(q.From, 1)-1)
	}
	number, _, hashed := strings.Cut(id, "-")
	seq, err := strconv.ParseUint(number, 10, 63)
	if err != nil {
		return journal.Position{}, engine.Errorf(engine.InvalidRequest, "Last-Event-ID is neither the id of an event nor a seq; give one of those")
	}
	at, err := api.PositionAt(c.r.Context(), c.engine.Log(), seq)
	if errors.Is(err, journal.ErrNoRecord) || err == nil && hashed && id != eventID(at) {
		err = engine.Errorf(engine.HistoryChanged, "the log does not hold the event %.40q: it was restored or replaced since. Start again without Last-Event-ID", id)
	}
	return at, err
}

// stream reads from the log at the follower's own pace, and so holds nobody up.
func (c *call) stream(ctx context.Context, at journal.Position) error {
	for page := []byte(": following\n\n"); ; {
		if _, err := c.Write(page); err != nil {
			return err
		} else if err := http.NewResponseController(c.w).Flush(); err != nil {
			return err
		}
		var err error
		page, at, err = c.nextEvents(ctx, at)
		revoked := c.recheck()
		err = cmp.Or(context.Cause(ctx), revoked, err)
		if err != nil {
			// The stream ends here anyway, so a failure to say why needs no report.
			fmt.Fprint(c, "event: error\ndata: ")
			_ = answer(c, &api.Refusal{Error: engine.AsError(err)})
			fmt.Fprint(c, "\n")
			return nil
		}
	}
}

func (c *call) nextEvents(ctx context.Context, at journal.Position) ([]byte, journal.Position, error) {
	quiet, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	head, err := c.engine.Log().Wait(quiet, at.Seq)
	if errors.Is(err, context.DeadlineExceeded) {
		return []byte(":\n\n"), at, nil
	} else if err != nil {
		return nil, at, err
	}
	return api.ReadPage(ctx, c.engine.Log(), at, min(head.Seq, at.Seq+api.PageRecords), func(page *bytes.Buffer, r *journal.Record) {
		fmt.Fprintf(page, "id: %s\ndata: %s\n", eventID(r.Position()), r.Line) // A line has no break but its last.
	})
}
