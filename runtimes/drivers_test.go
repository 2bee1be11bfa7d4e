package runtimes

import (
	"io/fs"
	"strings"
	"testing"
	"unicode"
)

// Bun reads a file that it does not transpile as Latin-1.
func TestTheJoinedBunDriverIsASCII(t *testing.T) {
	joined, err := fs.ReadFile(Drivers(), bunDriver)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(joined)) {
		if strings.ContainsFunc(line, func(r rune) bool { return r > unicode.MaxASCII }) {
			t.Errorf("write this with escapes: %s", line)
		}
	}
}
