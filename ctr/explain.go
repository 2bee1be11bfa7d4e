package ctr

import (
	"context"
	"errors"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"

	"ctrbox/internal/api/fault"
)

// knownFailures maps a phrase of runc's or containerd's to its cause and remedy. The first match counts.
var knownFailures = []struct{ phrase, explanation string }{
	{`"runc": executable file not found`, "runc is not installed; install it (apt-get install runc)"},
	{"unable to create session key", "the kernel's quota of keyrings is used up; raise the sysctls kernel.keys.maxkeys and kernel.keys.maxbytes"},
	{"binary not installed", "containerd cannot find containerd-shim-runc-v2; install it beside containerd"},
	{"no space left on device", "the state disk is full, or user namespaces are used up; make room, or raise the sysctl user.max_user_namespaces"},
	{"cgroup", "the host cannot enforce the sandbox's limits; enable the memory, pids and cpu cgroup controllers, and see `ctrbox doctor`"},
	{"seccomp", "runc cannot load the seccomp filter; install runc 1.1 or later, on Linux 5.12 or later"},
	{"overlay", "the state folder cannot hold overlay mounts; put it on ext4 or XFS with CTRBOX_STATE_DIR"},
}

// Explain turns an error of containerd's or runc's into one that says what to do. The action completes
// "could not …". The raw error stays reachable through errors.Unwrap, for the log.
func (c *Client) Explain(err error, action string) error {
	if err == nil || fault.Known(err) || errors.Is(err, context.Canceled) {
		return err
	}
	for _, known := range knownFailures {
		if strings.Contains(err.Error(), known.phrase) {
			return fault.Wrap(err, fault.Unavailable, "could not %s: %s", action, known.explanation)
		}
	}
	if native := errgrpc.ToNative(err); errdefs.IsUnavailable(err) || errdefs.IsUnavailable(native) ||
		errdefs.IsDeadlineExceeded(err) || errdefs.IsDeadlineExceeded(native) {
		return fault.Wrap(err, fault.Unavailable,
			"could not %s: containerd does not answer at %s; try again, and if this lasts, restart containerd", action, c.address)
	}
	return fault.Wrap(err, fault.Unavailable, "could not %s; try again, and if this lasts, see the server's log and `ctrbox doctor`", action)
}
