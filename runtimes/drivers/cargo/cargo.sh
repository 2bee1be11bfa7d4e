#!/bin/sh
# Is "cargo" in a session with a Rust project. It makes the layer Cargo's source, also where the project's configuration names another.

cargo=$(PATH=${PATH##*/ctrbox/packages/bin:} command -v cargo) || exit 127
layer=/ctrbox/packages/cargo

# lacks_lock tests whether Cargo would write a first lock file into the project, which may be read-only.
lacks_lock() {
	[ -e $layer/Cargo.lock ] && [ ! -e "${CTRBOX_RUST_PROJECT-}/Cargo.lock" ] && [ "${1-}" != generate-lockfile ] &&
		[ "$("$cargo" locate-project --workspace --message-format plain 2>/dev/null)" = "${CTRBOX_RUST_PROJECT-}/Cargo.toml" ]
}

settings=$layer/config.toml
! lacks_lock "$@" || settings=$layer/unlocked.toml
case ${1-} in
# Cargo does not pass its own options on to Clippy, and rustup wants a toolchain's name first.
clippy | +*)
	first=$1
	shift
	exec "$cargo" "$first" --config $settings "$@"
	;;
*) exec "$cargo" --config $settings "$@" ;;
esac
