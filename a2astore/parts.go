package a2astore

import (
	"encoding/json"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/taskjournal/taskjournal/engine"
)

// partRest is what an A2A part says and an engine.Part cannot.
type partRest struct {
	Filename  *string        `json:"filename,omitzero"`
	MediaType *string        `json:"media_type,omitzero"`
	Metadata  map[string]any `json:"metadata,omitempty"`
}

const jsonType = "application/json"

// firstName returns the first candidate that the engine takes as a name, or "".
func firstName(candidates ...string) string {
	for _, name := range candidates {
		if engine.IsName(name) {
			return name
		}
	}
	return ""
}

// validText replaces each bad byte with U+FFFD, as sending it to a client does.
// An agent that cuts its output into chunks may cut a character in two.
func validText(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return string([]rune(text))
}

// storedParts returns parts as the engine takes them, and notes in r what that leaves out.
func storedParts(parts a2a.ContentParts, r *rest) ([]engine.Part, error) {
	if r.NoParts = len(parts) == 0; r.NoParts {
		return []engine.Part{{Type: "text"}}, nil // The engine needs one.
	}
	stored, rests := make([]engine.Part, len(parts)), make([]partRest, len(parts))
	for i, part := range parts {
		var err error
		if stored[i], rests[i], err = storedPart(part); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(rests, func(p partRest) bool { return !reflect.ValueOf(p).IsZero() }) {
		r.Parts = rests
	}
	return stored, nil
}

func storedPart(part *a2a.Part) (p engine.Part, r partRest, err error) {
	if part == nil {
		return p, r, invalid("a part is nil; leave it out")
	}
	p.MediaType = firstName(part.MediaType)
	switch content := part.Content.(type) {
	case a2a.Text:
		p.Type, p.Text = "text", validText(string(content))
	case a2a.Data:
		p.MediaType = firstName(part.MediaType, jsonType)
		if p.Data, err = json.Marshal(content.Value); err != nil {
			return p, r, invalid("a part's data cannot be written as JSON (%v); use plain values", err)
		}
	case a2a.Raw:
		p.Name, p.Content = firstName(part.Filename, "file"), append([]byte{}, content...)
	case a2a.URL:
		p.Name, p.URI = firstName(part.Filename, "file"), string(content)
	default:
		return p, r, invalid("a part has no content; give it text, data, raw bytes or a URL")
	}
	r.Filename, r.MediaType, r.Metadata = standIn(p.Name, part.Filename), standIn(p.MediaType, part.MediaType), part.Metadata
	return p, r, nil
}

// parts is the inverse of storedParts.
func (r *record) parts() (parts a2a.ContentParts) {
	if r.rest.NoParts {
		return nil
	}
	for i, p := range r.text.Parts {
		var more partRest
		if i < len(r.rest.Parts) {
			more = r.rest.Parts[i]
		}
		part := &a2a.Part{Filename: original(p.Name, more.Filename), MediaType: original(p.MediaType, more.MediaType), Metadata: plainMap(more.Metadata)}
		switch {
		case p.Type == "text":
			part.Content = a2a.Text(p.Text)
		case p.Type == "data":
			var value any
			_ = decodeJSON(p.Data, &value) // It was part of a body that decoded.
			part.Content = a2a.Data{Value: plain(value)}
		case p.Content == nil && p.URI != "":
			part.Content = a2a.URL(p.URI)
		default:
			part.Content = append(a2a.Raw{}, p.Content...)
		}
		parts = append(parts, part)
	}
	return parts
}
