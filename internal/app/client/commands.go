package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
)

func content(text []byte) func() (io.Reader, error) {
	return func() (io.Reader, error) { return bytes.NewReader(text), nil }
}

// repeatable reports whether a request that arrives twice is carried out only once.
func repeatable(req engine.Request) bool {
	switch req.Command.(type) {
	case engine.StartAttempt, engine.RenewClaim, engine.FinishAttempt, engine.AttachTrace, engine.SubmitArtifact:
		return true
	case engine.AdvanceConsumer: // It expects a revision.
		return true
	}
	return req.Key != ""
}

// Do implements api.Journal. The actor is the token's, whatever the request says.
func (c *Client) Do(ctx context.Context, req engine.Request) (engine.Reply, error) {
	switch command := req.Command.(type) {
	case engine.SubmitArtifact:
		if command.From != nil {
			return c.upload(ctx, req, command)
		}
	case engine.ClaimTask:
		if c.opts.RetryFor > 0 {
			return claim(req, func(req engine.Request) (engine.Reply, error) { return c.send(ctx, req) })
		}
	}
	reply, err := c.send(ctx, req)
	if plain, marked := api.WithoutHolder(req.Command); marked && IsOlderServer(err) {
		req.Command = plain // The release counts, though its runner will stop the program.
		return c.send(ctx, req)
	}
	return reply, err
}

func (c *Client) send(ctx context.Context, req engine.Request) (reply engine.Reply, err error) {
	text, err := format(req)
	if err != nil {
		return reply, err
	}
	x := exchange{Route: api.Do.Route, path: api.Do.Path, body: content(text), repeatable: repeatable(req), limit: answerTime, read: into(&reply)}
	switch req.Command.(type) {
	case engine.RenewClaim:
		x.limit, x.noRetry = renewTime, true
	case engine.Erase, engine.MissionIntent, engine.LandMission, engine.BeginMerge, engine.Prune, engine.CancelTasks, engine.RetryTasks, engine.Batch: // They may read or rewrite much.
		x.limit = 0
	}
	err = c.call(ctx, x)
	return reply, err
}

func format(req engine.Request) ([]byte, error) {
	text, err := engine.FormatRequest(req)
	if len(text) >= engine.MaxRequestBytes {
		return nil, engine.Errorf(engine.TooLarge, "the request is over the limit of %d MiB; split it", engine.MaxRequestBytes>>20)
	}
	return text, err
}

// claim gives a claim with no key one of its own, so that an answer which is lost
// costs no attempt. Nobody else has that key, so if the claim turns out to have been
// made, its permit to spawn has not been used, and is ours.
func claim(req engine.Request, do func(engine.Request) (engine.Reply, error)) (engine.Reply, error) {
	if req.Key != "" {
		return do(req)
	}
	for {
		req.Key = "claim:" + uuid.NewString()
		reply, err := do(req)
		if err != nil {
			return reply, err
		} else if reply.Claim.Live() { // Else it expired while the server was away.
			reply.Spawn, reply.Deduplicated = new(true), false
			return reply, nil
		}
	}
}

// AwaitClaim implements api.Journal. It waits by a query, and ctx never cuts a claim
// short. So giving up leaves no claim that nobody knows of.
func (c *Client) AwaitClaim(ctx context.Context, req engine.Request, drain bool) (engine.Reply, error) {
	command, _ := req.Command.(engine.ClaimTask)
	q := api.InboxWaitParams{Agent: command.Agent, Task: command.Task, ClaimParams: api.ClaimParams{Wait: api.PollWait, Drain: drain}}
	// Once the server says that no claim can succeed, one more is tried, for its refusal.
	inbox := api.InboxWaitResult{Claimable: true}
	for ctx.Err() == nil {
		reply, err := c.Do(context.WithoutCancel(ctx), req)
		if !inbox.Claimable || !errors.Is(err, engine.NothingToClaim) && !errors.Is(err, engine.AlreadyClaimed) && !errors.Is(err, engine.NotReady) {
			return reply, err
		}
		inbox, err = api.InboxWait.Ask(ctx, c, q)
		if err != nil && ctx.Err() == nil {
			return reply, err
		}
	}
	over := engine.AsError(ctx.Err())
	over.Message = "the wait is over, and nothing was claimed"
	return engine.Reply{}, over
}

