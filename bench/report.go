package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
)

// samples holds each contender's measurements of one figure.
type samples map[string][]float64

func (s samples) add(name string, value float64) { s[name] = append(s[name], value) }

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return sorted[min(int(q*float64(len(sorted))), len(sorted)-1)]
}

func median(values []float64) float64 { return quantile(values, 0.5) }

// direction says which way is better.
type direction string

const (
	higher direction = "higher"
	lower  direction = "lower"
)

// best returns the peer with the best median, among those with a prefix.
func (s samples) best(better direction, prefix string) (name string) {
	for _, c := range contenders {
		if c.name == ours || len(s[c.name]) == 0 || !strings.HasPrefix(c.name, prefix) {
			continue
		}
		if name == "" || median(s[c.name]) > median(s[name]) == (better == higher) {
			name = c.name
		}
	}
	return name
}

// figure compares our median with a peer's.
type figure struct {
	Name     string    `json:"name"`
	Unit     string    `json:"unit"`
	Ours     float64   `json:"ours"`
	Peer     float64   `json:"peer,omitzero"`
	PeerName string    `json:"peer_name,omitzero"`
	Ratio    float64   `json:"ratio,omitzero"` // ours over the peer's
	Better   direction `json:"better"`
	Target   float64   `json:"target,omitzero"` // for the ratio
	Met      *bool     `json:"met,omitzero"`
	Samples  samples   `json:"samples"`
}

// compare makes a figure. A target of 0 is none.
func compare(name, unit string, s samples, peer string, better direction, target float64) figure {
	f := figure{Name: name, Unit: unit, Ours: median(s[ours]), Peer: median(s[peer]), PeerName: peer, Better: better, Target: target, Samples: s}
	if f.Peer != 0 {
		f.Ratio = f.Ours / f.Peer
	}
	if target != 0 {
		f.Met = new(f.Peer != 0 && (better == higher && f.Ratio >= target || better == lower && f.Ratio <= target))
	}
	return f
}

// row is a line of the table. Its Met also covers the targets among Also.
type row struct {
	figure
	Also    []figure `json:"also,omitempty"`
	Missed  []string `json:"missed,omitempty"` // the names of those that were
	Machine machine  `json:"machine"`
}

func (b *bench) addRow(f figure, also ...figure) {
	r := row{figure: f, Machine: b.machine}
	r.noteMiss(f)
	for _, other := range also {
		r.add(other)
	}
	b.rows = append(b.rows, r)
}

func (r *row) add(f figure) {
	r.Also = append(r.Also, f)
	r.noteMiss(f)
}

func (r *row) noteMiss(f figure) {
	if f.Met != nil && !*f.Met {
		r.Met, r.Missed = new(false), append(r.Missed, f.Name)
	}
}

func (b *bench) printJSON(out io.Writer) error {
	for _, r := range b.rows {
		line, err := json.Marshal(r, json.Deterministic(true))
		if err != nil {
			return err
		}
		if _, err := out.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	return nil
}

// number prints three significant digits.
func number(v float64) string {
	switch size := math.Abs(v); {
	case size >= 1e6:
		return number(v/1e6) + "M"
	case size >= 9995:
		return number(v/1e3) + "k"
	case size >= 999.5:
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func (f figure) cells(indent string) string {
	var peer, ratio, target, met string
	if f.PeerName != "" {
		peer, ratio = number(f.Peer)+" "+f.PeerName, number(f.Ratio)
	}
	if f.Met != nil {
		target = map[direction]string{higher: ">= ", lower: "<= "}[f.Better] + number(f.Target)
		met = map[bool]string{true: "met", false: "MISSED"}[*f.Met]
	}
	var others []string
	for _, c := range contenders[1:] {
		if values := f.Samples[c.name]; c.name != f.PeerName && len(values) > 0 {
			others = append(others, number(median(values))+" "+c.name)
		}
	}
	return strings.Join([]string{indent + f.Name, f.Unit, number(f.Ours), peer, ratio, target, met, strings.Join(others, ", ")}, "\t")
}

func (b *bench) printTable(out io.Writer) error {
	fmt.Fprintf(out, "\n%s\nTimes and rates are medians of %d. Histories of %s records; the largest has %s.\n\n", b.machine, b.rounds, number(float64(b.main())), number(float64(b.largest())))
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NAME\tUNIT\tOURS\tAGAINST\tRATIO\tTARGET\t\tOTHERS")
	for _, r := range b.rows {
		r.Met = nil
		if r.Target != 0 {
			r.Met = new(!slices.Contains(r.Missed, r.Name)) // Each line answers for itself.
		}
		fmt.Fprintln(w, r.cells(""))
		for _, f := range r.Also {
			fmt.Fprintln(w, f.cells("  "))
		}
	}
	return w.Flush()
}
