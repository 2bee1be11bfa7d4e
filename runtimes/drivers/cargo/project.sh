#!/bin/sh
# Installs a Rust project's dependencies. The builder's copy of the project has stubs for sources. A layer's cargo folder holds:
#   vendor      the crates' sources, and config.toml, which makes Cargo use them
#   target      the session's target folder, with the dependencies compiled
#   rustc.args  names those for rust.sh; own lists the project's libraries, and crates all that a snippet can name
#   Cargo.lock  only if the project has none, and unlocked.toml, which makes Cargo use it
#   unbuilt     a note on what did not compile
set -euf

phase=$1
shift
here=${0%/*}
scratch=/ctrbox/call
project=$scratch/project
# extended is a copy of the project that also depends on the crates beside it.
extended=$scratch/extended
layer=/ctrbox/packages/cargo

fail() {
	echo "$*" >&2
	exit 1
}

# try runs Cargo, and adds the remedy to the failures that come from what the builder was not given.
try() {
	cargo "$@" 2>$scratch/log && return
	sed -e "s|$project/*||g" -e "s|$extended/*||g" -e '/^ *Updating .* index$/d' $scratch/log >&2
	if grep -q 'failed to find a workspace root' $scratch/log; then
		fail "This folder is a member of a workspace. Give the root of its workspace as project."
	elif grep -q -e 'failed to read.*Cargo.toml' -e "location searched: .*$scratch/" $scratch/log; then
		fail "Add the missing folder, as by checking out a submodule."
	fi
	exit 1
}

# packages prints NAME VERSION for each crate of a lock file that is not the project's own, and "direct" after those that the project names.
packages() {
	awk -F '"' '
		/^\[/ { name = ""; own = 1; listed = $0 == "[[package]]" }
		/^name = / { name = $2 }
		/^version = "/ { version = $2 }
		/^source = / && listed { own = 0; crates[name " " version] = name }
		/^ "/ && own { split($2, words, " "); direct[words[1] (words[2] ? " " words[2] : "")] }
		END { for (crate in crates) print crate (crate in direct || crates[crate] in direct ? " direct" : "") }' "$1" | sort
}

locate() {
	mkdir -p $scratch/locate/src
	cd $scratch/locate
	: >src/lib.rs
	printf '[package]\nname = "locate"\nversion = "0.0.0"\n[dependencies]\nitoa = "=1.0.11"\n' >Cargo.toml
	cargo fetch
}

check_lock() {
	cargo update --workspace --locked 2>/dev/null && return
	cp Cargo.lock $scratch/locked
	try update --workspace
	! cmp -s Cargo.lock $scratch/locked || return 0
	names=$({
		awk '$1 ~ /^(Adding|Removing|Updating|Downgrading)$/ && $3 ~ /^v[0-9]/ { print $2 }' $scratch/log
		diff $scratch/locked Cargo.lock | sed -n 's/^[<>]  "\([^" ]*\).*/\1/p'
	} | sort -u | head -n 20 | xargs)
	fail "Cargo.lock is out of date${names:+ for: $names}. Run \"cargo update --workspace\" where the registry can be reached," \
		"or delete Cargo.lock to take the newest versions. Then install the project again."
}

# add_crates makes each name[features]@version a development dependency, so that it shares the project's crates.
add_crates() {
	cp -R $project $extended
	cd $extended
	member=$(cargo metadata --no-deps --format-version 1 | grep -o '"manifest_path":"[^"]*' | sed -n '1s/.*"//p')
	for spec; do
		features=$(echo "$spec" | sed -n 's/.*\[\(.*\)].*/\1/p')
		try add --dev --manifest-path "$member" --features "$features" "$(echo "$spec" | sed 's/\[.*]//')"
		name=$(awk '$1 == "Adding" { print $2; exit }' $scratch/log)
		try update --workspace
		packages Cargo.lock | awk -v name="$name" -v features="$features" '$1 == name && $3 { print $1, $2, "direct[" features "]" }' >>$scratch/asked
	done
	packages Cargo.lock | cut -d' ' -f1,2 >$scratch/kept
	moved=$(packages $project/Cargo.lock | cut -d' ' -f1,2 | grep -vxFf $scratch/kept | xargs)
	[ -z "$moved" ] || fail "The packages need other versions than the project's of: $moved. Name older ones, or add them to Cargo.toml and update Cargo.lock."
}

