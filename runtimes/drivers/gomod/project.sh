#!/bin/sh
# Installs a Go project's dependencies. The packages beside it are left to go-install.sh. A layer's go folder holds what that leaves, and:
#   mod        the session's module cache, which env names
#   cache      a build cache with the direct dependencies compiled
#   toolchain  only if the project needs a newer Go than the image's
set -euf

phase=$1
shift
plain=${0%/*}/../go-install.sh
scratch=/ctrbox/call
project=$scratch/project
# runtimes/go_project.go describes this file.
summary=$project/.ctrbox-summary
layer=/ctrbox/packages/go

# The builder does not know what the project imports. It compiles all of a direct dependency that has at most this many libraries.
most_packages=30

fail() {
	echo "$*" >&2
	exit 1
}

project_is() { grep -qx "$1" $summary; }

# project_go runs the go command in the project.
project_go() (
	cd $project
	export GOFLAGS='-modcacherw -buildvcs=false'
	[ ! -d $layer/toolchain ] || PATH=$layer/toolchain/bin:$PATH
	go "$@"
)

# A failure must not turn to the module's own host, which would then count as a registry.
locate() {
	GOPROXY=$(go env GOPROXY | sed -E 's/(^|[,|])direct.*//')
	export GOPROXY="${GOPROXY:-off}"
	# A proxy may keep large modules on another host.
	curl --silent --location --max-time 8 --range 0-0 --max-filesize 1k --output /dev/null \
		"${GOPROXY%%[,|]*}/github.com/klauspost/compress/@v/v1.16.4.zip" || true
	go mod download github.com/google/uuid@v1.6.0
}

# A "toolchain" line is only a preference. For a "go" line that the image does not meet, the go command fetches a release, and verifies it.
choose_toolchain() {
	: >$scratch/toolchain
	project_go list -m 2>&1 | grep -E "requires go >?=? ?1" >$scratch/log || return 0
	root=$(GOTOOLCHAIN=auto project_go env GOROOT 2>>$scratch/log) || true
	[ "$root" != "${root#*@}" ] || fail "$(cat $scratch/log)
No newer Go could be fetched. Lower the \"go\" line, or ask the operator to run \"ctrbox images update\"."
	mkdir -p $layer
	cp -R "$root" $layer/toolchain
	chmod -R u+w $layer/toolchain
	echo "golang.org/toolchain ${root#*@}" >$scratch/toolchain
	echo "The project needs a newer Go than the image's, so the go command is now $(project_go env GOVERSION)." >>$scratch/notes
}

# list_modules writes a line for each module that is to be fetched: its path, its version, and the path by which the project names it directly, if it does.
list_modules() {
	format='{{if not .Main}}{{.Path}} {{with or .Replace .}}{{.Path}} {{.Version}}{{end}}{{end}}'
	project_go list "$@" -m -f "$format" all >$scratch/all 2>$scratch/log || return
	find $project -name go.sum -exec cat {} + | cat $summary - | awk -v all=$scratch/all '
		$1 == "require" { wanted[$2]; if ($4 == "direct") direct[$2]; next }
		$0 == "all" { everything = 1 }
		{ summed[$1 " " $2] }
		END {
			while ((getline <all) > 0)
				if (NF == 3 && (everything || $1 in wanted || ($2 " " $3) in summed)) print $2, $3, ($1 in direct ? $1 : "")
		}' >$scratch/modules
}

# libraries prints the packages of the direct dependencies. Of one with more than $1, it prints only the top one.
libraries() {
	awk 'NF == 3 { print $3 }' $scratch/modules | while read -r path; do
		project_go list -e -find -f '{{if and (or .GoFiles .CgoFiles) (ne .Name "main")}}{{.ImportPath}}{{end}}' "$path/..." 2>/dev/null |
			awk -v path="$path" -v most="$1" '
				$0 == path { print; next }
				substr($0, length(path) + 1) !~ /\/(internal|_?examples?)(\/|$)/ { below[++count] = $0 }
				END { for (i = 1; i <= count && count < most; i++) print below[i] }'
	done
}

# Without a go.sum, the layer gets what "go mod tidy" would need if the project imported all of its direct dependencies.
complete_module() {
	list_modules -mod=mod || return
	# shellcheck disable=SC2046 # One word for each module.
	[ ! -s $scratch/modules ] || project_go mod download $(awk '{ print $1 "@" $2 }' $scratch/modules) 2>$scratch/log || return
	libraries 150 | awk 'BEGIN { print "package stub" } { print "import _ \"" $0 "\"" }' >$project/stub.go
	project_go mod tidy -e 2>$scratch/log || return
	# shellcheck disable=SC2046 # One word for each module.
	project_go mod edit -fmt $(awk '$1 == "require" { print "-require=" $2 "@" $3 }' $summary)
	list_modules -mod=mod || return
	[ ! -s $scratch/modules ] || project_is vendored || echo 'The project has no go.sum. "go mod tidy" writes one, and works offline.' >>$scratch/notes
}

