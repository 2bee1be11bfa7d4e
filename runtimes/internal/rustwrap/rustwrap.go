// Package rustwrap turns Rust as people type it into the root file of a crate.
//
// Rust has no line directives, so the package moves no statement and adds no line before the
// source's last one. It reports no errors: every message comes from the compiler.
package rustwrap

import "strings"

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
	// MainAt is the offset of the "fn main" that was put around statements, or -1. The driver makes that function async if it must.
	MainAt int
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
	found, main := surveyOf(source), body{source: source}
	hasMain, runs := found.noMain, false
	closed := split(source, func(p piece) {
		main.add(p)
		hasMain = hasMain || p.name == "main"
		// Beside tests, a call of a macro that is not the standard library's is taken to make items.
		runs = runs || p.kind == statement && (!found.tests || p.name == "" || unitMacros[p.name])
	})
	wrapped := Wrapped{Source: source, MainAt: -1, Crates: found.crates, ReadsFiles: found.readsFiles, Extensible: closed && !found.ownRuntime}
	switch {
	case !closed:
		// The compiler stops at this error before it asks where statements may stand.
	case hasMain:
	case runs:
		wrapped.Source, wrapped.MainAt = main.enclose()
	case found.tests:
		wrapped.Kind = Tests
	default:
		wrapped.Kind, wrapped.Source = Declarations, source+"\nfn main() {}"
	}
	return wrapped
}
