package runtimes

import "slices"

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
	Recipe:  Recipe{Steps: append(slices.Clip(nodeSteps), bunStep)},
	Version: []string{"bun", "--version"},
}
