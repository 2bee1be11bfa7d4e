package ecma

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A session's variables are globals, and an engine allocates memory for each fraction or large number that it stores in one.
// So a top-level loop borrows the call's variables as locals. That is safe only if it runs no code that could assign them.
// Each assignment is copied to a field of an object, which takes a number without allocating. So the driver has the latest value after an interrupt.

// maxLoopTokens bounds the loops and functions that are examined.
const maxLoopTokens = 4096

// lender is what the statements so far have declared.
type lender struct {
	// variables maps those that a loop may borrow to whether it may assign them.
	variables map[string]bool
	// functions are those that a loop may call.
	functions map[string]bool
	// elsewhere holds the words in all functions. A loop leaves a variable of such a name global.
	elsewhere map[string]bool
}

func (w *cellWriter) isReassigned(name string) bool {
	_, found := slices.BinarySearch(w.reassignedNames, name)
	return found
}

// noteDeclarations records what a statement offers to later loops.
func (w *cellWriter) noteDeclarations(s statement) {
	for _, d := range s.declarators {
		for _, name := range d.names {
			// Assigning a constant must still throw.
			if assigned := w.isReassigned(name); len(w.lender.variables) < maxLoopTokens && (!assigned || w.textAt(s.name) != "const") {
				w.lender.variables[name] = assigned
			}
		}
	}
	if name := w.textAt(s.name); s.kind == functionStatement && len(w.lender.functions) < maxLoopTokens && !w.isReassigned(name) {
		w.lender.functions[name] = true // It may call itself.
		w.lender.functions[name] = w.textAt(s.name+1) == "(" && w.isSelfContained(span{s.name + 2, s.to})
	}
	// Even a loop without calls can run a function, as a getter or a valueOf.
	inFunction := false
	for i := s.from; i < s.to && s.kind != otherStatement && len(w.lender.elsewhere) < maxLoopTokens; i++ {
		if inFunction = inFunction || oneOf(w.textAt(i), "=>", "function", "class") || w.textAt(i) == "{" && w.textAt(i-1) == ")"; inFunction {
			w.lender.elsewhere[w.textAt(i)] = true
		}
	}
}

// isSelfContained reports whether code calls only Math, console and the lender's functions, and makes no function.
func (w *cellWriter) isSelfContained(code span) bool {
	if code.to-code.from > maxLoopTokens {
		return false
	}
	for i := code.from; i < code.to; i++ {
		text, isProperty := w.textAt(i), oneOf(w.textAt(i-1), ".", "?.")
		if !isProperty && oneOf(text, "await", "yield", "function", "class", "new", "with", "of", "catch", "using", "globalThis", "global", "this", "=>", "...") {
			return false
		}
		if kind := w.tokens[i].kind(); kind == template && (text[0] == '<' || w.followsOperand(i)) {
			return false
		}
		if text != "(" || !w.followsOperand(i) && !isProperty || oneOf(w.textAt(i-1), "if", "for", "while", "switch") {
			continue
		}
		isMethod := oneOf(w.textAt(i-2), ".", "?.")
		if isMethod && !oneOf(w.textAt(i-3), "Math", "console") || !isMethod && !w.lender.functions[w.textAt(i-1)] {
			return false
		}
	}
	return true
}

// borrowable returns the variables that a loop uses, without those that it declares anew, or assigns in a way that cannot be copied.
func (w *cellWriter) borrowable(loop span) []string {
	used, excluded := map[string]bool{}, map[string]bool{}
	patternEnd, headerEnd := 0, 0
	for i := loop.from; i < loop.to; i++ {
		switch text := w.textAt(i); {
		case oneOf(w.textAt(i-1), ".", "?."):
		case text == "for":
			headerEnd = w.closer(i + 1)
		case oneOf(text, "let", "const", "var"):
			declared := w.declaratorsAt(i)
			if declared == nil {
				return nil
			}
			for _, d := range declared {
				for _, name := range d.names {
					excluded[name] = true
				}
			}
		case oneOf(text, "[", "{") && oneOf(w.textAt(w.closer(i)+1), "=", "in") && (!w.followsOperand(i) || w.textAt(i-1) == ")" || w.textAt(i-1) == "}"):
			patternEnd = max(patternEnd, w.closer(i))
		case i < patternEnd || w.textAt(i+1) == "in" || w.stepAt(i).to > 0 && !w.isWholeStatement(w.stepAt(i), i < headerEnd):
			excluded[text] = true
		default:
			_, used[text] = w.lender.variables[text]
		}
	}
	maps.DeleteFunc(used, func(name string, isVariable bool) bool {
		return !isVariable || excluded[name] || w.lender.elsewhere[name]
	})
	return slices.Sorted(maps.Keys(used))
}

