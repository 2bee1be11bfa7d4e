//go:build e2e

package differential

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// A grammar is a file in testdata. A line "== RULE" starts one alternative of a rule, and a program is an expansion of the rule "program".
// The line may go on with "one-shot", if a session is meant to behave otherwise, and with a comment after "#".
//
// In an alternative, {{RULE}} expands a rule, and {{quoted RULE}} makes a string literal of that. {{id}} is a suffix for names,
// the same throughout one expansion. {{A-B}} is a number from A to B.
//
// A rule's first alternative is its simplest, and must not lead back to the rule.
// No program's output may depend on timing: whatever runs at the same time is joined or chained, or prints to different streams.
type grammar struct {
	rules map[string][]alternative
	quote func(string) string
}

type alternative struct {
	text        string
	oneShotOnly bool
}

func readGrammar(t *testing.T, quote func(string) string, files ...string) grammar {
	g := grammar{rules: map[string][]alternative{}, quote: quote}
	for _, file := range append(files, "words.txt") {
		content, err := os.ReadFile("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range strings.Split("\n"+string(content), "\n== ")[1:] {
			header, text, _ := strings.Cut(block, "\n")
			header, _, _ = strings.Cut(header, "#")
			rule, tag, _ := strings.Cut(strings.TrimSpace(header), " ")
			g.rules[rule] = append(g.rules[rule], alternative{strings.TrimRight(text, "\n"), tag == "one-shot"})
		}
	}
	return g
}

// maxDepth is the nesting from which every rule takes its first alternative.
const maxDepth = 6

// program is one expansion. Each choice in it depends only on the seed and its place, so simplifying one part leaves the others as they are.
type program struct {
	grammar
	seed      uint64
	inSession bool
	// simplified has the places that take their first alternative, and choices those that have taken another.
	simplified map[string]bool
	choices    []string
}

func (p *program) source() string {
	p.choices = nil
	return p.expand("program", "") + "\n"
}

func (p *program) random(place string, bound int) int {
	sum := sha256.Sum256(fmt.Append(nil, p.seed, place))
	return int(binary.BigEndian.Uint64(sum[:]) % uint64(bound))
}

var hole = regexp.MustCompile(`(?m)(^ *)?\{\{(quoted )?([a-z]+|(\d+)-(\d+))\}\}`)

func (p *program) expand(rule, place string) string {
	var usable []string
	for _, a := range p.rules[rule] {
		if !a.oneShotOnly || !p.inSession {
			usable = append(usable, a.text)
		}
	}
	choice := p.random(place, len(usable))
	if p.simplified[place] || strings.Count(place, "/") >= maxDepth && rule != "word" {
		choice = 0
	}
	if choice > 0 {
		p.choices = append(p.choices, place)
	}
	holes := 0
	return hole.ReplaceAllStringFunc(usable[choice], func(text string) string {
		holes++
		match, inner := hole.FindStringSubmatch(text), fmt.Sprint(place, "/", holes)
		indent, name := text[:len(text)-len(strings.TrimLeft(text, " "))], match[3]
		switch {
		case name == "id":
			return indent + strconv.FormatInt(int64(p.random(place+" id", 1<<30)), 36)
		case match[4] != "":
			low, _ := strconv.Atoi(match[4])
			high, _ := strconv.Atoi(match[5])
			return indent + strconv.Itoa(low+p.random(inner, high-low+1))
		case match[2] != "":
			return indent + p.quote(p.expand(name, inner))
		}
		return indent + strings.ReplaceAll(p.expand(name, inner), "\n", "\n"+indent)
	})
}

// shrink simplifies each part of the program without which it still fails.
func (p *program) shrink(fails func(source string) bool) string {
	p.simplified = map[string]bool{}
	for next := 0; ; {
		if source := p.source(); next >= len(p.choices) {
			return source
		}
		place := p.choices[next]
		p.simplified[place] = true
		if !fails(p.source()) {
			delete(p.simplified, place)
			next++
		}
	}
}
