package rustwrap

import (
	"maps"
	"slices"
)

// survey holds the facts that the driver needs about a source, from all of its tokens.
type survey struct {
	// tests marks a #[test]. readsFiles marks "mod name;" or an include macro.
	tests, readsFiles bool
	// noMain marks #![no_main]. ownRuntime marks any attribute that replaces a part of the standard library.
	noMain, ownRuntime bool
	// crates are the names that begin a path, and that the source does not bring into scope itself.
	crates []string
}

var (
	builtInRoots = set(`std core alloc crate self super clippy rustfmt bool char str f32 f64
		i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize`)
	includeMacros     = set("include include_str include_bytes")
	runtimeAttributes = set("no_std no_main global_allocator panic_handler link")
)

// maxNames bounds the memory of a set of names. It is far more than the crates and modules of any real source.
const maxNames = 1 << 14

// names is a set of names that begin in lower case, as those of crates do.
type names map[string]bool

func (n names) add(name string) {
	if len(n) < maxNames && 'a' <= name[0] && name[0] <= 'z' {
		n[name] = true
	}
}

func surveyOf(source string) survey {
	var found survey
	roots, imported, modules := names{}, names{}, names{}
	var before, last token
	inUse, inAttribute := false, false
	tokens := lexer{source: source}
	for this := tokens.next(); this.kind != end; before, last, this = last, this, tokens.next() {
		switch {
		case last.text == "test" && inAttribute && (before.text == "[" || before.text == "::"):
			found.tests = true
		case last.text == "[" && (before.text == "#" || before.text == "!") && runtimeAttributes[this.text]:
			found.ownRuntime, found.noMain = true, found.noMain || this.text == "no_main"
		case this.text == "!" && includeMacros[last.text], this.text == ";" && before.text == "mod":
			found.readsFiles = true
		case this.kind == word && last.text == "mod":
			modules.add(this.text)
		case this.kind == word && (last.text == "use" || last.text == "crate" && before.text == "extern"):
			roots.add(this.text)
		case this.kind == word && inUse:
			imported.add(this.text)
		case this.text == "::" && last.kind == word && before.text != "::" && before.text != "." && !imported[last.text]:
			roots.add(last.text)
		}
		inUse = this.text == "use" || inUse && this.text != ";"
		inAttribute = this.text == "#" || inAttribute && last.text != "]"
	}
	found.crates = slices.DeleteFunc(slices.Sorted(maps.Keys(roots)), func(name string) bool { return builtInRoots[name] || modules[name] })
	return found
}

// fallible reports whether a statement has a "?" or returns a Result.
func fallible(statement string) bool {
	tokens := lexer{source: statement}
	for last, this := (token{}), tokens.next(); this.kind != end; last, this = this, tokens.next() {
		if this.text == "?" || last.text == "return" && (this.text == "Ok" || this.text == "Err") {
			return true
		}
	}
	return false
}
