package api

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/statemachine"
)

// The functions here are the reads that take more than one [Endpoint.Ask] through a server.

// ReadTask is Engine.ReadTask, here or through a server. Call release when the reader is no longer needed.
func ReadTask(ctx context.Context, j Journal, q engine.TaskQuery) (task *engine.TaskReader, release func(), err error) {
	switch j := j.(type) {
	case Remote:
		return j.DownloadTask(ctx, q)
	case *engine.Engine:
		task, err = j.ReadTask(ctx, q)
		return task, func() {}, err
	}
	return nil, nil, fmt.Errorf("a %T is neither an engine nor a client", j)
}

// lastLookTime bounds the request that WaitTask makes after its context has ended.
const lastLookTime = 10 * time.Second

// WaitTask is Engine.WaitTask, here or through a server. Like that, it looks at the task once even
// if ctx has ended, so that the error gives the task's state.
func WaitTask(ctx context.Context, j Journal, id string) (projection.Task, error) {
	task, err := State.Ask(ctx, j, Awaited{ID: id, Wait: PollWait})
	server, isRemote := j.(Remote)
	if !isRemote || err == nil || ctx.Err() == nil {
		return task, err
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLookTime)
	defer cancel()
	return State.AskOnce(last, server, Awaited{ID: id, Wait: engine.Duration(time.Nanosecond)})
}

// AllArtifacts is Engine.Artifacts, here or through a server, which gives them a page at a time.
func AllArtifacts(ctx context.Context, j Journal, q engine.ArtifactQuery) ([]engine.Artifact, error) {
	if local, ok := j.(*engine.Engine); ok {
		return local.Artifacts(ctx, q)
	}
	var all []engine.Artifact
	params := ArtifactParams{ArtifactQuery: q, Limit: maxPage}
	for {
		page, err := Artifacts.Ask(ctx, j, params)
		all = append(all, page.Artifacts...)
		if err != nil || page.Next == 0 {
			return all, err
		}
		params.After = page.Next
	}
}

// OpenArtifact returns an artifact's content, here or through a server.
func OpenArtifact(ctx context.Context, j Journal, a engine.Artifact) (io.ReadCloser, error) {
	if server, ok := j.(Remote); ok {
		return server.OpenArtifact(ctx, a)
	}
	return j.OpenBlob(ctx, a.Blob())
}

// AllMachines is Engine.Machines, here or through a server.
func AllMachines(ctx context.Context, j Journal) ([]*statemachine.Machine, error) {
	list, err := Machines.Ask(ctx, j, None{})
	if err != nil {
		return nil, err
	}
	all := make([]*statemachine.Machine, len(list.Machines))
	for i, definition := range list.Machines {
		all[i], err = statemachine.New(definition)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
