//go:build e2e

package languages

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/runtimes"
)

const (
	sourceLimit = 4 << 20
	// The most megabytes that one source may add to the server's peak, and that five at once may.
	costOfOne, costOfFive = 100, 300
)

// filled repeats a unit between a start and an end, up to the limit on a source's size.
func filled(start, unit, end string) string {
	return start + strings.Repeat(unit, (sourceLimit-len(start)-len(end))/len(unit)) + end
}

// numbered is like filled, with a different number in each copy of the unit.
func numbered(start, format string) string {
	source := []byte(start)
	for i := 0; len(source) < sourceLimit-100; i++ {
		source = fmt.Appendf(source, format, i)
	}
	return string(source)
}

// costlySources have many tokens, deep nesting, huge literals or many findings. Each names a risky construct, so that it is screened.
// A control character takes six bytes in the request's JSON.
func costlySources(language string) []string {
	switch language {
	case "python":
		return []string{filled("os;", "a;", ""), filled("os;", `f"{`, ""), filled("os;a='", "\x01", "'"), filled("", "os.system('pip install a')\n", "")}
	case "javascript", "typescript":
		return []string{
			filled("eval;", "a;", ""), filled("eval;[", "1,", "]"), filled("eval;", "`${(", ""), filled("eval;'", "\x01", "'"), numbered("eval;", "let a%x;"),
		}
	case "go":
		return []string{
			"unsafe.A" + strings.Repeat(".a", 90_000), filled("unsafe.A", "\n", ""), filled("unsafe.A;", "a;", ""), filled("unsafe.A", "(", ""),
			filled("var a int;"+strings.Repeat("a;", 125_000)+"unsafe.A(`", "\x01", "`)"),
		}
	case "rust":
		return []string{
			filled("unsafe{}", "a!;b!;", ""), filled("unsafe{}", "a;mod b;", ""), numbered("unsafe{}", "a%x::b;"), filled("unsafe", "(", ""),
			filled(`unsafe{}mod a;f("`, "\x01", `")`),
		}
	case "bash":
		return []string{
			filled("exit;{ rm;", "a;", "}"), filled("exit;rm;", "(", ""), filled("exit;rm;", `eval "`+strings.Repeat("$a", 18_000)+`";`, ""),
			filled("exit;rm;", "a=("+strings.Repeat("a ", 190_000)+")\n", ""), filled("exit;rm '", "a", "'"),
			filled("exit;rm;a=("+strings.Repeat("a ", 190_000)+")\n#", "\x01", ""),
		}
	}
	return nil
}

// peakMegabytes returns the most memory that the server has had resident.
func peakMegabytes(server *testbed.Server) int {
	server.T.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Process.Pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	if _, scanErr := fmt.Sscan(peak, &kibibytes); scanErr != nil {
		server.T.Fatal(err, scanErr)
	}
	return kibibytes << 10 / 1e6
}

// checkCost sends sources all at once to a new server, and fails if they raise its peak by more than limit.
func checkCost(bed *testbed.Bed, language, session string, limit int, sources ...string) {
	bed.T.Helper()
	server := bed.Serve()
	defer server.Stop()
	server.Run("bash", "true")
	idle := peakMegabytes(server)
	var calls []*mcpclient.Pending
	for _, source := range sources {
		// What the program does is of no interest, so it gets little time.
		calls = append(calls, server.Begin("sandbox_execute", testbed.Args{"language": language, "session": session, "code": source, "timeout": 100}))
	}
	for _, call := range calls {
		if text := server.Finish(call).Text(); !strings.Contains(text, `"exitCode"`) && !strings.HasPrefix(text, "blocked: ") {
			bed.T.Errorf("%.30q… was neither run nor refused by the level: %.300s", sources[0], text)
		}
	}
	report, cost := bed.T.Logf, peakMegabytes(server)-idle
	if cost > limit {
		report = bed.T.Errorf
	}
	report("%d of %.30q… cost %d MB, and the limit is %d", len(sources), sources[0], cost, limit)
}

func TestAnySourceCostsTheServerLittleMemory(t *testing.T) {
	for _, language := range runtimes.Names(runtimes.Languages()) {
		t.Run(language, func(t *testing.T) {
			sources := costlySources(language)
			if sources == nil {
				t.Fatal("costlySources has none in this language")
			}
			standard, permissive := testbed.New(t), testbed.New(t, "CTRBOX_SECURITY=permissive")
			creator := permissive.Serve()
			creator.Create("large", language)
			creator.Stop()
			for _, source := range sources {
				checkCost(standard, language, "", costOfOne, source)
				checkCost(permissive, language, "large", costOfOne, source)
			}
			checkCost(standard.With(t, "CTRBOX_SECURITY=strict"), language, "", costOfOne, sources[0])
			checkCost(standard, language, "", costOfFive, append(sources, sources...)[:5]...)
		})
	}
}
