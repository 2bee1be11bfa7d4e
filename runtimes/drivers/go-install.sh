#!/bin/sh
# Installs Go modules. A layer's go folder holds:
#   proxy      the modules, laid out as a module proxy, and env, which points the go command at it
#   cache      a build cache with the compiled packages, and importcfg, which names them for go.sh
#   go.mod     with go.sum, the manifest of source that has none
set -euf

phase=$1
shift
scratch=/ctrbox/call
layer=/ctrbox/packages/go
export GOTOOLCHAIN=local GOFLAGS='-mod=mod -modcacherw -buildvcs=false' GOPATH=$scratch/gopath GOCACHE=$scratch/cache
mkdir -p $scratch/module
cd $scratch/module

# Under a path with more packages than this, only that path's own is compiled ahead.
most_packages=150

fail() {
	echo "$*" >&2
	exit 1
}

# held_version prints the version that the session has of the module that holds a package.
held_version() {
	[ ! -e $scratch/held ] || awk -v path="$1/" '
		index(path, $1 "/") == 1 && length($1) > longest { longest = length($1); version = $2 }
		END { print version }' $scratch/held
}

# buildable tests whether this toolchain is new enough for MODULE@VERSION.
buildable() {
	manifest=$(go list -m -f '{{.GoMod}}' "$1") && [ -n "$manifest" ] || return 1
	needed=$(awk '$1 == "go" { print $2 }' "$manifest")
	printf '%s\n' "${needed:-1}" "$(go env GOVERSION | cut -c3-)" | sort -C -V
}

# newest_buildable prints the newest release of a package, with the given prefix, that this
# toolchain builds. A module's demands only grow, so it bisects.
newest_buildable() {
	module=$1
	until releases=$(go list -m -versions -f '{{join .Versions "\n"}}' "$module" 2>/dev/null) && [ -n "$releases" ]; do
		[ "$module" != "${module%/*}" ] || return 1
		module=${module%/*}
	done
	# shellcheck disable=SC2046 # One word for each release.
	set -- $(echo "$releases" | awk -v prefix="$2" 'index($0, prefix) == 1 && !/-/')
	newest=
	while [ $# -gt 0 ]; do
		half=$((($# + 1) / 2))
		middle=$(echo "$*" | cut -d' ' -f$half)
		if buildable "$module@$middle"; then
			newest=$middle
			shift $half
		else
			# shellcheck disable=SC2046
			set -- $(printf '%s\n' "$@" | head -n $((half - 1)))
		fi
	done
	[ -n "$newest" ] && echo "$newest"
}

# get_newest adds a package at the newest version that begins with a prefix, such as "v1.".
get_newest() {
	query=${2%.}
	go get "$1@${query:-latest}" 2>$scratch/log && return
	if grep -q 'requires go >=' $scratch/log && version=$(newest_buildable "$1" "$2"); then
		go get "$1@$version"
	else
		fail "$(cat $scratch/log)"
	fi
}

# list_packages writes the requested packages, and the libraries under them.
list_packages() {
	: >$scratch/packages
	# shellcheck disable=SC2046 # One word for each path.
	go list -e -find -f '{{if or .GoFiles .CgoFiles}}{{.Name}} {{.ImportPath}}{{end}}' $(printf '%s\n' "$@" | sed 's|@.*||; s|$|/...|') >$scratch/listed
	for spec; do
		path=${spec%@*}
		awk -v path="$path" '
			$2 == path || (index($2, path "/") == 1 && $1 != "main" && $2 !~ /\/(internal|_?examples?)(\/|$)/)' $scratch/listed >$scratch/found
		[ -s $scratch/found ] || fail "$path holds no library; to install a command, give its whole path"
		awk -v path="$path" -v all=$(($(wc -l <$scratch/found) <= most_packages)) '
			all || $2 == path || NR == 1' $scratch/found >>$scratch/packages
	done
}

resolve() {
	mkdir -p $GOPATH/pkg/mod/cache/download
	[ ! -d $scratch/earlier/go/proxy ] || cp -R $scratch/earlier/go/proxy/. $GOPATH/pkg/mod/cache/download
	go mod init snippet 2>/dev/null
	# Each "go get" may move what came before it, so held versions go first and exact ones last.
	exact='' kept=''
	for spec; do
		version=$(held_version "${spec%@*}")
		[ -z "$version" ] || kept="$kept ${spec%@*}@$version"
	done
	# shellcheck disable=SC2086 # One word for each package.
	[ -z "$kept" ] || go get $kept 2>/dev/null || for one in $kept; do go get "$one" 2>/dev/null || true; done
	for spec; do
		path=${spec%@*}
		case ${spec#"$path"} in
		'') prefix= ;;
		@v*.*.* | @[!v]* | @v*[!0-9.]*) exact="$exact $spec" && continue ;;
		*) prefix=${spec#*@}. ;;
		esac
		case $(held_version "$path") in
		'') get_newest "$path" "$prefix" ;;
		"$prefix"*) ;;
		*) get_newest "$path" "$prefix" ;;
		esac
	done
	# shellcheck disable=SC2086 # One word for each package.
	[ -z "$exact" ] || go get $exact

	list_packages "$@"
	awk 'BEGIN { print "package snippet" } { print "import _ \"" $2 "\"" }' $scratch/packages >imports.go
	go mod tidy -e
	# The paths that were asked for decide what is compiled, so each follows its module's version.
	awk -v specs="$*" '
		BEGIN { count = split(specs, paths, " ") }
		$2 !~ /\/go\.mod$/ {
			line = $1 " " $2
			for (i = 1; i <= count; i++) {
				sub(/@.*/, "", paths[i])
				if (index(paths[i] "/", $1 "/") == 1) line = line " " paths[i]
			}
			print line
		}' go.sum >$scratch/resolved
}

