// Package shell puts text into commands for a POSIX shell.
package shell

import "strings"

// Words quotes each text as one word, in which the shell expands nothing.
func Words(texts ...string) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}
