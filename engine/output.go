package engine

import (
	"cmp"
	"context"
	"encoding/base64"
	"iter"
	"maps"
	"math"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/projection"
)

const (
	// maxOutputPage is the most lines in a page of output, and the default.
	maxOutputPage = 10_000
	// pollOutputEvery is how often a waiter looks for more output, which no record announces.
	pollOutputEvery = 200 * time.Millisecond
	// lastWordsTime is how long a reader waits for the trace of an attempt that has ended without one.
	// Its program may still be stopping.
	lastWordsTime = 3 * time.Second
)

// OutputQuery asks for a page of an attempt's output.
type OutputQuery struct {
	_ incomparable

	Claim string `json:"id"`
	// After is the Next of the page before. The default is the start.
	After string `json:"after,omitzero"`
	Limit int    `json:"limit,omitzero"` // of lines; the default and the most is 10,000
}

// OutputPage is part of an attempt's output.
type OutputPage struct {
	// Lines may end in part of a line, whose rest comes on a later page with the same Number.
	Lines []TraceLine `json:"lines"`
	// Next says where the next page starts. It stays valid when the attempt gets its trace, and in any process.
	Next string `json:"next"`
	// Done is set if the attempt has ended, and this is its last page.
	Done bool `json:"done"`
}

// outputCursor is what OutputPage.Next stands for.
type outputCursor struct {
	// Seen is how far each stream has been given. That holds in each version of the live output, and in the trace.
	Seen map[string]LinePosition `json:"s,omitempty"`
	// The rest holds only in one Source: a version of the live output, or the trace.
	Source string `json:"v,omitzero"`
	Index  int    `json:"i,omitzero"` // Lines with no number have been given up to here.
	Offset int64  `json:"o,omitzero"` // If it is not 0, all live output has been given up to here.
}

const traceSource = "trace"

func (q OutputQuery) cursor() (c outputCursor, err error) {
	if q.Limit < 0 || q.Limit > maxOutputPage {
		return c, Errorf(InvalidArgument, "limit is %d; give 1 to %d", q.Limit, maxOutputPage)
	}
	if q.After != "" {
		text, err := base64.RawURLEncoding.DecodeString(q.After)
		if err != nil || json.Unmarshal(text, &c) != nil || c.Offset < 0 || c.Offset > 2*MaxTraceBytes {
			return c, Errorf(InvalidArgument, "after is not valid; give the next of an earlier page, or leave it out")
		}
	}
	if c.Seen == nil {
		c.Seen = map[string]LinePosition{}
	}
	return c, nil
}

func (c *outputCursor) encode() string {
	text, _ := json.Marshal(c, deterministic) // Its strings have come from JSON.
	return base64.RawURLEncoding.EncodeToString(text)
}

// take returns up to limit of a source's lines that have not been given yet, and reports whether that is all of them.
// If added is set, the lines are those after c.Offset, and so the first of each stream may be the rest of a line.
func (c *outputCursor) take(source string, lines []TraceLine, added bool, limit int) (page []TraceLine, all bool) {
	if source != c.Source {
		c.Source, c.Index = source, 0
	}
	before := maps.Clone(c.Seen)
	// A line with no number tells of a gap or of the end. It is news unless the reader is past it.
	isNews := func(following []TraceLine) bool {
		for _, line := range following {
			if line.Number != 0 {
				return before[line.Stream].Covers(line) == 0
			}
		}
		return true
	}
	news, afterNumbered := false, true
	for i, line := range lines {
		raw, seen := line.Raw(), before[line.Stream]
		if line.Number == 0 && afterNumbered {
			news = isNews(lines[i:])
		}
		afterNumbered = line.Number != 0
		end := LinePosition{Line: line.Number, Bytes: len(raw)}
		switch {
		case line.Number == 0 && !line.CutShort && (!news || i < c.Index):
			continue
		case added && line.Number == seen.Line:
			end.Bytes += seen.Bytes
		case line.Number != 0 && seen.Covers(line) == len(raw):
			continue
		case seen.Covers(line) > 0:
			line = line.WithRaw(raw[seen.Covers(line):])
		}
		if len(page) == limit {
			return page, false
		}
		page = append(page, line)
		c.Index = max(c.Index, i+1)
		if line.Number != 0 {
			c.Seen[line.Stream] = end
		}
	}
	c.Index = math.MaxInt32 // Whatever is added has numbers.
	return page, true
}

