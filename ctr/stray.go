package ctr

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/identifiers"
)

// removeStrays removes what is left of a task that containerd does not know. A create that is cut off,
// by the death of its caller or of the daemon, can leave a running shim, its socket and runc's state.
func (c *Client) removeStrays(id string) {
	if identifiers.Validate(id) != nil {
		return
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && c.isShim(pid, id) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	socket := fmt.Sprintf("%x", sha256.Sum256([]byte(filepath.Join(c.address, c.namespace, id))))
	_ = os.Remove(filepath.Join(defaults.DefaultStateDir, "s", socket))
	_ = os.RemoveAll(filepath.Join(defaults.DefaultStateDir, "runc", c.namespace, id))
}

// isShim reports whether a process is this daemon's shim for this container, and no other.
func (c *Client) isShim(pid int, id string) bool {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	program, args, _ := strings.Cut(string(line), "\x00")
	return strings.HasPrefix(filepath.Base(program), "containerd-shim") &&
		strings.HasPrefix(args, strings.Join([]string{"-namespace", c.namespace, "-id", id, "-address", c.address, ""}, "\x00"))
}
