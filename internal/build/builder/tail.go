package builder

import (
	"strings"

	"ctrbox/internal/build/mirrors"
)

// Tail keeps the end of a command's output.
type Tail struct{ text []byte }

func (t *Tail) Write(p []byte) (int, error) {
	const keep = 2048
	t.text = append(t.text, p...)
	if extra := len(t.text) - keep; extra > 0 {
		// A line that is cut could show half a URL, which Redact would not know.
		_, rest, _ := strings.Cut(string(t.text[extra:]), "\n")
		t.text = []byte(rest)
	}
	return len(p), nil
}

func (t *Tail) String() string {
	return mirrors.Redact(strings.ToValidUTF8(strings.TrimSpace(string(t.text)), "\uFFFD"))
}
