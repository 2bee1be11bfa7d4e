package testbed

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/internal/sys/sockets"
)

// Shims maps each container's id to the pid of its shim. On the shared containerd that includes other tests' containers,
// so a test may signal only the shims of containers in its own Census.
func (b *Bed) Shims() map[string]int {
	shims := map[string]int{}
	for _, name := range state.Names("/proc") {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		line, _ := os.ReadFile("/proc/" + name + "/cmdline")
		args := strings.Split(string(line), "\x00")
		option := func(name string) string {
			if i := slices.Index(args, name); i > 0 && i+1 < len(args) {
				return args[i+1]
			}
			return ""
		}
		if strings.HasPrefix(filepath.Base(args[0]), "containerd-shim") && option("-address") == b.Address && option("-namespace") == Namespace {
			shims[option("-id")] = pid
		}
	}
	return shims
}

// ContainerdPID returns the pid of a Private bed's containerd, or 0 while none listens.
func (b *Bed) ContainerdPID() int {
	b.T.Helper()
	if !b.private {
		b.T.Fatal("only a Private bed has a containerd of its own")
	}
	conn, err := net.Dial("unix", b.Address)
	if err != nil {
		return 0
	}
	defer conn.Close()
	peer, err := sockets.Peer(conn)
	if err != nil {
		return 0
	}
	return int(peer.Pid)
}

// Processes lists the pids in one of the bed's sandboxes.
func (b *Bed) Processes(sandbox string) []int {
	group, found := b.Cgroup().Children()[sandbox]
	if !found {
		return nil
	}
	pids, _ := group.Processes()
	return pids
}

// End sends a signal to processes of the bed, and waits until they are gone. It ignores the pid 0, which lookups return for "not found".
func (b *Bed) End(signal syscall.Signal, pids ...int) {
	b.T.Helper()
	pids = slices.DeleteFunc(pids, func(pid int) bool { return pid <= 1 })
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
	}
	Eventually(b.T, fmt.Sprintf("the processes %v are gone", pids), func() bool { return !slices.ContainsFunc(pids, alive) })
}

// alive is false for a process that is gone, and for a zombie.
func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && (!strings.Contains(string(stat), ") Z ") || len(state.Names(fmt.Sprintf("/proc/%d/task", pid))) > 1)
}

// Reboot simulates a reboot of a Private bed: it ends its containerd, shims and sandboxes, and removes its mounts and cgroups.
// Kill the bed's servers first.
func (b *Bed) Reboot() {
	b.T.Helper()
	b.End(syscall.SIGKILL, b.ContainerdPID())
	for _, shim := range b.Shims() {
		b.End(syscall.SIGKILL, shim)
	}
	for id, group := range b.Cgroup().Children() {
		Eventually(b.T, "the cgroup "+id+" is gone", func() bool {
			group.Kill()
			return group.Remove() == nil
		})
	}
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(b.StateDir, "run")))
	errs := []error{err, b.Cgroup().Remove()}
	for _, mount := range slices.Backward(found) {
		errs = append(errs, mounts.Detach(mount.Mountpoint))
		// Only removing its folder takes a mount out of other tests' mount namespaces too.
		if os.Remove(mount.Mountpoint) == nil {
			errs = append(errs, os.Mkdir(mount.Mountpoint, 0o711))
		}
	}
	if err := errors.Join(errs...); err != nil {
		b.T.Fatal(err)
	}
}
