package testbed

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// DocBlock returns one of a page's blocks of a kind, such as "toml", counted from 0.
func DocBlock(t testing.TB, page, kind string, index int) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Checkout(), "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	block, _, _ := strings.Cut(strings.Split(string(text), "```"+kind+"\n")[index+1], "```")
	return block
}

// RunDocBlock makes the calls in one of a page's JSON blocks, counted from 0, and decodes the last result.
func (s *Server) RunDocBlock(page string, index int, result any) {
	s.T.Helper()
	for line := range strings.Lines(DocBlock(s.T, page, "json", index)) {
		var call struct {
			Name      string
			Arguments Args
		}
		if err := json.Unmarshal([]byte(line), &call); err != nil {
			s.T.Fatalf("%v in %s", err, line)
		}
		s.Do(call.Name, call.Arguments, result)
	}
}