explain_failure() {
	sed -e "s|$project/*||g" -e '/^go: downloading /d' $scratch/log >&2
	if grep -q -e 'missing go.sum entry' -e 'updates to go.mod needed' $scratch/log; then
		project_go list -mod=mod -m all >/dev/null 2>&1 && diff $scratch/go.mod $project/go.mod | grep '^[<>] .' | head -n 20 >&2
		fail 'go.mod or go.sum is out of date. Run "go mod tidy" where the registry can be reached, or delete go.sum. Then install the project again.'
	elif grep -q 'go.mod: no such file' $scratch/log; then
		fail "Add the missing folder, as by checking out a submodule."
	fi
	exit 1
}

# resolve_beside resolves the packages beside the project, as a module of their own that starts from the project's versions.
resolve_beside() {
	cat $scratch/modules $scratch/held >$scratch/preferred
	mv -f $scratch/preferred $scratch/held
	sh "$plain" resolve "$@"
	awk '
		FILENAME ~ /modules$/ { locked[$1] = $2 }
		FILENAME ~ /resolved$/ && NF > 2 && $1 in locked && locked[$1] != $2 {
			print "The project has " $1 " at " locked[$1] ". For " $2 ", change go.mod and install the project again."
			exit 1
		}' $scratch/modules $scratch/resolved >&2
	cp $scratch/resolved $scratch/beside
}

resolve() {
	mkdir -p $GOPATH/pkg/mod/cache/download
	[ ! -d $scratch/earlier/go/mod ] || cp -R $scratch/earlier/go/mod/cache/download/. $GOPATH/pkg/mod/cache/download
	choose_toolchain
	[ ! -e $project/go.mod ] || cp $project/go.mod $scratch/go.mod
	lister=list_modules
	! project_is unlocked || lister=complete_module
	if ! $lister; then
		project_is vendored || explain_failure
		: >$scratch/modules
		echo 'The vendored modules could not be fetched, so "go mod download" and "go mod tidy" will fail. Builds use the vendor folder.' >>$scratch/notes
	fi
	: >$scratch/beside
	[ $# -eq 0 ] || resolve_beside "$@"
	{
		awk '{ print $1, $2, (NF == 3 ? "direct" : "") }' $scratch/modules
		awk '{ print $0, (NF > 2 ? "direct" : "") }' $scratch/beside
		[ -s $scratch/modules ] || ! project_is vendored || awk '$1 == "require" { print $2, $3, $4 }' $summary
		cat $scratch/toolchain
	} >$scratch/resolved
}

fetch() {
	if [ $# -gt 0 ]; then
		cp $scratch/beside $scratch/resolved
		sh "$plain" fetch
	fi
	mkdir -p $layer/mod/cache/download
	[ -s $scratch/modules ] || return 0
	GOPROXY=file://$GOPATH/pkg/mod/cache/download,$(go env GOPROXY)
	export GOPROXY GOMODCACHE=$layer/mod
	# shellcheck disable=SC2046 # One word for each module.
	project_go mod download $(awk '{ print $1 "@" $2 }' $scratch/modules)
	project_go list -e -m all >/dev/null
	rm -rf $layer/mod/cache/download/sumdb $layer/mod/cache/vcs
}

build() {
	proxies=file://$layer/mod/cache/download
	if [ $# -gt 0 ]; then
		sh "$plain" build "$@"
		proxies=$proxies,file://$layer/proxy
	fi
	printf '%s\n' "GOPROXY=$proxies" GOSUMDB=off GOMODCACHE=$layer/mod "GOCACHEPROG=$(go env GOCACHEPROG)" >$layer/env
	export GOENV=$layer/env GOCACHE=$layer/cache
	if [ -d $layer/toolchain ]; then
		project_go build std
		mkdir -p /ctrbox/packages/bin
		ln -sf $layer/toolchain/bin/go $layer/toolchain/bin/gofmt /ctrbox/packages/bin
	fi
	! project_is vendored || return 0
	# A package may be for another system, or need modules that the project does not.
	libraries $most_packages >$scratch/libraries
	# shellcheck disable=SC2046 # One word for each package.
	[ ! -s $scratch/libraries ] || project_go list -e -deps -export $(cat $scratch/libraries) >/dev/null || true
}

[ "$phase" != setup ] || exit 0
export GOTOOLCHAIN=local GOPATH=$scratch/gopath GOCACHE=$scratch/cache
case $phase in
locate | resolve | fetch | build) "$phase" "$@" ;;
*) fail "unknown phase $phase" ;;
esac
