package runtimes

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ctrbox/internal/guest/layout"
	"ctrbox/oci"
	"ctrbox/runtimes/internal/ecma"
	"ctrbox/runtimes/internal/patterns"
)

// Node's internals let a call run as a real ES module. Its check of async hooks would abort after an interrupted busy loop.
var nodeOptions = []string{"--expose-internals", "--experimental-vm-modules", "--no-force-async-hooks-checks"}

var javascript = &Runtime{
	Name:       "javascript",
	Language:   "javascript",
	Aliases:    []string{"js", "node", "nodejs"},
	Extensions: []string{".js", ".mjs", ".cjs"},

	Recipe:  onSharedSteps(nodeStep, npmStep, nodeSnapshotStep),
	Version: []string{"node", "--version"},
	Example: "const squares = [1, 2, 3, 4, 5].map((n) => n * n);\nconsole.log(\"JavaScript\", squares);\nsquares.reduce((a, b) => a + b)\n",

	Syscalls: []oci.SyscallGroup{oci.JIT},
	Env:      nodeEnv,

	Driver: Driver{
		Argv: slices.Concat([]string{"node"}, nodeOptions, []string{layout.Drivers + "/js/node.js"}), BootOption: "--snapshot-blob=" + nodeSnapshot,
	},
	Prepare:   func(call Call) Program { return prepareScript(call, ecma.JavaScript) },
	Missing:   missingNodeModule,
	Installer: &Installer{Name: "npm", Parse: parseNpmSpec, Script: "js/install-npm.sh", Project: nodeProject, aliases: []string{"bun"}},
	screening: patterns.JavaScript,
	wording:   wording{title: "JavaScript", short: "JS", installer: "npm for JavaScript", returnsValue: true},
}

func nodeEnv(cpus int, memory int64) []string {
	return []string{
		// V8 would pace its collector by the host's memory, and be killed for its garbage.
		"NODE_OPTIONS=--max-old-space-size=" + strconv.FormatInt(memory>>20, 10),
		// Never fewer than libuv's default, since these threads mostly wait for files.
		"UV_THREADPOOL_SIZE=" + strconv.Itoa(max(cpus, 4)),
		"npm_config_update_notifier=false",
		// With no network, npm would retry for over a minute.
		"npm_config_fetch_retries=0",
	}
}

// scriptRequest is CallRequest of drivers/js/types.d.ts, without its texts.
type scriptRequest struct {
	Session  bool         `json:"session"`
	Layer    string       `json:"layer"`
	Args     []string     `json:"args"`
	Env      []string     `json:"env"`
	LimitEnv []string     `json:"limitEnv,omitempty"`
	Script   *ecma.Script `json:"script,omitempty"`
}

// A request's parts are divided and ended by bytes that UTF-8 never uses. parseRequest in drivers/js/common.js reads them.
const (
	scriptSeparator = 0xfe
	scriptEnd       = 0xff
)

// prepareScript sends the source in the request, which saves writing and reading a file.
// The texts follow the JSON, whose escapes could make them six times as long.
func prepareScript(call Call, dialect ecma.Dialect) Program {
	rewrite := ecma.OneShot
	if call.Session {
		rewrite = ecma.Session
	}
	source := strings.ToValidUTF8(call.Source, "\ufffd")
	script := rewrite(source, dialect)
	// Strings and numbers always encode.
	header, _ := json.Marshal(scriptRequest{call.Session, call.Layer, call.Args, call.Env, call.LimitEnv, script})
	texts := []string{source}
	if script != nil {
		if texts = append(texts, script.Prefix, script.Body); script.Cell != nil {
			texts = append(texts, script.Cell.Imports)
		}
	}
	size := 1
	for _, text := range texts {
		size += 1 + len(text)
	}
	request := slices.Grow(header, size)
	for _, text := range texts {
		request = append(append(request, scriptSeparator), text...)
	}
	return Program{Request: append(request, scriptEnd)}
}

var cannotFindModule = regexp.MustCompile(`Cannot find (?:module|package) ['"]((?:@[^/'"]+/)?[^/'"]+)`)

// missingNodeModule reads the messages of both Node.js and Bun.
func missingNodeModule(stderr string) string {
	match := cannotFindModule.FindStringSubmatch(stderr)
	if match == nil || !npmName.MatchString(match[1]) || strings.HasSuffix(match[1], ".json") {
		return ""
	}
	return match[1]
}
