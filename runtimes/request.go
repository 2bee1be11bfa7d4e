package runtimes

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sys/shell"
)

// request encodes a call for its driver as key=value fields, each ended by a NUL, and then an
// empty field. A shell can read that, and no value needs quoting. Extra fields come last.
func request(call Call, extra ...string) []byte {
	fields := []string{"session=" + strconv.FormatBool(call.Session), "layer=" + call.Layer}
	for _, arg := range call.Args {
		fields = append(fields, "arg="+arg)
	}
	for _, variable := range call.Env {
		fields = append(fields, "env="+variable)
	}
	for _, variable := range call.LimitEnv {
		fields = append(fields, "limit_env="+variable)
	}
	return []byte(strings.Join(append(fields, extra...), "\x00") + "\x00\x00")
}

var shellVariable = regexp.MustCompile(`^[A-Za-z_]\w*=`)

// compiledProgram prepares a call for the Go or Rust driver. Those are POSIX shell, which cannot read NUL-ended fields.
// So the call goes into a script that drivers/compiled.sh reads, and the request is one newline. Each setting is NAME=value.
func compiledProgram(call Call, name, source string, onlyDeclarations bool, settings ...string) Program {
	script := "only_declarations() { " + strconv.FormatBool(onlyDeclarations) + "; }\nplan() {\n"
	digest := ""
	if call.Session && !onlyDeclarations {
		digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%x %q %q %q", sha256.Sum256([]byte(source)), settings, call.Env, call.Layer)))
	}
	for _, setting := range append(settings, "digest="+digest) {
		key, value, _ := strings.Cut(setting, "=")
		script += key + "=" + shell.Words(value) + "\n"
	}
	script += "}\n"
	// The compiler sees the variables too, except those whose names a shell cannot hold.
	var command []string
	for _, variable := range call.Env {
		if shellVariable.MatchString(variable) {
			script += "export " + shell.Words(variable) + "\n"
		} else {
			command = append(command, variable)
		}
	}
	if command != nil {
		command = slices.Concat([]string{"env", "--"}, command)
	}
	script += "set -- " + shell.Words(slices.Concat(command, []string{layout.Call + "/main"}, call.Args)...) + "\n"
	return Program{
		Files:   map[string][]byte{name: []byte(source), "call.sh": []byte(script)},
		Request: []byte("\n"),
	}
}
