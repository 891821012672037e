package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/api"
	"github.com/taskjournal/taskjournal/internal/input"
)

// apply reads ahead by at most so much while it commits.
const (
	applyAheadLines = 2048
	applyAheadBytes = 8 << 20
)

func (a *app) applyCommand() *cobra.Command {
	return a.command(spec{
		use: "apply [FILE]", short: "Carry out JSON requests, one a line",
		long: `Each line gets one reply or refusal on standard output, in order, as soon as it
is durable, so a program can keep apply open and talk to it. Lines that arrive
together share a sync. A refused line stops nothing, and the exit status is that
of the first refusal.

An action is named after its command, and its fields after the flags. The action
"batch" makes its "commands" atomic. A request may have a "key" and a "request_id".`,
		examples: `apply requests.jsonl
echo '{"action":"task.create","id":"t1","to":"builder","description":"Tidy up","key":"k1"}' | PROGRAM apply`,
		run: func(ctx context.Context, args []string) error {
			in, err := a.openInput(append(args, "-")[0])
			if err != nil {
				return err
			}
			e, err := a.open(ctx)
			if err != nil {
				return err
			}
			ctx, stop := interruptible(ctx)
			defer stop()
			return a.apply(ctx, e, in)
		},
	})
}

// requestLine is a parsed line, or why it could not be parsed.
type requestLine struct {
	number  int
	request engine.Request
	err     error
}

// lineQueue passes lines from the goroutine that reads to the one that commits.
type lineQueue struct {
	mu      sync.Mutex
	changed sync.Cond
	lines   []requestLine
	bytes   int
	end     error // io.EOF, a read error, or an interruption
}

func (b *lineQueue) fill(in io.Reader) {
	lines := input.NewLines(in, engine.MaxRequestBytes)
	for {
		piece, err := lines.Next()
		if err != nil {
			b.close(err)
			return
		}
		line := requestLine{number: piece.Line}
		if piece.TooLong {
			line.err = engine.Errorf(engine.TooLarge, "the request is over the limit of %d MiB; split it", engine.MaxRequestBytes>>20)
		} else {
			line.request, line.err = engine.ParseRequest(piece.Text)
		}
		b.mu.Lock()
		b.lines, b.bytes = append(b.lines, line), b.bytes+len(piece.Text)
		b.changed.Broadcast()
		for len(b.lines) >= applyAheadLines || b.bytes >= applyAheadBytes {
			b.changed.Wait()
		}
		b.mu.Unlock()
	}
}

func (b *lineQueue) close(why error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end = why
	b.changed.Broadcast()
}

// take waits for a line or the end, and returns all the lines that are there.
func (b *lineQueue) take() (lines []requestLine, end error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.lines) == 0 && b.end == nil {
		b.changed.Wait()
	}
	lines, b.lines, b.bytes = b.lines, nil, 0
	b.changed.Broadcast()
	return lines, b.end
}

func (a *app) apply(ctx context.Context, e api.Journal, in io.Reader) error {
	box := &lineQueue{}
	box.changed.L = &box.mu
	go box.fill(in)
	defer context.AfterFunc(ctx, func() {
		box.close(fmt.Errorf("interrupted; the lines that have a reply are done, and no others (%w)", context.Canceled))
	})()
	var first *engine.Error
	for {
		lines, end := box.take()
		failure, err := a.answer(context.WithoutCancel(ctx), e, lines)
		if first == nil {
			first = failure
		}
		switch {
		case err != nil:
			return err
		case end == nil:
		case !errors.Is(end, io.EOF):
			return end
		case first != nil:
			return exitStatus(first.Code.Exit())
		default:
			return nil
		}
	}
}

// answer commits some lines and prints their replies. It returns the first refusal.
func (a *app) answer(ctx context.Context, e api.Journal, lines []requestLine) (first *engine.Error, err error) {
	var requests []engine.Request
	for _, line := range lines {
		if line.err == nil {
			requests = append(requests, line.request)
		}
	}
	results := e.DoEach(ctx, requests)
	for _, line := range lines {
		result := engine.Result{Err: line.err}
		if line.err == nil {
			result, results = results[0], results[1:]
		}
		switch {
		case result.Reply.Spawn != nil: // A claimer needs to know what the task says.
			err = writeJSON(a.out, api.WithText(ctx, e, result.Reply, a.warn))
		case result.Err == nil:
			err = writeJSON(a.out, &result.Reply)
		default:
			failure := engine.AsError(fmt.Errorf("line %d: %w", line.number, result.Err))
			if err = writeJSON(a.out, api.Refusal{Error: failure, RequestID: failure.RequestID, Line: line.number}); first == nil {
				first = failure
			}
		}
		if err != nil {
			return first, err
		}
	}
	return first, a.out.Flush()
}
