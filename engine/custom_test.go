package engine_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/taskjournal/taskjournal/engine"
	"github.com/taskjournal/taskjournal/projection"
)

var errOverdrawn = errors.New("overdrawn")

// balances keeps each account's sum, and refuses to let it fall below zero.
func balances() projection.Custom {
	return projection.Custom{Name: "balances", Version: 1, Streams: "account/", Apply: func(s projection.Store, e projection.Event) error {
		var data struct {
			Amount int `json:"amount"`
		}
		if err := json.Unmarshal(e.Data, &data); err != nil {
			return err
		}
		balance, _ := strconv.Atoi(string(s.Get(e.Stream)))
		s.Set(e.Stream, []byte(strconv.Itoa(balance+data.Amount)))
		if balance+data.Amount < 0 {
			return errOverdrawn
		}
		return nil
	}}
}

func pay(account string, amount int) engine.Append {
	return engine.Append{Stream: "account/" + account, Type: "paid", Data: fmt.Appendf(nil, `{"amount":%d}`, amount)}
}

func (f *fixture) balances() string {
	f.t.Helper()
	var all []string
	check(f.t, f.Range(f.t.Context(), "balances", "account/", func(key string, value []byte) bool {
		all = append(all, key+"="+string(value))
		return true
	}))
	return strings.Join(all, " ")
}

func TestAProjectionOfOnesOwnIsCheckedAndSnapshotted(t *testing.T) {
	opts, applied := busy(), 0
	counting := balances()
	counting.Apply = func(s projection.Store, e projection.Event) error { applied++; return balances().Apply(s, e) }
	opts.Projections = []projection.Custom{counting}
	f := start(t, opts)
	for range 40 {
		f.do(pay("a", 1))
	}
	if e := f.refused(engine.ProjectionRefused, "", batch(pay("b", 41), pay("a", -41))); !errors.Is(&e, errOverdrawn) {
		t.Errorf("got %v", e)
	}
	check(t, f.Close())
	plain := f.open(busy()) // A program without the projection moves the others on.
	for i := range 20 {
		plain.do(create(fmt.Sprint(i)))
	}
	plain.do(pay("c", 5))
	applied = 0
	if f = f.open(opts); f.balances() != "account/a=40 account/c=5" || applied != 1 {
		t.Errorf("balances %s after %d events", f.balances(), applied)
	}
	f.sound()

	opts.Projections[0].Version, applied = 2, 0
	if f = f.open(opts); applied != 41 || !strings.Contains(f.warnings, "version 1") {
		t.Errorf("a new version replayed %d events; warnings %q", applied, f.warnings)
	}
}

func TestARejectedStoredRecordStopsThatProjectionAlone(t *testing.T) {
	plain := start(t, busy())
	plain.do(pay("a", 1), batch(pay("b", 1), pay("a", -2), pay("b", 1)), pay("b", 1), create("t"))
	opts := busy()
	opts.Projections = []projection.Custom{{Name: "count", Apply: func(s projection.Store, _ projection.Event) error {
		s.Set("n", append(s.Get("n"), 'x'))
		return nil
	}}, balances()}
	check(t, plain.Close())
	f := plain.open(opts)
	_, err := f.Get(t.Context(), "balances", "account/a")
	if !strings.Contains(wantCode(t, err, engine.ProjectionStopped).Message, "seq 4") || !strings.Contains(f.warnings, "overdrawn") || len(f.status().Attention) != 1 {
		t.Errorf("got %v; warnings %q", err, f.warnings)
	}
	f.refused(engine.ProjectionStopped, "", pay("a", 1))
	f.do(move("t", "working"), engine.Append{Stream: "other", Type: "t"})
	if n, err := f.Get(t.Context(), "count", "n"); err != nil || len(n) != 6 || f.report().OK {
		t.Errorf("the other projection counted %q, %v", n, err)
	}
}
