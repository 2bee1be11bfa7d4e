package runtimes

import (
	"strconv"

	"ctrbox/internal/guest/layout"
	"ctrbox/oci"
	"ctrbox/runtimes/internal/ecma"
	"ctrbox/runtimes/internal/patterns"
)

// bunStep takes the baseline build on x86-64, which also runs where there is no AVX2.
var bunStep = Step{
	Title: "Bun",
	Npm: map[string]string{
		"amd64": "@oven/bun-linux-x64-baseline@1.4.5",
		"arm64": "@oven/bun-linux-aarch64@1.4.5",
	},
	Script: `install -m 755 /ctrbox/call/npm/bin/bun /usr/local/bin/bun
ln -s bun /usr/local/bin/bunx`,
}

var typescript = &Runtime{
	Name:       "typescript",
	Language:   "typescript",
	Aliases:    []string{"ts", "bun"},
	Extensions: []string{".ts", ".mts", ".cts"},

	// Packages' install scripts and commands expect Node.js, and its layers are there already.
	Recipe:  onSharedSteps(nodeStep, npmStep, bunStep, nodeSnapshotStep),
	Version: []string{"bun", "--version"},
	Example: "const squares: number[] = [1, 2, 3, 4, 5].map((n) => n * n);\nconsole.log(\"TypeScript\", squares);\nsquares.reduce((a, b) => a + b)\n",

	Syscalls: []oci.SyscallGroup{oci.JIT},
	Env:      bunEnv,

	Driver:    Driver{Argv: []string{"bun", "--no-install", layout.Drivers + "/" + bunDriver}},
	Prepare:   func(call Call) Program { return prepareScript(call, ecma.TypeScript) },
	Missing:   missingNodeModule,
	Installer: &Installer{Name: "bun", Parse: parseNpmSpec, Script: "js/install-bun.sh", Project: nodeProject, aliases: []string{"npm"}},
	screening: patterns.TypeScript,
	wording:   wording{title: "TypeScript", short: "TS", installer: "Bun for TypeScript", returnsValue: true},
	hints:     typescriptHints,
}

func bunEnv(cpus int, memory int64) []string {
	return append(nodeEnv(cpus, memory),
		// Bun sizes its thread pool by this variable of Go's.
		"GOMAXPROCS="+strconv.Itoa(max(cpus, 2)),
		// The transpiler's cache would be files in HOME.
		"BUN_RUNTIME_TRANSPILER_CACHE_PATH=0",
		// No crash reports.
		"DO_NOT_TRACK=1",
	)
}
