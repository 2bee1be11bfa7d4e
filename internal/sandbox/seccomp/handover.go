//go:build linux

package seccomp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const (
	handoverTimeout  = 30 * time.Second
	maxHandoverBytes = 1 << 20
	maxHandoverFiles = 8
)

// receiveHandover reads what a runtime sends as it starts a container, and closes conn.
func receiveHandover(ctx context.Context, conn *net.UnixConn) (sandbox string, notify *os.File, err error) {
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	message := &rightsReader{conn: conn}
	defer func() {
		for _, fd := range message.fds {
			_ = unix.Close(fd)
		}
	}()
	var state specs.ContainerProcessState
	if err := json.NewDecoder(io.LimitReader(message, maxHandoverBytes)).Decode(&state); err != nil {
		return "", nil, fmt.Errorf("read the container's state: %w", err)
	}
	index := slices.Index(state.Fds, specs.SeccompFdName)
	if index < 0 || index >= len(message.fds) {
		return "", nil, errors.New("the runtime sent no notify descriptor")
	}
	fd := message.fds[index]
	// os.NewFile gives a non-blocking descriptor to Go's poller.
	if err := unix.SetNonblock(fd, true); err != nil {
		return "", nil, fmt.Errorf("prepare the notify descriptor: %w", err)
	}
	message.fds = slices.Delete(message.fds, index, index+1)
	return state.Metadata, os.NewFile(uintptr(fd), "seccomp notify"), nil
}

// rightsReader reads a stream, and keeps the descriptors that come with it.
type rightsReader struct {
	conn *net.UnixConn
	fds  []int
}

func (r *rightsReader) Read(data []byte) (int, error) {
	const descriptorBytes = 4
	control := make([]byte, unix.CmsgSpace(maxHandoverFiles*descriptorBytes))
	n, controlBytes, _, _, err := r.conn.ReadMsgUnix(data, control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
	for _, message := range messages {
		if fds, err := unix.ParseUnixRights(&message); err == nil {
			r.fds = append(r.fds, fds...)
		}
	}
	return n, err
}
