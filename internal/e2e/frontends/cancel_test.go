//go:build e2e

package frontends

import (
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

func TestAnInterruptDoesNotReachTheNextTypeScriptCall(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "typescript")
	for range 100 {
		server.Eval("s", "for (;;) await new Promise(r => setImmediate(r))", testbed.Args{"timeout": 2})
		testbed.PrintsExactly("next\n")(t, server.Eval("s", `console.log("next"); for (const t = performance.now(); performance.now() - t < 3; );`))
	}
}
