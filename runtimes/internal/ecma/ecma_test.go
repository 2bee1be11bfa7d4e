package ecma

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// shown returns the text that a rewritten source hands to the driver.
func shown(body string) string {
	_, rest, found := strings.Cut(body, Hook+".last=(0,")
	if !found {
		return ""
	}
	return strings.TrimSpace(rest[:strings.LastIndex(rest, ")")])
}

func TestLastExpression(t *testing.T) {
	for _, c := range []struct {
		dialect      Dialect
		source, want string
	}{
		{JavaScript, "1 + 1 // two", "1 + 1"},
		{JavaScript, "#!/usr/bin/env node\na, b;;", "///usr/bin/env node\na, b"},
		{JavaScript, "let a = 1\na\n  .toFixed()", "a\n  .toFixed()"},
		{JavaScript, "let a = b\n(c)", ""},
		{JavaScript, "a\n++b", "++b"},
		{JavaScript, "const f = () => {}\n[1]", "[1]"},
		{JavaScript, "if (a) b\nelse c", ""},
		{JavaScript, "if (a) /[/}]/.test(b)\nc / d / e", "c / d / e"},
		{JavaScript, "do a(); while (b) c", "c"},
		{JavaScript, "x = `}${`${{a: 1}.a}`};`", "x = `}${`${{a: 1}.a}`};`"},
		{JavaScript, "function f() {} f()", "f()"},
		{JavaScript, "{a: 1, b}", "{a: 1, b}"},
		{JavaScript, "{ a() }", ""},
		{JavaScript, "outer: for (;;) break outer", ""},
		{JavaScript, "export default f()", ""},
		{JavaScript, "import('a')", "import('a')"},
		{JavaScript, "type\nx", "x"},
		{TypeScript, "let m: Map<string, number>\nm!.size", "m!.size"},
		{TypeScript, "type A<T> = T extends B\n  ? 1\n  : 2\nf<A<B>>(1)", "f<A<B>>(1)"},
		{TypeScript, "function f(): { a: 1 } { return g() }\nf()", "f()"},
		{TypeScript, "const f = (): (() => void) => {}\nf", "f"},
		{TypeScript, "a! / 2 as number", "a! / 2 as number"},
		{TypeScript, "declare const a: number", ""},
		{TypeScript, "const a = <p>it's; (</p>\na", "a"},
		{TypeScript, "f()\n;<><a.b c='}' {...d} /* > */ e={<i>{`${1}`}</i>} />\n//</>", "<><a.b c='}' {...d} /* > */ e={<i>{`${1}`}</i>} />\n//</>"},
		{TypeScript, "const f: <T>(a: T) => T = <T,>(a: T) => <B>(it's)</B>\nf", "f"},
		{TypeScript, "const n = <number>x // </p>\nn", "// </p>\nn"},
		{TypeScript, "const n = <b>x, s = '</b>'\nn", "n"},
	} {
		script := OneShot(c.source, c.dialect)
		if script == nil {
			t.Errorf("%q was not parsed", c.source)
		} else if got := shown(script.Prefix + script.Body); got != c.want {
			t.Errorf("%q shows %q, want %q", c.source, got, c.want)
		}
	}
}

func TestSessionDeclarations(t *testing.T) {
	for _, c := range []struct {
		dialect             Dialect
		source, names, body string
	}{
		{JavaScript, "let a, b = 2", "a b", "0,( a=void 0, b = 2);"},
		{JavaScript, "var a", "a", "0,( a);"},
		{JavaScript, "const {a, b: [c = 1, , ...d], [e]: f} = g", "a c d f", "0,( {a, b: [c = 1, , ...d], [e]: f} = g);"},
		{JavaScript, "const a = 1; if (b) a++", "a", `0,( a = 1);__ctrbox.seal("a");; if (b) a++`},
		{JavaScript, "export async function f() {}", "f", `__ctrbox.hoist("f",f$hoisted); async function f$hoisted() {}`},
		{JavaScript, "export default class A {}", "A", `{ class A {};__ctrbox.set("A",A)}`},
		{JavaScript, "import a, {b as c} from 'm'", "a c", ";"},
		{JavaScript, "let u = import.meta.url", "u", "0,( u = __ctrbox.meta.url);"},
		{TypeScript, "const m: Map<A, B> = new Map<A, B>(), n = a < b", "m n", "0,( m = new Map<A, B>(), n = a < b);"},
		{TypeScript, "import {type A, b} from 'm'; import type C from 'n'", "b", "; ; ;"},
		{TypeScript, "import fs = require('fs')", "fs", "0,( fs = require('fs'));"},
		{TypeScript, "interface P {x: number} const enum E {A}", "E", `; {const enum E {A};__ctrbox.set("E",E)}`},
	} {
		script := Session(c.source, c.dialect)
		if script == nil {
			t.Errorf("%q was not parsed", c.source)
			continue
		}
		if !slices.Equal(script.Cell.Names, strings.Fields(c.names)) {
			t.Errorf("%q declares %q, want %q", c.source, script.Cell.Names, c.names)
		}
		if got := strings.Join(strings.Fields(script.Prefix+script.Body), " "); got != c.body {
			t.Errorf("%q became %q, want %q", c.source, got, c.body)
		}
	}
}