// Output returns a page of what an attempt has printed: from its trace, or while it has none, from its live
// output. Successive pages repeat nothing. A reader who falls too far behind gets a line that tells of the gap.
func (e *Engine) Output(ctx context.Context, q OutputQuery) (OutputPage, error) {
	cursor, err := q.cursor()
	if err != nil {
		return OutputPage{}, err
	}
	out, err := e.readOutput(ctx, q.Claim, cursor.Source, cursor.Offset)
	if err != nil {
		return OutputPage{}, wrap(err)
	}
	lines, all := cursor.take(out.Version, out.lines, out.start > 0, cmp.Or(q.Limit, maxOutputPage))
	cursor.Offset = 0
	if all {
		cursor.Offset = out.end
	}
	return OutputPage{Lines: lines, Next: cursor.encode(), Done: all && out.final}, nil
}

// attemptOutput is live output, or a trace in its place.
type attemptOutput struct {
	liveContent
	final bool // No more is expected.
}

// readOutput returns an attempt's trace if it has one, and otherwise what readLive does.
func (e *Engine) readOutput(ctx context.Context, claim, version string, offset int64) (out attemptOutput, err error) {
	c, err := e.Claim(ctx, claim)
	if err != nil {
		return out, err
	}
	if c.Trace.IsZero() {
		out.liveContent, err = e.readLive(ctx, &c, version, offset)
		if err == nil && out.Version == "" { // A trace may just have taken its place.
			c, err = e.Claim(ctx, claim)
		}
		if err != nil {
			return out, err
		}
	}
	if !c.Trace.IsZero() {
		out.Version, out.final = traceSource, true
		out.lines, err = e.ReadTrace(ctx, c.Trace)
		return out, err
	}
	return e.closeIfEnded(ctx, &c, out.liveContent)
}

// closeIfEnded decides whether an attempt with no trace may yet have more output.
func (e *Engine) closeIfEnded(ctx context.Context, c *projection.Claim, live liveContent) (attemptOutput, error) {
	age, abandoned, err := e.sinceEnd(ctx, c)
	if abandoned {
		live.lines = live.cutShort(c)
	}
	printedNothing := c.ExitStatus != nil && live.Version == ""
	return attemptOutput{live, abandoned || printedNothing || age > lastWordsTime || e.origin != nil}, err
}

// WaitOutput is Output, once the page has a line or is the last.
func (e *Engine) WaitOutput(ctx context.Context, q OutputQuery) (OutputPage, error) {
	for {
		page, err := e.Output(ctx, q)
		if err != nil || len(page.Lines) > 0 || page.Done {
			return page, err
		}
		q.After = page.Next
		select {
		case <-time.After(pollOutputEvery):
		case <-ctx.Done():
			return OutputPage{}, wrap(ctx.Err())
		}
	}
}

// FollowOutput yields an attempt's output from its start, and then as it is printed, until
// the attempt has ended. A line may come in several parts. An error ends the sequence.
func (e *Engine) FollowOutput(ctx context.Context, claim string) iter.Seq2[TraceLine, error] {
	return func(yield func(TraceLine, error) bool) {
		for page := (OutputPage{}); !page.Done; {
			var err error
			page, err = e.WaitOutput(ctx, OutputQuery{Claim: claim, After: page.Next})
			if err != nil {
				yield(TraceLine{}, err)
				return
			}
			for _, line := range page.Lines {
				if !yield(line, nil) {
					return
				}
			}
		}
	}
}
