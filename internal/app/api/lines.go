package api

import (
	"context"
	"fmt"

	"github.com/taskjournal/taskjournal/engine"
)

// RequestLine is a line of input that holds a request.
type RequestLine struct {
	// Number is named in the line's refusal, unless it is 0.
	Number  int
	Request engine.Request
	// Call is set in the place of Request, and only by [ParseLine].
	Call *LineCall
	// Err says why the line could not be parsed.
	Err error
}

// AnswerLines takes lines that have no Call. It carries out those that could be parsed, so that they share syncs. It then calls
// write for every line, in order, with an [Answer] or a *Refusal and with the result that this
// stands for. A refused line stops nothing, and an error from write stops the rest.
func AnswerLines(ctx context.Context, j Journal, lines []RequestLine, warn func(error), write func(answer any, result *engine.Result) error) error {
	var requests []engine.Request
	for _, line := range lines {
		if line.Err == nil {
			requests = append(requests, line.Request)
		}
	}
	results := j.DoEach(ctx, requests)
	for _, line := range lines {
		var result *engine.Result
		if line.Err == nil {
			result, results = &results[0], results[1:]
		} else {
			result = &engine.Result{Err: line.Err}
		}
		var answer any
		if result.Err == nil {
			answer = Answer(ctx, j, result.Reply, warn)
		} else {
			answer = line.refusal(result.Err)
		}
		if err := write(answer, result); err != nil {
			return err
		}
	}
	return nil
}

func (l RequestLine) refusal(err error) *Refusal {
	if l.Number != 0 {
		err = fmt.Errorf("line %d: %w", l.Number, err)
	}
	failure := engine.AsError(err)
	return &Refusal{Error: failure, RequestID: failure.RequestID, Line: l.Number}
}