func TestWrongSourceIsLeftToTheEngine(t *testing.T) {
	for _, source := range []string{
		"let a = ;", "f(", "})", "'open", "`${", "/* open", "a b", "const a", "let a; let a", "class {}", "let a: number",
	} {
		if script := Session(source, JavaScript); script != nil {
			t.Errorf("%q became %q", source, script.Body)
		}
	}
}

func TestSessionDeclarationsAreBounded(t *testing.T) {
	var source strings.Builder
	for i := range 50000 {
		fmt.Fprintf(&source, "const a%d = 1\n", i)
	}
	if script := Session(source.String(), JavaScript); script == nil || len(script.Cell.Names) != 50000 {
		t.Error("a call with 50,000 declarations does not keep them")
	}
	tooMany := strings.Repeat("var a;", maxKept) + "a"
	if Session(tooMany, JavaScript) != nil || shown(OneShot(tooMany, JavaScript).Body) != "a" {
		t.Error("past the limit, a session's call must run as it is, and a one-shot must keep its value")
	}
}

func TestImplicitGlobals(t *testing.T) {
	for source, want := range map[string]string{
		"require('a'); let b; b = 1; c = 2; for (d of e) f.g = 3": "c d",
		"'use strict'; require('a'); c = 2":                       "",
		"import 'a'; c = 2":                                       "",
	} {
		if got := OneShot(source, TypeScript).Implicit; !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q assigns %q, want %q", source, got, want)
		}
	}
}

// A quadratic path would not finish on these, and unbounded recursion would overflow the stack.
func TestHostileSource(t *testing.T) {
	const size = 256 << 10
	for _, unit := range []string{
		"(", "`${", "a<", "a<b,", "if(a)", "a:", "!", "a=", "(a):", "(a):b|", "=/[", "a=>", "@a", "let[", "<",
		"<a>", "<a>{", "=<a>(", "<a/>,", "<a '", "<a b={",
	} {
		for _, end := range []string{"", "a", "</a>"} {
			checkRewrite(t, strings.Repeat(unit, size/len(unit))+end, TypeScript)
		}
	}
	if Session("let "+strings.Repeat("[", size)+"a"+strings.Repeat("]", size)+"=b", TypeScript) != nil {
		t.Error("a pattern past the depth limit was rewritten")
	}
}

func checkRewrite(t *testing.T, source string, dialect Dialect) {
	t.Helper()
	for _, script := range []*Script{OneShot(source, dialect), Session(source, dialect)} {
		if script != nil && strings.Count(script.Body, "\n") != strings.Count(source, "\n") {
			t.Errorf("%.200q became %.200q, with other lines", source, script.Body)
		}
	}
}

func FuzzRewrite(f *testing.F) {
	for _, seed := range []string{
		"import a, {b as c} from 'm' with {type: 'json'}\nexport default async function f<T>(x: T): T {}\nf(/a/)",
		"const {a, b: [c = `${d}`]}: T<U> = await e, f = import.meta\nnamespace N {}\n@g export class H {}\n{a: 1}",
		"const a = <A b='c' {...d}>e{f(<></>)}<g /></A>; a",
		"let a, b = 1; function f(x) { return x }\nfor (let i = 0; i < b; a++) { a = b >>= f(i); --b }\ndo a += 1\nwhile (a)",
		"#!x\nfor (var i = 0; ;) if (a) b; else try {} catch {}\ndeclare module 'a' {}\nimport q = require('q')",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, source string, typed bool) { checkRewrite(t, source, Dialect(typed)) })
}
