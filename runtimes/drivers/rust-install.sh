#!/bin/sh
# Installs crates. A layer's cargo folder holds:
#   vendor     the crates' sources, and config.toml, which makes Cargo use them
#   target     the compiled crates, and rustc.args, which names them for rust.sh
#   archives   the crates as they were downloaded, for the layer of a larger set
set -euf

phase=$1
shift
scratch=/ctrbox/call
layer=/ctrbox/packages/cargo
export CARGO_HOME=$scratch/cargo-home CARGO_TERM_COLOR=never
mkdir -p $scratch/package/src
cd $scratch/package

fail() {
	echo "$*" >&2
	exit 1
}

# With a rust-version, resolver 3 prefers the releases that this toolchain can build.
write_manifest() {
	echo 'fn main() {}' >src/main.rs
	cat >Cargo.toml <<-END
		[package]
		name = "ctrbox-layer"
		version = "0.0.0"
		edition = "2021"
		resolver = "3"
		rust-version = "$(rustc --version | awk '{ sub(/-.*/, "", $2); print $2 }')"

		[dependencies]
	END
	for spec; do
		dependency "$spec"
	done >$scratch/dependencies
	cat $scratch/dependencies >>Cargo.toml
}

# dependency prints a manifest's line for name[features]@version.
dependency() {
	version='*'
	[ "$1" = "${1#*@}" ] || version=${1#*@}
	features=$(echo "$1" | sed -n 's/.*\[\(.*\)].*/"\1"/p' | sed 's/,/", "/g')
	# "cargo add" knows how the registry spells the name.
	cargo add --dry-run --ignore-rust-version "${1%%[[@]*}" 2>$scratch/log || fail "$(cat $scratch/log)"
	name=$(awk '$1 == "Adding" { print $2; exit }' $scratch/log)
	echo "$name = { version = \"$version\", features = [$features] }"
}

# prefer_held writes the held versions as a lock file, of which Cargo keeps all that still fit.
prefer_held() {
	origin=$(grep -m 1 '^source = ' Cargo.lock)
	awk -v origin="$origin" '
		BEGIN { print "version = 3" }
		NF >= 2 { printf "[[package]]\nname = \"%s\"\nversion = \"%s\"\n%s\n", $1, $2, origin }' $scratch/held >Cargo.lock
	cargo update --quiet --workspace || cargo generate-lockfile --quiet
}

resolve() {
	write_manifest "$@"
	cargo generate-lockfile --quiet
	[ ! -s $scratch/held ] || prefer_held
	# Which crates were asked for, and with which features, decides what is compiled.
	awk -F '"' -v specs="$*" '
		function key(name) { gsub(/_/, "-", name); return tolower(name) }
		BEGIN {
			for (i = split(specs, list, " "); i > 0; i--) {
				sub(/@.*/, "", list[i])
				name = list[i]
				sub(/\[.*/, "", name)
				asked[key(name)] = " direct" substr(list[i], length(name) + 1)
			}
		}
		/^name = / { name = $2 }
		/^version = "/ { version = $2 }
		/^source = / { print name " " version asked[key(name)] }' Cargo.lock >$scratch/resolved
}

fetch() {
	reuse_downloads
	cargo vendor --quiet --locked --respect-source-config --versioned-dirs $scratch/vendor >/dev/null
}

# reuse_downloads puts the earlier layer's archives where Cargo would download them, and asks to build on that layer.
reuse_downloads() {
	: >$scratch/extends
	[ -d $scratch/earlier/cargo/archives ] && [ -d $CARGO_HOME/registry/index ] || return 0
	find $CARGO_HOME/registry/index -mindepth 1 -maxdepth 1 | while read -r index; do
		mkdir -p "$CARGO_HOME/registry/cache/${index##*/}"
		cp -R $scratch/earlier/cargo/archives/. "$CARGO_HOME/registry/cache/${index##*/}"
	done
}

# add_missing moves into a folder each of the paths on its input whose name that lacks.
add_missing() {
	mkdir -p "$1"
	while read -r path; do
		[ -e "$1/${path##*/}" ] || mv "$path" "$1"
	done
}

keep_downloads() {
	[ ! -d $CARGO_HOME/registry ] || find $CARGO_HOME/registry -maxdepth 3 -name '*.crate' | add_missing $layer/archives
}

build() {
	mkdir -p /ctrbox/packages/bin
	find $scratch/vendor -mindepth 1 -maxdepth 1 | add_missing $layer/vendor
	keep_downloads
	cat >$layer/config.toml <<-END
		[source.crates-io]
		replace-with = "ctrbox"

		[source.ctrbox]
		directory = "$layer/vendor"
	END
	# Level 1 still shares the crates' generic code with a call, which then has less to compile.
	export CARGO_TARGET_DIR=$layer/target CARGO_PROFILE_DEV_OPT_LEVEL=1 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

	# The empty program's own command line says how to use the crates.
	cat >$scratch/record <<-'END'
		#!/bin/sh
		[ "${CARGO_BIN_NAME-}" != ctrbox-layer ] || printf '%s\n' "$@" >/ctrbox/call/arguments
		exec "$@"
	END
	chmod +x $scratch/record
	RUSTC_WORKSPACE_WRAPPER=$scratch/record offline_cargo build
	{
		awk 'option { print option "\n" $0 } { option = ($0 == "--extern" || $0 == "-L") ? $0 : "" }' $scratch/arguments
		# Crates' C code may need the helpers that gcc would link.
		echo -Clink-arg=-lgcc
	} >$layer/rustc.args

	install_commands <$scratch/resolved
	find $layer/target -type f \( -name '*.d' -o -name '*.o' -o -name 'ctrbox?layer*' \) -delete
}

offline_cargo() {
	cargo "$@" --quiet --offline --config $layer/config.toml
}

# A library's commands are often optional, so only a crate without a library has to build them.
install_commands() {
	while read -r name version asked; do
		crate=$layer/vendor/$name-$version
		[ -n "$asked" ] || continue
		[ -e "$crate/src/main.rs" ] || [ -d "$crate/src/bin" ] || grep -q '^\[\[bin]]' "$crate/Cargo.toml" || continue
		features=$(echo "${asked#direct}" | tr -d '[]')
		! grep -qsxF "$name $version $asked" $layer/commands || continue
		offline_cargo install "$name@$version" --features "$features" --debug --force --no-track --root /ctrbox/packages </dev/null ||
			[ -e "$crate/src/lib.rs" ] || grep -q '^\[lib]' "$crate/Cargo.toml"
		echo "$name $version $asked" >>$layer/commands
	done
}

case $phase in
resolve) resolve "$@" ;;
fetch) fetch ;;
build) build ;;
install_commands | reuse_downloads | keep_downloads) "$phase" ;; # For cargo/project.sh.
*) fail "unknown phase $phase" ;;
esac
