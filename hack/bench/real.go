package main

import (
	"embed"
	"fmt"
	"regexp"
	"strings"
	"time"

	"ctrbox/internal/e2e/testbed"
)

//go:embed testdata
var testdata embed.FS

// programSet is a file in testdata with programs of the kinds that models send. Each follows a line "-- NAME --".
type programSet struct {
	title, file, language, comment string
	// target is for the programs back to back. A set with libraries has none.
	target float64
}

var programSets = []programSet{
	{"Python: exercises, text and JSON", "python.txt", "python", "#", 0.2},
	{"Python: data frames, plots and a model fit", "python-data.txt", "python", "#", 0},
	{"JavaScript: exercises, text and JSON", "javascript.txt", "javascript", "//", 0.5},
}

// How often a set is run back to back.
const shortRounds, longRounds = 6, 25

var programName = regexp.MustCompile(`(?m)^-- .+ --\n`)

func (s programSet) sources() []string {
	text, _ := testdata.ReadFile("testdata/" + s.file)
	return programName.Split(string(text), -1)[1:]
}

// realRun runs a set's programs on both sides, and checks that they print the same.
type realRun struct {
	*baseline
	programSet
	args    testbed.Args
	answers map[string]string
}

func (r *realRun) unique(source string) string { return fmt.Sprintln(source+r.comment, r.next()) }

func (r *realRun) plain(source string, into *samples) {
	printed, took := r.runPlain(r.unique(source))
	r.answers[source] = printed
	into.add(took)
}

func (r *realRun) ours(server *testbed.Server, source string, into *samples) {
	into.time(func() {
		ran := server.Run(r.language, r.unique(source), r.args)
		// Only unittest writes to standard error, and its report has a time in it.
		if ran.ExitCode != 0 || !strings.HasPrefix(r.answers[source], ran.Stdout) || ran.Stderr == "" && ran.Stdout != r.answers[source] {
			r.Fatalf("want %q, got %.500s, from:\n%s", r.answers[source], ran.Text(), source)
		}
	})
}

func measureRealPrograms(b *bench) {
	for _, set := range programSets {
		bed, image, args := b.bed(), set.language, testbed.Args{}
		if set.target == 0 {
			b.check(testbed.BuildImages("ml"))
			image, args["ml"] = "ml", true
		}
		r := &realRun{baseline: b.baseline(bed, image), programSet: set, args: args, answers: map[string]string{}}
		var plain, first, repeated samples
		for _, source := range set.sources() {
			r.plain(source, &samples{})
		}
		// From now on, a new server warms this image.
		server := bed.Serve()
		b.execute(server, set.language, b.small(set.language), args)
		server.Stop()
		for _, source := range set.sources() {
			server = bed.Serve()
			awaitAvailable(server, 1)
			r.ours(server, source, &first)
			if set.target == 0 {
				r.repeatWithLibraries(server, source, &plain, &repeated)
			}
			server.Stop()
		}
		if set.target != 0 {
			r.backToBack(serve(bed), &plain, &repeated)
			// The shorter run shows what the pool's growth costs.
			for _, rounds := range []int{shortRounds, longRounds} {
				calls := b.times(rounds) * len(set.sources())
				b.compare(fmt.Sprintf("%s: a new server's first %d real programs back to back over no sandbox, mean", set.language, calls), "ms",
					repeated[:calls].mean(), plain[:calls].mean(), atMost(set.target))
			}
		}
		build, _ := r.runCommands("/", nil, r.template.Runtime.Version)
		b.report.Sets = append(b.report.Sets, setTimes{
			Title: set.title, Programs: len(set.sources()), Build: strings.TrimSpace(build) + ", " + r.origin,
			NoSandbox: plain.mean(), First: first.mean(), Repeated: repeated.mean(),
		})
	}
}

// awaitAvailable waits until a server has sandboxes ready, and has fallen quiet.
func awaitAvailable(server *testbed.Server, count int) {
	testbed.Eventually(server.T, "the pool has filled", func() bool { return testbed.PoolStats(server).Available >= count })
	time.Sleep(refillTime / 4)
}

func (r *realRun) backToBack(server *testbed.Server, plain, ours *samples) {
	for range r.times(longRounds) {
		for _, source := range r.sources() {
			r.ours(server, source, ours)
		}
		settle(server)
		time.Sleep(refillTime)
		for _, source := range r.sources() {
			r.plain(source, plain)
		}
	}
}

// repeatWithLibraries makes a program's second to sixth call, and counts those from the fourth on.
func (r *realRun) repeatWithLibraries(server *testbed.Server, source string, plain, ours *samples) {
	for range 2 {
		r.ours(server, source, &samples{})
	}
	for range 3 {
		r.ours(server, source, ours)
	}
	server.Stop()
	for range 3 {
		r.plain(source, plain)
	}
}
