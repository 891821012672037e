//go:build browser

package web_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskjournal/taskjournal/engine"
)

const (
	fleetTasks   = 100_000
	fleetRunners = 16
	fleetRounds  = 5
	roundTime    = 6 * time.Second
)

// work creates a task, claims the oldest and finishes it. One in a hundred fails.
func (s *site) work(ctx context.Context, n int64) error {
	agent := fmt.Sprint("agent-", n%8)
	if _, err := s.writer.Do(ctx, engine.Request{Command: engine.CreateTask{To: agent, Description: fmt.Sprint("Tidy part ", n, " of the changelog")}}); err != nil {
		return err
	}
	reply, err := s.writer.Do(ctx, engine.Request{Command: engine.ClaimTask{Agent: agent}})
	if err != nil {
		return err
	}
	finish := engine.FinishAttempt{Claim: reply.Claim.ID, ExitStatus: new(0)}
	if n%100 == 0 {
		finish.ExitStatus, finish.Reason = new(1), "the tests fail"
	}
	_, err = s.writer.Do(ctx, engine.Request{Command: finish})
	return err
}

// runFleet has some runners work while more says so, each with a pause after a task. It returns the tasks
// done in a second, and the 99th percentile of the time for one.
func (s *site) runFleet(b *testing.B, runners int, pause time.Duration, more func(done int64) bool) (rate, p99 float64) {
	b.Helper()
	var wg sync.WaitGroup
	var begun atomic.Int64
	times, start := make([][]float64, runners), time.Now()
	for i := range runners {
		wg.Go(func() {
			for n := begun.Add(1); more(n); n = begun.Add(1) {
				before := time.Now()
				if err := s.work(b.Context(), n); err != nil {
					b.Error(err)
					return
				}
				times[i] = append(times[i], time.Since(before).Seconds())
				time.Sleep(pause)
			}
		})
	}
	wg.Wait()
	all := slices.Sorted(slices.Values(slices.Concat(times...)))
	return float64(len(all)) / time.Since(start).Seconds(), all[len(all)*99/100]
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkBusyFleet times the first view of 100,000 tasks, all of which have run within the hour that its
// charts cover. It also compares a fleet's work with that view open to its work without, in alternate rounds.
func BenchmarkBusyFleet(b *testing.B) {
	for _, fleet := range []struct {
		name  string
		pause time.Duration
	}{{"paced", 50 * time.Millisecond}, {"flat-out", 0}} {
		b.Run(fleet.name, func(b *testing.B) {
			s, page := newSite(b), newChromium(b)
			s.runFleet(b, 256, 0, func(n int64) bool { return n <= fleetTasks })
			secret, _ := s.token(b, engine.RoleAdmin)
			page.signIn(b, s.url()+"#missions", secret)
			figures := map[string][]float64{}
			for range fleetRounds {
				page.open(b, "about:blank")
				end := time.Now().Add(roundTime)
				rate, p99 := s.runFleet(b, fleetRunners, fleet.pause, func(int64) bool { return time.Now().Before(end) })

				var drawn atomic.Bool
				var wg sync.WaitGroup
				wg.Go(func() { s.runFleet(b, fleetRunners, fleet.pause, func(int64) bool { return !drawn.Load() }) })
				page.open(b, s.url())
				for _, part := range [][2]string{{"view-ms", ".items"}, {"charts-ms", ".chart"}} {
					page.until(b, `document.querySelector(%q)`, part[1])
					ms, err := strconv.ParseFloat(page.value(b, "performance.now()"), 64)
					must(b, err)
					figures[part[0]] = append(figures[part[0]], ms)
				}
				drawn.Store(true)
				wg.Wait()

				end = time.Now().Add(roundTime)
				rateOpen, p99Open := s.runFleet(b, fleetRunners, fleet.pause, func(int64) bool { return time.Now().Before(end) })
				figures["tasks/s"] = append(figures["tasks/s"], rate)
				figures["rate-ratio"] = append(figures["rate-ratio"], rateOpen/rate)
				figures["p99-ratio"] = append(figures["p99-ratio"], p99Open/p99)
			}
			for unit, values := range figures {
				b.Logf("%s: %.3f", unit, values)
				b.ReportMetric(median(values), unit)
			}
			b.ReportMetric(figures["charts-ms"][0], "first-charts-ms") // Only then does the server read the whole hour.
			b.ReportMetric(0, "ns/op")
		})
	}
}
