//go:build e2e

package frontends

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

// sdkPlan is the input of the clients in ../testdata/sdk. They connect to URL, or else start Command.
type sdkPlan struct {
	Command []string          `json:"command"`
	Env     map[string]string `json:"env"`
	URL     string            `json:"url"`
	Token   string            `json:"token"`
	Calls   []sdkCall         `json:"calls"`
}

type sdkCall struct {
	Name      string       `json:"name"`
	Arguments testbed.Args `json:"arguments"`
	// want is a phrase of the result's text.
	want    string
	refused bool
}

func sdkCalls(session string) []sdkCall {
	return []sdkCall{
		// It lasts until the first progress notification.
		{Name: "sandbox_execute", Arguments: testbed.Args{"language": "bash", "code": "sleep 5.3; echo żółw"}, want: `"stdout":"żółw\n"`},
		{Name: "sandbox_session", Arguments: testbed.Args{"action": "create", "name": session, "language": "python"}, want: `"state":"active"`},
		{Name: "sandbox_install", Arguments: testbed.InstallArgs(session, "a"), want: `"installedPackages":["a"]`},
		{Name: "sandbox_file_ops", Arguments: testbed.Args{"session": session, "operation": "write", "path": "n", "content": "41"}, want: `"success":true`},
		{Name: "sandbox_execute", Arguments: testbed.Args{"session": session, "code": "import a; int(open('n').read()) + 1"}, want: `"result":"42"`},
		{Name: "sandbox_file_ops", Arguments: testbed.Args{"session": session, "operation": "list"}, want: `"name":"n","type":"file","size":2`},
		{Name: "sandbox_process", Arguments: testbed.Args{"session": session, "action": "start", "name": "p", "command": "cat n", "until": "41"}, want: `"41"`},
		{Name: "sandbox_file_ops", Arguments: testbed.Args{"session": session, "operation": "export", "path": "n"}, want: `"name":"n","size":2`},
		{Name: "sandbox_inspect", Arguments: testbed.Args{}, want: `"level":"standard"`},
		{Name: "sandbox_security", Arguments: testbed.Args{"action": "events", "count": 200}, want: `"eventType":"PACKAGE_INSTALL"`},
		{Name: "sandbox_session", Arguments: testbed.Args{"action": "destroy", "name": session}, want: "is destroyed"},
		{Name: "sandbox_session", Arguments: testbed.Args{"action": "get", "name": session}, want: "not_found: ", refused: true},
	}
}

func sdkStarting(env []string, command ...string) sdkPlan {
	plan := sdkPlan{Command: command, Env: map[string]string{}}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		plan.Env[name] = value
	}
	return plan
}

func TestOfficialSDKsRunEveryToolOverEveryTransport(t *testing.T) {
	clients := testbed.SDKClients(t, "client")
	bed, _ := testbed.NewWithRegistry(t)
	token := testbed.AddToken(bed, "sdk")
	// The bed's outbox is root's. Without it, the relay's user gets files in their own home.
	daemon := bed.With(t, "CTRBOX_OUTBOX=").Listen("--listen", ":0")
	ada := daemon.User(daemonAda)
	// Built once, and not within any client's patience.
	bed.Must("run", "-l", "python", "-c", "import a", "--with", "a", "--timeout", "3m")

	for language, client := range clients {
		for transport, plan := range map[string]sdkPlan{
			"stdio": sdkStarting(bed.Env, testbed.Binary(), "serve"),
			"relay": sdkStarting(ada.Env, "setpriv", fmt.Sprint("--reuid=", ada.UID), fmt.Sprint("--regid=", testbed.DaemonGroup),
				"--clear-groups", ada.Command().Path, "serve"),
			"HTTP": {URL: daemon.URL, Token: token},
		} {
			t.Run(language+" over "+transport, func(t *testing.T) {
				t.Parallel()
				plan.Calls = sdkCalls(language)
				sdkFollow(t, exec.CommandContext(t.Context(), client[0], client[1:]...), plan)
			})
		}
	}
}

func sdkFollow(t *testing.T, client *exec.Cmd, plan sdkPlan) {
	t.Helper()
	input, _ := json.Marshal(plan)
	output := testbed.RunCommand(t, client, bytes.NewReader(input))
	var got struct {
		Tools    []string
		Results  []mcpclient.Reply
		Progress int
	}
	if err := json.Unmarshal([]byte(output.Stdout), &got); err != nil || output.ExitCode != 0 || len(got.Results) != len(plan.Calls) {
		t.Fatalf("%v: %+v", err, output)
	}
	var called []string
	for i, call := range plan.Calls {
		called = append(called, call.Name)
		if result := got.Results[i]; result.IsError != call.refused || !strings.Contains(result.Text(), call.want) ||
			!bytes.HasPrefix(result.Structured, []byte("{")) {
			t.Errorf("%s %v: want %s, got %.500s", call.Name, call.Arguments, call.want, result.Text())
		}
	}
	slices.Sort(called)
	if slices.Sort(got.Tools); !slices.Equal(got.Tools, slices.Compact(called)) || got.Progress == 0 {
		t.Errorf("the tools are %v, and %d notifications of progress came", got.Tools, got.Progress)
	}
}
