//go:build e2e

package access

import (
	"fmt"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestNotesExplainAReadOnlyMountAndAHostPath(t *testing.T) {
	folder := mountsFolder(t)
	server := testbed.New(t).WithConfig(mountsOffer(folder, true)).Serve()
	server.Create("s", "python", mountsOf(folder, "data", false))
	const readOnly, elsewhere = `/workspace/data. Write elsewhere, or create a session whose mount has "writable": true`, "Only /workspace, /tmp and HOME"
	hostPath := folder + " is a path on the host. In the sandbox it is /workspace/data."
	for _, c := range []struct{ language, code, want string }{
		{"python", "open('data/new', 'w')", readOnly},
		{"bash", "echo >data/new", readOnly},
		{"bash", "(cd data && touch new)", readOnly},
		{"bash", "touch /workspace/data/sub/new", readOnly},
		{"python", "open('/usr/new', 'w')", elsewhere},
		{"bash", "echo >/new", elsewhere},
		{"python", fmt.Sprintf("open(%q)", folder+"/secret"), hostPath},
		{"bash", fmt.Sprintf("cd %q", folder), hostPath},
		{"bash", fmt.Sprintf("cat %q", folder+"2/secret"), ""},
	} {
		notes := server.Eval("s", c.code, testbed.Args{"language": c.language}).Notes
		if len(notes) != min(len(c.want), 1) || !strings.Contains(strings.Join(notes, ""), c.want) {
			t.Errorf("%s: got %q, want %q", c.code, notes, c.want)
		}
	}
}
