package engine

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Mission is a mission's state, with what it waits for. A listing leaves out the
// packet and the history.
type Mission struct {
	projection.Mission
	StoreVersion uint64 `json:"store_version"` // of its target
	Advice

	Packet  stdjson.RawMessage `json:"packet,omitzero"` // nil if erased
	History []MissionEvent     `json:"history,omitzero"`
}

// MissionEvent is one record of a mission, decoded. It has a step or a Receipt.
type MissionEvent struct {
	Seq   uint64       `json:"seq"`
	Time  time.Time    `json:"time"`
	Type  string       `json:"type"`
	Actor string       `json:"actor"`
	Hash  journal.Hash `json:"hash"`
	*projection.MissionMoved
	Receipt *projection.Landing `json:"receipt,omitzero"`

	Reason  string   `json:"reason,omitzero"`
	Command []string `json:"command,omitempty"` // of a gate's check
	Erased  bool     `json:"erased,omitzero"`
}

// Mission returns a mission with its packet and its history.
func (e *Engine) Mission(ctx context.Context, id string) (Mission, error) {
	m, err := e.lookAtMission(ctx, id)
	var records []journal.Record
	if err == nil {
		_, records, err = e.foldMission(ctx, id, m.LastSeq)
	}
	for _, r := range records {
		ev := MissionEvent{Seq: r.Seq, Time: r.Time, Type: r.Type, Actor: r.Actor, Hash: r.Hash, Erased: r.Erased}
		if r.Type == projection.TypeMissionReceipt {
			_ = json.Unmarshal(r.Data, &ev.Receipt) // As in decodeEvent.
		} else {
			_ = json.Unmarshal(r.Data, &ev.MissionMoved)
		}
		var body missionBody
		_ = json.Unmarshal(r.Body, &body)
		if ev.Reason, ev.Command = body.Reason, body.Command; r.Seq == m.PacketSeq {
			m.Packet = body.Packet
		}
		m.History = append(m.History, ev)
	}
	return m, wrap(err)
}

func (e *Engine) lookAtMission(ctx context.Context, id string) (m Mission, err error) {
	err = e.inspect(ctx, func(tx *projection.Tx, now time.Time) error {
		found, err := tx.Mission(id)
		if err != nil {
			return err
		}
		m = Mission{Mission: *found}
		if m.StoreVersion, err = tx.StoreVersion(m.Target); err != nil {
			return err
		}
		return m.advise(tx, now)
	})
	return m, err
}

// foldMission returns a mission as its record at seq left it, and its records up to there.
func (e *Engine) foldMission(ctx context.Context, id string, seq uint64) (m projection.Mission, records []journal.Record, err error) {
	err = e.walkBack(ctx, projection.MissionStreams+id, seq, func(r journal.Record) bool {
		records = append(records, r)
		return true
	})
	slices.Reverse(records)
	for i := 0; i < len(records) && err == nil; i++ {
		err = m.Advance(&records[i])
	}
	return m, records, err
}

// describeDispatch gives a dispatch its mission's packet, and that as text for its description.
func (e *Engine) describeDispatch(ctx context.Context, t *Task) error {
	r, err := e.record(ctx, t.Work.PacketSeq)
	if err != nil || r.Body == nil {
		return err
	}
	var body missionBody
	_ = json.Unmarshal(r.Body, &body) // As in decodeEvent.
	if t.Packet = body.Packet; json.Unmarshal(t.Packet, &t.Description) != nil {
		t.Description = string(t.Packet)
	}
	if len(t.Description) > MaxTextBytes {
		t.Description = "The packet is too long for a description. It is in this task's field packet."
	}
	return nil
}

// MissionListQuery picks missions. A zero field picks all.
type MissionListQuery struct {
	State  string // in any spelling
	Target string
	Role   string // that they await
	Open   bool

	After string // the Next of the previous page
	Limit int    // default 100, at most 1000
}

// MissionPage is part of a listing, in order of id.
type MissionPage struct {
	Missions []Mission `json:"missions"`
	Next     string    `json:"next,omitzero"` // empty on the last page
}

func (q *MissionListQuery) check() error {
	machine, roles := statemachine.Mission(), []string{statemachine.Author, statemachine.Reviewer, statemachine.Runner, statemachine.Service}
	state, known := machine.Lookup(q.State)
	switch q.Role = strings.ToLower(q.Role); {
	case q.State != "" && !known:
		return Errorf(UnknownState, "a mission has no state %.40q; the states are %s", q.State, strings.Join(machine.States(), ", "))
	case q.Role != "" && !slices.Contains(roles, q.Role):
		return Errorf(InvalidArgument, "there is no role %.40q; the roles are %s", q.Role, strings.Join(roles, ", "))
	}
	q.State = state
	return checkLimit(q.Limit)
}

func (q *MissionListQuery) picks(m *projection.Mission) bool {
	return m.State == cmp.Or(q.State, m.State) && m.Target == cmp.Or(q.Target, m.Target) && (!m.Terminal || !q.Open && q.Role == "")
}

// Missions lists missions. It has no index, so it reads past those that it does not pick.
func (e *Engine) Missions(ctx context.Context, q MissionListQuery) (MissionPage, error) {
	if err := q.check(); err != nil {
		return MissionPage{}, err
	}
	page := MissionPage{Missions: []Mission{}}
	if err := e.refresh(ctx); err != nil {
		return MissionPage{}, wrap(err)
	}
	var failure error
	err := e.state.Missions(ctx, q.After, func(found *projection.Mission) bool {
		if failure = ctx.Err(); failure != nil || !q.picks(found) {
			return failure == nil
		}
		var m Mission
		if m, failure = e.lookAtMission(ctx, found.ID); failure != nil || !q.picks(&m.Mission) || m.Awaits != cmp.Or(q.Role, m.Awaits) {
			return failure == nil
		}
		if len(page.Missions) == cmp.Or(q.Limit, defaultPage) {
			page.Next = page.Missions[len(page.Missions)-1].ID
			return false
		}
		page.Missions = append(page.Missions, m)
		return true
	})
	if err = errors.Join(err, failure); err != nil {
		return MissionPage{}, wrap(err)
	}
	return page, nil
}
