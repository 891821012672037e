package server

import (
	"context"
	"errors"
	"strings"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/api"
)

func (s *Server) addAudit() {
	query(s, api.Timeline, func(e *engine.Engine, ctx context.Context, q api.AuditParams) (page api.TimelinePage, err error) {
		page.Entries, page.Next, err = collect(ctx, e, q, audit.Timeline, func(e audit.Entry) uint64 { return e.Seq })
		return page, err
	})
	query(s, api.Findings, func(e *engine.Engine, ctx context.Context, q api.AuditParams) (page api.FindingPage, err error) {
		page.Findings, page.Next, err = collect(ctx, e, q, audit.Findings, func(f audit.Finding) uint64 { return f.Seq })
		return page, err
	})
	heavy(s, api.Report, func(ctx context.Context, q audit.Query) (report api.HTMLReport, err error) {
		var page strings.Builder
		report.Verdict, err = audit.WriteReport(ctx, s.opts.Dir, s.opts.Engine, q, audit.Trust{}, &page, nil)
		report.HTML = page.String()
		return report, err
	})
	heavy(s, api.Verify, func(ctx context.Context, _ api.None) (audit.Verdict, error) {
		return audit.Verify(ctx, s.opts.Dir, s.opts.Engine, audit.Trust{}, nil)
	})
	heavy(s, api.Replay, func(ctx context.Context, q engine.ReplayOptions) (engine.Replayed, error) {
		return engine.Replay(ctx, s.opts.Dir, s.opts.Engine, q)
	})
}

// heavy adds an endpoint that holds a whole state in memory. One runs at a time.
func heavy[Q, R any](s *Server, e api.Endpoint[Q, R], ask func(context.Context, Q) (R, error)) {
	query(s, e, func(_ *engine.Engine, ctx context.Context, q Q) (result R, err error) {
		release, err := take(ctx, s.heavy)
		if err != nil {
			return result, err
		}
		defer release()
		return ask(ctx, q)
	})
}

// collect returns a page of an audit, and the seq at which the next starts.
func collect[T any](ctx context.Context, e *engine.Engine, q api.AuditParams,
	walk func(context.Context, audit.Journal, audit.Query, func(T) error) error, seq func(T) uint64,
) (page []T, next uint64, err error) {
	size, err := pageSize(q.Limit)
	if err != nil {
		return nil, 0, err
	}
	err = walk(ctx, e, q.Query, func(item T) error {
		if len(page) == size {
			next = seq(item)
			return errFull
		}
		page = append(page, item)
		return nil
	})
	if errors.Is(err, errFull) {
		err = nil
	}
	return page, next, err
}
