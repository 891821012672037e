package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/app/api"
	"github.com/taskjournal/taskjournal/internal/base/input"
)

func (s *Server) addCommands() {
	handle(s, api.Do, func(c *call, _ api.None) error {
		req, err := c.readRequest()
		if err != nil {
			return err
		}
		return c.reply(s.engine.Do(c.r.Context(), req))
	})
	handle(s, api.AwaitClaim, func(c *call, q api.ClaimParams) error {
		req, err := c.readRequest()
		if _, claims := req.Command.(engine.ClaimTask); err != nil || !claims {
			return cmp.Or[error](err, engine.Errorf(engine.InvalidRequest, "this route takes the action inbox.claim; send others to %s", api.Do.Path))
		}
		c.grant.Check = c.recheck
		var reply engine.Reply
		err = c.longPoll(cmp.Or(q.Wait, api.DefaultWait), func(ctx context.Context) (err error) {
			reply, err = s.engine.AwaitClaim(ctx, req, q.Drain)
			return err
		})
		return c.reply(reply, err)
	})
	handle(s, api.WriteOutput, func(c *call, _ api.None) error { return c.writeOutput() })
	handle(s, api.Each, func(c *call, _ api.None) error { return c.each() })
	handle(s, api.Upload, func(c *call, q api.UploadParams) error { return c.upload(q) })
}

func (c *call) readBody() ([]byte, error) {
	tooLarge := engine.Errorf(engine.TooLarge, "the body is over the limit of %d MiB; split it, or upload its content to %s", engine.MaxRequestBytes>>20, api.Upload.Path)
	if c.r.ContentLength > engine.MaxRequestBytes {
		return nil, tooLarge
	}
	text, err := io.ReadAll(io.LimitReader(c.r.Body, engine.MaxRequestBytes+1))
	if len(text) >= largeBody {
		context.AfterFunc(c.r.Context(), collectEarly()) // The context ends with the request.
	}
	if len(text) > engine.MaxRequestBytes {
		return nil, tooLarge
	} else if err != nil || bytes.HasPrefix(text, []byte("{")) {
		return text, bodyError(err)
	}
	// The body may start with a byte order mark.
	text, err = input.ReadAll(bytes.NewReader(text), engine.MaxRequestBytes)
	if err != nil {
		return nil, tooLarge
	}
	return text, nil
}

// bodyError tells the client's failure from the server's.
func bodyError(err error) error {
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return engine.Errorf(engine.TooLarge, "the upload is over the limit of %d bytes; start the server with a higher --max-upload", over.Limit)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return engine.Errorf(engine.Timeout, "the body did not arrive in time, and nothing was done; send it again")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return engine.Errorf(engine.InvalidRequest, "the body could not be read (%v), and nothing was done; send it again", err)
	}
	return err
}

func (c *call) readRequest() (engine.Request, error) {
	text, err := c.readBody()
	if err != nil {
		return engine.Request{}, err
	}
	return c.parseRequest(text)
}

func (c *call) parseRequest(text []byte) (engine.Request, error) {
	req, err := engine.ParseRequestFor(text, c.grant)
	req.Actor = c.actor
	return req, err
}

// reply counts a command's outcome, and answers with it.
func (c *call) reply(reply engine.Reply, err error) error {
	c.metrics.command(err)
	if err != nil {
		return err
	}
	return c.writeJSON(api.Answer(c.r.Context(), c.engine, reply, c.opts.Engine.Warn))
}

// each carries out the requests of a body, one a line, and answers each on a line.
func (c *call) each() error {
	text, err := c.readBody()
	if err != nil {
		return err
	}
	var lines []api.RequestLine
	for line := range bytes.Lines(text) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		} else if len(lines) == api.MaxEachLines {
			return engine.Errorf(engine.TooLarge, "the body has over %d requests, and none was carried out; split it", api.MaxEachLines)
		}
		req, err := c.parseRequest(line)
		lines = append(lines, api.RequestLine{Request: req, Err: err})
	}
	err = api.AnswerLines(c.r.Context(), c.engine, lines, c.opts.Engine.Warn, func(answer any, result *engine.Result) error {
		c.metrics.command(result.Err)
		return c.writeJSON(answer)
	})
	if err != nil {
		return err
	}
	c.begin(http.StatusOK) // An empty body has had no answer yet.
	return nil
}

// uploadReader reads an upload, which may take any time as long as it does not stall.
type uploadReader struct {
	*call
	body io.Reader
	err  error
}

func (p *uploadReader) Read(into []byte) (n int, err error) {
	if p.err == nil {
		_ = http.NewResponseController(p.w).SetReadDeadline(time.Now().Add(p.opts.StallTime))
		n, err = p.body.Read(into)
		p.err = bodyError(err)
	}
	return n, p.err
}

func (c *call) upload(q api.UploadParams) error {
	if c.r.ContentLength > c.opts.MaxUploadBytes {
		return bodyError(&http.MaxBytesError{Limit: c.opts.MaxUploadBytes})
	}
	content := &uploadReader{call: c, body: http.MaxBytesReader(c.w, c.r.Body, c.opts.MaxUploadBytes)}
	reply, err := c.engine.Do(c.r.Context(), engine.Request{Actor: c.actor, Grant: c.grant, Key: q.Key, ID: q.RequestID, Command: q.Command(content)})
	if err != nil && content.err != nil && !errors.Is(content.err, io.EOF) {
		err = content.err
	}
	return c.reply(reply, err)
}
