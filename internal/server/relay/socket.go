package relay

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"strings"

	"ctrbox/internal/api/fault"
)

// DefaultSocket is where the systemd unit's daemon listens.
const DefaultSocket = "/run/ctrbox/ctrbox.sock"

// Socket is the Route to a daemon: its socket's path, which may start with unix://.
type Socket string

// Dial connects.
func (s Socket) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(string(s), "unix://"))
}

// Explain turns a failure to connect into a fault that names the remedy.
func (s Socket) Explain(err error) error {
	var mismatch MismatchError
	switch {
	case errors.As(err, &mismatch):
		return fault.New(fault.Unavailable,
			"the daemon at %s does not match this ctrbox: %v; run `sudo systemctl restart ctrbox`, and start this command again", s, mismatch)
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.Unavailable, "you are not in the group that may use the daemon at %s; "+
			"join it with `sudo usermod -aG ctrbox $USER` (`ls -l` on the socket shows the group), then log in again", s)
	}
	return fault.Wrap(err, fault.Unavailable, "ctrbox needs root to start containers, and no daemon answers at %s; "+
		"run it with sudo, or start the daemon: `sudo systemctl enable --now ctrbox`, or `sudo ctrbox serve --listen %[1]s`", s)
}
