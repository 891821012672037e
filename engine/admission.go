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
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskjournal/taskjournal/projection"
)

// shape is one kind of credential.
type shape struct {
	kind string
	// Every match holds one of the clues, so most text never meets the
	// pattern, and most processes never compile it. No clues: always try.
	clues   []string
	pattern func() *regexp.Regexp
}

// newShape takes a pattern whose group named "secret", if it has one, is the
// part to mask.
func newShape(kind, pattern string, clues ...string) shape {
	return shape{kind, clues, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

var awsSecretKey = newShape("aws-secret-key", `(?i)secret_?access_?key\\?["']?\s*[=:]\s*\\?["']?(?P<secret>[A-Za-z0-9/+]{40})`, "_access_key", "_ACCESS_KEY", "AccessKey")

// wordStart also passes the letter that ends an escape or a colour code.
const wordStart = `(?:\b|\\[nrt]|\[[0-9;]*[mK])`

var wellKnown = []shape{
	newShape("private-key", `-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----|$)`, "PRIVATE KEY"),
	// What is left of one whose start was cut off, as in a long trace.
	newShape("private-key", `(?:[A-Za-z0-9+/=]{16,}\r?\n)*[A-Za-z0-9+/=]+\r?\n-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----`, "PRIVATE KEY"),
	newShape("aws-access-key", `(?:AKIA|ASIA)[A-Z0-9]{16}\b`, "AKIA", "ASIA"),
	awsSecretKey,
	newShape("google-api-key", `AIza[\w-]{35}`, "AIza"),
	newShape("github-token", `gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}`, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
	newShape("gitlab-token", `glpat-[\w-]{20,}`, "glpat-"),
	newShape("slack-token", `xox[abeprs]-[A-Za-z0-9-]{10,}`, "xox"),
	newShape("stripe-key", `[rs]k_live_[A-Za-z0-9]{16,}`, "k_live_"),
	newShape("taskjournal-token", `tjt_[0-9a-f]{64}`, "tjt_"),
	newShape("npm-token", `npm_[A-Za-z0-9]{36}`, "npm_"),
	newShape("huggingface-token", wordStart+`(?P<secret>hf_[A-Za-z0-9]{30,})`, "hf_"),
	newShape("api-key", wordStart+`(?P<secret>sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,}))`, "sk-"),
	newShape("jwt", `eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+`, ".eyJ"),
	newShape("bearer-token", `Bearer +(?P<secret>[\w.~+/-]{20,}=*)`, "Bearer "),
	newShape("url-password", `://[^\s/:@"]*:(?P<secret>[^\s/@"?#]+)@`, "://"),
}

// clueStarts marks the hash of the first three bytes of each of the clues.
var clueStarts, clues = func() (starts [1 << 12]bool, clues []string) {
	for _, s := range wellKnown {
		for _, clue := range s.clues {
			starts[trigram(clue, 0)], clues = true, append(clues, clue)
		}
	}
	return starts, clues
}()

func trigram(s string, i int) uint32 {
	return (uint32(s[i]) | uint32(s[i+1])<<8 | uint32(s[i+2])<<16) * 2654435761 >> 20
}

// mayHoldClue spares most text one search for each clue. The "sk-" in "task-" is
// common, and starts no word.
func mayHoldClue(text string) bool {
	for i := range len(text) - 2 {
		if clueStarts[trigram(text, i)] && (i < 2 || text[i-2:i+3] != "task-") &&
			slices.ContainsFunc(clues, func(clue string) bool { return strings.HasPrefix(text[i:], clue) }) {
			return true
		}
	}
	return false
}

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

// mask returns text[from:to], with a mark where each span starts and nothing of
// the spans. None of them ends before from.
func mask(text string, spans []span, from, to int) string {
	var out strings.Builder
	for _, sp := range spans {
		if sp.start >= to {
			break
		} else if sp.start >= from {
			out.WriteString(text[from:sp.start] + "[masked:" + sp.kind + "]")
		}
		from = min(sp.end, to)
	}
	return out.String() + text[from:to]
}

type span struct {
	start, end int
	kind       string
}

func findShapes(spans []span, shapes []shape, text string) []span {
	for _, sh := range shapes {
		if sh.clues != nil && !slices.ContainsFunc(sh.clues, func(clue string) bool { return strings.Contains(text, clue) }) {
			continue
		}
		re := sh.pattern()
		group := 2 * max(re.SubexpIndex("secret"), 0)
		for _, m := range re.FindAllStringSubmatchIndex(text, -1) {
			if m[group] < m[group+1] {
				spans = append(spans, span{m[group], m[group+1], sh.kind})
			}
		}
	}
	return spans
}

func (s *screen) found(field, kind string) {
	if !slices.Contains(s.masked, kind) {
		s.masked = append(s.masked, kind)
	}
	if s.policy.mode == admissionRefuse && s.refusal == nil {
		s.refusal = refuse(AdmissionRefused,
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
			s.refusal = refuse(AdmissionRefused, "the keys in %s look like credentials, and cannot be masked. Nothing was stored; take them out", field)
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
