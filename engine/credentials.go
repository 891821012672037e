package engine

import (
	"regexp"
	"slices"
	"strings"
	"sync"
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
