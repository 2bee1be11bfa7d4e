package runtimes

// rustRecipe leaves in /usr/local/lib/ctrbox/rust what drivers/rust.sh links with: the standard
// library as a shared object, which Debian does not ship, and the arguments with which rustc
// calls mold itself and not through gcc.
var rustRecipe = onSharedSteps(
	Step{
		Title:     "Rust, Cargo and mold",
		Apt:       []string{"mold"},
		Backports: []string{"rustc", "cargo", "rustfmt", "rust-clippy"},
	},
	Step{
		Title: "Rust's shared standard library",
		// Cargo reads .cargo/config.toml in every folder above a project, so the link at the root
		// shows it a layer's crates, and means nothing without a layer.
		Script: `kit=/usr/local/lib/ctrbox/rust
mkdir -p $kit /.cargo
echo '#![feature(test)] extern crate test;' |
	RUSTC_BOOTSTRAP=1 rustc - --crate-name ctrbox_std --crate-type dylib -C strip=debuginfo --out-dir $kit
{
	printf '%s\n' -Clinker=ld.mold -Clinker-flavor=ld -Clink-arg=--threads=1 -Clink-arg=--no-fork
	echo "-Clink-arg=--dynamic-linker=$(LC_ALL=C readelf -l /usr/bin/env | sed -n 's/.*interpreter: \(.*\)]/\1/p')"
	for library in libgcc_s.so libc.so; do
		echo "-Clink-arg=-L$(realpath "$(dirname "$(gcc -print-file-name=$library)")")"
	done
	for object in Scrt1.o crti.o crtbeginS.o crtendS.o crtn.o; do
		echo "-Clink-arg=$(realpath "$(gcc -print-file-name=$object)")"
	done
} >$kit/link.args
ln -s /ctrbox/packages/cargo/config.toml /.cargo/config.toml
chmod -R a+rX $kit /.cargo`,
	},
)
