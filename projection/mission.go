package projection

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Mission is the state of one mission. Its packet and its history stay in the log.
type Mission struct {
	ID       string       `json:"id"`
	Target   string       `json:"target"`
	State    string       `json:"state"`
	Terminal bool         `json:"terminal"`
	Step     MissionStep  `json:"step"` // that led to the state
	Head     journal.Hash `json:"head"` // the hash of its last record
	Rev      uint64       `json:"rev"`

	Iteration    int          `json:"iteration"`
	PacketDigest journal.Hash `json:"packet_digest"`
	PacketSeq    uint64       `json:"packet_seq"` // the record whose body holds the packet
	Author       string       `json:"author"`     // who last supplied it

	Dispatch Dispatch `json:"dispatch,omitzero"` // the latest

	// A revision drops these four.
	Candidate   *Candidate `json:"candidate,omitzero"`
	Check       Result     `json:"check,omitzero"`
	GateSeq     uint64     `json:"gate_seq,omitzero"`
	ApprovalSeq uint64     `json:"approval_seq,omitzero"` // of the candidate; 0 if the gate passed it alone

	Receipt *Landing `json:"receipt,omitzero"`

	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	FirstSeq  uint64    `json:"first_seq"`
	LastSeq   uint64    `json:"last_seq"`
}

// dispatched reports whether m waits for its task.
func (m *Mission) dispatched() bool {
	return m.State == statemachine.Dispatching || m.State == statemachine.Executing
}

func (m *Mission) head() StreamHead { return StreamHead{Rev: m.Rev, Seq: m.LastSeq, Time: m.UpdatedAt} }

// Missions are few beside tasks, so a snapshot holds their JSON. A change to
// that needs a new coreVersion.
func (m *Mission) appendTo(b []byte) []byte {
	text, _ := json.Marshal(m) // Every field has been read from JSON.
	return append(b, text...)
}

func decodeMission(_ string, d *decoder) value {
	m := new(Mission)
	d.text, d.bad = "", json.Unmarshal([]byte(d.text), m, strict) != nil
	return m
}

func noMission(id string) error {
	return violate(ErrNoMission, "there is no mission %q; check the id against the mission list", id)
}

// findMission returns a Mission with only its id beside ErrNoMission.
func findMission(g getter, id string) (*Mission, error) {
	m, ok, err := get[*Mission](g, MissionStreams+id, decodeMission)
	if err == nil && !ok {
		return &Mission{ID: id}, noMission(id)
	}
	return m, err
}

// Mission returns a mission, or ErrNoMission. The caller must not change it. If the
// batch under way has changed it, its Head is zero until Keep.
func (tx *Tx) Mission(id string) (*Mission, error) { return findMission(tx.core, id) }

// Missions calls visit for the missions whose ids follow after, in order of id, until
// it returns false. It sees one moment, and holds up no writer.
func (s *State) Missions(ctx context.Context, after string, visit func(*Mission) bool) error {
	return s.view(ctx, coreName, func(f frozen) error {
		var bad error
		err := f.scan(MissionStreams, MissionStreams+after+"\x00", func(key, raw []byte) bool {
			var val value
			val, bad = decodeValue(string(key), raw, decodeMission)
			m, ok := val.(*Mission)
			if ok {
				after = m.ID // Where to go on if the snapshot is damaged.
			}
			return ok && visit(m)
		})
		return errors.Join(err, bad)
	})
}

