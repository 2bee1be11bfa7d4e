//go:build e2e

package frontends

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"ctrbox/internal/e2e/testbed"
)

// cancelsEarly cancels endless calls from 0 to 3 ms after sending them. One lost cancellation leaves the session busy for good.
func cancelsEarly(t *testing.T, server *testbed.Server, session, endless, check string, rounds int) {
	t.Helper()
	for round := range rounds {
		call := server.Begin("sandbox_execute", testbed.Args{"session": session, "code": endless, "timeout": 3_000_000})
		time.Sleep(time.Duration(round%30) * 100 * time.Microsecond)
		if err := call.Cancel(); err != nil {
			t.Fatal(err)
		}
		if ran := server.Eval(session, check); ran.Stdout != "kept\n" || ran.Stderr != "" || ran.ExitCode != 0 || ran.StateLost {
			t.Fatalf("after the cancellation of round %d: %s", round, ran.Text())
		}
	}
}

func TestAnEarlyCancellationStopsTheCodeAndKeepsTheState(t *testing.T) {
	server := testbed.New(t).Serve()
	script := [3]string{`var v = "kept"`, "await new Promise(r => setTimeout(r, 3e6))", "console.log(v)"}
	for language, code := range map[string][3]string{
		"python":     {`import time; v = "kept"`, "time.sleep(3000)", "print(v)"},
		"bash":       {"v=kept", "sleep 3000", "echo $v"},
		"javascript": script,
		"typescript": script,
	} {
		t.Run(language, func(t *testing.T) {
			server := server.In(t)
			server.Create(language, language)
			server.Eval(language, code[0])
			cancelsEarly(t, server, language, code[1], code[2], 150)
		})
	}
}

func TestAnEarlyCancellationCrossesTheDaemon(t *testing.T) {
	bed := testbed.New(t)
	token := testbed.AddToken(bed, "ada")
	daemon := bed.Listen("--listen", ":0")
	for _, server := range []*testbed.Server{daemon.User(daemonAda).Serve(), daemon.OverHTTP(http.DefaultClient, token)} {
		server.Create("s", "python")
		server.Eval("s", `import time; v = "kept"`)
		cancelsEarly(t, server, "s", "time.sleep(3000)", "print(v)", 90)
	}
}

func TestHTTPCancellationMayOvertakeItsRequest(t *testing.T) {
	bed := testbed.New(t)
	ada, bob := testbed.AddToken(bed, "ada"), testbed.AddToken(bed, "bob")
	daemon := bed.Listen("--listen", ":0")
	for _, headers := range [][]string{nil, {"Mcp-Session-Id", "one"}} {
		cancel := func(token string, id int) {
			body := fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
			testbed.Contains(t, httpAsk(t, daemon.URL, token, strings.NewReader(body), headers...), "202 ")
		}
		call := func(id int) string {
			const form = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"sandbox_execute","arguments":{"language":"bash","code":"echo ran"}}}`
			return httpAsk(t, daemon.URL, ada, strings.NewReader(fmt.Sprintf(form, id)), headers...)
		}
		cancel(ada, 1)
		cancel(bob, 2)
		testbed.Contains(t, call(1), `"isError":true`, "cancelled")
		testbed.Contains(t, call(2), `"stdout":"ran\n"`)
		// A cancellation that comes too late must not hit a script that gives all its requests one id.
		cancel(ada, 2)
		testbed.Contains(t, call(2), `"stdout":"ran\n"`)
	}
}

func TestAnInterruptDoesNotReachTheNextTypeScriptCall(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "typescript")
	for range 100 {
		server.Eval("s", "for (;;) await new Promise(r => setImmediate(r))", testbed.Args{"timeout": 2})
		testbed.PrintsExactly("next\n")(t, server.Eval("s", `console.log("next"); for (const t = performance.now(); performance.now() - t < 3; );`))
	}
}
