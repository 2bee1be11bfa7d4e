//go:build e2e

package frontends

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

// toolCall is a request of MCP 2026-07-28 for sandbox_execute. meta holds further members of _meta, each with a comma after it.
func toolCall(arguments, meta string) string {
	return `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"sandbox_execute","arguments":` + arguments + `,"_meta":{` + meta +
		`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}` + "\n"
}

func TestJSONThatIsNotUTF8IsRefused(t *testing.T) {
	const windows1252 = `"language":"bash","code":"echo caf` + "\xe9" + `"}`
	bed := testbed.New(t)
	for _, mark := range []string{"", "\uFEFF"} {
		batch := bed.Run(strings.NewReader(mark+`{"id":1,`+windows1252+"\n"+`{"id":2,"language":"bash","code":"echo café"}`), "run", "--batch")
		testbed.Contains(t, batch.Stdout, `{"id":1,"error":"invalid_argument: `, "not UTF-8", "0xE9", `{"id":2,"stdout":"café\n"`)
		if batch.ExitCode != 125 {
			t.Errorf("the batch ended with %d", batch.ExitCode)
		}
	}

	request := toolCall("{"+windows1252, "")
	testbed.Contains(t, bed.Run(strings.NewReader(request), "serve").Stdout, `"id":7`, `"isError":true`, "not UTF-8")
	token := testbed.AddToken(bed, "ci")
	testbed.Contains(t, httpAsk(t, bed.Listen("--listen", ":0").URL, token, strings.NewReader(request)), "400 ", `"id":7`, "not UTF-8")

	folder, content := t.TempDir(), `{"projects": {"/home/caf`+"\xe9"+`": {}}, "caf`+"\xe9"+`": 1}`
	file := testbed.WriteHostFile(t, filepath.Join(folder, ".claude.json"), content)
	testbed.Contains(t, bed.With(t, "HOME="+folder, "CLAUDE_CONFIG_DIR="+folder).Run(nil, "register", "claude-code").Stderr, "not UTF-8")
	if now, _ := os.ReadFile(file); string(now) != content {
		t.Errorf("the client's configuration became %q", now)
	}
}

func TestARefusalOnStdioHasAResultType(t *testing.T) {
	request := toolCall(`{"stdin":"`+strings.Repeat("x", 200<<10)+`"}`, "")
	output := testbed.New(t, "CTRBOX_LIMITS_REQUEST=100KiB").Run(strings.NewReader(request), "serve")
	testbed.Contains(t, output.Stdout, `"id":7`, "too_large: ", `"resultType":"complete"`)
}

func TestOnlyAToolsArgumentsMayBeLarge(t *testing.T) {
	request := toolCall(`{"language":"bash","code":":"}`, `"list":[`+strings.Repeat("0,", 1<<20)+"0],")
	bed := testbed.New(t)
	testbed.Contains(t, bed.Run(strings.NewReader(request), "serve").Stdout, `"id":7`, "too_large: ", "_meta")
	token := testbed.AddToken(bed, "ci")
	testbed.Contains(t, httpAsk(t, bed.Listen("--listen", ":0").URL, token, strings.NewReader(request)), "413 ", "_meta")
}

func TestTheTokensFileHasAFormat(t *testing.T) {
	bed := testbed.New(t)
	file := filepath.Join(bed.StateDir, "tokens.json")
	// This is the first release's format, which had no number. The hash is that of "secret".
	testbed.WriteHostFile(t, file,
		`[{"name":"old","createdAt":"2025-01-02T03:04:05Z","monitor":true,"sha256":"2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b"}]`)
	metrics := httpBeside(bed.Listen("--listen", ":0"), "/metrics")
	testbed.Contains(t, httpAsk(t, metrics, "secret", nil), "200 ")
	added := testbed.AddToken(bed, "new")
	testbed.Contains(t, httpAsk(t, metrics, "secret", nil), "200 ", "ctrbox_http_refused_total")
	testbed.Contains(t, httpAsk(t, metrics, added, nil), "200 ")
	stored, _ := os.ReadFile(file)
	testbed.Contains(t, string(stored), `"format": 1`, "2025-01-02T03:04:05Z")

	const newer = `{"format": 2, "tokens": {"of": "another shape"}}`
	testbed.WriteHostFile(t, file, newer)
	for _, args := range [][]string{{"token", "list"}, {"token", "add", "x"}, {"token", "revoke", "old"}, {"serve", "--listen", ":0"}} {
		daemonFails(t, bed.Run(nil, args...), "newer ctrbox", "upgrade")
	}
	if now, _ := os.ReadFile(file); string(now) != newer {
		t.Errorf("the file became %s", now)
	}
}

func TestBatchSaysWhyALineIsNotJSON(t *testing.T) {
	output := testbed.New(t).Run(strings.NewReader("[\n"+`{"id": 1, "code": ":",}`+"\n"), "run", "--batch")
	testbed.Contains(t, output.Stdout, "unexpected end of JSON input", "jq -c", "invalid character '}'")
}

func TestHostNamesThatAreNotUTF8StayDistinct(t *testing.T) {
	bed, from, back := testbed.New(t), t.TempDir(), t.TempDir()
	names := []string{"caf\xe8", "caf\xe9"}
	for _, name := range names {
		testbed.WriteHostFile(t, filepath.Join(from, "d\xfc", name), name)
	}
	bed.Must("sessions", "create", "s", "-l", "bash")
	bed.Must("cp", filepath.Join(from, "d\xfc"), "s:")
	if listed := bed.Must("run", "-s", "s", "-c", "echo */*"); listed != "d\xfc/caf\xe8 d\xfc/caf\xe9\n" {
		t.Errorf("the workspace has %q", listed)
	}
	bed.Must("cp", "s:.", back)
	bed.Must("cp", "s:d\xfc/caf\xe9", back)
	for _, path := range []string{"d\xfc/caf\xe8", "d\xfc/caf\xe9", "caf\xe9"} {
		if content, err := os.ReadFile(filepath.Join(back, path)); string(content) != filepath.Base(path) {
			t.Errorf("%q came back as %q, %v", path, content, err)
		}
	}
	if listed := bed.Must("run", "-l", "bash", "-c", "echo *", "--file", filepath.Join(back, "caf\xe9")); listed != "caf\xe9\n" {
		t.Errorf("the one-shot has %q", listed)
	}
	testbed.Contains(t, bed.Run(nil, "run", "-l", "bash", "-c", "echo $X", "-e", "X=caf\xe9").Stderr, `"X"`, "not UTF-8")
}
