package ctr

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/identifiers"

	"ctrbox/internal/sys/programs"
)

// removeLeftovers removes what is left of a task that containerd does not know. If the caller or containerd
// dies during a create, a running shim, its socket and runc's container can remain.
func (c *Client) removeLeftovers(ctx context.Context, id string) {
	if identifiers.Validate(id) != nil {
		return
	}
	// containerd may know its socket by another path than this client does.
	address := c.address
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if its, found := c.shimAddress(pid, id); found {
				address = its
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	}
	socket := fmt.Sprintf("%x", sha256.Sum256([]byte(filepath.Join(address, c.namespace, id))))
	_ = os.Remove(filepath.Join(defaults.DefaultStateDir, "s", socket))

	root := filepath.Join(defaults.DefaultStateDir, "runc", c.namespace)
	if _, err := os.Stat(filepath.Join(root, id)); err != nil {
		return
	}
	if runc, err := programs.Find("runc"); err == nil {
		_ = exec.CommandContext(ctx, runc, "--root", root, "delete", "--force", "--", id).Run()
	}
}

// shimAddress reports whether a process is this container's shim, and returns the socket of the shim's containerd.
// runc keeps one state for the whole host, so no other containerd can have a container of that name.
func (c *Client) shimAddress(pid int, id string) (string, bool) {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	args := strings.Split(string(line), "\x00")
	if len(args) < 7 || !strings.HasPrefix(filepath.Base(args[0]), "containerd-shim") {
		return "", false
	}
	return args[6], slices.Equal(args[1:6], []string{"-namespace", c.namespace, "-id", id, "-address"})
}
