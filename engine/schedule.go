package engine

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/internal/base/cron"
	"github.com/taskjournal/taskjournal/projection"
)

// CreateSchedule makes a task at each tick of a cron expression. There is no daemon, so the
// next claim for any agent, or an [Expire], creates the task that is due. After a gap of
// several ticks there is one task, for the last of them.
//
// A program whose host may lack time zones imports time/tzdata.
type CreateSchedule struct {
	Name string `json:"name"`
	// Cron has five fields, or six with the seconds first, or is such as "@daily" or "@every 90s".
	Cron string `json:"cron"`
	Zone string `json:"zone,omitzero"` // an IANA name; default: UTC

	// The rest are as in CreateTask.
	To             string             `json:"to"`
	From           string             `json:"from,omitzero"`
	Description    string             `json:"description"`
	Priority       *int               `json:"priority,omitzero"`
	Metadata       map[string]string  `json:"metadata,omitempty"`
	Attempts       int                `json:"attempts,omitzero"`
	Backoff        *Duration          `json:"backoff,omitzero"`
	Needs          []string           `json:"needs,omitempty"`
	Require        []string           `json:"require,omitempty"`
	ConcurrencyKey string             `json:"concurrency_key,omitzero"`
	Input          stdjson.RawMessage `json:"input,omitzero"`
}

// DeleteSchedule ends a schedule, and frees its name. The tasks that it has made stay.
type DeleteSchedule struct {
	_ incomparable

	Name   string `json:"name"`
	Reason string `json:"reason,omitzero"`
}

// scheduleStep is the one record of a CreateSchedule, whose reply has the schedule.
type scheduleStep struct{ *write }

func (c CreateSchedule) prepare(p *preparation) (step, error) {
	c.Needs, c.Require, c.Zone = set(c.Needs), set(c.Require), cmp.Or(strings.TrimSpace(c.Zone), "UTC")
	c.Cron = strings.Join(strings.Fields(c.Cron), " ")
	task := CreateTask{
		To: c.To, From: c.From, Description: c.Description, Priority: c.Priority, Metadata: c.Metadata,
		Attempts: c.Attempts, Backoff: c.Backoff, Needs: c.Needs, Require: c.Require, ConcurrencyKey: c.ConcurrencyKey,
	}
	if err := cmp.Or(checkName("name", c.Name), task.check()); err != nil {
		return nil, err
	}
	ticks, err := cron.Parse(c.Cron, c.Zone)
	if err != nil {
		return nil, Errorf(InvalidArgument, "%v", err)
	}
	input, err := p.input(&c.Input)
	if err != nil {
		return nil, err
	}
	task.warnOfSlips(p)
	w := p.write(projection.ScheduleStreams+c.Name, projection.TypeScheduleCreated, nil)
	w.body, err = json.Marshal(&taskBody{p.screen.Text("description", c.Description), p.screen.Metadata(c.Metadata)}, deterministic)
	if err != nil {
		return nil, err
	}
	w.decide = func(_ *write, b *builder) ([]byte, error) {
		terms, err := task.terms(b)
		if err != nil {
			return nil, err
		}
		return json.Marshal(&projection.ScheduleCreated{
			Cron: c.Cron, Zone: c.Zone, Next: ticks.Next(b.now),
			From: terms.From, To: terms.To, Priority: terms.Priority, Attempts: terms.Attempts, BackoffMS: terms.BackoffMS,
			Needs: terms.Needs, Require: terms.Require, ConcurrencyKey: terms.ConcurrencyKey,
		})
	}
	return withInput(scheduleStep{w}, w.stream, input), p.identify(c)
}

func (s scheduleStep) describe(r *commandRecords, reply *Reply) error {
	record, data, err := nextData[projection.ScheduleCreated](r, s.recordType)
	if err != nil {
		return err
	}
	if record.Stream != s.stream {
		return errOtherCommand
	}
	data.From = cmp.Or(data.From, record.Actor)
	reply.Stream, reply.Rev = record.Stream, record.Rev
	reply.Schedule = &projection.Schedule{Name: strings.TrimPrefix(s.stream, projection.ScheduleStreams), ScheduleCreated: data, Seq: record.Seq, CreatedAt: record.Time}
	return nil
}

func (c DeleteSchedule) prepare(p *preparation) (step, error) {
	if err := cmp.Or(checkName("name", c.Name), checkText("reason", c.Reason, MaxTextBytes)); err != nil {
		return nil, err
	}
	w := p.write(projection.ScheduleStreams+c.Name, projection.TypeScheduleDeleted, nil)
	w.body = p.reasonBody(p.screen.Text("reason", c.Reason))
	return w, nil
}

// Schedule is a schedule with the text of its tasks.
type Schedule struct {
	projection.Schedule
	Description string            `json:"description"` // empty if erased
	Metadata    map[string]string `json:"metadata,omitempty"`
	// DescriptionErasedBy is the seq of the record that erased the description.
	DescriptionErasedBy uint64 `json:"description_erased_by,omitzero"`
}

// Schedules lists the schedules by name.
func (e *Engine) Schedules(ctx context.Context) (list []Schedule, err error) {
	err = e.inspect(ctx, func(tx *projection.Tx, _ time.Time) error {
		list = []Schedule{}
		return tx.Schedules(time.Time{}, func(s *projection.Schedule) bool {
			list = append(list, Schedule{Schedule: *s})
			return true
		})
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list, func(a, b Schedule) int { return strings.Compare(a.Name, b.Name) })
	for i := range list {
		r, err := e.record(ctx, list[i].Seq)
		if err == nil {
			list[i].DescriptionErasedBy, err = e.erasedBy(ctx, r.Seq, r.Erased)
		}
		if err != nil {
			return nil, wrap(err)
		}
		var text Task
		text.describeBy(&r)
		list[i].Description, list[i].Metadata = text.Description, text.Metadata
	}
	return list, nil
}
