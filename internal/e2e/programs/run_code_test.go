//go:build e2e

package programs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

type phase struct {
	Status, Stdout, Stderr string
	ReturnCode             *int `json:"return_code"`
}

func (p *phase) String() string {
	switch {
	case p == nil:
		return "none"
	case p.ReturnCode == nil:
		return p.Status
	}
	return fmt.Sprint(p.Status, " ", *p.ReturnCode)
}

type ranCode struct {
	Status, Message string
	Compile         *phase `json:"compile_result"`
	Run             *phase `json:"run_result"`
	Files           map[string][]byte
}

// fusion sends a request with SandboxFusion's own client.
func (s site) fusion(t *testing.T, request testbed.Args) (ran ranCode, text string) {
	t.Helper()
	client := testbed.SDKClients(t, "fusion_client")["Python"]
	command := exec.CommandContext(t.Context(), client[0], client[1], s.base+"/t/"+s.key)
	command.Env = []string{}
	input, _ := json.Marshal(request)
	output := testbed.RunCommand(t, command, bytes.NewReader(input))
	if err := json.Unmarshal([]byte(output.Stdout), &ran); err != nil {
		t.Fatalf("%v: %+v", err, output)
	}
	return ran, output.Stdout
}

func TestRunCodeWithSandboxFusionsClient(t *testing.T) {
	s := listen(t, testbed.New(t))
	const goTest = "package main\nimport \"testing\"\nfunc TestSum(t *testing.T) { if 1+1 != %d { t.Fatal(\"wrong sum\") } }"
	for name, c := range map[string]struct {
		language, code, outcome, phrase string
		more                            testbed.Args
	}{
		"input":        {"python", "print(input() * 2)", "Success, none, Finished 0", `abab\n`, testbed.Args{"stdin": "ab"}},
		"no REPL":      {"python", "6 * 7", "Success, none, Finished 0", `"stdout": ""`, nil},
		"a failure":    {"nodejs", "throw new Error('boom')", "Failed, none, Finished 1", "boom", nil},
		"a timeout":    {"bash", "echo began; sleep 600", "Failed, none, TimeLimitExceeded", "began", testbed.Args{"run_timeout": 1}},
		"compiled":     {"rust", `fn main() { println!("{}", 6 * 7) }`, "Success, Finished 0, Finished 0", `42\n`, nil},
		"not compiled": {"go", "package main\nfunc main() { nothing() }", "Failed, Finished 1, none", "undefined: nothing", nil},
		"slow build":   {"rust", "fn main() {}", "Failed, TimeLimitExceeded, none", "", testbed.Args{"compile_timeout": 0.005}},
		"slow program": {"rust", "fn main() { loop {} }", "Failed, Finished 0, TimeLimitExceeded", "", testbed.Args{"run_timeout": 0.005}},
		"pytest":       {"pytest", "def test_sum(): assert 1 + 1 == 2", "Success, none, Finished 0", "1 passed", nil},
		"pytest fails": {"pytest", "def test_sum(): assert 1 + 1 == 3", "Failed, none, Finished 1", "1 failed", nil},
		"go_test":      {"go_test", fmt.Sprintf(goTest, 2), "Success, Finished 0, Finished 0", "PASS", nil},
		"go_test fail": {"go_test", fmt.Sprintf(goTest, 3), "Failed, Finished 0, Finished 1", "wrong sum", nil},
	} {
		t.Run(name, func(t *testing.T) {
			request := testbed.Args{"language": c.language, "code": c.code, "compile_timeout": 120, "run_timeout": 120}
			for key, value := range c.more {
				request[key] = value
			}
			ran, text := s.fusion(t, request)
			if got := fmt.Sprint(ran.Status, ", ", ran.Compile, ", ", ran.Run); got != c.outcome || !strings.Contains(text, c.phrase) {
				t.Errorf("want %s and %q, got %s: %s", c.outcome, c.phrase, got, text)
			}
		})
	}
	ran, text := s.fusion(t, testbed.Args{
		"language": "bash", "code": "cat in/ż.bin in/ż.bin >out", "files": map[string][]byte{"in/ż.bin": {0, 255}}, "fetch_files": []string{"out", "absent"},
	})
	if len(ran.Files) != 1 || string(ran.Files["out"]) != "\x00\xff\x00\xff" {
		t.Error(text)
	}
}

func TestRunCodeNeedsATokenAndLogsNone(t *testing.T) {
	s := listen(t, testbed.New(t, "CTRBOX_LOG_LEVEL=debug"))
	const hello = `{"language": "python", "code": "print(6 * 7)"}`
	wrong := s.key[:len(s.key)-4]
	for _, path := range []string{"/run_code", "/run_code?token=" + wrong, "/t/" + wrong + "/run_code", "/t/" + s.key + "/other"} {
		s.send("POST "+path, hello).want(t, 401)
	}
	s.send("POST /run_code", hello, "Authorization", "Bearer "+s.key).want(t, 200, `"42\n"`)
	route := "POST /run_code?token=" + s.key
	s.send(route, hello).want(t, 200, `"42\n"`)
	s.send(route, `{"language": "python", "code": "b'x' * (200 << 20)", "memory_limit_MB": 100}`).want(t, 200, `"Failed"`, `"return_code":137`, "memory")
	s.send(route, hello, "Origin", "https://page.invalid").want(t, 403)
	for body, phrase := range map[string]string{
		`{"language": "cobol", "code": "x"}`:                              "python",
		`{"language": "python", "code": 1}`:                               "the field code",
		`{"language": "python", "code": "1", "files": {"a": "*"}}`:        "base64",
		`{"language": "python", "code": "1", "run_timeout": -1}`:          "timeout",
		`{"language": "python", "code": "1", "files": {"../up": "AA=="}}`: "../up",
		`{"language": "python", "code": "1", "memory_limit_MB": 9000}`:    "memory",
	} {
		if got := s.send(route, body); got.status/100 != 4 || !strings.Contains(got.body, "SandboxError") || !strings.Contains(got.body, phrase) {
			t.Errorf("%s: %d %s", body, got.status, got.body)
		}
	}
	if event := testbed.LatestEvent(s.bed, "EXECUTE_END"); event.Owner != "token:program" {
		t.Errorf("%+v", event)
	}
	if strings.Contains(s.Log()+testbed.AuditText(s.bed), wrong) {
		t.Error("a log holds the token")
	}
}
