package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"ctrbox/internal/sandbox/cgroup"
	"ctrbox/internal/sys/host"
)

// target is the limit that a row's figure should meet.
type target struct {
	Bound   float64 `json:"bound"`
	AtLeast bool    `json:"atLeast,omitempty"`
}

func atMost(bound float64) target  { return target{Bound: bound} }
func atLeast(bound float64) target { return target{Bound: bound, AtLeast: true} }

// row is one figure. With a Baseline, the target is for the ratio.
type row struct {
	Group    string  `json:"group"`
	Name     string  `json:"name"`
	Unit     string  `json:"unit"`
	Value    float64 `json:"value"`
	Baseline float64 `json:"baseline,omitempty"`
	Ratio    float64 `json:"ratio,omitempty"`
	Target   target  `json:"target"`
	Holds    bool    `json:"holds"`
}

type spread struct {
	Median float64 `json:"median"`
	P99    float64 `json:"p99"`
}

// latency is a small program's time in milliseconds, run in four ways.
type latency struct {
	Language     string `json:"language"`
	Ctrbox       spread `json:"ctrbox"`
	NoSandbox    spread `json:"noSandbox"`
	TaskExec     spread `json:"taskExec"`
	NewContainer spread `json:"newContainer"`
}

// setTimes is the mean time of a set's programs in milliseconds, with no sandbox and in ctrbox.
type setTimes struct {
	Title     string  `json:"title"`
	Programs  int     `json:"programs"`
	Build     string  `json:"build"`
	NoSandbox float64 `json:"noSandbox"`
	First     float64 `json:"first"`
	Repeated  float64 `json:"repeated"`
}

// cost is a figure for sizing a cluster, and has no target.
type cost struct {
	Name  string  `json:"name"`
	Unit  string  `json:"unit"`
	Value float64 `json:"value"`
}

type report struct {
	Date      string     `json:"date"`
	Machine   string     `json:"machine"`
	Sets      []setTimes `json:"sets"`
	Latencies []latency  `json:"latencies"`
	Costs     []cost     `json:"costs"`
	Rows      []row      `json:"rows"`
}

func newReport() *report {
	version := map[bool]string{true: "v2", false: "v1"}[cgroup.Unified()]
	return &report{
		Date:    time.Now().UTC().Format(time.DateOnly),
		Machine: fmt.Sprintf("%d cores, %s, %d GiB, cgroup %s", runtime.NumCPU(), runtime.GOARCH, (host.TotalMemory()+1<<29)>>30, version),
	}
}

func (b *bench) compare(name, unit string, value, baseline float64, bound target) {
	b.add(row{Name: name, Unit: unit, Value: value, Baseline: baseline, Ratio: value / baseline, Target: bound}, value/baseline)
}

func (b *bench) state(name, unit string, value float64, bound target) {
	b.add(row{Name: name, Unit: unit, Value: value, Target: bound}, value)
}

func (b *bench) cost(name, unit string, value float64) {
	b.report.Costs = append(b.report.Costs, cost{name, unit, value})
}

func (b *bench) add(r row, figure float64) {
	r.Group, r.Holds = b.group, figure == r.Target.Bound || figure > r.Target.Bound == r.Target.AtLeast
	b.report.Rows = append(b.report.Rows, r)
	fmt.Fprint(os.Stderr, r.line())
}

func (r *report) addLatency(language string, ours, plain, exec, container samples) {
	of := func(s samples) spread { return spread{s.median(), s.quantile(0.99)} }
	r.Latencies = append(r.Latencies, latency{language, of(ours), of(plain), of(exec), of(container)})
}

// figure keeps three significant digits, and writes no exponent.
func figure(value float64) string {
	if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(math.Abs(value))))), 64)
}

func (s spread) String() string { return figure(s.Median) + " (" + figure(s.P99) + ")" }

func (r row) line() string {
	baseline, ratio := "", ""
	if r.Baseline != 0 {
		baseline, ratio = figure(r.Baseline)+" "+r.Unit, figure(r.Ratio)
	}
	return fmt.Sprintf("| %s | %s %s | %s | %s | %s %.4g | %s |\n", r.Name, figure(r.Value), r.Unit, baseline, ratio,
		map[bool]string{true: "≥", false: "≤"}[r.Target.AtLeast], r.Target.Bound, map[bool]string{true: "yes", false: "**no**"}[r.Holds])
}