# A second module cache gets only the resolved set, and none of the versions that were tried.
fetch() {
	GOPROXY=file://$GOPATH/pkg/mod/cache/download,$(go env GOPROXY)
	export GOPROXY GOMODCACHE=$scratch/fetched
	# shellcheck disable=SC2046 # One word for each module.
	go mod download $(awk '{ print $1 "@" $2 }' $scratch/resolved)
	go list -e -m all >/dev/null
	: >$scratch/extends
}

build() {
	mkdir -p $layer /ctrbox/packages/bin
	rm -rf $scratch/fetched/cache/download/sumdb
	cp -R $scratch/fetched/cache/download/. $layer/proxy
	printf '%s\n' GOPROXY=file://$layer/proxy GOSUMDB=off GOFLAGS=-mod=mod >$layer/env
	# A cache's keys include the sources' path, so that must be the one that sandboxes use.
	export GOPROXY=off GOSUMDB=off GOCACHE=$layer/cache GOMODCACHE=/home/sandbox/go/pkg/mod
	mkdir -p ${GOMODCACHE%/*}
	ln -s $scratch/fetched $GOMODCACHE

	# A package that does not build, as one for another system, fails the install only if it was asked for.
	format='{{if and .Export (ne .Name "main")}}packagefile {{.ImportPath}}={{.Export}}{{end}}'
	# shellcheck disable=SC2046 # One word for each package.
	go list -e -deps -export -f "$format" $(cut -d' ' -f2 $scratch/packages) >$scratch/importcfg
	for spec; do
		path=${spec%@*}
		case $(awk -v path="$path" '$2 == path { print $1; exit }' $scratch/packages) in
		'') ;;
		main) go build -ldflags='-s -w' -o /ctrbox/packages/bin/ "$path" ;;
		*) grep -qF " $path=" $scratch/importcfg || go build "$path" ;;
		esac
	done
	cat /usr/local/lib/ctrbox/go/importcfg $scratch/importcfg 2>/dev/null | sort -u >$layer/importcfg
	cp go.mod go.sum $layer
}

case $phase in
resolve) resolve "$@" ;;
fetch) fetch ;;
build) build "$@" ;;
*) fail "unknown phase $phase" ;;
esac
