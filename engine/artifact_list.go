package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
)

// Artifact is one version of an artifact.
type Artifact struct {
	projection.Receipt
	Time     time.Time         `json:"time"`
	Actor    string            `json:"actor"`
	Task     string            `json:"task,omitzero"` // if its run is an attempt
	Metadata map[string]string `json:"metadata,omitempty"`
	// Sentinel is set if it declared its run done.
	Sentinel bool `json:"sentinel"`
}

// ArtifactQuery picks artifacts. A zero field picks all.
type ArtifactQuery struct {
	Task       string // of any of its attempts
	Run        string // or a claim's id
	Type, Name string
	// AllVersions adds those that have been replaced. It needs a Task or a Run.
	AllVersions bool
}

func (q ArtifactQuery) omits(r projection.Receipt) bool {
	return r.Run != cmp.Or(q.Run, r.Run) || r.Type != cmp.Or(q.Type, r.Type) || r.Name != cmp.Or(q.Name, r.Name)
}

// Artifacts lists artifacts, oldest first.
func (e *Engine) Artifacts(ctx context.Context, q ArtifactQuery) ([]Artifact, error) {
	list, err := e.artifacts(ctx, q)
	list = slices.DeleteFunc(list, func(a Artifact) bool { return q.omits(a.Receipt) })
	slices.SortFunc(list, func(a, b Artifact) int { return cmp.Compare(a.Seq, b.Seq) })
	return list, wrap(err)
}

func (e *Engine) artifacts(ctx context.Context, q ArtifactQuery) (list []Artifact, err error) {
	if err := e.refresh(ctx); err != nil {
		return nil, err
	}
	if q.Task == "" && !q.AllVersions {
		receipts, err := e.state.Receipts(ctx, q.Run)
		receipts = slices.DeleteFunc(receipts, q.omits)
		for i := 0; i < len(receipts) && err == nil; i++ {
			var a Artifact
			a, err = e.readArtifact(ctx, receipts[i].Seq)
			list = append(list, a)
		}
		return list, err
	}
	stream, last, err := e.artifactStream(ctx, q)
	if err != nil {
		return nil, err
	}
	replaced, sentinel := map[[3]string]bool{}, false
	err = e.walkBack(ctx, stream, last, func(r journal.Record) bool {
		if r.Type == projection.TypeArtifactReceipt {
			a := decodeArtifact(&r, sentinel)
			if id := [3]string{a.Run, a.Type, a.Name}; q.AllVersions || !replaced[id] {
				list, replaced[id] = append(list, a), true
			}
		}
		sentinel = r.Type == projection.TypeArtifactSentinel
		return true
	})
	return list, err
}

func (e *Engine) artifactStream(ctx context.Context, q ArtifactQuery) (stream string, last uint64, err error) {
	if q.Task == "" && q.Run == "" {
		return "", 0, Errorf(InvalidArgument, "earlier versions are listed for one task or one run; name it")
	}
	if q.Task == "" {
		c, err := e.state.Claim(ctx, q.Run)
		if errors.Is(err, projection.ErrNoClaim) {
			head, err := e.state.Stream(ctx, projection.RunStreams+q.Run)
			return projection.RunStreams + q.Run, head.Seq, err
		} else if err != nil {
			return "", 0, err
		}
		q.Task = c.Task
	}
	t, err := e.state.Task(ctx, q.Task)
	return projection.TaskStreams + q.Task, t.LastSeq, err
}

func (e *Engine) readArtifact(ctx context.Context, seq uint64) (Artifact, error) {
	r, err := e.log.Record(ctx, seq)
	var next journal.Record
	if err == nil && r.More {
		next, err = e.log.Record(ctx, seq+1)
	}
	return decodeArtifact(&r, next.Type == projection.TypeArtifactSentinel), err
}

func decodeArtifact(r *journal.Record, sentinel bool) Artifact {
	a := Artifact{Time: r.Time, Actor: r.Actor, Sentinel: sentinel}
	var body receiptBody
	_, _ = json.Unmarshal(r.Data, &a.ArtifactReceipt), json.Unmarshal(r.Body, &body) // As in decodeEvent.
	if a.Seq, a.Metadata = r.Seq, body.Metadata; strings.HasPrefix(r.Stream, projection.TaskStreams) {
		a.Task = r.Stream[len(projection.TaskStreams):]
	}
	return a
}
