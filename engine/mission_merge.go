package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

// BeginMerge records that a program is about to land a mission. It checks all that [LandMission]
// does. Start the program only if the reply's Spawn is true, and give [SettleMerge] its result. Until
// then the mission is in the state landing, and nothing else lands on its target. If the mission has
// landed already, the reply has its receipt. runner.Merge does all of this.
type BeginMerge struct {
	ID      string       `json:"id"`
	Intent  journal.Hash `json:"intent"`
	Command []string     `json:"command,omitempty"`
	// Process tells an operator where to look if no result comes. A retry may have another.
	Process projection.Process `json:"process,omitzero"`
	Reason  string             `json:"reason,omitzero"`
	// Ref is the one that SettleMerge is going to get, if that is known. It is only checked, so that
	// it cannot get a merge refused that has happened.
	Ref string `json:"ref,omitzero"`
	Expect
}

func (c BeginMerge) stage(ctx context.Context, e *Engine) (Command, error) {
	return c, e.checkLanding(ctx, c.ID, c.Intent)
}

func (c BeginMerge) prepare(p *preparation) (step, error) {
	process, err := checkProcess(c.Process)
	if err != nil {
		return nil, err
	}
	s := newMissionStep(projection.StepMerge, c.ID, c.Expect)
	s.choice.Evidence.Intent, s.choice.Evidence.Process = c.Intent, process
	if err := s.takeRef(p, c.Ref); err != nil {
		return nil, err
	}
	if err := s.takeCheck(p, &Check{Command: c.Command}, projection.Blob{}); err != nil {
		return nil, err
	}
	if err := s.encodeBody(p, c.Reason); err != nil {
		return nil, err
	}
	c.Process = projection.Process{}
	return s, p.identify(c)
}

// SettleMerge records the outcome of a mission's merge: from the program's result, or on the word of
// somebody who has looked at the target.
type SettleMerge struct {
	_ incomparable

	ID string `json:"id"`
	// Outcome is landed, which writes the receipt, or not-landed, which returns the mission to merge-wait
	// with the intent that it had. With a Check it may also be unknown, for a program that was stopped, and
	// the mission then stays in landing. By default it follows from the Check.
	Outcome string `json:"outcome,omitzero"`
	// MergeSeq is the seq of the BeginMerge. The default is the mission's latest.
	MergeSeq uint64 `json:"merge_seq,omitzero"`
	Check    *Check `json:"check,omitzero"`
	// Ref is as in LandMission. The default is the last line of the Check's standard output.
	Ref    string `json:"ref,omitzero"`
	Reason string `json:"reason,omitzero"`
	Expect

	trace      projection.Blob
	printedRef string
}

var mergeOutcomes = map[string]projection.MissionStep{"landed": projection.StepLand, "not-landed": projection.StepAbandon, "unknown": projection.StepInterrupt}

// stage checks the outcome, and stores the program's trace as a blob.
func (c SettleMerge) stage(ctx context.Context, e *Engine) (_ Command, err error) {
	c.Outcome = cmp.Or(strings.ReplaceAll(strings.ToLower(c.Outcome), "_", "-"), outcomeOf(c.Check))
	step := mergeOutcomes[c.Outcome]
	switch {
	case step == "" || step == projection.StepInterrupt && c.Check == nil:
		return nil, Errorf(InvalidArgument, "the outcome is landed or not-landed, not %.40q; see whether the target has the merge, and give one", c.Outcome)
	case c.Ref != "" && step != projection.StepLand:
		return nil, Errorf(InvalidArgument, "only a merge that has landed has a ref; leave it out")
	case c.Check == nil:
		return c, nil
	case c.Check.ExitStatus != nil && (*c.Check.ExitStatus == 0) != (step == projection.StepLand):
		return nil, Errorf(InvalidArgument, "a merge has landed if, and only if, its exit_status is 0; leave the outcome or the check out")
	}
	c.trace, err = c.Check.store(ctx, e)
	if err != nil || step != projection.StepLand {
		return c, err
	}
	// The ref comes from the masked output, so that what a merge prints can never get its landing refused.
	policy, err := e.currentPolicy(ctx)
	if err == nil {
		c.printedRef = lastLine(policy.maskTrace(c.Check.Trace))
	}
	return c, err
}

// outcomeOf returns the outcome that a merge's result gives, or "" if there is none.
func outcomeOf(check *Check) string {
	switch {
	case check == nil:
		return ""
	case check.TimedOut:
		return "unknown"
	case check.ExitStatus != nil && *check.ExitStatus == 0:
		return "landed"
	}
	return "not-landed"
}

// lastLine returns the last line of standard output that is not blank, as a name: without colours
// and control characters, and cut to MaxNameBytes.
func lastLine(trace []TraceLine) string {
	var output strings.Builder
	for _, line := range trace {
		switch line.Stream {
		case "stdout", "":
			output.WriteString(line.Text)
		case "runner": // It says that output is left out here, so no earlier line is known to be the last.
			output.Reset()
		}
	}
	for _, line := range slices.Backward(strings.FieldsFunc(output.String(), func(r rune) bool { return r == '\n' || r == '\r' })) {
		line = strings.Join(strings.FieldsFunc(withoutColours(line), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
		if len(line) > MaxNameBytes {
			line = strings.ToValidUTF8(line[:MaxNameBytes-len("…")], "") + "…"
		}
		if line != "" {
			return line
		}
	}
	return ""
}

// withoutColours removes the control sequences by which a program colours its output or clears a line.
func withoutColours(line string) string {
	pieces := strings.Split(line, "\x1b[")
	for i := 1; i < len(pieces); i++ {
		// ECMA-48 ends a sequence with its first character from @ to ~.
		pieces[i] = pieces[i][strings.IndexFunc(pieces[i], func(r rune) bool { return '@' <= r && r <= '~' })+1:]
	}
	return strings.Join(pieces, "")
}

func (c SettleMerge) prepare(p *preparation) (step, error) {
	s := newMissionStep(mergeOutcomes[c.Outcome], c.ID, c.Expect)
	s.settles, s.choice.Evidence.MergeSeq = true, c.MergeSeq
	if err := s.takeRef(p, c.Ref); err != nil {
		return nil, err
	}
	s.choice.Evidence.Ref = cmp.Or(s.choice.Evidence.Ref, c.printedRef)
	if check := c.Check; check != nil {
		if err := s.takeCheck(p, check, c.trace); err != nil {
			return nil, err
		}
		c.Check = &Check{Command: check.Command, ExitStatus: check.ExitStatus} // A retry may have another trace.
	}
	if err := s.encodeBody(p, c.Reason); err != nil {
		return nil, err
	}
	return s, p.identify(c)
}

// nameMerge sets seq to the beginning of the merge that m awaits the outcome of, unless it names one.
func nameMerge(m *projection.Mission, seq *uint64) error {
	if m.State != statemachine.Landing {
		return Errorf(IllegalTransition, "mission %q is in the state %s, and has no merge that awaits its outcome; mission show gives the next command", m.ID, m.State)
	}
	*seq = cmp.Or(*seq, m.Merge.Seq)
	return nil
}
