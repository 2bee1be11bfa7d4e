package runtimes

import (
	"regexp"
	"strconv"
	"strings"

	"ctrbox/internal/guest/layout"
	"ctrbox/runtimes/internal/patterns"
	"ctrbox/runtimes/internal/rustwrap"
)

var rust = &Runtime{
	Name:       "rust",
	Language:   "rust",
	Aliases:    []string{"rs"},
	Extensions: []string{".rs"},
	Recipe:     rustRecipe,
	Version:    []string{"rustc", "--version"},
	Example:    "let squares: Vec<u32> = (1..=5).map(|n| n * n).collect();\nprintln!(\"Rust {squares:?}\");\n",

	MinMemoryBytes: 768 << 20,
	MinPids:        128,
	Env: func(cpus int, _ int64) []string {
		return []string{
			"CARGO_BUILD_JOBS=" + strconv.Itoa(cpus),
			"RAYON_NUM_THREADS=" + strconv.Itoa(cpus),
			"CARGO_HOME=" + layout.Home + "/.cargo",
			"CARGO_TARGET_DIR=" + layout.Home + "/.cache/cargo-target",
			// Without a network, Cargo's retries only delay the error.
			"CARGO_NET_RETRY=0",
		}
	},

	Driver:    Driver{Argv: []string{"sh", layout.Drivers + "/rust.sh"}, Stateless: true},
	Compiled:  true,
	Prepare:   prepareRust,
	Missing:   missingCrate,
	Installer: &Installer{Name: "cargo", Parse: parseCrate, Script: "rust-install.sh", Project: rustProject},
	screening: patterns.Rust,
	wording:   wording{title: "Rust", installer: "Cargo for Rust", addsMain: true},
}

// sharedStandardLibrary is appended to a source so that it links the standard library dynamically, which is faster, if the image can.
const sharedStandardLibrary = "\n#[cfg(ctrbox_std)] extern crate ctrbox_std as _;\n"

func prepareRust(call Call) Program {
	wrapped := rustwrap.Wrap(call.Source)
	if wrapped.Extensible {
		wrapped.Source += sharedStandardLibrary
	}
	return compiledProgram(call, "main.rs", wrapped.Source, wrapped.Kind == rustwrap.Declarations,
		"tests="+strconv.FormatBool(wrapped.Kind == rustwrap.Tests),
		"shared="+strconv.FormatBool(wrapped.Extensible),
		"reads_files="+strconv.FormatBool(wrapped.ReadsFiles),
		"optimize="+strconv.FormatBool(call.Optimize),
		"main_at="+strconv.Itoa(wrapped.MainAt),
		"crates="+strings.Join(wrapped.Crates, " "))
}

// unknownCrate matches the messages of rustc 1.85, of later ones, and of Cargo.
var unknownCrate = regexp.MustCompile(
	"(?:undeclared crate or module|unlinked crate|missing crate|find crate for|no external crate|no matching package named) `([a-z][a-z0-9_-]*)`")

// usualFeatures are the Cargo features that most code needs from a crate. The note about a missing crate suggests them.
var usualFeatures = map[string]string{"serde": "[derive]", "clap": "[derive]", "tokio": "[full]", "uuid": "[v4]"}

func missingCrate(stderr string) string {
	for _, match := range unknownCrate.FindAllStringSubmatch(stderr, 20) {
		// A module such as io needs a use declaration, which the compiler then suggests.
		if name := match[1]; !strings.Contains(stderr, "use std::"+name+";") {
			return name + usualFeatures[name]
		}
	}
	return ""
}
