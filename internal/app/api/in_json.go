package api

import (
	"bytes"
	"context"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/journal"
)

// The functions here answer, for apply, the routes that take a body or do not give JSON.

// invocation is what a line of apply asks of such a route.
type invocation[Q any] struct {
	params Q
	body   jsontext.Value
	// route and url are for asking the same of a server.
	route Route
	url   string
}

func upload(ctx context.Context, j Journal, r invocation[UploadParams]) (any, error) {
	var content []byte
	if r.body.Kind() != '"' || json.Unmarshal(r.body, &content) != nil {
		return nil, engine.Errorf(engine.InvalidRequest, "body is not a string in base64; give the content so, or use artifact.submit for text or JSON")
	}
	reply, err := j.Do(ctx, engine.Request{Key: r.params.Key, Command: r.params.Command(bytes.NewReader(content))})
	return &reply, err
}

// Command returns the command that stores some content as the parameters say.
func (q UploadParams) Command(content io.Reader) engine.SubmitArtifact {
	return engine.SubmitArtifact{Claim: q.Claim, Run: q.Run, Type: q.Type, Name: q.Name, Metadata: q.Metadata, NoReplace: q.NoReplace, Fresh: q.Fresh, From: content}
}

func writeOutput(ctx context.Context, j Journal, r invocation[None]) (any, error) {
	w, err := ParseOutput(r.body, func(string) error { return nil })
	if err != nil {
		return nil, err
	}
	receipt, err := j.WriteOutput(ctx, w)
	return &receipt, err
}

// ParseOutput decodes the body of [WriteOutput]. It lets admit refuse the claim before the lines are
// decoded, and counts them first too: a line takes far more memory than its JSON may.
func ParseOutput(text []byte, admit func(claim string) error) (w engine.OutputWrite, err error) {
	// It does not quote the decoder, which may quote output that has not been masked.
	malformed := engine.Errorf(engine.InvalidRequest, "the body is not live output with a claim; the OpenAPI document has its shape, as engine.OutputWrite")
	var named struct {
		Claim string     `json:"claim"`
		Lines []struct{} `json:"lines"`
	}
	if json.Unmarshal(text, &named) != nil || named.Claim == "" {
		return w, malformed
	}
	if err := admit(named.Claim); err != nil {
		return w, err
	}
	if len(named.Lines) > engine.MaxTraceLines {
		return w, engine.Errorf(engine.TooLarge, "the body has over %d lines; keep the start and the end", engine.MaxTraceLines)
	}
	if json.Unmarshal(text, &w, json.RejectUnknownMembers(true)) != nil {
		return w, malformed
	}
	return w, nil
}

func readBlob(ctx context.Context, j Journal, r invocation[BlobParams]) (any, error) {
	var answer struct {
		Content []byte `json:"content"`
	}
	var err error
	switch j := j.(type) {
	case Remote:
		answer.Content, err = fetch(ctx, j, r.route, r.url)
	case *engine.Engine:
		answer.Content, err = readLocalBlob(ctx, j, r.params.Digest)
	}
	return &answer, err
}

func readLocalBlob(ctx context.Context, e *engine.Engine, digest journal.Hash) ([]byte, error) {
	blob, err := e.FindBlob(ctx, digest)
	if err != nil {
		return nil, err
	}
	content, err := e.OpenBlob(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	var all answerBuffer
	_, err = io.Copy(&all, content)
	return all.text, err
}

func readLog(ctx context.Context, j Journal, r invocation[LogParams]) (any, error) {
	lines, _, err := LogPage(ctx, j.Log(), r.params)
	var page struct {
		Records []jsontext.Value `json:"records"`
	}
	for line := range bytes.Lines(lines) {
		page.Records = append(page.Records, line)
	}
	return &page, err
}
