package ports

import (
	"encoding/binary"
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// socketID, diagRequest and diagReply are the kernel's inet_diag_sockid, inet_diag_req_v2 and inet_diag_msg.
type socketID struct {
	SourcePort, TargetPort [2]byte
	Source, Target         [16]byte
	Interface              uint32
	Cookie                 uint64
}

type diagRequest struct {
	unix.NlMsghdr
	Family, Protocol, _, _ uint8
	States                 uint32
	ID                     socketID
}

type diagReply struct {
	unix.NlMsghdr
	_, State, _, _      uint8
	ID                  socketID
	_, _, _, UID, Inode uint32
}

var errNoClient = errors.New("no process of this host holds the connection's other end")

// clientUID asks the kernel who owns the other end of a connection on the loopback.
func clientUID(conn net.Conn) (uint32, error) {
	const anyCookie, listening = 1<<64 - 1, 10
	client, server := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	request := diagRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: 1<<32 - 1, ID: socketID{Cookie: anyCookie}}
	request.NlMsghdr = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(request.ID.SourcePort[:], uint16(client.Port))
	binary.BigEndian.PutUint16(request.ID.TargetPort[:], uint16(server.Port))
	copy(request.ID.Source[:], client.IP.To4())
	copy(request.ID.Target[:], server.IP.To4())

	kernel, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer unix.Close(kernel)
	message, _ := binary.Append(nil, binary.NativeEndian, request) // It has a fixed size.
	if _, err := unix.Write(kernel, message); err != nil {
		return 0, err
	}
	answer := make([]byte, 1024)
	if _, err := unix.Read(kernel, answer); err != nil {
		return 0, err
	}
	var reply diagReply
	_, _ = binary.Decode(answer, binary.NativeEndian, &reply)
	// A socket that its process has closed has no inode, and shows root as its owner. For one that is gone, the kernel may give a listener.
	if reply.Type != unix.SOCK_DIAG_BY_FAMILY || reply.Inode == 0 || reply.State == listening {
		return 0, errNoClient
	}
	return reply.UID, nil
}
