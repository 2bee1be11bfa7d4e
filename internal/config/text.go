package config

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// TextReader reads a text file as UTF-8, also one that a Windows program saved with a byte order mark or as UTF-16.
func TextReader(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// DecodeText is TextReader for a whole file.
func DecodeText(content []byte) (string, error) {
	decoded, err := io.ReadAll(TextReader(bytes.NewReader(content)))
	return string(decoded), err
}
