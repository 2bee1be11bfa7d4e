// Package sockets does with unix sockets what package net does not: long paths, peers' identities and descriptors.
package sockets

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Peer returns who is at the other end of a connection, as the kernel knows it.
func Peer(conn net.Conn) (peer *unix.Ucred, err error) {
	failed := withDescriptor(conn, func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(failed, err)
}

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

func withDescriptor(conn net.Conn, use func(fd uintptr)) error {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return errors.New("not a unix socket")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(use)
}

// withShortPath calls use with a name for path that fits a socket address, however deep its folder lies.
func withShortPath(path string, use func(short string) error) error {
	folder, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open the folder of %s: %w", path, err)
	}
	defer unix.Close(folder)
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder, filepath.Base(path)))
}

// Dial connects to the socket at path.
func Dial(path string) (conn *net.UnixConn, err error) {
	err = withShortPath(path, func(short string) error {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: short, Net: "unix"})
		return err
	})
	return conn, err
}

// Listen listens at path, for any user who can reach it. Closing the listener leaves the socket's file.
func Listen(path string) (listener *net.UnixListener, err error) {
	err = withShortPath(path, func(short string) error {
		if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: short, Net: "unix"}); err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		if err := unix.Chmod(short, 0o666); err != nil {
			return errors.Join(err, listener.Close())
		}
		return nil
	})
	return listener, err
}

// SendDescriptors sends one byte with the given descriptors.
func SendDescriptors(conn *net.UnixConn, fds ...int) error {
	_, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
	return err
}

// ReceiveDescriptors takes what SendDescriptors sent, which must be count descriptors.
func ReceiveDescriptors(conn *net.UnixConn, count int) ([]int, error) {
	control := make([]byte, unix.CmsgSpace(4*count))
	_, length, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:length])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no descriptors arrived"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err == nil && len(fds) != count {
		err = fmt.Errorf("%d descriptors arrived, not %d", len(fds), count)
	}
	return fds, err
}
