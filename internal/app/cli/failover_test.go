//go:build unix

package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/internal/testkit/pgtest"
	"github.com/taskjournal/taskjournal/postgres"
	"github.com/taskjournal/taskjournal/runner"
)

func TestEightRunnersDrainAQueueThroughAFailover(t *testing.T) {
	const tasks = 240
	primary, standby := pgtest.Pair(t)
	url, work, opts := pgtest.URL(primary, standby), t.TempDir(), engine.Options{Backends: postgres.Backends(t.TempDir())}
	e, err := engine.Create(t.Context(), url, opts)
	check(t, err)
	defer e.Close()
	var all engine.Batch
	for i := range tasks { // Each has one attempt, so a claim that was lost or doubled would show.
		all.Commands = append(all.Commands, engine.CreateTask{ID: fmt.Sprint("t", i), To: "b", Description: "d"})
	}
	_, err = e.Do(t.Context(), engine.Request{Command: all})
	check(t, err)

	// The first eight tasks wait until each runner has one, and the last until the failover, which thus comes in mid-work.
	const program = `case $TASKJOURNAL_TASK in t[0-7]) gate=all-open ;; t239) gate=failed-over ;; *) gate=. ;; esac
until [ -e "$0/$gate" ]; do sleep 0.05; done
echo "$TASKJOURNAL_TASK" | tee -a "$0/spawned"`
	var runners [8]*exec.Cmd
	var outputs, complaints [8]strings.Builder
	for i := range runners {
		runners[i] = exec.CommandContext(t.Context(), "journalctl", "run", "--journal", url, "--agent", "b", "--drain", "--json", "--",
			"sh", "-c", program, work)
		runners[i].Env, runners[i].Stdout, runners[i].Stderr = append(os.Environ(), "TASKJOURNAL_CACHE="+t.TempDir()), &outputs[i], &complaints[i]
		check(t, runners[i].Start())
	}
	for seq := uint64(0); getTask(t, e, "t7").State != "working"; {
		head, err := e.Log().Wait(t.Context(), seq)
		check(t, err)
		seq = head.Seq
	}
	check(t, os.WriteFile(filepath.Join(work, "all-open"), nil, 0o600))
	_, err = e.Log().Wait(t.Context(), 2*tasks)
	check(t, err)
	primary.Kill()
	before, err := standby.Ask(`SELECT pg_promote(); SELECT seq FROM taskjournal.journals`)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(work, "failed-over"), nil, 0o600))

	acknowledged := 0
	for i, r := range runners {
		if err := r.Wait(); err != nil {
			t.Errorf("runner %d: %v: %s", i, err, &complaints[i])
		}
		for line := range strings.Lines(outputs[i].String()) {
			var told runner.Outcome
			check(t, json.Unmarshal([]byte(line), &told))
			claim, err := e.Claim(t.Context(), told.Claim.ID)
			if acknowledged++; err != nil || claim.EndSeq != told.Claim.EndSeq || claim.State != "succeeded" || claim.Trace.IsZero() {
				t.Errorf("a runner was told %+v, and the journal has %+v, %v", told.Claim, claim, err)
			}
		}
	}
	text, err := os.ReadFile(filepath.Join(work, "spawned"))
	spawned := slices.Sorted(strings.FieldsSeq(string(text)))
	report, failure := engine.Verify(t.Context(), url, opts, nil)
	check(t, errors.Join(err, failure))
	if len(spawned) != tasks || len(slices.Compact(spawned)) != tasks || acknowledged != tasks || !report.OK || fmt.Sprint(report.Records) == before {
		t.Errorf("%d spawns and %d results of %d tasks; the failover came at seq %s; %+v", len(spawned), acknowledged, tasks, before, report)
	}
}