func (tx *Tx) foldMission(r *journal.Record) error {
	old, err := tx.Mission(strings.TrimPrefix(r.Stream, MissionStreams))
	if err != nil && (r.Type != TypeMissionOpened || !errors.Is(err, ErrNoMission)) {
		return err
	}
	if tx.called.data == nil {
		if err := tx.checkStep(old, r); err != nil {
			return err
		}
	}
	m := new(*old)
	if err := m.Advance(r); err != nil {
		return err
	}
	if tx.core.put(r.Stream, r.Seq, m); r.Hash == (journal.Hash{}) {
		tx.unhashed = append(tx.unhashed, m)
	}
	switch {
	case r.Type == TypeMissionReceipt:
		tx.core.put(targetKeys+m.Target, r.Seq, number(m.Receipt.StoreVersion))
	case m.State == statemachine.Landed:
		return tx.dictateReceipt(old, r.Actor)
	case m.State == statemachine.Dispatching:
		tx.dictateTask(m)
	case m.Step == StepAbort && old.dispatched() || m.Step == StepMiss:
		return tx.dictateCancellation(m)
	}
	if r.Type == TypeMissionOpened {
		return tx.addTarget(m.Target, r.Seq)
	}
	if m.GateSeq == r.Seq {
		return tx.nameBlob(m.Check.Trace, "", r.Seq)
	}
	return nil
}

// checkStep holds a record that a command has chosen to what Propose makes of that choice.
func (tx *Tx) checkStep(m *Mission, r *journal.Record) error {
	if r.Type == TypeMissionReceipt {
		return violate(ErrMalformed, "a mission has one receipt, which follows its landing at once")
	} else if r.Type != TypeMissionOpened && r.Type != TypeMissionMoved {
		return unknownType(r)
	}
	data, err := decodeData[MissionMoved](r)
	if err != nil {
		return err
	}
	if (data.Step == StepOpen) != (r.Type == TypeMissionOpened) || data.From != m.State {
		return violate(ErrMalformed, "its step is %q from %q, and mission %q is at rev %d in the state %q", data.Step, data.From, m.ID, m.Rev, m.State)
	}
	if m.Rev > 0 {
		if err := statemachine.Mission().Check(statemachine.Edge{From: data.From, To: data.To, Role: data.Role}); err != nil {
			return err
		}
	}
	want, err := tx.Propose(m, data, r.Actor, r.Time)
	if err == nil && !reflect.DeepEqual(data, want) {
		return exactly[MissionMoved]{want}.check(r)
	}
	return err
}

// Advance folds the next record of a mission's stream into m, which starts as the
// zero Mission. It gives a past state from records that replay has accepted.
func (m *Mission) Advance(r *journal.Record) error {
	if err := m.head().check(r); err != nil {
		return err
	}
	m.Rev, m.LastSeq, m.UpdatedAt, m.Head = r.Rev, r.Seq, r.Time, r.Hash
	if r.Type == TypeMissionReceipt {
		receipt, err := decodeData[Landing](r)
		m.Receipt = &receipt
		return err
	}
	data, err := decodeData[MissionMoved](r)
	if err != nil {
		return err
	}
	m.State, m.Terminal, m.Step = data.To, statemachine.Mission().Terminal(data.To), data.Step
	m.Iteration, m.PacketDigest = data.Iteration, data.PacketDigest
	if data.Step == StepOpen {
		m.ID, m.Target, m.CreatedAt, m.FirstSeq = strings.TrimPrefix(r.Stream, MissionStreams), data.Target, r.Time, r.Seq
	}
	if data.Step == StepOpen || data.Step == StepRevise && !data.Evidence.SamePacket {
		m.Author, m.PacketSeq = r.Actor, r.Seq
	}
	switch {
	case data.To == statemachine.Dispatching:
		m.Dispatch = data.Evidence.Dispatch
		m.Dispatch.StartBy = m.Dispatch.StartBy.UTC()
	case data.To == statemachine.Revising:
		m.Candidate, m.Check, m.GateSeq, m.ApprovalSeq = nil, Result{}, 0, 0
	case data.To == statemachine.Gate:
		m.Candidate = data.Evidence.Candidate
	case data.From == statemachine.Gate && data.Step != StepAbort:
		m.Check, m.GateSeq = data.Evidence.Check, r.Seq
	case data.Step == StepApprove:
		m.ApprovalSeq = r.Seq
	}
	return nil
}
