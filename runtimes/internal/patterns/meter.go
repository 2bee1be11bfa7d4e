package patterns

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The shell parser builds a whole statement's tree, and recurses as it goes. These bound its heap and its stack.
const (
	// Costs are in bytes of memory. maxCost allows a statement of about 100,000 commands or lines, or 200,000 words.
	maxCost       = 28 << 20
	newParserCost = 2 << 20
	nodeCost      = 128
	// maxParserFrames allows more than 1,000 levels of nesting.
	maxParserFrames = 12_000
)

var errTooComplex = errors.New("the statement is too complex")

// meteredReader feeds the shell parser, and fails once the parser could take too much memory.
type meteredReader struct {
	text string
	// cost is the most memory that the parser may need for what it has read.
	cost int
}

func (r *meteredReader) Read(data []byte) (int, error) {
	if r.text == "" {
		return 0, io.EOF
	}
	// The parser does not tell its depth, but it calls Read from there.
	if r.cost > maxCost || r.cost > 0 && runtime.Callers(maxParserFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooComplex
	}
	n := copy(data, r.text)
	r.text = r.text[n:]
	for i, c := range data[:n] {
		switch {
		case c >= utf8.RuneSelf, unicode.IsLetter(rune(c)), unicode.IsDigit(rune(c)), c == ' ' && i > 0 && data[i-1] == ' ':
			r.cost += 8 // It is copied a few times.
		case strings.IndexByte(";&|\n$", c) >= 0:
			r.cost += 2 * nodeCost // It may start a command or an expansion.
		default:
			r.cost += nodeCost // It may start a word.
		}
	}
	return n, nil
}
