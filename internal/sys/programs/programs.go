// Package programs finds the other executables that ctrbox needs.
package programs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// systemPath is added because MCP clients start servers with a short PATH, or none.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// SearchPath lists, in PATH's form, where programs are looked for: beside this executable, in its
// libexec folder, in PATH, and in the system's folders.
func SearchPath() string {
	var folders []string
	if self, err := os.Executable(); err == nil {
		folders = append(folders, filepath.Dir(self), filepath.Join(self, "../../libexec/ctrbox"))
	}
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(folder) {
			folders = append(folders, folder)
		}
	}
	return strings.Join(append(folders, systemPath), ":")
}

// Find returns the path of the named program.
func Find(name string) (string, error) {
	for _, folder := range filepath.SplitList(SearchPath()) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w", name, exec.ErrNotFound)
}
