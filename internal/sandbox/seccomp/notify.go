//go:build linux

package seccomp

import (
	"fmt"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id     uint64
	_      [2]uint32
	number int32
	arch   arch.AuditArch
	_      [7]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32
	_     uint32
}

func receive(fd uintptr) (call notification, _ error) {
	err := ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, &call)
	return call, err
}

func (n notification) fail(fd uintptr, errno unix.Errno) error {
	return ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_SEND, &response{id: n.id, errno: -int32(errno)})
}

func (n notification) name() string {
	for _, table := range []*arch.Info{arch.X86_64, arch.AARCH64} {
		if name, known := table.SyscallNumbers[int(n.number)]; known && table.ID == n.arch {
			return name
		}
	}
	return fmt.Sprintf("syscall_%d", n.number)
}

func ioctl[T any](fd, request uintptr, argument *T) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(argument))); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}
