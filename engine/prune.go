package engine

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/projection"
)

// maxPruned keeps one Prune well inside a batch's limit.
const maxPruned = 10_000

// Prune takes tasks that have ended out of the listings. Their history stays,
// their ids stay taken, and Engine.Task still finds them.
type Prune struct {
	// OlderThan is how long ago a task must last have changed. It must be given,
	// and may be zero.
	OlderThan *Duration `json:"older_than"`
}

// Pruned tells what a Prune did.
type Pruned struct {
	Count int `json:"count"`
	// More is set if it stopped at its limit of 10,000 tasks. Prune again.
	More bool `json:"more"`
}

type pruneStep struct{ age time.Duration }

func (c Prune) prepare(p *preparation) (step, error) {
	if c.OlderThan == nil || *c.OlderThan < 0 {
		return nil, Errorf(InvalidArgument, "older_than is missing or negative; give an age such as 30d, or 0s for every task that has ended")
	}
	return pruneStep{time.Duration(*c.OlderThan)}, identify(p, "task.prune", c)
}

func (s pruneStep) run(b *batch, reply *Reply) error {
	ran := projection.PruneRan{Before: b.now.Add(-s.age)}
	var ids []string
	err := b.tx.Tasks(projection.Filter{}, func(t projection.Task) bool {
		if t.Terminal && !t.UpdatedAt.After(ran.Before) {
			if ran.More = len(ids) == maxPruned; !ran.More {
				ids = append(ids, t.ID)
			}
		}
		return !ran.More
	})
	ran.Count = len(ids)
	// A key is stored even with nothing to prune, so that a retry prunes nothing.
	if err == nil && (len(ids) > 0 || b.item.request.Key != "") {
		var data []byte
		if data, err = json.Marshal(ran); err == nil {
			err = b.emit(projection.PruneStream, projection.TypePruneRan, data, nil)
		}
	}
	for i := 0; err == nil && i < len(ids); i++ {
		err = b.emit(projection.TaskStreams+ids[i], projection.TypeTaskPruned, nil, nil)
	}
	reply.Seq, reply.Pruned = b.seq(), &Pruned{ran.Count, ran.More}
	return err
}

func (pruneStep) recall(r *recollection) (Reply, error) {
	record, err := r.next(projection.TypePruneRan)
	var ran projection.PruneRan
	if err == nil {
		err = json.Unmarshal(record.Data, &ran)
	}
	if err == nil && ran.Count > 0 {
		r.seq += uint64(ran.Count - 1)
		record, err = r.next(projection.TypeTaskPruned)
	}
	return Reply{Seq: record.Seq, Pruned: &Pruned{ran.Count, ran.More}}, err
}
