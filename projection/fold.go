package projection

import (
	"cmp"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/journal"
)

// The built-in projection's name and version in snapshots. A release that
// raises the journal's level raises the version too, so that an earlier release
// replays and meets the record that says so.
const (
	coreName    = "tasks"
	coreVersion = 4
)

// Its keys. A task's, claim's or mission's key is its stream's name. Those of artifacts
// and dependencies are with their rules, and indexes in index.go and queue.go.
const (
	streamKeys  = "stream/"  // any other stream's StreamHead
	requestKeys = "key/"     // an idempotency key's first seq
	machineKeys = "machine/" // a defined machine
	settingsKey = "settings"
)

// StreamHead is a stream's last record. It is zero for a stream with none.
type StreamHead struct {
	Rev  uint64
	Seq  uint64
	Time time.Time
}

func (h StreamHead) check(r *journal.Record) error {
	if r.Rev != h.Rev+1 || r.After != h.Seq {
		return violate(ErrMalformed, "it has rev %d after seq %d, but its stream is at rev %d, seq %d", r.Rev, r.After, h.Rev, h.Seq)
	}
	if h.Rev > 0 && r.Time.Before(h.Time) {
		return violate(ErrMalformed, "its time is earlier than that of seq %d, in the same stream", h.Seq)
	}
	return nil
}

func (h StreamHead) appendTo(b []byte) []byte {
	return appendTime(appendUint(appendUint(b, h.Rev), h.Seq), h.Time, epoch)
}

func decodeStreamHead(_ string, d *decoder) value {
	return d.streamHead()
}

func (d *decoder) streamHead() StreamHead {
	return StreamHead{Rev: d.uint(), Seq: d.uint(), Time: d.time(epoch)}
}

type number uint64

func (n number) appendTo(b []byte) []byte     { return appendUint(b, uint64(n)) }
func decodeNumber(_ string, d *decoder) value { return number(d.uint()) }

// foldStream checks one record against the built-in rules and applies it.
func (tx *Tx) foldStream(r *journal.Record) error {
	if (r.Seq == 1) != (r.Stream == journal.Stream && r.Type == journal.TypeCreated) {
		return violate(ErrMalformed, "the first record, and no other, is %s", journal.TypeCreated)
	}
	if r.Key != "" {
		key := requestKeys + r.Key
		if first, taken, err := get[number](tx.core, key, decodeNumber); err != nil {
			return err
		} else if taken {
			return violate(ErrMalformed, "its key was used before, at seq %d", first)
		}
		tx.core.put(key, r.Seq, number(r.Seq))
	}
	switch {
	case strings.HasPrefix(r.Stream, TaskStreams):
		return tx.foldTask(r)
	case strings.HasPrefix(r.Stream, ClaimStreams):
		return tx.foldClaim(r)
	case strings.HasPrefix(r.Stream, MissionStreams):
		return tx.foldMission(r)
	case r.Stream == journal.Stream:
		return tx.foldJournal(r)
	}
	head, err := tx.Stream(r.Stream)
	if err != nil {
		return err
	}
	if err := head.check(r); err != nil {
		return err
	}
	tx.core.put(streamKeys+r.Stream, r.Seq, StreamHead{Rev: r.Rev, Seq: r.Seq, Time: r.Time})
	switch {
	case !Reserved(r.Stream):
	case r.Type == TypeConfigSet && r.Stream == SettingsStream:
		err = tx.foldSetting(r)
	case r.Type == TypeMachineDefined && strings.HasPrefix(r.Stream, MachineStreams):
		err = tx.foldMachine(r)
	case r.Type == TypeArtifactDefined && strings.HasPrefix(r.Stream, ArtifactTypeStreams):
		err = tx.foldArtifactType(r)
	case r.Type == TypeArtifactReceipt || r.Type == TypeArtifactSentinel:
		err = tx.foldArtifact(nil, r)
	case r.Type == TypeTargetBumped && strings.HasPrefix(r.Stream, TargetStreams):
		err = tx.foldBump(r)
	case r.Type == TypePruneRan && r.Stream == PruneStream:
		_, err = decodeData[PruneRan](r)
	case r.Type == TypeFinding && r.Stream == ImportStream:
		_, err = decodeData[Finding](r)
	case r.Type == TypeImportNoted && r.Stream == ImportStream:
		_, err = decodeData[Sourced](r)
	default:
		err = unknownType(r)
	}
	return err
}

func (tx *Tx) foldTask(r *journal.Record) error {
	old, exists, err := get[*Task](tx.core, r.Stream, decodeTask)
	if err != nil {
		return err
	}
	if exists && tx.core.rewrite(r.Seq) {
		return old.advance(r, tx, tx)
	}
	next := new(struct { // One allocation for both.
		entry entry
		task  Task
	})
	if exists {
		next.task = *old
	}
	if err := next.task.advance(r, tx, tx); err != nil {
		return err
	}
	// The id is part of the stream's name, and must not keep an older copy alive.
	next.task.ID = r.Stream[len(TaskStreams):]
	next.entry.key, next.entry.seq, next.entry.val = r.Stream, r.Seq, &next.task
	tx.core.set(&next.entry)
	return nil
}

func (tx *Tx) foldJournal(r *journal.Record) error {
	if r.Rev != 0 || r.After != 0 {
		return violate(ErrMalformed, "the journal's own records have no rev or after")
	}
	switch r.Type {
	case journal.TypeCreated:
		data, err := decodeData[struct {
			Format int    `json:"format"`
			ID     string `json:"id"`
		}](r)
		if id := cmp.Or(tx.state.id, data.ID); err == nil && (data.ID != id || data.Format != 1) {
			return violate(ErrMalformed, "it creates journal %q in format %d, and this is journal %s in format 1", data.ID, data.Format, id)
		}
		return err
	case journal.TypeErased:
		return tx.foldErasure(r)
	case journal.TypeRepaired:
		tx.core.put(seqKey(repairKeys, r.Seq), r.Seq, number(r.Seq))
		return nil
	case journal.TypeUpgraded:
		return nil
	}
	return unknownType(r)
}
