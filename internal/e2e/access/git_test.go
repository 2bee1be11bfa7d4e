//go:build e2e

package access

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestGitUsesAMountedRepositoryOfAnotherOwner(t *testing.T) {
	folder := mountsFolder(t)
	repository := filepath.Join(folder, "roots")
	mountsCheck(t, exec.Command("git", "init", "--quiet", repository).Run(), os.WriteFile(repository+"/new", nil, 0o644))
	server := testbed.New(t).WithConfig(mountsOffer(folder, false)).Serve()
	server.Create("s", "bash", mountsOf(folder, "data", false))
	testbed.PrintsExactly("?? new\n")(t, server.Eval("s", "cd data/roots && [ ! -O .git ] && git status --short"))
}