resolve() {
	cd $project
	if [ -e Cargo.lock ]; then
		check_lock
	else
		try generate-lockfile
		: >$scratch/unlocked
	fi
	: >$scratch/asked
	[ $# -eq 0 ] || add_crates "$@"
	packages Cargo.lock | cat - $scratch/asked >$scratch/resolved
}

fetch() {
	cd $project
	[ $# -eq 0 ] || cd $extended
	mkdir -p $layer/vendor
	sh "$here/../rust-install.sh" reuse_downloads
	try vendor --locked --respect-source-config --versioned-dirs $layer/vendor >$scratch/sources
	# A build script may watch its crate's files, whose times must then be those that the earlier layer compiled.
	find $layer/vendor -mindepth 1 -maxdepth 1 | while read -r crate; do
		[ ! -d "$scratch/earlier/cargo/vendor/${crate##*/}" ] || rm -r "$crate"
	done
	# Cargo's own text would also name the host's mirror, and is empty where there are no crates. Only its git sources are kept.
	{
		printf '[source.crates-io]\nreplace-with = "ctrbox"\n[source.ctrbox]\ndirectory = "%s"\n' $layer/vendor
		awk '/^\[/ { keep = /^\[source\."git\+/ } keep' $scratch/sources | sed 's/^replace-with = .*/replace-with = "ctrbox"/'
	} >$layer/config.toml
}

# compile runs "cargo build" on the stubs. A crate that does not compile may be one that the user never needs, so it only gets a note.
compile() {
	cargo build "$@" --locked --offline --keep-going --quiet --config $layer/config.toml --message-format=json-render-diagnostics \
		>>$scratch/artifacts 2>$scratch/log && return
	if grep -q -e 'requires rustc' -e 'or newer, while' $scratch/log; then
		fail "$(grep -e 'rustc [0-9]' $scratch/log | head -n 12)
Lower rust-version or lock older releases, or ask the operator to run \"ctrbox images update\"."
	fi
	! grep -q -e SIGKILL -e 'No space left' $scratch/log || fail "$(cat $scratch/log)"
	# shellcheck disable=SC2016 # The backquotes are Cargo's.
	names=$(sed -nE 's/^error: (could not compile|failed to run custom build command for) `([^` ]*).*/\2/p' $scratch/log | sort -u | head -n 20 | xargs)
	echo "Not compiled ahead: ${names:-some dependencies}. Cargo will try again, and give the reason if it fails." \
		"For a missing system library or tool, call sandbox_install with \"manager\": \"apt\"." >$layer/unbuilt
}

# record_arguments lists, as rustc's options, what the members' tests can name. Of two crates with one name, the first is kept.
record_arguments() {
	sed -nEf "$here/own-libraries.sed" $scratch/artifacts | cut -d= -f2 | sort -u >$layer/own
	find $scratch/arguments -type f | sort | xargs -r cat | awk -v own="$(cat $layer/own)" '
		BEGIN { split(own, names, "\n"); for (i in names) stem[names[i]] = "a stub" }
		option == "-L" && !seen[$0]++ { print option "\n" $0 }
		option == "--extern" && split($0, parts, "=") == 2 {
			sub(/\.[a-z]*$/, "", parts[2])
			if (!(parts[1] in stem)) stem[parts[1]] = parts[2]
			if (stem[parts[1]] == parts[2] && !seen[$0]++) print option "\n" $0
		}
		{ option = $0 }
		END { print "-Clink-arg=-lgcc" }' >$layer/rustc.args
	sed -n '/^--extern$/ { n; s/=.*//p; }' $layer/rustc.args | cat - $layer/own >$layer/crates
}

build() {
	mkdir -p /ctrbox/packages/bin $scratch/arguments
	cat >$scratch/record <<-'END'
		#!/bin/sh
		[ "${CARGO_CRATE_NAME-}" != ctrbox_test ] || printf '%s\n' "$@" >"/ctrbox/call/arguments/$CARGO_PKG_NAME"
		exec "$@"
	END
	chmod +x $scratch/record
	# runtimes/rust_project.go gives the session the same folder and profile.
	export CARGO_TARGET_DIR=$layer/target CARGO_PROFILE_DEV_DEBUG=line-tables-only CTRBOX_STUB=1 RUSTC_WORKSPACE_WRAPPER=$scratch/record

	# Each of the usual commands can enable other features in the dependencies. Snippets use those of the last.
	cd $project
	compile
	compile --tests --profile test
	compile --workspace
	compile --workspace --tests --profile test
	[ $# -eq 0 ] || cd $extended
	: >$scratch/artifacts
	CTRBOX_STUB=2 compile --workspace --tests --profile test
	record_arguments
	unset RUSTC_WORKSPACE_WRAPPER
	CARGO_TARGET_DIR=$scratch/commands sh "$here/../rust-install.sh" install_commands <$scratch/asked
	sh "$here/../rust-install.sh" keep_downloads

	[ ! -d $layer/target/debug ] || find $layer/target/debug -maxdepth 1 -type f -delete
	[ ! -d $layer/target ] || find $layer/target \( -name 'ctrbox_test-*' -o -name 'ctrbox_main-*' \) -prune -exec rm -r {} +
	if [ -e $scratch/unlocked ]; then
		cp $project/Cargo.lock $layer
		printf '[resolver]\nlockfile-path = "%s"\n' $layer/Cargo.lock | cat $layer/config.toml - >$layer/unlocked.toml
	fi
	install -m 755 "$here/cargo.sh" /ctrbox/packages/bin/cargo
}

setup() {
	[ ! -e $layer/unbuilt ] || cat $layer/unbuilt
	echo "Cargo's output goes to $layer/target (CARGO_TARGET_DIR), not to ./target."
	cd "$1" 2>/dev/null || return 0
	version=$(cd / && rustc --version | cut -d' ' -f2)
	channel=$(cat rust-toolchain rust-toolchain.toml 2>/dev/null | sed -nE "s/^ *(channel *= *[\"'])?((stable|beta|nightly|[0-9])[a-z0-9.-]*).*/\2/p" | head -n 1)
	case $channel in
	'' | stable | "$version" | "${version%.*}") ;;
	nightly*) echo "The project asks for Rust $channel, and gets $version. RUSTC_BOOTSTRAP=1 admits unstable features." ;;
	*) echo "The project asks for Rust $channel, and gets $version." ;;
	esac
}

[ "$phase" = setup ] || export CARGO_HOME=$scratch/cargo-home CARGO_TERM_COLOR=never
case $phase in
locate | resolve | fetch | build | setup) "$phase" "$@" ;;
*) fail "unknown phase $phase" ;;
esac
