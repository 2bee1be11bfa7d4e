package testbed

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

// RunDocBlock makes the calls in one of a page's JSON blocks, counted from 0, and decodes the last result.
func (s *Server) RunDocBlock(page string, index int, result any) {
	s.T.Helper()
	text, err := os.ReadFile(filepath.Join(Checkout(), "docs", page))
	if err != nil {
		s.T.Fatal(err)
	}
	block, _, _ := strings.Cut(strings.Split(string(text), "```json\n")[index+1], "```")
	for line := range strings.Lines(block) {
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
