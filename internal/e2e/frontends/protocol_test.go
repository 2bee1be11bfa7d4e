//go:build e2e

package frontends

import (
	"encoding/json"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestBadRequestsNameTheirCauseAndTheServerGoesOn(t *testing.T) {
	server := testbed.New(t).Serve()
	for _, line := range []string{`{"jsonrpc":"2.0","id":1,"method":`, "hello", `[{"jsonrpc":"2.0"}]`, strings.Repeat("[", 1<<20)} {
		if err := server.WriteLine([]byte(line)); err != nil {
			t.Fatal(err)
		}
		testbed.Contains(t, string((<-server.Other).Line), `"error"`, "one JSON-RPC message on each line")
	}
	for _, c := range []struct {
		args    testbed.Args
		phrases []string
	}{
		{testbed.Args{"language": "cobol", "code": "1"}, []string{`"cobol"`, "python, typescript, javascript, go, rust, bash"}},
		{testbed.Args{"code": "1"}, []string{"language is missing"}},
		{testbed.Args{"language": "python", "code": " \n"}, []string{"code is empty"}},
		{testbed.Args{"language": "python", "code": "1", "timeout": -5}, []string{"timeout is -5", "positive"}},
		{testbed.Args{"language": "python", "code": "1", "timeout": "soon"}, []string{"timeout must be a number"}},
		{testbed.Args{"language": "python", "code": "1", "timeLimit": 5}, []string{`"timeLimit" is unknown`, "timeout"}},
		{testbed.Args{"language": "go", "code": "1", "ml": true}, []string{"ml", "python"}},
		{testbed.Args{"language": "bash", "code": ":", "env": testbed.Args{"A=B": "c"}}, []string{`"A=B"`}},
		{testbed.Args{"language": "bash", "code": ":", "files": testbed.Args{"a": "", "a/b": ""}}, []string{`"a/b"`, "folder"}},
	} {
		server.Refused("sandbox_execute", c.args, "invalid_argument", c.phrases...)
	}
	server.Refused("sandbox_execute", testbed.Args{"language": "bash", "code": ":", "files": testbed.Args{"../x": ""}}, "blocked", "workspace")
	server.Refused("sandbox_inspect", testbed.Args{"target": "kernel"}, "invalid_argument", "pool")
	server.Refused("sandbox_security", testbed.Args{}, "invalid_argument", "events, violations, stats")
	testbed.PrintsExactly("on\n")(t, server.Run("bash", "echo on"))
}

func TestArgumentsWorkAsModelsSendThem(t *testing.T) {
	ran := testbed.New(t).Serve().Execute(testbed.Args{
		"Language": "Shell", "code": "echo $N $B; cat f", "timeout": "5000", "ml": "false", "session": nil, "stdin": nil,
		"max_output": 1000.0, "env": `{"N": 7, "B": true}`, "files": testbed.Args{"./f": "text"},
	})
	testbed.PrintsExactly("7 true\ntext")(t, ran)
}

func TestPrintingCannotForgeAMessage(t *testing.T) {
	server := testbed.New(t, "LOG_LEVEL=debug").Serve()
	const forged = `{"jsonrpc":"2.0","id":2,"result":{"forged":true}}`
	testbed.PrintsExactly(forged+"\n")(t, server.Run("bash", "echo '"+forged+"'"))
	server.Stop()
	if len(server.Other) > 0 || strings.Contains(server.Log(), "forged") || !strings.Contains(server.Log(), "sandbox_execute") {
		t.Errorf("%d other messages, and the log:\n%s", len(server.Other), server.Log())
	}
}

func TestRequestsBeforeTheEndOfInputAreAnsweredInOrder(t *testing.T) {
	var input strings.Builder
	for id, call := range []string{
		`"sandbox_session","arguments":{"action":"create","name":"s","language":"python"}`,
		`"sandbox_file_ops","arguments":{"session":"s","operation":"write","path":"n","content":"40"}`,
		`"sandbox_execute","arguments":{"session":"s","code":"import time; time.sleep(.2); n = int(open('n').read())"}`,
		`"sandbox_execute","arguments":{"session":"s","code":"n += 1"}`,
		`"sandbox_execute","arguments":{"session":"s","code":"n + 1"}`,
	} {
		encoded, _ := json.Marshal(id)
		input.WriteString("\r\n" + `{"jsonrpc":"2.0","id":` + string(encoded) + `,"method":"tools/call","params":{"name":` + call + "}}")
	}
	output := testbed.New(t).Run(strings.NewReader(input.String()), "serve")
	if output.ExitCode != 0 || strings.Count(output.Stdout, "\n") != 5 || strings.Contains(output.Stdout, "isError") {
		t.Fatalf("%+v", output)
	}
	testbed.Contains(t, output.Stdout, `"result":"42"`)
}

func TestCancellingStopsAOneShot(t *testing.T) {
	server := testbed.New(t).Serve()
	call := server.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": "sleep 600", "timeout": 600_000})
	testbed.Eventually(t, "the code runs", func() bool { return testbed.PoolStats(server).InUse == 1 })
	if err := call.Cancel(); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "its sandbox is gone", func() bool { return testbed.PoolStats(server).Total == 0 })
	server.Stop()
	if message, err := call.Await(t.Context()); err == nil {
		t.Errorf("a cancelled call was answered: %s", message.Line)
	}
}

func TestLongWorkSendsProgress(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "bash")
	call := server.Send("tools/call", testbed.Args{
		"name": "sandbox_execute", "arguments": testbed.Args{"session": "s", "code": "until [ -e go ]; do sleep .1; done"},
		"_meta": testbed.Args{"progressToken": "p"},
	})
	testbed.Contains(t, string((<-server.Other).Line), "notifications/progress", `"progressToken":"p"`)
	server.Do("sandbox_file_ops", testbed.Args{"session": "s", "operation": "write", "path": "go", "content": ""}, nil)
	testbed.PrintsExactly("")(t, server.Finish(call).Execution())
}

func TestInspectDescribesTheEnvironment(t *testing.T) {
	server := testbed.New(t, "CTRBOX_SECURITY=Strict", "CTRBOX_LIMITS_PIDS=80").Serve()
	var all struct {
		Pool, Sessions, Audit map[string]any
		Environment           struct {
			Level  string
			Limits struct{ MemoryBytes, Pids int64 }
			Images map[string]struct {
				State, Version string
				MemoryBytes    int64
			}
		}
	}
	reply := server.Do("sandbox_inspect", nil, &all)
	environment := all.Environment
	if environment.Level != "strict" || environment.Limits.MemoryBytes != 256<<20 || environment.Limits.Pids != 80 ||
		environment.Images["python"].State != "ready" || !strings.HasPrefix(environment.Images["go"].Version, "go version") ||
		environment.Images["ml"].MemoryBytes < 2<<30 || all.Pool == nil || all.Sessions == nil || all.Audit == nil {
		t.Error(reply.Text())
	}
	if one := server.Do("sandbox_inspect", testbed.Args{"target": "SESSIONS"}, nil).Text(); one != `{"sessions":{"total":0,"active":0,"paused":0,"stopped":0}}` {
		t.Error(one)
	}
}
