#!/bin/sh
# Rust's driver. It calls rustc itself, and Cargo only for source that uses the workspace's package.
# shellcheck disable=SC2154 # plan sets tests, shared, reads_files and crates.

build() {
	kit=/usr/local/lib/ctrbox/rust
	layer=/ctrbox/packages/cargo
	set -- -Awarnings -Cdebuginfo=0 -Cstrip=debuginfo
	[ "$tests" = false ] || set -- "$@" --test
	if [ "$reads_files" = true ]; then
		show_workspace || return
	fi
	if uses_package; then
		build_with_cargo "$@"
	else
		build_directly "$@"
	fi
}

build_directly() {
	if [ -n "$crates" ] && [ -e "$layer/rustc.args" ]; then
		set -- "$@" "@$layer/rustc.args"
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
	rustc --edition=2021 -Ccodegen-units=1 -o /ctrbox/call/main "$@" main.rs
}

# rustc looks for modules and included files beside the source, so that moves to a folder of links.
show_workspace() {
	rm -rf tree && mkdir tree && cp main.rs tree && cd tree || return
	ln -s /workspace/* /workspace/src/* . 2>/dev/null
	return 0
}

# uses_package tests whether the source names the workspace's library or one of its dependencies.
uses_package() {
	[ -n "$crates" ] && [ -e /workspace/Cargo.toml ] && grep -q '^\[package\]' /workspace/Cargo.toml || return 1
	echo "$crates" | tr ' ' '\n' >/ctrbox/call/crates
	tr - _ </workspace/Cargo.toml | grep -qwFf /ctrbox/call/crates
}

# Cargo builds the source as an example of the package. It works in a folder of links to the
# workspace, with its own manifest and lock file.
build_with_cargo() {
	folder=$PWD
	shadow=$HOME/.cache/ctrbox/package
	rm -rf "$shadow" && mkdir -p "$shadow" && cd "$shadow" || return
	{
		cat /workspace/Cargo.toml
		printf '\n[[example]]\nname = "ctrbox_main"\nedition = "2021"\npath = "%s/main.rs"\n' "$folder"
	} >Cargo.toml
	[ ! -e /workspace/Cargo.lock ] || cat /workspace/Cargo.lock >Cargo.lock
	ln -s /workspace/* /workspace/.cargo . 2>/dev/null
	set -- --example ctrbox_main -- "$@" --remap-path-prefix="$folder/="
	[ ! -e "$layer/config.toml" ] || set -- --config "$layer/config.toml" "$@"
	target=$HOME/.cache/ctrbox/target
	export RUSTFLAGS="-Awarnings ${RUSTFLAGS-}" CARGO_PROFILE_DEV_DEBUG=false
	cargo rustc --quiet --offline --target-dir "$target" "$@" && cp -f "$target/debug/examples/ctrbox_main" /ctrbox/call/main
}

# shellcheck source=/dev/null
. /ctrbox/bin/drivers/compiled.sh
