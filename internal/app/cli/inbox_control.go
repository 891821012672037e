package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

// describePause says who has paused an inbox, when and why.
func describePause(p *engine.Pause) string {
	text := fmt.Sprintf("by %s since %s", p.Actor, formatTime(p.Time))
	if p.Reason != "" {
		text += ": " + p.Reason
	}
	return text
}

func (a *app) inboxPause() *cobra.Command {
	return a.switchCommand(spec{
		use: "pause [AGENT]", short: "Stop all claims of an agent, or of every agent",
		long:     "Attempts that are running go on, and tasks can still be created. inbox resume ends the pause.",
		examples: "inbox pause builder --reason \"The registry is down\"\ninbox pause --all",
	}, "paused", func(c engine.PauseInbox) engine.Command { return c })
}

func (a *app) inboxResume() *cobra.Command {
	return a.switchCommand(spec{
		use: "resume [AGENT]", short: "End a pause",
		long:     "--all ends every pause. After inbox pause --all, one agent can be resumed alone.",
		examples: "inbox resume builder\ninbox resume --all",
	}, "resumed", func(c engine.PauseInbox) engine.Command { return engine.ResumeInbox(c) })
}

// switchCommand makes inbox pause or inbox resume, which have the same arguments.
func (a *app) switchCommand(s spec, done string, command func(engine.PauseInbox) engine.Command) *cobra.Command {
	var fields engine.PauseInbox
	c := a.keyedCommand(s, func(args []string) (_ engine.Command, err error) {
		if len(args) > 0 && fields.Agent != "" {
			return nil, usage("the agent is named twice; give it as an argument or with --agent")
		}
		if len(args) > 0 {
			fields.Agent = args[0]
		}
		if fields.All == (fields.Agent != "") {
			return nil, usage("name an agent or give --all, and not both")
		}
		fields.Reason, err = a.text("reason", fields.Reason, engine.MaxTextBytes)
		return command(fields), err
	}, func(r engine.Reply) string {
		return fmt.Sprintf("%s %s (seq %d)", safe(cmp.Or(fields.Agent, "all inboxes")), done, r.Seq)
	})
	c.Flags().StringVar(&fields.Agent, "agent", "", "the `agent`, if no argument names it")
	c.Flags().BoolVar(&fields.All, "all", false, "every inbox, also of agents that have no task yet")
	c.Flags().Var(countFlag[uint64]{&fields.ExpectPause}, "expect-pause", "refuse unless the pause in force has this `seq`, which status --json gives; 0 for none")
	reasonFlag(c, &fields.Reason)
	return c
}

func (a *app) inboxLimit() *cobra.Command {
	var limit engine.LimitInbox
	var key string
	c := a.command(spec{
		use: "limit [AGENT] [N]", short: "Set how many tasks of an agent or a concurrency key may be held at a time",
		long: `An N of 0 restores the default, which is no limit for an agent and 1 for a key.
Lowering a limit ends no attempt. With no argument it lists the limits that have been set.`,
		examples: "inbox limit builder 4\ninbox limit --concurrency-key repo/site 2\ninbox limit --agent builder 0\ninbox limit",
		run: func(ctx context.Context, args []string) error {
			flagged := limit.Agent != "" || limit.ConcurrencyKey != ""
			switch {
			case len(args) == 0 && !flagged:
				return a.listLimits(ctx)
			case len(args) == 2 && !flagged:
				limit.Agent = args[0]
			case len(args) != 1 || !flagged:
				return usage("give what to limit and a number: AGENT N, --agent AGENT N or --concurrency-key KEY N; or nothing, to list the limits")
			}
			number := args[len(args)-1]
			if err := (countFlag[int]{&limit.Limit}).Set(number); err != nil {
				return usage("the limit is %.40q; %v", number, err)
			}
			return a.do(ctx, limit, key, func(r engine.Reply) string { return fmt.Sprintf("%s (seq %d)", safe(describeLimit(limit)), r.Seq) })
		},
	})
	c.Flags().StringVar(&limit.Agent, "agent", "", "the `agent` whose held tasks are limited")
	c.Flags().StringVar(&limit.ConcurrencyKey, "concurrency-key", "", "the `key` whose held tasks are limited, across all agents")
	keyFlag(c, &key)
	return c
}

func describeLimit(l engine.LimitInbox) string {
	what, standard := fmt.Sprintf("the agent %q", l.Agent), "no limit"
	if l.ConcurrencyKey != "" {
		what, standard = fmt.Sprintf("the concurrency key %q", l.ConcurrencyKey), fmt.Sprint("a limit of ", projection.DefaultKeyLimit)
	}
	if *l.Limit == 0 {
		return fmt.Sprintf("%s has the default again, which is %s", what, standard)
	}
	return fmt.Sprintf("%s has a limit of %d", what, *l.Limit)
}

func (a *app) listLimits(ctx context.Context) error {
	status, err := a.status(ctx)
	if err != nil {
		return err
	}
	var limits []engine.Limit
	for _, s := range status.Inboxes {
		if s.Limit > 0 {
			limits = append(limits, engine.Limit{Agent: s.Agent, Limit: s.Limit, Held: s.Held})
		}
	}
	limits = append(limits, status.KeyLimits...)
	if a.json {
		return writeJSONLines(a, limits)
	}
	if len(limits) == 0 {
		a.note("no limit has been set, so an agent has none, and a concurrency key has %d", projection.DefaultKeyLimit)
		return nil
	}
	rows := a.table("KIND", "NAME", "LIMIT", "HELD")
	for _, l := range limits {
		kind := "agent"
		if l.ConcurrencyKey != "" {
			kind = "concurrency-key"
		}
		rows.add(cells(kind, l.Agent+l.ConcurrencyKey, strconv.Itoa(l.Limit), strconv.Itoa(l.Held)))
	}
	rows.flush()
	return nil
}

// warnOfSpaces warns of an agent's name that is allowed and unlikely to be meant, in a command that
// might otherwise wait for ever with no reply to say so.
func (a *app) warnOfSpaces(agent string) {
	if agent != strings.TrimSpace(agent) {
		a.warn(fmt.Errorf("the agent %q has white space at an end, and so is not %q", agent, strings.TrimSpace(agent)))
	}
}
