// Command bench measures ctrbox, at an MCP client, beside the same work done without it.
// docs/benchmarks.md gives the method. It uses the tests' containerd, and state folders of its own.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

// groups lists the measurements, in the order of the report.
var groups = []struct {
	name    string
	measure func(*bench)
}{
	{"real", measureRealPrograms},
	{"imports", measureImports},
	{"latency", measureLatency},
	{"rate", measureRate},
	{"miss", measureMiss},
	{"compute", measureComputing},
	{"memory", measureMemory},
	{"footprint", measureFootprint},
	{"scaling", measureScaling},
	{"sessions", measureSessions},
	{"session-work", measureSessionWork},
	{"bursts", measureBursts},
	{"crowd", measureCrowd},
	{"transports", measureTransports},
	{"apis", measureAPIs},
	{"cluster", measureCluster},
	{"audit", measureAudit},
	{"packages", measurePackages},
	{"installs", measureInstalls},
	{"ml", measureML},
	{"checkpoints", measureCheckpoints},
	{"mounts", measureMounts},
	{"processes", measureProcesses},
	{"export", measureExport},
}

func main() {
	var names []string
	for _, group := range groups {
		names = append(names, group.name)
	}
	only := flag.String("only", strings.Join(names, ","), "the groups to measure")
	languages := flag.String("languages", strings.Join(runtimes.Names(runtimes.Languages()), ","), "the languages of the groups that cover several")
	scale := flag.Float64("scale", 1, "multiplies the number of samples")
	publish := flag.Bool("publish", false, "also put the table and the chart into docs/")
	flag.Parse()
	// The plain containers bind the same agent as ctrbox's.
	fatal(os.Setenv("PATH", filepath.Dir(testbed.Binary())+":"+os.Getenv("PATH")))

	chosen, results := strings.Split(*only, ","), newReport()
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			fatal(fmt.Errorf("there is no group %q; choose from %s", name, strings.Join(names, ", ")))
		}
	}
	failed := false
	for _, group := range groups {
		if slices.Contains(chosen, group.name) {
			b := &bench{report: results, group: group.name, scale: *scale, languages: strings.Split(*languages, ",")}
			failed = !b.run(group.measure) || failed
		}
	}
	testbed.ReleaseContainerd()
	fatal(results.write(filepath.Join(testbed.Checkout(), "bin")))
	if *publish {
		fatal(results.publish(filepath.Join(testbed.Checkout(), "docs")))
	}
	if failed {
		fatal(errors.New("a group failed, so its rows are missing"))
	}
}

func fatal(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}