// declaratorsAt parses a variable statement inside brackets, or returns nil. The parser stays where it was.
func (p *parser) declaratorsAt(index int) []declarator {
	at, stepsLeft := p.at, p.stepsLeft
	defer func() { p.at, p.stepsLeft, p.failed = at, stepsLeft, false }()
	p.at, p.stepsLeft = index, maxLoopTokens
	if declared := p.declarators(); !p.failed {
		return declared
	}
	return nil
}

// stepAt returns the ++ or -- of the variable at a token, with the variable. It is empty where there is none.
func (p *parser) stepAt(i int) span {
	switch {
	case p.tokens[i].kind() != word:
	case oneOf(p.textAt(i+1), "++", "--") && p.token(i+1).endsOperand:
		return span{i, i + 2}
	case oneOf(p.textAt(i-1), "++", "--") && !p.followsOperand(i) && !oneOf(p.textAt(i+1), ".", "?.", "["):
		return span{i - 1, i + 1}
	}
	return span{}
}

// isWholeStatement reports whether nothing uses an expression's value. In a for loop's header, that is sure only of the last part.
func (p *parser) isWholeStatement(expression span, inHeader bool) bool {
	before, after := p.textAt(expression.from-1), p.token(expression.to)
	if inHeader {
		return before == ";" && p.textAt(expression.to) == ")"
	}
	starts := oneOf(before, ";", "{", "}", ")", "else", "do") || p.token(expression.from).onNewLine && p.followsOperand(expression.from)
	startsNext := after.onNewLine && after.kind == word && !oneOf(p.textAt(expression.to), "in", "instanceof")
	return starts && (oneOf(p.textAt(expression.to), ";", "}", "") || startsNext)
}

// borrowFor rewrites a statement that is a self-contained loop.
func (w *cellWriter) borrowFor(s statement) {
	if !oneOf(w.textAt(s.from), "for", "while", "do") || w.failed || len(w.lender.elsewhere) >= maxLoopTokens || !w.isSelfContained(s.span) {
		return
	}
	names := w.borrowable(s.span)
	// An engine remembers for each key whether it has held only numbers, so each loop has keys of its own.
	key := func(name string) string { return name + "$" + strconv.Itoa(s.from) }
	copyOf := func(name string) string { return Hook + "$copies." + key(name) }
	var fields, loans, returns string
	for _, name := range names {
		if w.lender.variables[name] {
			fields += key(name) + ":" + name + ","
			loans += Hook + ".lend(" + quote(name) + ",()=>" + copyOf(name) + ",(__value)=>" + name + "=__value);"
			returns += copyOf(name) + "=" + name + ";"
		}
	}
	if loans == "" {
		return
	}
	list := strings.Join(names, ",")
	w.insertBefore(s.from, "{const "+Hook+"$values=["+list+"],"+Hook+"$copies={"+fields+"};"+loans+"{let["+list+"]="+Hook+"$values;try{")
	for i := s.from; i < s.to; i++ {
		name := w.textAt(i)
		if _, borrowed := slices.BinarySearch(names, name); !borrowed || !w.lender.variables[name] || oneOf(w.textAt(i-1), ".", "?.") {
			continue
		}
		if step := w.stepAt(i); step.to > 0 {
			w.insertAfter(step.to-1, ","+copyOf(name)+"="+name)
		} else if w.precedesAssignment(i) {
			w.insertBefore(i, copyOf(name)+"=")
		}
	}
	w.insertAfter(s.to-1, "}finally{"+returns+Hook+".settle()}}}")
}