// summary is the part of the report that the docs show.
func (r *report) summary() string {
	var text strings.Builder
	fmt.Fprintf(&text, "One run of `make bench` on %s: %s.\n", r.Date, r.Machine)
	if len(r.Sets) > 0 {
		text.WriteString("\n| Real programs, mean in ms (share of no sandbox) | No sandbox | First call | Repeated | Toolchain |\n| --- | --- | --- | --- | --- |\n")
	}
	for _, s := range r.Sets {
		fmt.Fprintf(&text, "| %s (%d) | %s | %s (%.2f) | %s (%.2f) | %s |\n",
			s.Title, s.Programs, figure(s.NoSandbox), figure(s.First), s.First/s.NoSandbox, figure(s.Repeated), s.Repeated/s.NoSandbox, s.Build)
	}
	if len(r.Latencies) > 0 {
		text.WriteString("\n| A program that only prints, median (p99) in ms | ctrbox | No sandbox | `task.Exec` | New container |\n")
		text.WriteString("| --- | --- | --- | --- | --- |\n")
	}
	for _, l := range r.Latencies {
		fmt.Fprintf(&text, "| %s | %s | %s | %s | %s |\n", l.Language, l.Ctrbox, l.NoSandbox, l.TaskExec, l.NewContainer)
	}
	if len(r.Costs) > 0 {
		text.WriteString("\n| In a cluster | |\n| --- | --- |\n")
	}
	for _, c := range r.Costs {
		fmt.Fprintf(&text, "| %s | %s %s |\n", c.Name, figure(c.Value), c.Unit)
	}
	return text.String()
}

func table(rows []row) string {
	text := "\n| | Measured | Beside | Ratio | Target | Holds |\n| --- | --- | --- | --- | --- | --- |\n"
	for _, row := range rows {
		text += row.line()
	}
	return text
}

// chart draws each set's times beside that of no sandbox. Each set has its own scale, as they differ fiftyfold.
func (r *report) chart() []byte {
	const left, longest, top, pitch, bar = 12, 430, 52, 82, 15
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="660" height="%d" font-family="sans-serif" font-size="13">`+"\n", top+pitch*len(r.Sets)-10)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="12" y="24" font-weight="bold">Real programs, from request to answer (mean; each set has its own scale)</text>` + "\n")
	for i, s := range r.Sets {
		y, scale := top+i*pitch, longest/max(s.NoSandbox, s.First, s.Repeated)
		fmt.Fprintf(&svg, `<text x="%d" y="%d">%s (%d programs; %s)</text>`+"\n", left, y, s.Title, s.Programs, s.Build)
		for n, side := range []struct {
			name, colour string
			mean         float64
		}{{"no sandbox", "#b0b7bf", s.NoSandbox}, {"ctrbox, first call", "#7fb2dc", s.First}, {"ctrbox, repeated", "#1769aa", s.Repeated}} {
			width, y := side.mean*scale, y+8+n*(bar+1)
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%d">%s ms, %s</text>`+"\n",
				left, y, width, bar, side.colour, left+width+6, y+bar-3, figure(side.mean), side.name)
		}
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func (r *report) write(folder string) error {
	fmt.Print("\n" + r.summary() + table(r.Rows))
	encoded, err := json.MarshalIndent(r, "", " ")
	return errors.Join(err, os.WriteFile(filepath.Join(folder, "bench.json"), encoded, 0o644), os.WriteFile(filepath.Join(folder, "bench.svg"), r.chart(), 0o644))
}

// publish replaces the text between the page's two markers.
func (r *report) publish(docs string) error {
	const mark = "<!-- figures -->\n"
	path := filepath.Join(docs, "benchmarks.md")
	page, err := os.ReadFile(path)
	parts := strings.Split(string(page), mark)
	if err != nil || len(parts) != 3 {
		return errors.Join(fmt.Errorf("%s needs two lines %q", path, mark), err)
	}
	missed := slices.DeleteFunc(slices.Clone(r.Rows), func(r row) bool { return r.Holds })
	parts[1] = r.summary() + fmt.Sprintf("\n%d of the run's %d targets hold.", len(r.Rows)-len(missed), len(r.Rows))
	if len(missed) > 0 {
		parts[1] += " These do not:\n" + table(missed)
	} else {
		parts[1] += "\n"
	}
	return errors.Join(os.WriteFile(path, []byte(strings.Join(parts, mark)), 0o644), os.WriteFile(filepath.Join(docs, "benchmarks.svg"), r.chart(), 0o644))
}
