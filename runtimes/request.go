package runtimes

import (
	"strconv"
	"strings"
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
	return []byte(strings.Join(append(fields, extra...), "\x00") + "\x00\x00")
}
