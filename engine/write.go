package engine

import (
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/projection"
)

// write is the step of a command that appends one record.
type write struct {
	stream     string
	recordType string
	data, body []byte
	expectRev  *uint64
	// decide, if set, makes the data from the current state and these arguments.
	decide  func(w *write, b *batch) (data []byte, err error)
	state   string // as the user spelled it
	created plainCreation
	terms   *CreateTask // if it has any beyond created
	byRun   string      // of a move
}

func (w *write) isTask() bool { return strings.HasPrefix(w.stream, projection.TaskStreams) }

// existing returns the task of a stream that is at the expected revision. A missing task is not a stale one.
func (b *batch) existing(stream string, rev *uint64) (*projection.Task, error) {
	t, err := b.tx.Task(stream)
	if err != nil {
		return nil, err
	}
	return t, b.expect(stream, rev)
}

func (b *batch) describeTask(stream string, reply *Reply) error {
	t, err := b.tx.Task(stream)
	if err == nil {
		reply.Seq, reply.Task = b.seq(), *t
	}
	return err
}

func (w *write) run(b *batch, reply *Reply) (err error) {
	if w.isTask() && w.recordType != projection.TypeTaskCreated {
		_, err = b.existing(w.stream, w.expectRev)
	} else {
		err = b.expect(w.stream, w.expectRev)
	}
	if err != nil {
		return err
	}
	data := w.data
	if w.decide != nil {
		if data, err = w.decide(w, b); err != nil {
			return err
		}
	}
	if err := b.emit(w.stream, w.recordType, data, w.body); err != nil {
		return err
	}
	if w.isTask() {
		return b.describeTask(w.stream, reply)
	}
	reply.Seq, reply.Stream, reply.Rev = b.seq(), w.stream, b.records[len(b.records)-1].Rev
	return nil
}

func (w *write) recall(r *recollection) (Reply, error) {
	record, err := r.next(w.recordType)
	if err != nil {
		return Reply{}, err
	}
	if !w.isTask() {
		return Reply{Seq: record.Seq, Stream: record.Stream, Rev: record.Rev}, nil
	}
	task, err := r.engine.taskAfter(r.ctx, record)
	if err == nil && w.recordType == projection.TypeTaskMoved {
		err = r.followMission()
	}
	return Reply{Seq: r.seq - 1, Task: task}, err
}

// encodings remembers data as JSON, since most records repeat another's.
type encodings[D comparable] map[D][]byte

// plainCreation is a projection.TaskCreated with no terms, and so can be compared.
type plainCreation struct {
	Machine string `json:"machine"`
	From    string `json:"from,omitzero"`
	To      string `json:"to,omitzero"`
}

const maxEncodings = 1024

func (m *encodings[D]) encode(data D) ([]byte, error) {
	if text, ok := (*m)[data]; ok {
		return text, nil
	}
	text, err := json.Marshal(new(data))
	if err == nil {
		if *m == nil || len(*m) == maxEncodings {
			*m = encodings[D]{}
		}
		(*m)[data] = text
	}
	return text, err
}
