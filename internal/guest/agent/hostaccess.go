package agent

import (
	"fmt"
	"path"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/forward"
	"ctrbox/internal/guest/layout"
)

// denyOpenat2 adds the seccomp filter that oci.Policy.NoSetID needs, since no filter can see the file mode that openat2 is given.
// It must run before any other process starts. Callers of openat2 fall back on openat.
func denyOpenat2() error {
	const compare, verdict = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	// The profile has already killed a caller of another architecture.
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: compare, K: unix.SYS_OPENAT2, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: compare, K: unix.SYS_SECCOMP, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: verdict, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 || thread != 0 {
		return fmt.Errorf("add a seccomp filter: thread %d: %w", int(thread), errno)
	}
	return nil
}

// checkNoMountIn refuses to delete a folder of the workspace that is, or contains, a mount from the host.
func checkNoMountIn(name string) error {
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path.Join(layout.Workspace, name)))
	if err == nil && len(found) > 0 {
		return fault.New(fault.InvalidArgument,
			"%q is a folder mounted from the host, so %q was not deleted; delete the files in it one by one if you mean to", found[0].Mountpoint, name)
	}
	return err
}

// startForwarding returns the loopback port that leads to the server's proxy.
func startForwarding(loopback []string) (int, error) {
	relay := forward.NewRelay(layout.ProxySocket)
	port, err := relay.Listen(loopback)
	reserveThreads(spareThreads + relay.Threads())
	return port, err
}
