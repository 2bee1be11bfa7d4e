// Package jsonline reads JSON objects, one to a line, in bounded memory, and takes them apart without copying.
// A request may be 64 MiB, and encoding/json would hold several copies of it before a limit could be checked.
package jsonline

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"unicode/utf8"

	"ctrbox/internal/api/fault"
)

// maxSmallMember bounds what is kept of each member of a line that is too long.
const maxSmallMember = 512

// Line is one line of input.
type Line struct {
	// Text is the line. If the line is too long, Text is an object with only the short members, such as its id.
	Text    []byte
	TooLong bool
}

// Reader reads lines.
type Reader struct {
	source *bufio.Reader
	limit  int
}

// NewReader returns a reader of lines of at most limit bytes.
func NewReader(source io.Reader, limit int) *Reader {
	return &Reader{source: bufio.NewReaderSize(source, 64<<10), limit: limit}
}

// Next returns the next line that is not blank. The last one needs no line end.
func (r *Reader) Next() (Line, error) {
	for {
		line, err := r.read()
		line.Text = bytes.TrimSpace(bytes.TrimPrefix(line.Text, []byte("\uFEFF")))
		if len(line.Text) > 0 {
			return line, nil
		}
		if err != nil {
			return line, err
		}
	}
}

func (r *Reader) read() (Line, error) {
	var text []byte
	var rest *summary
	for {
		part, err := r.source.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		if rest == nil && len(text)+len(part) > r.limit {
			rest = &summary{}
			rest.add(text)
			text = nil
		}
		if rest != nil {
			rest.add(part)
		} else {
			if needed := len(text) + len(part); needed > cap(text) && len(text) > 0 {
				// Large steps, since the buffers that were outgrown count as memory until they are collected.
				text = append(make([]byte, 0, min(8*needed, r.limit)), text...)
			}
			text = append(text, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case rest != nil:
			return Line{Text: rest.object(), TooLong: true}, err
		default:
			return Line{Text: text}, err
		}
	}
}

// CheckUTF8 refuses JSON in another encoding. encoding/json would turn each of its stray bytes into U+FFFD without a word.
func CheckUTF8(text []byte) error {
	if utf8.Valid(text) {
		return nil
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return fault.New(fault.InvalidArgument, "the JSON is not UTF-8: byte %d is 0x%X, after %q; save or send it as UTF-8",
				at+1, text[at], bytes.ToValidUTF8(text[max(0, at-20):at], nil))
		}
		at += size
	}
}

// scanner finds the punctuation of an object's top level.
type scanner struct {
	depth             int
	inString, escaped bool
}

// next returns the index of the next top-level brace, colon or comma in p, or -1.
func (s *scanner) next(p []byte) int {
	for i, c := range p {
		switch {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped, s.inString = c == '\\', c != '"'
		case c == '"':
			s.inString = true
		case c == '{' || c == '[':
			if s.depth++; s.depth == 1 {
				return i
			}
		case c == '}' || c == ']':
			if s.depth--; s.depth == 0 {
				return i
			}
		case s.depth == 1 && (c == ':' || c == ','):
			return i
		}
	}
	return -1
}

// Members yields the name and the raw value of each member of a valid JSON object. The values share its memory.
func Members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var s scanner
		var name string
		named := false
		for end := s.next(object); end >= 0; end = s.next(object) {
			token := bytes.TrimSpace(object[:end])
			if object[end] == ':' {
				name, named = "", true
				if len(token) <= 6*4096 {
					_ = json.Unmarshal(token, &name)
				}
			} else if named {
				if !yield(name, token) {
					return
				}
				named = false
			}
			object = object[end+1:]
		}
	}
}

// Member returns the raw value of the object's last member of that name, or nil.
func Member(object []byte, name string) (value []byte) {
	for found, raw := range Members(object) {
		if found == name {
			value = raw
		}
	}
	return value
}

// summary keeps the short members of an object that is too long to hold.
type summary struct {
	scanner
	member []byte
	kept   [][]byte
}

func (s *summary) add(p []byte) {
	for len(p) > 0 {
		end := s.next(p)
		taken := p
		if end >= 0 {
			taken = p[:end+1]
		}
		s.member = append(s.member, taken[:min(len(taken), maxSmallMember-len(s.member))]...)
		if end >= 0 && p[end] != ':' {
			if member := s.member[:len(s.member)-1]; len(s.kept) < 16 && len(s.member) < maxSmallMember && bytes.ContainsRune(member, ':') {
				s.kept = append(s.kept, bytes.Clone(member))
			}
			s.member = s.member[:0]
		}
		p = p[len(taken):]
	}
}

func (s *summary) object() []byte {
	return bytes.Join([][]byte{{'{'}, bytes.Join(s.kept, []byte{','}), {'}'}}, nil)
}
