#!/bin/sh
# Rust's driver. It calls rustc itself, and Cargo only for source that uses the workspace's package.
# shellcheck disable=SC2154 # plan sets tests, shared, optimize, reads_files, crates and main_at.
# shellcheck disable=SC2034 # compiled.sh reads note.

build() {
	kit=/usr/local/lib/ctrbox/rust
	layer=/ctrbox/packages/cargo
	set -- -Awarnings -Cdebuginfo=0 -Cstrip=debuginfo
	[ "$tests" = false ] || set -- "$@" --test
	# The levels and the checks of cargo's release profile.
	[ "$optimize" = false ] || set -- "$@" -Copt-level=3 -Cdebug-assertions=off
	if [ "$reads_files" = true ]; then
		show_workspace || return
	fi
	builder=build_directly
	if [ -n "${CTRBOX_RUST_PROJECT-}" ] && uses_names "$layer/crates"; then
		! uses_names "$layer/own" || build_own_libraries || return
	elif uses_package; then
		builder=build_with_cargo
	fi

	named=$(manifest_edition)
	first=${named:-2021} second=2021
	[ "$first" != 2021 ] || second=2024
	log=/ctrbox/call/$first.log
	attempt "$first" "$@"
	status=$?
	if [ $status -ne 0 ] && [ $status -le 128 ]; then
		if attempt $second "$@"; then
			[ -z "$named" ] || note="The source does not compile in edition $named, which Cargo.toml names, so it was built in edition $second."
			return 0
		fi
		# Without a manifest, the edition with fewer errors is probably the one that was meant.
		if [ -z "$named" ] && grep -q '^error' /ctrbox/call/$second.log && [ "$(errors $second)" -lt "$(errors "$first")" ]; then
			log=/ctrbox/call/$second.log
		fi
	fi
	[ ! -s "$log" ] || cat "$log"
	return $status
}

errors() {
	grep -c '^error' "/ctrbox/call/$1.log"
}

