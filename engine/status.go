package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/snapshot"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Status is an overview of a journal.
type Status struct {
	ID   string           `json:"id"`
	Head journal.Position `json:"head"`
	// Level starts at 1, and rises when a command first needs records that older programs cannot read.
	Level int `json:"level"`

	Segments      int   `json:"segments"`
	LogBytes      int64 `json:"log_bytes"`
	SnapshotBytes int64 `json:"snapshot_bytes"` // of the one in use

	SnapshotSeq  uint64    `json:"snapshot_seq"` // 0 if there is none
	SnapshotTime time.Time `json:"snapshot_time,omitzero"`
	Tail         uint64    `json:"tail"` // the records that the next start replays

	Tasks  map[string]int64 `json:"tasks"` // by state, pruned ones aside
	Pruned int64            `json:"pruned"`

	// Inboxes has each agent that has open tasks, a pause of its own or a limit, by name.
	Inboxes []InboxStatus `json:"inboxes"`
	// Pause is the one of all inboxes, and KeyLimits are those that have been set for concurrency keys.
	Pause     *Pause  `json:"pause,omitzero"`
	KeyLimits []Limit `json:"key_limits,omitempty"`

	Consumers []Consumer `json:"consumers,omitempty"`

	// Attention lists what deserves a look. Only Verify reads the whole journal.
	Attention []string `json:"attention"`
	// Landing has the ids of the missions whose merge has no outcome yet. Attention says more of each.
	Landing []string `json:"landing,omitempty"`
	// Damage is set if all of this is of the part before some damage.
	Damage *Damage `json:"damage,omitzero"`
}

// inspector is a Log that has files.
type inspector interface {
	Inspect(context.Context) (journal.Condition, error)
}

func inspectFiles(ctx context.Context, log journal.Log) (journal.Condition, error) {
	if files, ok := log.(inspector); ok {
		return files.Inspect(ctx)
	}
	return journal.Condition{}, nil
}

// Status describes the journal. Its cost follows the tail and the number of agents, not the history.
func (e *Engine) Status(ctx context.Context) (s Status, err error) {
	if err := e.refresh(ctx); err != nil {
		return s, wrap(err)
	}
	s.ID, s.Head = e.log.ID(), e.state.Position()
	if err := e.log.Sync(s.Head); err != nil {
		return Status{}, wrap(err)
	}
	s.Tasks, s.Pruned, err = e.state.Counts(ctx)
	if err != nil {
		return s, wrap(err)
	}
	err = e.state.Inspect(ctx, func(tx *projection.Tx) error { return s.inspectInboxes(tx, e.now()) })
	if err == nil {
		err = e.readPauses(ctx, append(slices.Clip(s.Inboxes), InboxStatus{Pause: s.Pause}))
	}
	if err != nil {
		return s, wrap(err)
	}
	condition, err := inspectFiles(ctx, e.log)
	if err != nil {
		return s, wrap(err)
	}
	s.Segments, s.LogBytes = condition.Segments, condition.Bytes
	s.Attention = slices.Concat([]string{}, condition.Faults, condition.Notes, e.state.Origin().PassedOver)
	for _, stopped := range e.state.Stopped() {
		s.Attention = append(s.Attention, stopped.Error())
	}
	s.Damage = e.Damage()
	if s.Damage != nil {
		s.Attention = append(s.Attention, s.Damage.String())
	}
	if err := s.addMerges(ctx, e.state); err != nil {
		return s, wrap(err)
	}
	if err := s.addConsumers(ctx, e); err != nil {
		return s, wrap(err)
	}
	base, err := e.state.Base()
	s.SnapshotSeq, s.SnapshotTime, s.SnapshotBytes = base.Seq, base.Time, base.Bytes
	s.Tail = s.Head.Seq - min(base.Seq, s.Head.Seq)
	return s, wrap(err)
}

// addMerges lists the missions whose merge has no outcome. There is at most one for each target.
func (s *Status) addMerges(ctx context.Context, state *projection.State) error {
	if s.Level == 1 { // It has no merge, and its snapshot may have no list of missions.
		return nil
	}
	return state.MissionsIn(ctx, []string{statemachine.Landing}, "", func(m *projection.Mission) bool {
		s.Landing = append(s.Landing, m.ID)
		s.Attention = append(s.Attention, fmt.Sprintf("mission %q awaits %s. Nothing else lands on target %q until then; mission settle records the outcome", m.ID, describeMerge(m.Merge), m.Target))
		return true
	})
}

// inspectInboxes fills in the level, the inboxes and what holds them back.
func (s *Status) inspectInboxes(tx *projection.Tx, now time.Time) (err error) {
	s.Level, _, err = tx.Level()
	if err != nil {
		return err
	}
	agents, err := tx.Agents()
	if err != nil {
		return err
	}
	s.Inboxes, err = inboxStatuses(tx, agents, now)
	if err != nil {
		return err
	}
	for i := range s.Inboxes {
		if inbox := &s.Inboxes[i]; inbox.Ready > 0 {
			inbox.OldestWaitMS = max(now.Sub(inbox.ReadySince).Milliseconds(), 0)
		}
	}
	controls, err := tx.Controls()
	s.Pause, s.KeyLimits = nil, nil
	for _, c := range controls {
		if c.ConcurrencyKey != "" {
			limit, err := limitOf(tx, c)
			if err != nil {
				return err
			}
			s.KeyLimits = append(s.KeyLimits, *limit)
		} else if c.Agent == "" {
			s.Pause = pauseOf(c)
		}
	}
	return err
}

// Snapshot takes a snapshot now, which the Engine otherwise does by itself. It
// first reads the one in use, and does not build on it if it is damaged.
// With rebuild set it replays the whole log, and replaces every older snapshot.
func (e *Engine) Snapshot(ctx context.Context, rebuild bool) error {
	if e.damage != nil {
		return e.checkWritable()
	}
	if e.snapshots == "" {
		return Errorf(InvalidArgument, "the engine has no directory for snapshots; give New a Store with a Cache")
	}
	state := e.state
	if rebuild {
		opts := e.opts.projection(e.snapshots)
		opts.NoSnapshot, opts.Warn = true, nil
		var err error
		state, err = projection.Load(ctx, e.log, opts)
		if err != nil {
			return wrap(err)
		}
		defer state.Close()
	}
	err := state.Refresh(ctx)
	if err == nil {
		err = state.Scrub(ctx)
	}
	if err == nil {
		err = state.Save(ctx, max(e.opts.LockTimeout, 5*snapshotWait), rebuild)
	}
	if err == nil && rebuild {
		err = e.state.Reload(ctx)
	}
	if err == nil && rebuild {
		err = e.state.RemoveMetadataIndex(ctx, max(e.opts.LockTimeout, 5*snapshotWait))
	}
	if err != nil {
		return wrap(err)
	}
	e.maintenance.report(e.state.IndexMetadata(ctx, true))
	if !rebuild && state.NeedsMerge() {
		e.maintenance.report(state.Merge(ctx))
	}
	return nil
}

// Snapshots describes the snapshots on disk, each projection's newest first.
func (e *Engine) Snapshots(ctx context.Context) ([]snapshot.Info, error) {
	infos, err := e.state.Snapshots()
	return infos, wrap(cmp.Or(ctx.Err(), err))
}
