package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/taskjournal/taskjournal/audit"
	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/api"
	"github.com/taskjournal/taskjournal/journal"
	"github.com/taskjournal/taskjournal/projection"
	"github.com/taskjournal/taskjournal/snapshot"
	"github.com/taskjournal/taskjournal/statemachine"
)

// Status implements api.Journal.
func (c *Client) Status(ctx context.Context) (engine.Status, error) {
	return ask(ctx, c, api.Status, api.None{})
}

// Tasks implements api.Journal.
func (c *Client) Tasks(ctx context.Context, q engine.TaskListQuery) (engine.TaskPage, error) {
	return ask(ctx, c, api.Tasks, q)
}

// Task implements api.Journal.
func (c *Client) Task(ctx context.Context, q engine.TaskQuery) (engine.Task, error) {
	q.At = cmp.Or(q.At, c.at)
	return ask(ctx, c, api.Task, q)
}

// History implements api.Journal.
func (c *Client) History(ctx context.Context, q engine.TaskQuery) ([]engine.Event, error) {
	q.At = cmp.Or(q.At, c.at)
	list, err := ask(ctx, c, api.History, q)
	return list.Events, err
}

// State implements api.Journal.
func (c *Client) State(ctx context.Context, id string) (projection.Task, error) {
	return ask(ctx, c, api.State, api.Awaited{ID: id})
}

// WaitTask implements api.Journal. It looks once even if ctx has ended.
func (c *Client) WaitTask(ctx context.Context, id string) (projection.Task, error) {
	t, err := await(ctx, c, api.State, api.Awaited{ID: id, Wait: engine.Duration(pollTime)})
	if err != nil && ctx.Err() != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTime)
		defer cancel()
		return ask(last, c, api.State, api.Awaited{ID: id, Wait: engine.Duration(time.Nanosecond)})
	}
	return t, err
}

// Why implements api.Journal.
func (c *Client) Why(ctx context.Context, id string) (engine.Why, error) {
	return ask(ctx, c, api.Why, api.Named{ID: id})
}

// Inbox implements api.Journal.
func (c *Client) Inbox(ctx context.Context, q engine.InboxQuery) (engine.InboxPage, error) {
	return ask(ctx, c, api.Inbox, q)
}

// Claim implements api.Journal.
func (c *Client) Claim(ctx context.Context, id string) (projection.Claim, error) {
	return ask(ctx, c, api.Claim, api.Awaited{ID: id})
}

// WaitClaim implements api.Journal.
func (c *Client) WaitClaim(ctx context.Context, id string) (projection.Claim, error) {
	return await(ctx, c, api.Claim, api.Awaited{ID: id, Wait: engine.Duration(pollTime)})
}

// Trace implements api.Journal.
func (c *Client) Trace(ctx context.Context, claim string) ([]engine.TraceLine, error) {
	list, err := ask(ctx, c, api.Trace, api.Named{ID: claim})
	return list.Lines, err
}

// ReadTrace implements api.Journal.
func (c *Client) ReadTrace(ctx context.Context, trace projection.Blob) ([]engine.TraceLine, error) {
	if trace.IsZero() {
		return nil, nil
	}
	list, err := ask(ctx, c, api.ReadTrace, api.Digest{Digest: trace.Digest})
	return list.Lines, err
}

// Artifacts implements api.Journal.
func (c *Client) Artifacts(ctx context.Context, q engine.ArtifactQuery) (all []engine.Artifact, err error) {
	for params := (api.ArtifactParams{ArtifactQuery: q, Limit: 1000}); ; {
		page, err := ask(ctx, c, api.Artifacts, params)
		for _, a := range page.Artifacts {
			c.runs.Store(a.Digest, a.Run)
		}
		if all, params.After = append(all, page.Artifacts...), page.Next; err != nil || page.Next == 0 {
			return all, err
		}
	}
}

// OpenBlob implements api.Journal, and checks the digest here too.
func (c *Client) OpenBlob(ctx context.Context, b projection.Blob) (io.ReadCloser, error) {
	q, content := api.BlobParams{Digest: b.Digest}, &checked{sum: sha256.New(), want: b.Digest}
	if run, ok := c.runs.Load(b.Digest); ok {
		q.Run, _ = run.(string)
	}
	err := c.call(ctx, exchange{Route: api.Download.Route, path: api.Download.URL(q, c.at), keep: true, read: func(_ http.Header, body io.ReadCloser) error {
		content.ReadCloser = body
		return nil
	}})
	if err != nil {
		return nil, err
	}
	return content, nil
}

