package runtimes

import (
	"strconv"
	"strings"
)

// compiledProgram is a call for the drivers of Go and Rust. They run on any POSIX shell, which cannot
// read NUL-ended fields, so the request is one newline and the call is a file of quoted words that
// drivers/compiled.sh describes. Each setting is NAME=value.
func compiledProgram(call Call, name, source string, onlyDeclarations bool, settings ...string) Program {
	script := "only_declarations() { " + strconv.FormatBool(onlyDeclarations) + "; }\nplan() {\n"
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		script += key + "=" + shellWords(value) + "\n"
	}
	script += "}\nset -- " + shellWords(call.Args...) + "\n"
	if len(call.Env) > 0 {
		script += "export " + shellWords(call.Env...) + "\n"
	}
	return Program{
		Files:   map[string][]byte{name: []byte(source), "call.sh": []byte(script)},
		Request: []byte("\n"),
	}
}

// shellWords quotes each text as one word, in which the shell expands nothing.
func shellWords(texts ...string) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}