# manifest_edition prints the edition that the workspace's Cargo.toml names, if any.
manifest_edition() {
	[ -e /workspace/Cargo.toml ] || return 0
	awk '
		{ sub(/#.*/, ""); gsub(/[ \t\r"\047]/, "") }
		/^\[/ { table = substr($0, 2, length($0) - 2) "." }
		{ key = table $0 }
		key ~ /^package\.edition=[0-9]+$/ { own = key }
		key ~ /^workspace\.package\.edition=[0-9]+$/ { inherited = key }
		END { key = own ? own : inherited; sub(/.*=/, "", key); print key }' /workspace/Cargo.toml
}

# attempt builds in one edition, and leaves the messages in EDITION.log.
# Only the compiler can tell whether statements await, because a macro such as tokio::join! may do it for them.
attempt() {
	edition=$1
	shift
	("$builder" "$@") >"/ctrbox/call/$edition.log" 2>&1 && return
	failure=$?
	[ "$main_at" -ge 0 ] && grep -q '^error\[E0728]' "/ctrbox/call/$edition.log" || return $failure
	{
		head -c "$main_at" main.rs
		printf 'async fn ctrbox_'
		tail -c +$((main_at + 4)) main.rs
		cat /ctrbox/bin/drivers/rust-async-main.rs
	} >/ctrbox/call/async.rs && mv -f /ctrbox/call/async.rs main.rs || return
	main_at=-1 crates="$crates tokio"
	attempt "$edition" "$@"
}

build_directly() {
	if [ -n "$crates" ] && [ -e "$layer/rustc.args" ]; then
		set -- "$@" "@$layer/rustc.args"
		[ -z "${own-}" ] || set -- "$@" "@$own"
		! grep -q '^tokio=' "$layer/rustc.args" || set -- "$@" --cfg=ctrbox_tokio
	fi
	if [ -e "$kit/link.args" ]; then
		set -- "$@" "@$kit/link.args"
		if [ "$shared" = true ]; then
			set -- "$@" --cfg=ctrbox_std --extern=ctrbox_std="$kit/libctrbox_std.so" -Cprefer-dynamic -Clink-arg=-rpath="$kit"
		fi
	fi
	if only_declarations; then
		set -- "$@" --emit=metadata
	fi
	set -- rustc --edition="$edition" -Ccodegen-units=1 -o /ctrbox/call/main "$@" main.rs
	if [ "$reads_files" = true ] || [ -n "${own-}" ]; then
		"$@"
	else
		reusing "$edition" "$@"
	fi
}

# rustc looks for modules and included files beside the source, so that moves to a folder of links.
show_workspace() {
	rm -rf tree && mkdir tree && cp main.rs tree && cd tree || return
	ln -s /workspace/* /workspace/src/* . 2>/dev/null
	return 0
}

# uses_names tests whether the source names a crate that is a word in a file.
uses_names() {
	[ -n "$crates" ] && [ -e "$1" ] || return 1
	echo "$crates" | tr ' ' '\n' >/ctrbox/call/crates
	tr - _ <"$1" | grep -qwFf /ctrbox/call/crates
}

# uses_package tests whether the source names the workspace's library or one of its dependencies.
uses_package() {
	uses_names /workspace/Cargo.toml && grep -q '^\[package\]' /workspace/Cargo.toml
}

# build_own_libraries brings the installed project's libraries up to date, and names them in the file $own.
# They must be built as for tests, to fit the layer's crates. Doc tests with no rustdoc are the cheapest way, but leave out what only a program uses.
build_own_libraries() {
	own=/ctrbox/call/own.args
	for what in --doc --no-run; do
		(cd "$CTRBOX_RUST_PROJECT" && RUSTDOC=true cargo test $what --workspace --quiet --message-format=json-render-diagnostics) 2>/ctrbox/call/cargo.log |
			sed -nEf /ctrbox/bin/drivers/cargo/own-libraries.sed >$own
		# shellcheck disable=SC2046 # One word for each crate.
		has_externs $(grep -xFf /ctrbox/call/crates "$layer/own") && return
	done
	cat /ctrbox/call/cargo.log
	return 1
}

has_externs() {
	for name; do
		grep -q "^--extern=$name=" "$own" || return
	done
}

# Cargo builds the source as an example of the package. It works in a folder of links to the
# workspace, with its own manifest and lock file.
build_with_cargo() {
	folder=$PWD
	shadow=$HOME/.cache/ctrbox/package
	rm -rf "$shadow" && mkdir -p "$shadow" && cd "$shadow" || return
	{
		cat /workspace/Cargo.toml
		printf '\n[[example]]\nname = "ctrbox_main"\nedition = "%s"\npath = "%s/main.rs"\n' "$edition" "$folder"
	} >Cargo.toml
	[ ! -e /workspace/Cargo.lock ] || cat /workspace/Cargo.lock >Cargo.lock
	ln -s /workspace/* /workspace/.cargo . 2>/dev/null
	! grep -qE '^ *tokio *[=.]|^\[(dev-)?dependencies\.tokio]' Cargo.toml || set -- "$@" --cfg=ctrbox_tokio
	set -- --example ctrbox_main -- "$@" --remap-path-prefix="$folder/="
	if [ -z "${CTRBOX_REGISTRIES-}" ]; then
		set -- --offline "$@"
		[ ! -e "$layer/config.toml" ] || set -- --config "$layer/config.toml" "$@"
	fi
	target=$HOME/.cache/ctrbox/target
	export RUSTFLAGS="-Awarnings ${RUSTFLAGS-}" CARGO_PROFILE_DEV_DEBUG=false
	cargo rustc --quiet --target-dir "$target" "$@" && cp -f "$target/debug/examples/ctrbox_main" /ctrbox/call/main
}

# shellcheck source=/dev/null
. /ctrbox/bin/drivers/compiled.sh