type checked struct {
	io.ReadCloser
	sum  hash.Hash
	want journal.Hash
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if c.sum.Write(p[:n]); errors.Is(err, io.EOF) && journal.Hash(c.sum.Sum(nil)) != c.want {
		err = engine.Errorf(engine.Corrupt, "the content that arrived does not have the digest %s; run verify", c.want)
	} else if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the download was cut off (%w), as it also is if the content is damaged; try again, and then run verify", err)
	}
	return n, err
}

// Handoff implements api.Journal.
func (c *Client) Handoff(ctx context.Context, run string) (string, error) {
	text, err := ask(ctx, c, api.Handoff, api.Named{ID: run})
	return text.Markdown, err
}

// Missions implements api.Journal.
func (c *Client) Missions(ctx context.Context, q engine.MissionListQuery) (engine.MissionPage, error) {
	return ask(ctx, c, api.Missions, q)
}

// Mission implements api.Journal.
func (c *Client) Mission(ctx context.Context, id string) (engine.Mission, error) {
	return ask(ctx, c, api.Mission, api.Named{ID: id})
}

// Intent implements api.Journal.
func (c *Client) Intent(ctx context.Context, q engine.MissionIntent) (projection.Intent, error) {
	return ask(ctx, c, api.Intent, q)
}

// Machines implements api.Journal.
func (c *Client) Machines(ctx context.Context) ([]*statemachine.Machine, error) {
	list, err := ask(ctx, c, api.Machines, api.None{})
	machines := make([]*statemachine.Machine, len(list.Machines))
	for i := 0; i < len(machines) && err == nil; i++ {
		machines[i], err = statemachine.New(list.Machines[i])
	}
	return machines, err
}

// Machine implements api.Journal.
func (c *Client) Machine(ctx context.Context, name string) (*statemachine.Machine, error) {
	machines, err := c.Machines(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, m := range machines {
		if names = append(names, m.Name()); m.Name() == name {
			return m, nil
		}
	}
	return nil, engine.Errorf(engine.NotFound, "there is no machine %q; define it first, or use one of %s", name, strings.Join(names, ", "))
}

// Settings implements api.Journal.
func (c *Client) Settings(ctx context.Context) ([]engine.Setting, error) {
	list, err := ask(ctx, c, api.Settings, api.None{})
	return list.Settings, err
}

// Snapshot implements api.Journal.
func (c *Client) Snapshot(ctx context.Context, rebuild bool) error {
	_, err := ask(ctx, c, api.Snapshot, api.SnapshotParams{Rebuild: rebuild})
	return err
}

// Snapshots implements api.Journal.
func (c *Client) Snapshots(ctx context.Context) ([]snapshot.Info, error) {
	list, err := ask(ctx, c, api.Snapshots, api.None{})
	for _, why := range list.Damaged {
		list.Snapshots = append(list.Snapshots, snapshot.Info{Err: errors.New(why)})
	}
	return list.Snapshots, err
}

// CollectBlobs implements api.Journal.
func (c *Client) CollectBlobs(ctx context.Context, olderThan time.Duration, dryRun bool) (engine.Collected, error) {
	return ask(ctx, c, api.Collect, api.CollectParams{OlderThan: new(engine.Duration(olderThan)), DryRun: dryRun})
}

// Verify has the server verify its files, and itself holds the log against the checkpoints.
func (c *Client) Verify(ctx context.Context, trust audit.Trust, progress func(done, total uint64)) (audit.Verdict, error) {
	verdict, err := ask(ctx, c, api.Verify, api.None{})
	if err != nil {
		return verdict, err
	}
	return audit.VerifyLog(ctx, verdict.Report, c.Log(), trust, progress)
}

// Replay is engine.Replay on the server.
func (c *Client) Replay(ctx context.Context, how engine.ReplayOptions) (engine.Replayed, error) {
	return ask(ctx, c, api.Replay, how)
}

// Report is audit.WriteReport on the server.
func (c *Client) Report(ctx context.Context, q audit.Query, out io.Writer) (audit.Verdict, error) {
	report, err := ask(ctx, c, api.Report, q)
	if err == nil {
		_, err = io.WriteString(out, report.HTML)
	}
	return report.Verdict, err
}
