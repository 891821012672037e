package engine

import (
	"cmp"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/projection"
)

// BumpTarget raises a target's store version, because it has changed from outside.
// Missions that were dispatched before must then be rebased.
type BumpTarget struct {
	Target    string  `json:"target"`
	Reason    string  `json:"reason,omitzero"`
	ExpectRev *uint64 `json:"expect_rev,omitzero"` // counts its bumps
}

type bumpStep struct {
	BumpTarget
	body []byte
}

func (c BumpTarget) prepare(p *preparation) (step, error) {
	if err := cmp.Or(checkName("target", c.Target), checkText("reason", c.Reason, MaxTextBytes)); err != nil {
		return nil, err
	}
	return &bumpStep{c, p.reasonBody(p.text("reason", c.Reason))}, identify(p, "mission.bump", c)
}

func (s *bumpStep) run(b *batch, reply *Reply) error {
	if err := b.grant.allows(projection.StepLand.Role()); err != nil {
		return err
	}
	version, err := b.tx.StoreVersion(s.Target)
	if err != nil {
		return err
	}
	w := write{stream: projection.TargetStreams + s.Target, recordType: projection.TypeTargetBumped, body: s.body, expectRev: s.ExpectRev}
	if w.data, err = json.Marshal(projection.TargetBumped{StoreVersion: version + 1}); err != nil {
		return err
	}
	reply.StoreVersion = version + 1
	return w.run(b, reply)
}

func (s *bumpStep) recall(r *recollection) (Reply, error) {
	record, err := r.next(projection.TypeTargetBumped)
	var data projection.TargetBumped
	if err == nil {
		err = json.Unmarshal(record.Data, &data)
	}
	return Reply{Seq: record.Seq, Stream: record.Stream, Rev: record.Rev, StoreVersion: data.StoreVersion}, err
}
