package engine

import (
	"strings"

	"github.com/taskjournal/taskjournal/projection"
)

// write is the step of a command that appends one record.
type write struct {
	stream     string
	recordType string
	data, body []byte
	expectRev  *uint64
	// decide, if set, makes the data from the current state.
	decide func(b *batch) (data []byte, err error)
}

func (w *write) taskID() (string, bool) { return strings.CutPrefix(w.stream, projection.TaskStreams) }

func (w *write) run(b *batch) (reply Reply, err error) {
	id, isTask := w.taskID()
	if isTask && w.recordType != projection.TypeTaskCreated && w.expectRev != nil {
		if _, err := b.tx.Task(id); err != nil { // A missing task is not a stale one.
			return reply, err
		}
	}
	if err := b.expect(w.stream, w.expectRev); err != nil {
		return reply, err
	}
	data := w.data
	if w.decide != nil {
		if data, err = w.decide(b); err != nil {
			return reply, err
		}
	}
	if err := b.emit(w.stream, w.recordType, data, w.body); err != nil {
		return reply, err
	}
	if !isTask {
		return Reply{Seq: b.seq(), Stream: w.stream, Rev: b.records[len(b.records)-1].Rev}, nil
	}
	task, err := b.tx.Task(id)
	return Reply{Seq: b.seq(), Task: &task}, err
}

func (w *write) recall(r *recollection) (Reply, error) {
	record, err := r.next(w.recordType)
	if err != nil {
		return Reply{}, err
	}
	if _, isTask := w.taskID(); !isTask {
		return Reply{Seq: record.Seq, Stream: record.Stream, Rev: record.Rev}, nil
	}
	task, err := r.engine.taskAfter(r.ctx, record)
	return Reply{Seq: record.Seq, Task: &task}, err
}
