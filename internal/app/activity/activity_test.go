package activity_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/importer"
	"github.com/taskjournal/taskjournal/internal/app/activity"
	"github.com/taskjournal/taskjournal/projection"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSums(t *testing.T) {
	start := time.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC)
	var seconds atomic.Int64
	e, err := engine.Create(t.Context(), t.TempDir(), engine.Options{Clock: func() time.Time { return start.Add(time.Duration(seconds.Load()) * time.Second) }})
	must(t, err)
	defer e.Close()
	do := func(at int64, c engine.Command) engine.Reply {
		t.Helper()
		seconds.Store(at)
		reply, err := e.Do(t.Context(), engine.Request{Command: c})
		must(t, err)
		return reply
	}
	claim := func(at int64, id string) string {
		return do(at, engine.ClaimTask{Agent: "a", Task: id, Lease: engine.Duration(time.Hour)}).Claim.ID
	}
	var later engine.Delay
	must(t, later.UnmarshalText([]byte("2026-12-25T10:01:00Z")))
	usage, err := projection.NewUsage(map[string]string{"usd": "0.1"})
	must(t, err)

	do(0, engine.CreateTask{ID: "plain", To: "a", Description: "d"})
	do(0, engine.CreateTask{ID: "delayed", To: "a", Description: "d", NotBefore: &later, Attempts: 2})
	do(0, engine.CreateTask{ID: "blocked", To: "a", Description: "d", Needs: []string{"plain"}})
	first := claim(10, "plain")
	do(20, engine.AddUsage{Claim: first, Usage: usage})
	do(21, engine.AddUsage{Claim: first, Usage: usage})
	middle := do(30, engine.FinishAttempt{Claim: first, ExitStatus: new(0)}).Seq
	do(40, engine.AddMessage{ID: "plain", Text: "This does not move the completion."})
	do(50, engine.AddMessage{ID: "blocked", Text: "This does not end a wait."})
	do(63, engine.FinishAttempt{Claim: claim(63, "delayed"), ExitStatus: new(1)})
	claim(70, "blocked")
	do(130, engine.FinishAttempt{Claim: claim(130, "delayed"), ExitStatus: new(1)})
	_, err = importer.Import(t.Context(), e, strings.NewReader(`{"task_id":"old","state":"working"}`+"\n"+`{"task_id":"old","state":"completed"}`), importer.Options{})
	must(t, err)
	do(130, engine.Append{Stream: "mine", Type: "mine.done", Data: []byte(`{"to":"completed"}`)})

	const minute0, minute1, minute2 = "10:00 1 0 1 10000 usd=0.2;", "10:01 0 0 2 43000 ;", "10:02 0 1 0 0 ;"
	cache := activity.NewCache(e)
	want := func(q activity.Query, now time.Duration, sums string) {
		t.Helper()
		series, err := cache.Sum(t.Context(), q, start.Add(now))
		must(t, err)
		got := ""
		for _, i := range series.Intervals {
			if i != (activity.Interval{Start: i.Start}) {
				got += fmt.Sprintf("%s %d %d %d %d %s;", i.Start.Format("15:04"), i.Completed, i.Failed, i.Started, i.WaitedMS, i.Usage)
			}
		}
		if got != sums || len(series.Intervals) != cmp.Or(q.Steps, 60) {
			t.Errorf("%+v gives %q in %d intervals, want %q", q, got, len(series.Intervals), sums)
		}
	}
	want(activity.Query{Steps: 2}, 150*time.Second, minute1+minute2)
	want(activity.Query{}, 150*time.Second, minute0+minute1+minute2)
	want(activity.Query{At: engine.Point{Seq: middle}}, time.Hour, minute0)
	want(activity.Query{Steps: 1}, 70*time.Second, minute1)
	do(140, engine.MoveTask{ID: "blocked", State: "failed"})
	want(activity.Query{Step: engine.Duration(time.Hour), Steps: 1}, 150*time.Second, "10:00 1 2 3 53000 usd=0.2;")
	want(activity.Query{Steps: 1440}, 24*time.Hour+time.Minute, "10:02 0 2 0 0 ;")
	want(activity.Query{Steps: 3}, 150*time.Second, minute0+minute1+"10:02 0 2 0 0 ;")

	for _, q := range []activity.Query{{Steps: 1441}, {Step: engine.Duration(90 * time.Second)}, {Step: engine.Duration(-time.Minute)}} {
		if _, err := cache.Sum(t.Context(), q, start); !errors.Is(err, engine.InvalidArgument) {
			t.Errorf("%+v gives %v", q, err)
		}
	}
}
