// The race detector changes what is allocated. `make test-e2e` runs this too, without it.
//go:build !race

package runtimes

import (
	"bytes"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// The test counts all that is allocated, garbage too. The rest of the 100 MB that a call may cost is for the server's own copies of the source.
func TestScriptMemoryIsBounded(t *testing.T) {
	const size, budget = 4 << 20, 64 << 20
	repeat := func(unit string) string { return strings.Repeat(unit, (size-32)/len(unit)) }
	numbered := func(before, after string) string {
		var text strings.Builder
		for i := int64(0); text.Len() < size-32; i++ {
			text.WriteString(before + "$" + strconv.FormatInt(i, 36) + after)
		}
		return text.String()
	}
	half := func(unit string) string { return strings.Repeat(unit, size/2/len(unit)) }
	for name, source := range map[string]string{
		"statements":   repeat("a;"),
		"array":        "const a = [" + repeat("1,") + "]",
		"nesting":      half("[") + half("]"),
		"elements":     half("<a>{") + half("}</a>"),
		"escapes":      "import '" + repeat("\x01") + "'",
		"declarators":  "let " + repeat("a,") + "a",
		"pattern":      "var [" + repeat("a,") + "] = b",
		"declarations": numbered("let ", ";"),
		"functions":    repeat("function a(){}"),
		"long name":    "function " + repeat("a") + "(){}",
		"bindings":     "import {" + numbered("", ",") + "} from 'a'",
		"imports":      repeat("import'a';"),
		"awaits":       repeat("await a;"),
		"assignments":  "require;" + numbered("", "=") + "1",
		"inner vars":   "{" + numbered("var ", "=1;") + "}",
		"mixed":        strings.Repeat("var a;", 60000) + repeat("a;")[360000:],
	} {
		for _, session := range []bool{false, true} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			// TypeScript takes every path of JavaScript but the one for import.meta.
			request := typescript.Prepare(Call{Source: source, Session: session}).Request
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; used > budget {
				t.Errorf("%s (session: %v) took %d MiB", name, session, used>>20)
			}
			if (name == "statements" || name == "array") && !bytes.Contains(request, []byte(`"script":`)) {
				t.Errorf("%s (session: %v) was not rewritten", name, session)
			}
		}
	}
}
