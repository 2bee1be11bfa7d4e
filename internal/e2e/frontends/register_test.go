//go:build e2e

package frontends

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestRegisterKeepsTheRestOfAClientsConfiguration(t *testing.T) {
	const ours = `"ctrbox":{"command":"CTRBOX","args":["serve"]}`
	for _, c := range []struct{ name, args, before, after, refusal string }{
		{name: "empty", after: `{"mcpServers":{` + ours + `}}`},
		{name: "null", before: "\uFEFF" + `{"mcpServers":null}`, after: `{"mcpServers":{` + ours + `}}`},
		{
			name:   "others",
			before: `{"z":12345678901234567890,"mcpServers":{"x":{"url":"a?b&c"}},"a":["é",1.0]}`,
			after:  `{"z":12345678901234567890,"mcpServers":{"x":{"url":"a?b&c"},` + ours + `},"a":["é",1.0]}`,
		},
		{
			name:   "again",
			before: `{"mcpServers":{"ctrbox":{"env":{"A":"b"},"command":"old","args":["serve","-x"]}}}`,
			after:  `{"mcpServers":{"ctrbox":{"env":{"A":"b"},"command":"CTRBOX","args":["serve","-x"]}}}`,
		},
		{
			name:   "in place of sudo",
			before: `{"mcpServers":{"ctrbox":{"command":"sudo","args":["-n","/src/ctrbox/bin/ctrbox","serve","-x"]}}}`,
			after:  `{"mcpServers":{"ctrbox":{"command":"CTRBOX","args":["serve","-x"]}}}`,
		},
		{name: "remove", args: "--remove", before: `{"mcpServers":{` + ours + `,"x":{}}}`, after: `{"mcpServers":{"x":{}}}`},
		{name: "remove nothing", args: "--remove", before: `{"a":1}`, after: `{"a":1}`},
		{name: "broken", before: `{"a":1,}`, after: `{"a":1,}`, refusal: "left alone"},
		{name: "no object", before: `{"mcpServers":[]}`, after: `{"mcpServers":[]}`, refusal: "left alone"},
	} {
		t.Run(c.name, func(t *testing.T) {
			home := t.TempDir()
			file := testbed.WriteHostFile(t, filepath.Join(home, "dotfiles", "claude.json"), c.before)
			if err := os.Symlink(file, filepath.Join(home, ".claude.json")); err != nil {
				t.Fatal(err)
			}
			old, _ := os.Stat(file)
			bed := &testbed.Bed{T: t, Env: []string{"HOME=" + home}}
			output := bed.Run(nil, strings.Fields("register claude-code "+c.args)...)
			if testbed.Contains(t, output.Stderr, c.refusal); (output.ExitCode == 0) != (c.refusal == "") {
				t.Errorf("%+v", output)
			}
			content, _ := os.ReadFile(file)
			got := strings.Join(strings.Fields(strings.ReplaceAll(string(content), testbed.Binary(), "CTRBOX")), "")
			if now, _ := os.Stat(file); got != c.after || now.Mode() != old.Mode() {
				t.Errorf("%v: %s", now.Mode(), content)
			}
		})
	}
}
