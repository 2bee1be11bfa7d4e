package daemon

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/relay"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/sockets"
)

// connectionsPerUser keeps one user from taking all the daemon's descriptors.
const connectionsPerUser = 512

// socket is a unix socket that one group can open.
type socket struct {
	path     string
	listener net.Listener

	mu        sync.Mutex
	connected map[string]int
}

func groupID(group string) (int, error) {
	if found, err := user.LookupGroup(group); err == nil {
		group = found.Gid
	}
	gid, err := strconv.ParseUint(group, 10, 31)
	if err != nil {
		return 0, fault.New(fault.InvalidArgument,
			"there is no group %q to open the socket to; make it with `groupadd --system %[1]s`, or name another with --group", group)
	}
	return int(gid), nil
}

func listenSocket(path, group string) (*socket, error) {
	gid, err := groupID(group)
	if err != nil {
		return nil, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// The mode that a socket has before it is bound becomes its file's, so there is no moment at which others could connect.
	private := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) }), err)
	}}
	s := &socket{path: path, connected: map[string]int{}}
	if err = state.MakeFolder(filepath.Dir(path)); err == nil {
		s.listener, err = private.Listen(context.Background(), "unix", path)
	}
	if err == nil {
		if err = errors.Join(os.Lchown(path, -1, gid), os.Chmod(path, 0o660)); err != nil {
			s.close()
		}
	}
	if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot listen at %s (%v); choose a short path in a folder of root's", path, err)
	}
	return s, nil
}

// removeStale removes the socket of a daemon that was killed, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fault.New(fault.AlreadyExists, "%s exists and is not a socket; choose another path", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		_ = conn.Close()
	}
	return fault.New(fault.AlreadyExists, "a server already listens at %s; stop it first, or choose another path", path)
}

// close also removes the socket's file.
func (s *socket) close() { _ = s.listener.Close() }

// serve returns once the socket is closed and its clients are gone. The end of ctx disconnects them.
func (s *socket) serve(ctx context.Context, server *relay.Server, other *socketHTTP, log *zap.Logger) {
	report := func(err error) { log.Warn("cannot accept a client", zap.Error(err)) }
	sockets.ServeEach(s.listener, report, func(conn net.Conn) { s.serveClient(ctx, server, other, conn) })
}

func (s *socket) serveClient(ctx context.Context, server *relay.Server, other *socketHTTP, conn net.Conn) {
	caller, err := peerCaller(conn)
	if err != nil {
		relay.Refuse(conn, fault.New(fault.Unavailable, "the daemon cannot tell who you are (%v); it needs Linux 4.13 or later", err))
		return
	}
	defer s.count(caller.Owner, -1)
	if s.count(caller.Owner, 1) > connectionsPerUser {
		relay.Refuse(conn, fault.New(fault.Busy,
			"you have %d connections to the daemon, which is the limit; end some, or use `ctrbox run --batch`", connectionsPerUser))
		return
	}
	server.ServeOr(ctx, conn, caller, func(input io.Reader) { other.serve(conn, input, caller) })
}

func (s *socket) count(owner string, change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connected[owner] += change
	return s.connected[owner]
}

// peerCaller asks the kernel who has connected. Nothing that the client says counts.
func peerCaller(conn net.Conn) (api.Caller, error) {
	peer, err := sockets.Peer(conn)
	if err != nil {
		return api.Caller{}, err
	}
	caller := api.Caller{Owner: api.UserOwner(peer.Uid)}
	if peer.Uid != 0 {
		caller.User = &api.User{UID: peer.Uid, GID: peer.Gid}
		caller.User.Groups, err = sockets.PeerGroups(conn)
	}
	return caller, err
}
