package cli

import (
	"bufio"
	"fmt"
	"io"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/taskjournal/taskjournal/engine"
)

// answer is a line of apply's output.
type answer struct {
	engine.Reply
	Error *engine.Error `json:"error"`
}

// racers are processes of apply.
type racers struct {
	t        *testing.T
	requests []io.Writer
	answers  []*bufio.Scanner
}

func startRacers(t *testing.T, dir string, count int) *racers {
	t.Helper()
	r := &racers{t: t}
	for range count {
		cmd := journalctl(dir, "apply", "--actor", "ops")
		in, _ := cmd.StdinPipe()
		out, _ := cmd.StdoutPipe()
		check(t, cmd.Start())
		t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
		r.requests, r.answers = append(r.requests, in), append(r.answers, bufio.NewScanner(out))
	}
	return r
}

// race gives the first count processes a request each, and only then listens.
func (r *racers) race(count int, request func(i int) string) []answer {
	r.t.Helper()
	for i := range count {
		fmt.Fprintln(r.requests[i], request(i))
	}
	answers := make([]answer, count)
	for i := range answers {
		r.answers[i].Scan()
		check(r.t, json.Unmarshal(r.answers[i].Bytes(), &answers[i]))
	}
	return answers
}

// do has one process carry out a request that must succeed.
func (r *racers) do(format string, args ...any) engine.Reply {
	r.t.Helper()
	a := r.race(1, func(int) string { return fmt.Sprintf(format, args...) })[0]
	if a.Error != nil {
		r.t.Fatal(a.Error)
	}
	return a.Reply
}

func TestOfEightClaimingProcessesOneWinsAndTheOthersLearnWho(t *testing.T) {
	dir := t.TempDir()
	output(t, journalctl(dir, "init"))
	r := startRacers(t, dir, 8)
	for round := range 100 {
		r.do(`{"action":"task.create","id":"t%d","to":"builder","description":"d"}`, round)
		permits, holders := 0, map[string]int{}
		for _, a := range r.race(8, func(int) string {
			return fmt.Sprintf(`{"action":"inbox.claim","agent":"builder","task":"t%d","lease":"1h"}`, round)
		}) {
			if a.Error == nil && *a.Spawn {
				permits++
				holders[a.Claim.ID]++
			} else if a.Error != nil && a.Error.Code == engine.AlreadyClaimed {
				holders[a.Error.Claim.ID]++
			} else {
				t.Fatalf("round %d: %+v", round, a)
			}
		}
		if permits != 1 || len(holders) != 1 {
			t.Fatalf("round %d: %d permits, and the holders %v", round, permits, holders)
		}
	}
}
