package wire

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Output is the start and the end of a stream, and its full size. If nothing was left out, all of it is in Head.
type Output struct {
	Head, Tail []byte `json:",omitempty"`
	Size       int64
}

// Capture keeps the start and the end of what is written to it, at most Limit bytes together.
type Capture struct {
	Limit int

	head, tail []byte
	size       int64
}

func (c *Capture) Write(p []byte) (int, error) {
	c.size += int64(len(p))
	room := min(len(p), max(0, c.Limit/2-len(c.head)))
	c.head = append(c.head, p[:room]...)
	keep := c.Limit - c.Limit/2
	c.tail = append(c.tail, lastBytes(p[room:], keep)...)
	if len(c.tail) > 2*keep {
		c.tail = c.tail[:copy(c.tail, lastBytes(c.tail, keep))]
	}
	return len(p), nil
}

// HeadContains reports whether the start of what was captured holds a text.
func (c *Capture) HeadContains(text []byte) bool { return bytes.Contains(c.head, text) }

// Take returns what was captured, and starts afresh.
func (c *Capture) Take() Output {
	taken := Output{Head: c.head, Tail: lastBytes(c.tail, c.Limit-c.Limit/2), Size: c.size}
	if !taken.Cut() {
		taken.Head, taken.Tail = append(taken.Head, taken.Tail...), nil
	}
	*c = Capture{Limit: c.Limit}
	return taken
}

// TakeFullRunes is Take for a stream that goes on: an incomplete last character is kept for the next take.
func (c *Capture) TakeFullRunes() Output {
	taken := c.Take()
	end := &taken.Head
	if taken.Cut() {
		end = &taken.Tail
	}
	whole := WithoutPartialEnd(*end)
	begun := (*end)[len(whole):]
	*end, taken.Size = whole, taken.Size-int64(len(begun))
	_, _ = c.Write(begun)
	return taken
}

// Cut reports whether bytes are missing between Head and Tail.
func (o Output) Cut() bool { return o.Size > int64(len(o.Head)+len(o.Tail)) }

// Within returns o with at most limit bytes kept.
func (o Output) Within(limit int) Output {
	if len(o.Head)+len(o.Tail) <= limit {
		return o
	}
	size, tail := max(o.Size, int64(len(o.Head)+len(o.Tail))), o.Tail
	if len(tail) == 0 {
		tail = o.Head
	}
	return Output{Head: o.Head[:min(len(o.Head), limit/2)], Tail: lastBytes(tail, limit-limit/2), Size: size}
}

// Text joins the ends with a mark at the cut, splits no character, and puts U+FFFD for each byte
// that is not UTF-8. The second result is false if there was such a byte.
func (o Output) Text() (string, bool) {
	text := string(o.Head) + string(o.Tail)
	if o.Cut() {
		head, tail := WithoutPartialEnd(o.Head), o.Tail
		for skipped := 0; skipped < utf8.UTFMax-1 && len(tail) > 0 && !utf8.RuneStart(tail[0]); skipped++ {
			tail = tail[1:]
		}
		text = fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", head, o.Size-int64(len(head)+len(tail)), tail)
	}
	if utf8.ValidString(text) {
		return text, true
	}
	return strings.Map(func(r rune) rune { return r }, text), false
}

// Contains reports whether either end holds the phrase.
func (o Output) Contains(phrase string) bool {
	return bytes.Contains(o.Head, []byte(phrase)) || bytes.Contains(o.Tail, []byte(phrase))
}

func lastBytes(p []byte, n int) []byte { return p[max(0, len(p)-n):] }

// WithoutPartialEnd cuts off a last character that is not whole yet.
func WithoutPartialEnd(p []byte) []byte {
	for start := len(p) - 1; start >= max(0, len(p)-utf8.UTFMax+1); start-- {
		if utf8.RuneStart(p[start]) {
			if !utf8.FullRune(p[start:]) {
				return p[:start]
			}
			break
		}
	}
	return p
}
