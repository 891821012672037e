package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

func (a *app) printEvents(events []engine.Event) {
	rows := a.table()
	for _, ev := range events {
		what, text, colour := describeEvent(ev)
		if ev.Erased {
			text = "(erased)"
		}
		if ev.Line != 0 {
			what += fmt.Sprintf(" (line %d)", ev.Line)
		} else if ev.Imported {
			what += " (imported)"
		}
		addEvent(rows, ev.Seq, cmp.Or(ev.Occurred, ev.Time), ev.Actor, cell{what, colour}, text)
	}
	rows.flush()
}

// addEvent gives an event a row, and any further lines of its text a row each.
func addEvent(rows *table, seq uint64, at time.Time, actor string, what cell, text string) {
	lines := strings.Split(indented(text, ""), "\n")
	if lines[0] != "" {
		what.text += ": " + lines[0]
	}
	rows.add([]cell{{strconv.FormatUint(seq, 10), dim}, {formatTime(at), dim}, {text: actor}, what})
	for _, line := range lines[1:] {
		rows.add(cells("", "", "", "  "+line))
	}
}

func describeEvent(ev engine.Event) (what, text, colour string) {
	switch ev.Type {
	case projection.TypeTaskCreated:
		if what = "created"; ev.To != what {
			what += " as " + ev.To
		} else if ev.Mission != "" {
			what += " as a dispatch of mission " + ev.Mission
		}
		if ev.NoHistory {
			what += ", with no known history"
		}
		return what, ev.Description, plain
	case projection.TypeTaskMoved:
		return ev.From + " -> " + ev.To, ev.Reason, stateColour(ev.To)
	case projection.TypeTaskMessage:
		if what = "message"; ev.Role != ev.Actor {
			what += " as " + ev.Role
		}
		return what, describeParts(ev.Parts), plain
	case projection.TypeTaskAttached:
		return "artifact " + ev.Name, describeParts(ev.Parts), plain
	case projection.TypeTaskClaimed:
		return fmt.Sprintf("attempt %d claimed", ev.Attempt), ev.Claim, plain
	case projection.TypeAttemptStarted:
		return "attempt started", fmt.Sprintf("pid %d on %s", ev.PID, cmp.Or(ev.Host, "an unnamed host")), plain
	case projection.TypeAttemptEnded:
		if what = "attempt " + string(ev.Outcome); ev.ExitStatus != nil {
			what += fmt.Sprintf(" with exit status %d", *ev.ExitStatus)
		}
		return what, ev.Reason, plain
	case projection.TypeArtifactReceipt:
		r := ev.Receipt
		return "artifact " + r.Name, fmt.Sprintf("type %s, version %d, %s, sha256 %.12s", r.Type, r.Version, formatBytes(r.Size), r.Digest), plain
	case projection.TypeArtifactSentinel:
		return "run declared done", "", plain
	case projection.TypeTaskRetried:
		return "retried as " + ev.Other, "", plain
	case projection.TypeTaskRewired:
		return "now needs the retry " + ev.Other, "", plain
	case projection.TypeTaskNoted:
		return "note", ev.Text, plain
	case projection.TypeFinding:
		return "finding " + ev.Rule, ev.Text, yellow
	}
	return strings.TrimPrefix(ev.Type, "task."), "", plain
}

func describeParts(parts []engine.Part) string {
	lines := make([]string, len(parts))
	for i, p := range parts {
		switch {
		case p.Data != nil:
			lines[i] = fmt.Sprintf("[%s] %s", p.MediaType, p.Data)
		case p.URI != "":
			lines[i] = fmt.Sprintf("[file %s] %s", p.Name, p.URI)
		case p.Type == "file":
			lines[i] = fmt.Sprintf("[file %s] %s", p.Name, formatBytes(int64(len(p.Content))))
		default:
			lines[i] = p.Text
		}
	}
	return strings.Join(lines, "\n")
}