func (c *Client) upload(ctx context.Context, req engine.Request, a engine.SubmitArtifact) (reply engine.Reply, err error) {
	var start int64
	seeker, rewinds := a.From.(io.Seeker)
	if rewinds {
		start, err = seeker.Seek(0, io.SeekCurrent)
		rewinds = err == nil
	}
	var last *lentReader
	body := func() (_ io.Reader, err error) {
		if last != nil && last.stop() {
			if !rewinds {
				return nil, engine.Errorf(engine.Failed, "the server went away during the upload, and the content cannot be read again; repeat the command")
			}
			_, err = seeker.Seek(start, io.SeekStart)
		}
		last = &lentReader{from: a.From}
		return last, err
	}
	q := api.UploadParams{Claim: a.Claim, Run: a.Run, Type: a.Type, Name: a.Name, Metadata: a.Metadata, NoReplace: a.NoReplace, Fresh: a.Fresh, Key: req.Key, RequestID: req.ID}
	err = c.call(ctx, exchange{Route: api.Upload.Route, path: api.Upload.URL(q, engine.Point{}), body: body, repeatable: rewinds, read: into(&reply)})
	if failure := last.failure.Load(); failure != nil && err != nil {
		err = fmt.Errorf("the content could not be read, and nothing was recorded: %w", *failure)
	}
	if rewinds { // A read of a pipe may never return, and nobody reads one again.
		last.stop()
	}
	return reply, err
}

// lentReader lends a caller's reader to net/http, which may go on reading after it has returned.
type lentReader struct {
	mu      sync.Mutex
	from    io.Reader
	used    bool
	failure atomic.Pointer[error]
}

func (s *lentReader) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.from == nil {
		return 0, io.ErrClosedPipe
	}
	s.used = true
	n, err := s.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure.Store(&err)
	}
	return n, err
}

// stop takes the reader back, and reports whether it has been read.
func (s *lentReader) stop() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.from = nil
	return s.used
}

// DoEach implements api.Journal.
func (c *Client) DoEach(ctx context.Context, reqs []engine.Request) []engine.Result {
	results := make([]engine.Result, len(reqs))
	var body []byte
	var waiting []*engine.Result
	var failure error
	repeats := true
	flush := func() {
		if failure == nil && len(waiting) > 0 {
			failure = c.call(ctx, exchange{Route: api.Each.Route, path: api.Each.Path, body: content(body), repeatable: repeats, read: readEach(waiting)})
		} else if failure != nil {
			failure = engine.Errorf(engine.Unavailable, "it was not sent, since an earlier request had no answer; send it again")
		}
		for i := 0; i < len(waiting) && failure != nil; i++ {
			*waiting[i] = engine.Result{Err: failure}
		}
		body, waiting, repeats = nil, nil, true
	}
	for i, req := range reqs {
		// An older server needs such a request again, and that must come before the later ones.
		if _, marked := api.WithoutHolder(req.Command); marked {
			flush()
			if failure == nil {
				results[i].Reply, results[i].Err = c.Do(ctx, req)
				if errors.Is(results[i].Err, engine.Unavailable) || errors.Is(results[i].Err, engine.OutcomeUnknown) {
					failure = results[i].Err
				}
				continue
			}
		}
		text, err := format(req)
		if err != nil {
			results[i].Err = err
			continue
		} else if len(waiting) == api.MaxEachLines || len(body)+len(text) >= engine.MaxRequestBytes {
			flush()
		}
		body = append(append(body, text...), '\n')
		waiting = append(waiting, &results[i])
		repeats = repeats && req.Key != ""
	}
	flush()
	return results
}

func readEach(results []*engine.Result) reader {
	return func(_ http.Header, body io.ReadCloser) error {
		lines := jsontext.NewDecoder(body)
		for _, result := range results {
			var line struct {
				engine.Reply
				Error *engine.Error `json:"error"`
			}
			if err := json.UnmarshalDecode(lines, &line); err != nil {
				return err
			}
			*result = engine.Result{Reply: line.Reply}
			if line.Error != nil {
				*result = engine.Result{Err: explainOlderServer(api.Each.Route, line.Error)}
			}
		}
		_, _ = io.Copy(io.Discard, body) // So that the connection is used again.
		return nil
	}
}
