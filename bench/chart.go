package main

import (
	"fmt"
	"html"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// chart is a set of lines on logarithmic axes.
type chart struct {
	names  []string
	points map[string]map[float64]float64
}

func (c *chart) add(name string, x, y float64) {
	if c.points == nil {
		c.points = map[string]map[float64]float64{}
	}
	if y <= 0 {
		return
	}
	if c.points[name] == nil {
		c.names, c.points[name] = append(c.names, name), map[float64]float64{}
	}
	c.points[name][x] = y
}

func (c *chart) addMedians(x float64, s samples) {
	for _, contender := range contenders {
		c.add(contender.name, x, median(s[contender.name]))
	}
}

func (b *bench) draw(dir string) error {
	for _, c := range []struct {
		chart             *chart
		file, title, x, y string
	}{
		{&b.recovery, "recovery.svg", "Recovery time against history size (lower is better)", "records in the history", "ms until a task can be read"},
		{&b.commits, "throughput.svg", "Durable commits against writers (higher is better)", "writers (goroutines)", "commits a second"},
	} {
		if len(c.chart.names) == 0 {
			continue
		}
		path := filepath.Join(dir, c.file)
		if err := os.WriteFile(path, []byte(c.chart.svg(c.title, c.x, c.y, b.machine.String())), 0o644); err != nil {
			return err
		}
		b.say("wrote %s", path)
	}
	return nil
}

// colours are Okabe and Ito's, which most colour-blind readers can tell apart.
// Variants of one store share a colour, and differ in their dashes.
var colours = map[string]string{ours: "#d55e00", "sqlite": "#0072b2", "pebble": "#009e73", "bbolt": "#cc79a7"}

func (c *chart) svg(title, xLabel, yLabel, note string) string {
	const left, right, top, bottom = 80.0, 620.0, 50.0, 370.0
	var xs, ys []float64
	for _, points := range c.points {
		xs, ys = slices.AppendSeq(xs, maps.Keys(points)), slices.AppendSeq(ys, maps.Values(points))
	}
	slices.Sort(xs)
	xs = slices.Compact(xs)
	low, high := math.Floor(math.Log10(slices.Min(ys))), math.Floor(math.Log10(slices.Max(ys)))+1
	px := func(x float64) float64 {
		return left + 20 + (right-left-40)*math.Log(x/xs[0])/max(math.Log(xs[len(xs)-1]/xs[0]), 1e-9)
	}
	py := func(y float64) float64 { return bottom - (bottom-top)*(math.Log10(y)-low)/(high-low) }

	var b strings.Builder
	text := func(x, y float64, attributes, s string) {
		fmt.Fprintf(&b, "<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, html.EscapeString(s))
	}
	fmt.Fprintf(&b, "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 840 460\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n"+
		"<title>%s</title>\n<rect width=\"840\" height=\"460\" fill=\"#fff\"/>\n", html.EscapeString(title))
	text(left, 28, `font-size="16" font-weight="bold"`, title)
	for power := low; power <= high; power++ {
		y := math.Pow(10, power)
		fmt.Fprintf(&b, "<path d=\"M%.0f %.1fH%.0f\" stroke=\"#ddd\"/>\n", left, py(y), right)
		text(left-8, py(y)+4, `text-anchor="end"`, number(y))
	}
	for _, x := range xs {
		text(px(x), bottom+20, `text-anchor="middle"`, number(x))
	}
	text((left+right)/2, bottom+42, `text-anchor="middle"`, xLabel)
	text(-(top+bottom)/2, 22, `text-anchor="middle" transform="rotate(-90)"`, yLabel)
	for i, line := range strings.Split(note, "\n") {
		text(20, 438+12*float64(i), `font-size="9" fill="#666"`, line)
	}
	for i, name := range c.names {
		family, variant, _ := strings.Cut(name, "-")
		stroke := fmt.Sprintf(`fill="none" stroke="%s" stroke-width="2"`, colours[family])
		if variant == "grouped" {
			stroke += ` stroke-dasharray="2 3"`
		} else if variant != "" {
			stroke += ` stroke-dasharray="6 4"`
		}
		var points []string
		for _, x := range slices.Sorted(maps.Keys(c.points[name])) {
			y := c.points[name][x]
			points = append(points, fmt.Sprintf("%.1f,%.1f", px(x), py(y)))
			fmt.Fprintf(&b, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\" fill=\"%s\"/>\n", px(x), py(y), colours[family])
		}
		legend := top + 10 + 22*float64(i)
		fmt.Fprintf(&b, "<polyline points=\"%s\" %s/>\n<path d=\"M%.0f %.0fh26\" %s/>\n", strings.Join(points, " "), stroke, right+16, legend, stroke)
		text(right+50, legend+4, "", name)
	}
	return b.String() + "</svg>\n"
}
