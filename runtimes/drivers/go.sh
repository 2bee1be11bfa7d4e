#!/bin/sh
# Go's driver. It calls the compiler and the linker itself, against read-only archives, and leaves
# to the go command what needs more: the workspace's module, cgo, or an image without our archives.
# shellcheck disable=SC2154 # plan sets suite, needs_go and imports.

build() {
	kit=/usr/local/lib/ctrbox/go
	layer=/ctrbox/packages/go
	archives=$kit/importcfg
	if [ -n "$imports" ] && [ -e "$layer/importcfg" ]; then
		archives=$layer/importcfg
	fi
	# The program's own settings are not for the tools, which are Go programs too.
	unset GODEBUG GOGC GOMEMLIMIT
	[ ! -e joined ] || rm -r joined
	(build_alone) >alone.log 2>&1
	status=$?
	if [ $status -ne 0 ] && [ $status -le 128 ] && join_workspace; then
		build_with_go
	else
		[ ! -s alone.log ] || cat alone.log
		return $status
	fi
}

# A source that compiles alone is not slowed, changed or broken by the workspace's files.
build_alone() {
	if [ "$needs_go" = false ] && [ -x "$kit/tool/compile" ] && all_precompiled; then
		reusing go build_directly
	else
		build_with_go
	fi
}

# join_workspace fills the folder "joined", and fails if the workspace's Go files have nothing that the source lacks.
join_workspace() {
	set -- /workspace/*.go
	[ -e "$1" ] && mkdir joined && GO111MODULE=off GOFLAGS=-buildvcs=false go run /ctrbox/bin/drivers/gojoin/main.go 2>/dev/null
}

all_precompiled() {
	[ -n "$imports" ] || return 0
	[ ! -e /workspace/go.mod ] && [ ! -e /workspace/go.work ] || return 1
	set -f
	for path in $imports; do
		grep -qF -- "packagefile $path=" "$archives" || return 1
	done
}

build_directly() {
	# With no home, the tools keep no telemetry.
	unset HOME XDG_CONFIG_HOME
	"$kit/tool/compile" -p main -complete -dwarf=false -trimpath /ctrbox/call -importcfg "$archives" -o main.a main.go || return
	only_declarations || "$kit/tool/link" -s -w -importcfg "$archives" -o main main.a
}

# An overlay shows the source in the workspace, so it may import internal packages and embed files.
# The go command works on a copy of go.mod, to which it can add the layer's modules.
# The suffix "_plan9" keeps a file out of the workspace's own package, which the source may import. A named file is built despite it.
build_with_go() {
	root=/workspace
	# An installed project stands in for a workspace that has no module, unless the source needs the workspace's files.
	if [ -n "$imports" ] && [ -d "${CTRBOX_GO_PROJECT-}" ] && [ ! -e $root/go.mod ] && [ ! -e $root/go.work ] && ! grep -q '^//go:embed' main.go; then
		root=$CTRBOX_GO_PROJECT
	fi
	names=./ctrbox_main_plan9.go
	set -- build
	if [ "$suite" = true ]; then
		names=./ctrbox_main_plan9_test.go
		set -- test -c -vet=off
	fi
	overlay="\"$names\": \"/ctrbox/call/main.go\""
	for file in joined/*; do
		[ -e "$file" ] || continue
		name=./ctrbox_${file#*/}_plan9.go
		names="$names $name" overlay="$overlay, \"$name\": \"/ctrbox/call/$file\""
	done
	if [ -e "$root/go.work" ]; then
		set -- "$@" -mod=readonly
	elif [ -e "$root/vendor/modules.txt" ]; then
		set -- "$@" -mod=vendor
	else
		copy_manifest || return
		overlay="$overlay, \"go.mod\": \"/ctrbox/call/go.mod\""
		set -- "$@" -mod=mod -modfile=/ctrbox/call/go.mod
	fi
	echo "{\"Replace\": {$overlay}}" >overlay.json
	# A snippet builds from the layer and the module cache, also where the session reaches the registries.
	[ -z "${CTRBOX_REGISTRIES-}" ] || unset GOPROXY GOSUMDB
	[ -e "$layer/env" ] || export GOPROXY=off
	# Newer compilers put the file's folder before the name in a //line comment. Tracebacks and errors should not show ours.
	set -- "$@" -gcflags=-trimpath=/ctrbox/call
	cd "$root" || return
	# shellcheck disable=SC2086 # One word for each file.
	go "$@" -overlay=/ctrbox/call/overlay.json -buildvcs=false -ldflags='-s -w' -o /ctrbox/call/main $names >/ctrbox/call/log 2>&1 && return
	status=$?
	sed -e '/^# command-line-arguments/d' -e '/^go: downloading /d' -e '/^go: finding /d' -e 's|^\./||' -e 's|\.*/ctrbox/call/||g' /ctrbox/call/log
	return $status
}

copy_manifest() {
	rm -f go.mod go.sum
	for folder in "$root" "$layer"; do
		if [ -e "$folder/go.mod" ]; then
			[ ! -e "$folder/go.sum" ] || cat "$folder/go.sum" >go.sum
			cat "$folder/go.mod" >go.mod
			return
		fi
	done
	go mod init snippet 2>/dev/null
}

# shellcheck source=/dev/null
. /ctrbox/bin/drivers/compiled.sh
