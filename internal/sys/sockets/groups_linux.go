package sockets

import (
	"errors"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PeerGroups returns the supplementary groups that the other end had when it connected.
func PeerGroups(conn net.Conn) (groups []uint32, err error) {
	failed := withDescriptor(conn, func(fd uintptr) {
		// Given too little room, the kernel says how much it needs.
		for size, errno := uint32(4*32), unix.ERANGE; errno == unix.ERANGE; {
			groups = make([]uint32, size/4)
			_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
				uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
			if errno == 0 {
				groups = groups[:size/4]
			} else if errno != unix.ERANGE {
				err = errno
			}
		}
	})
	return groups, errors.Join(failed, err)
}
