// Package rustwrap turns Rust as people type it into the root file of a crate.
//
// Rust has no line directives, so the package moves no statement and adds no line before the
// source's last one. It reports no errors: every message comes from the compiler.
package rustwrap

import (
	"slices"
	"strings"
)

// Kind says what to do with a wrapped source.
type Kind int

const (
	// Program has a main function.
	Program Kind = iota
	// Tests is for "rustc --test".
	Tests
	// Declarations has nothing to run.
	Declarations
)

// Wrapped is a source made ready for the compiler.
type Wrapped struct {
	Source string
	Kind   Kind
	// Crates lists the names in the source that may be those of other crates.
	Crates []string
	// ReadsFiles says that the compiler will look for modules or included files beside the source.
	ReadsFiles bool
	// Extensible says that an item can be appended, and the standard library linked as a shared object.
	Extensible bool
}

// Wrap takes a whole program, or statements with items among them.
func Wrap(source string) Wrapped {
	if strings.HasPrefix(source, "#!/") {
		source = "// " + source[3:]
	}
	pieces, closed := split(source)
	found := surveyOf(source)
	wrapped := Wrapped{Source: source, Crates: found.crates, ReadsFiles: found.readsFiles, Extensible: closed && !found.ownRuntime}
	// Beside tests, a call of a macro that is not the standard library's is taken to make items.
	runs := func(p piece) bool { return p.kind == statement && (!found.tests || p.name == "" || unitMacros[p.name]) }
	switch {
	case !closed:
		// The compiler stops at this error before it asks where statements may stand.
	case found.noMain, slices.ContainsFunc(pieces, func(p piece) bool { return p.name == "main" }):
	case slices.ContainsFunc(pieces, runs):
		wrapped.Source = enclose(source, pieces)
	case found.tests:
		wrapped.Kind = Tests
	default:
		wrapped.Kind, wrapped.Source = Declarations, source+"\nfn main() {}"
	}
	return wrapped
}
