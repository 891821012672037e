package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/projection"
)

// policy is how a journal screens free text.
type policy struct {
	mode, patterns string // the settings that it was made from
	custom         []shape
}

var defaultPolicy = &policy{}

func (p *policy) follows(s projection.Settings) bool {
	return p.mode == s.Get(settingAdmission) && p.patterns == s.Get(settingPatterns)
}

func newPolicy(s projection.Settings) (*policy, error) {
	p := &policy{mode: s.Get(settingAdmission), patterns: s.Get(settingPatterns)}
	patterns, err := parsePatterns(p.patterns)
	for _, re := range patterns {
		p.custom = append(p.custom, shape{kind: "custom", pattern: func() *regexp.Regexp { return re }})
	}
	return p, err
}

// policyFor returns the policy of some settings, which is mostly the last one.
func (e *Engine) policyFor(s projection.Settings) (p *policy, err error) {
	if p = e.policy.Load(); !p.follows(s) {
		if p, err = newPolicy(s); err != nil {
			return nil, err
		}
		e.policy.Store(p)
	}
	return p, nil
}

func (e *Engine) currentPolicy(ctx context.Context) (*policy, error) {
	if err := e.refresh(ctx); err != nil {
		return nil, err
	}
	s, err := e.state.Settings(ctx)
	if err != nil {
		return nil, err
	}
	return e.policyFor(s)
}

// screen applies a policy to one request's text, and collects what it finds.
type screen struct {
	policy  *policy
	masked  []string
	refusal error
}

// text returns text with each credential replaced by [masked:KIND].
func (s *screen) text(field, text string) string {
	spans := s.policy.find(text)
	if len(spans) == 0 {
		return text
	}
	for _, sp := range spans {
		s.found(field, sp.kind)
	}
	return mask(text, spans, 0, len(text))
}

// find returns where text holds credentials, in order and without overlap.
func (p *policy) find(text string) []span {
	if p.mode == admissionOff || text == "" {
		return nil
	}
	var spans []span
	if mayHoldClue(text) {
		spans = findShapes(spans, wellKnown, text)
	}
	// All shapes look at the original, so that no mask hides part of another's match.
	spans = findShapes(spans, p.custom, text)
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	joined := spans[:0]
	for _, sp := range spans {
		if last := len(joined) - 1; last >= 0 && sp.start < joined[last].end {
			joined[last].end = max(joined[last].end, sp.end)
		} else {
			joined = append(joined, sp)
		}
	}
	return joined
}

func (s *screen) found(field, kind string) {
	if !slices.Contains(s.masked, kind) {
		s.masked = append(s.masked, kind)
	}
	if s.policy.mode == admissionRefuse && s.refusal == nil {
		s.refusal = Errorf(AdmissionRefused,
			"%s holds what looks like a credential (%s), and this journal refuses those. Nothing was stored; take it out and try again", field, kind)
	}
}

func (s *screen) metadata(metadata map[string]string) map[string]string {
	if len(metadata) == 0 {
		return nil
	}
	screened := make(map[string]string, len(metadata))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		screened[key] = s.member("metadata", key, metadata[key])
	}
	return screened
}

// json screens every string in compact, valid JSON, keys included.
func (s *screen) json(field string, raw json.RawMessage) json.RawMessage {
	if raw == nil || s.policy.mode == admissionOff || len(s.policy.custom) == 0 && !mayHoldClue(string(raw)) {
		return raw
	}
	var out bytes.Buffer
	dec, enc := jsontext.NewDecoder(bytes.NewBuffer(raw)), jsontext.NewEncoder(&out)
	var key string
	for {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return bytes.TrimSpace(out.Bytes())
		}
		if err == nil && token.Kind() == '"' {
			text := token.String()
			screened := s.member(field, key, text)
			key, token = text, jsontext.String(screened)
		}
		if err == nil {
			err = enc.WriteToken(token)
		}
		if err != nil { // Two keys have become the same mask.
			s.refusal = Errorf(AdmissionRefused, "the keys in %s look like credentials, and cannot be masked. Nothing was stored; take them out", field)
			return json.RawMessage("{}")
		}
	}
}

// member screens a named value. An AWS secret key has no shape of its own, and
// is known only by the name before it.
func (s *screen) member(field, before, text string) string {
	if s.policy.mode != admissionOff && len(text) == 40 && len(before) <= MaxNameBytes && len(findShapes(nil, []shape{awsSecretKey}, before+"="+text)) > 0 {
		s.found(field, awsSecretKey.kind)
		return "[masked:" + awsSecretKey.kind + "]"
	}
	return s.text(field, text)
}
