package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

func spend(t *testing.T, claim, counters string) engine.AddUsage {
	t.Helper()
	numbers := map[string]string{}
	for word := range strings.FieldsSeq(counters) {
		name, number, _ := strings.Cut(word, "=")
		numbers[name] = number
	}
	usage, err := projection.NewUsage(numbers)
	check(t, err)
	return engine.AddUsage{Claim: claim, Usage: usage}
}

func TestUsageIsSummedOverAttemptsChildrenAndTime(t *testing.T) {
	opts, advance := withClock(busy())
	f := start(t, opts)
	f.do(engine.OpenMission{ID: "m", Target: "docs", Packet: []byte(`"p"`), Dispatch: "builder"})
	parent := f.claims("m@1")
	early := f.do(spend(t, parent, "usd=0.1 tokens=5"), engine.RenewClaim{Claim: parent}).Seq
	f.do(engine.RenewClaim{Claim: parent}, with(child("c", "m@1"), func(c *engine.CreateTask) { c.To = "other" }), engine.AwaitChildren{Claim: parent})
	advance(24 * time.Hour)
	failed := f.do(engine.ClaimTask{Agent: "other"}).Claim.ID
	f.do(finish(failed, 1), spend(t, failed, "usd=0.2")) // The report comes after the end.
	second := f.claims("m@1")
	for range 2 {
		_, err := f.try("k", spend(t, second, "usd=0.04"))
		check(t, err)
	}
	f.do(create("alone"))
	alone := f.claims("alone")
	f.do(spend(t, alone, "tokens=1"))

	f = f.reopen()
	for q, want := range map[engine.TaskQuery]string{
		{ID: "m@1"}: "tokens=5 usd=0.34", {ID: "m@1", Last: 1}: "tokens=5 usd=0.34", {ID: "c"}: "usd=0.2", {ID: "c", Last: 1}: "usd=0.2",
		{ID: "m@1", At: engine.Point{Seq: early}}: "tokens=5 usd=0.1", {ID: "m@1", At: engine.Point{Seq: early - 2}}: "",
	} {
		if got := f.task(q).Usage.String(); got != want {
			t.Errorf("%+v has the usage %q, want %q", q, got, want)
		}
	}
	for q, want := range map[*engine.UsageQuery]string{
		{}:                          "builder: tokens=6 usd=0.14; other: usd=0.2; ",
		{By: engine.UsageByTask}:    "alone: tokens=1; c: usd=0.2; m@1: tokens=5 usd=0.14; ",
		{By: engine.UsageByMission}: "m: tokens=5 usd=0.34; ",
		{By: engine.UsageByDay}:     "2033-05-18: tokens=5 usd=0.1; 2033-05-19: tokens=1 usd=0.24; ",
		{By: engine.UsageByDay, Zone: "America/New_York", Since: opts.Clock()}: "2033-05-18: tokens=1 usd=0.24; ",
		{Until: opts.Clock().Add(-time.Microsecond)}:                           "builder: tokens=5 usd=0.1; ",
	} {
		rows, err := f.Usage(t.Context(), *q)
		check(t, err)
		got := ""
		for _, row := range rows {
			got += fmt.Sprintf("%s: %v; ", row.Name(), row.Usage)
		}
		if got != want {
			t.Errorf("%+v gives %q, want %q", q, got, want)
		}
	}
	records, err := f.Records(t.Context(), engine.RecordQuery{Subject: engine.Subject{Task: "m@1"}})
	check(t, err)
	reports := 0
	for _, r := range records {
		if r.Type == projection.TypeClaimUsage {
			reports++
		}
	}
	if reports != 2 {
		t.Errorf("the task's records have %d reports, want also the one before the renewals", reports)
	}
	f.sound()
}

func TestUsageHasLimits(t *testing.T) {
	f := start(t, engine.Options{})
	f.do(create("t"))
	claim := f.claim()
	f.refused(engine.InvalidArgument, "", engine.AddUsage{Claim: claim})
	f.refused(engine.TooLarge, "", spend(t, claim, "n=1e31"))
	f.refused(engine.NotFound, "", spend(t, "missing", "n=1"))
	for i := range projection.MaxAttemptCounters {
		f.do(spend(t, claim, fmt.Sprintf("n%d=1", i)))
	}
	f.refused(engine.TooLarge, "", spend(t, claim, "more=1"))
	_, err := engine.ParseRequest([]byte(`{"action":"inbox.usage","claim":"c","usage":{"usd":"0,04"}}`))
	if !strings.Contains(wantCode(t, err, engine.InvalidRequest).Message, `"usd" is a string`) {
		t.Error(err)
	}
}
