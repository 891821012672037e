package engine

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/internal/base/screen"
	"github.com/taskjournal/taskjournal/projection"
)

const (
	settingAdmission = "admission"
	settingPatterns  = "admission.patterns"
)

// Setting is one of a journal's settings. They are records like any other, so
// every process sees the same ones.
type Setting struct {
	Name    string `json:"name"`
	Value   string `json:"value"`
	Default string `json:"default"`
	Meaning string `json:"meaning"`
}

var settings = []struct {
	Setting
	check func(value string) error
}{
	{
		Setting{Name: settingAdmission, Default: screen.Mask, Meaning: "What to do with text that looks like a credential: mask, refuse or off"},
		func(value string) error {
			if !slices.Contains([]string{screen.Mask, screen.Refuse, screen.Off}, value) {
				return Errorf(InvalidArgument, "%s is mask, refuse or off, not %.40q", settingAdmission, value)
			}
			return nil
		},
	},
	{
		Setting{Name: settingPatterns, Meaning: "More shapes to screen for: one RE2 regular expression, or a JSON array of them"},
		func(value string) error {
			_, err := parsePatterns(value)
			return err
		},
	},
}

// parsePatterns compiles the setting admission.patterns: one expression, or a JSON array of them.
func parsePatterns(value string) ([]*regexp.Regexp, error) {
	if value == "" {
		return nil, nil
	}
	sources := []string{value}
	// A pattern may start with a bracket, but hardly with a bracket and a quote.
	if rest, ok := strings.CutPrefix(strings.TrimSpace(value), "["); ok {
		rest = strings.TrimSpace(rest)
		if rest == "]" || strings.HasPrefix(rest, `"`) {
			if err := json.Unmarshal([]byte(value), &sources); err != nil {
				return nil, Errorf(InvalidArgument, "%s is not a JSON array of strings: %s; in JSON a backslash is doubled", settingPatterns, describeJSONError(err))
			}
		}
	}
	if len(sources) > MaxEntries {
		return nil, Errorf(TooLarge, "%s has %d patterns and the limit is %d", settingPatterns, len(sources), MaxEntries)
	}
	patterns := make([]*regexp.Regexp, len(sources))
	for i, source := range sources {
		var err error
		patterns[i], err = regexp.Compile(source)
		if err != nil {
			return nil, Errorf(InvalidArgument, "%s: %v; the syntax is RE2", settingPatterns, err)
		}
		if patterns[i].MatchString("") {
			return nil, Errorf(InvalidArgument, "%s: pattern %d matches empty text; make it match at least one character", settingPatterns, i+1)
		}
	}
	return patterns, nil
}

// SetConfig changes a setting. [Engine.Settings] lists them.
type SetConfig struct {
	Name      string  `json:"name"`
	Value     string  `json:"value"` // empty restores the default
	ExpectRev *uint64 `json:"expect_rev,omitzero"`
}

func (c SetConfig) check() error {
	if err := checkText("value", c.Value, MaxTextBytes); err != nil {
		return err
	}
	var names []string
	for _, s := range settings {
		if s.Name == c.Name {
			return s.check(cmp.Or(c.Value, s.Default))
		}
		names = append(names, s.Name)
	}
	return Errorf(InvalidArgument, "there is no setting %.40q; the settings are %s", c.Name, strings.Join(names, ", "))
}

func (c SetConfig) prepare(p *preparation) (step, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	w := p.write(projection.SettingsStream, projection.TypeConfigSet, c.ExpectRev)
	var err error
	w.data, err = json.Marshal(projection.ConfigSet{Name: c.Name, Value: c.Value})
	return w, err
}

// Settings returns every setting with its current value.
func (e *Engine) Settings(ctx context.Context) ([]Setting, error) {
	if err := e.refresh(ctx); err != nil {
		return nil, wrap(err)
	}
	stored, err := e.state.Settings(ctx)
	if err != nil {
		return nil, wrap(err)
	}
	list := make([]Setting, len(settings))
	for i, s := range settings {
		list[i] = s.Setting
		list[i].Value = cmp.Or(stored.Get(s.Name), s.Default)
	}
	return list, nil
}

// policy is how the journal screens free text, with the setting that its patterns were compiled from.
type policy struct {
	screen.Policy
	patterns string
}

var defaultPolicy = &policy{}

// policyFor returns the policy of some settings. It is the same one for as long as they stay the same.
func (e *Engine) policyFor(s projection.Settings) (*policy, error) {
	mode, patterns := s.Get(settingAdmission), s.Get(settingPatterns)
	if last := e.policy.Load(); last.Mode == mode && last.patterns == patterns {
		return last, nil
	}
	custom, err := parsePatterns(patterns)
	if err != nil {
		return nil, err
	}
	p := &policy{screen.Policy{Mode: mode, Custom: custom}, patterns}
	e.policy.Store(p)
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

// admit makes sure that the request was screened by the policy now in force, and returns
// the refusal that screening has found, if any.
func (b *builder) admit(p *pending) error {
	if b.policy == nil {
		settings, err := b.tx.Settings()
		if err != nil {
			return err
		}
		b.policy, err = b.engine.policyFor(settings)
		if err != nil {
			return err
		}
	}
	if p.screen.Policy != &b.policy.Policy {
		p.invalid = p.prepare(b.engine, b.policy)
		if p.invalid != nil {
			return p.invalid
		}
	}
	return p.screenRefusal()
}

// screenRefusal returns the refusal that screening has found so far, if any.
func (p *preparation) screenRefusal() error {
	switch refusal := p.screen.Refusal; {
	case refusal == nil:
		return nil
	case refusal.TooLarge:
		return &Error{Code: TooLarge, Message: refusal.Message}
	default:
		return &Error{Code: AdmissionRefused, Message: refusal.Message}
	}
}
