package ecma

import (
	"strings"
)

// hoistedSuffix is added to the name in a function declaration. The plain name then means the session's variable,
// even to functions of the same call, so they see the definition that a later call makes.
const hoistedSuffix = "$hoisted"

// Cell is what a driver must know to run a Script's Body as one call of a session.
// Body has no declarations at its top level: it assigns variables that the driver made.
type Cell struct {
	// Names are the variables that the call declares.
	Names []string `json:"names,omitempty"`
	// Imports holds the items of an array literal, each [load, [[local, export]…], specifier], to be bound before Body runs.
	Imports string `json:"-"`
	// Strict says that the source began with "use strict".
	Strict bool `json:"strict,omitempty"`
	// NeedsModule says that Body has a namespace, which cannot stand in a function.
	NeedsModule bool `json:"needsModule,omitempty"`
}

type cellWriter struct {
	editor
	cell            Cell
	imports         strings.Builder
	reassignedNames []string
	// lexical holds the names that the language forbids to declare twice.
	lexical map[string]bool
	lender  lender
}

// Session rewrites one call of a session, or returns nil for source that must run as it is, such as one with more to keep than maxKept.
func Session(source string, dialect Dialect) *Script {
	p := parse(source, dialect)
	if p == nil {
		return nil
	}
	w := cellWriter{editor: editor{parser: p}, reassignedNames: p.reassigned(), lexical: map[string]bool{}}
	w.lender = lender{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	w.cell.Strict = p.isStrict()
	// A var inside a block stays a variable of the call, which the driver reads when that ends.
	for _, name := range p.wordsWhere(func(i int) bool { return p.textAt(i-1) == "var" && oneOf(p.textAt(i+1), "=", "of", "in") }) {
		w.write(&w.prefix, Hook+`.watch("`, name, `",()=>`, name, ");")
	}
	for s := range p.statements() {
		w.noteDeclarations(s)
		if w.rewrite(s); dialect == JavaScript {
			w.replaceImportMeta(s)
		}
		if s.span != p.last.span && w.mayAwait(s) {
			// Here the driver stops a call that was interrupted, or makes the rest of one interruptible.
			w.insertAfter(s.to-1, ";"+Hook+".mustPause()&&await "+Hook+".pause();")
		}
		p.require(p.kept <= maxKept)
	}
	if w.showLast(); p.failed || p.kept > maxKept {
		return nil
	}
	w.cell.Imports = w.imports.String()
	script := w.apply()
	script.Cell = &w.cell
	if dialect == TypeScript && !w.cell.Strict {
		script.Implicit = p.undeclaredTargets()
	}
	return script
}

func (w *cellWriter) rewrite(s statement) {
	switch s.kind {
	case noCodeStatement:
		w.overwrite(s.span, ";")
	case importStatement:
		w.overwrite(s.span, ";")
		w.addImport(s.imported)
	case defaultExport:
		w.overwrite(s.exported, "0,(")
		w.insertAfter(s.to-1, ");")
	case variableStatement:
		w.overwrite(s.exported, "")
		w.assignVariables(s)
	case functionStatement:
		name := w.declare(w.textAt(s.name), false)
		w.overwrite(s.exported, "")
		w.insertAfter(s.name, hoistedSuffix)
		w.write(&w.prefix, Hook+`.hoist("`, name, `",`, name, hoistedSuffix+");")
	case classStatement:
		name := w.declare(w.textAt(s.name), w.textAt(s.name-1) == "class")
		w.insertBefore(s.from, "{")
		w.overwrite(s.exported, "")
		w.insertAfter(s.to-1, ";"+Hook+".set("+quote(name)+","+name+")}")
	case namespaceStatement:
		// A namespace that holds only types makes no variable, so the code tests for one.
		name := w.textAt(s.name)
		w.cell.NeedsModule = true
		w.insertAfter(s.to-1, ";typeof "+name+`<"u"&&`+Hook+".set("+quote(name)+","+name+");")
	case otherStatement:
		w.borrowFor(s)
	case emptyStatement, expressionStatement:
	}
}

func (w *cellWriter) mayAwait(s statement) bool {
	if s.kind != otherStatement && s.kind != expressionStatement && s.kind != variableStatement {
		return false
	}
	for i := s.from; i < s.to; i++ {
		if w.textAt(i) == "await" {
			return true
		}
	}
	return false
}

// declare records a name. It fails on a forbidden second declaration, which the rewriting would hide from the engine.
func (w *cellWriter) declare(name string, isLexical bool) string {
	if w.require(w.kept <= maxKept); w.failed {
		return name
	}
	wasLexical, isRepeated := w.lexical[name]
	w.require(!isRepeated || !wasLexical && !isLexical)
	if !isRepeated {
		w.cell.Names = keep(w.parser, w.cell.Names, name)
	}
	w.lexical[name] = isLexical
	return name
}

// assignVariables turns "const a: T = 1, {b} = c" into "0,(a = 1, {b} = c)".
func (w *cellWriter) assignVariables(s statement) {
	keyword := w.textAt(s.name)
	w.overwrite(span{s.name, s.name + 1}, "0,(")
	var seals strings.Builder
	for _, d := range s.declarators {
		w.require(d.initialized || keyword != "const")
		w.overwrite(d.annotation, "")
		if !d.initialized && keyword == "let" {
			w.insertAfter(d.annotation.to-1, "=void 0")
		}
		for _, name := range d.names {
			w.require(!isReserved(name))
			w.declare(name, keyword != "var")
			// Guarding a variable slows its readers, so only a constant that the source assigns is guarded.
			if w.isReassigned(name) && keyword == "const" {
				w.write(&seals, Hook+`.seal("`, name, `");`)
			}
		}
	}
	w.insertAfter(s.to-1, ");"+seals.String())
}

// isReserved knows the words that cannot be declared, and yet would pass as an expression.
func isReserved(name string) bool { return oneOf(name, "this", "null", "true", "false", "let") }

func (w *cellWriter) addImport(declaration importDeclaration) {
	w.write(&w.imports, "[()=>import(", declaration.specifier)
	if declaration.attributes != "" {
		w.write(&w.imports, ",{with:", declaration.attributes, "}")
	}
	w.write(&w.imports, "),[")
	for _, b := range declaration.bindings {
		w.write(&w.imports, `["`, w.declare(b.local, false), `",`, b.literal(), "],")
	}
	w.write(&w.imports, "],", declaration.specifier, "],")
}

// write adds texts if there is room. Grow doubles a full builder, which leaves less garbage than writing alone does.
func (w *cellWriter) write(out *strings.Builder, texts ...string) {
	if !w.hasRoom() {
		return
	}
	for _, text := range texts {
		out.Grow(len(text))
		out.WriteString(text)
	}
}

// replaceImportMeta is for Node.js, which runs a call as a script, and a script has no import.meta.
func (w *cellWriter) replaceImportMeta(s statement) {
	if s.kind == importStatement || s.kind == noCodeStatement {
		return
	}
	for i := s.from; i < s.to; i++ {
		if w.textAt(i) == "import" && w.textAt(i+1) == "." && w.textAt(i+2) == "meta" && !oneOf(w.textAt(i-1), ".", "?.") {
			w.overwrite(span{i, i + 1}, Hook)
		}
	}
}
