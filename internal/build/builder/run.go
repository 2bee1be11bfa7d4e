package builder

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/opencontainers/runtime-spec/specs-go"

	"ctrbox/ctr"
	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/guest/layout"
	"ctrbox/oci"
)

// Command is a process to run in a SystemBuilder container.
type Command struct {
	Args, Env []string
	Limits    oci.Limits
	// Binds come after those of /tmp, /dev/shm and /ctrbox/call, and may cover them.
	Binds []oci.Bind
	// HostNetwork is for ctrbox's own recipes alone.
	HostNetwork bool
}

// MergeEnv joins lists of NAME=value pairs. Of two with one name, the later wins.
func MergeEnv(lists ...[]string) (merged []string) {
	for _, pair := range slices.Concat(lists...) {
		name, _, _ := strings.Cut(pair, "=")
		merged = append(slices.DeleteFunc(merged, func(old string) bool { return strings.HasPrefix(old, name+"=") }), pair)
	}
	return merged
}

// scratchFolders are writable, on disk, last from one command to the next, and are not committed.
var scratchFolders = []string{layout.Tmp, layout.Shm, layout.Call}

// CallFolder is the host's side of /ctrbox/call. Trust its contents no more than the commands that have run.
func (r *Root) CallFolder() string { return r.folder(layout.Call) }

// ScratchFolders are the host's sides of all that commands can write besides the root.
func (r *Root) ScratchFolders() (folders []string) {
	for _, target := range scratchFolders {
		folders = append(folders, r.folder(target))
	}
	return folders
}

func (r *Root) folder(target string) string { return filepath.Join(r.scratch, path.Base(target)) }

func (r *Root) makeFolders() error {
	// Only the container's uid 0 may enter, because the host's users must not reach the files that it makes.
	owner := int(r.dir.FirstID)
	if err := errors.Join(os.Chown(r.scratch, 0, owner), os.Chmod(r.scratch, 0o710)); err != nil {
		return err
	}
	for _, target := range scratchFolders {
		folder := r.folder(target)
		if err := errors.Join(os.Mkdir(folder, 0o700), os.Chown(folder, owner, owner), os.Chmod(folder, fs.ModeSticky|0o777)); err != nil {
			return err
		}
	}
	return nil
}

// Run runs a command to its end and returns its exit code. Both its streams go to output.
func (r *Root) Run(ctx context.Context, command Command, output io.Writer) (int, error) {
	if r.merged == "" {
		return 0, errors.New("the builder's root is not mounted")
	}
	var binds []oci.Bind
	for _, target := range scratchFolders {
		binds = append(binds, oci.Bind{Source: r.folder(target), Target: target})
	}
	id := r.dir.NewName()
	spec, err := oci.Spec(oci.Policy{
		Role:        oci.SystemBuilder,
		HostNetwork: command.HostNetwork,
		Limits:      command.Limits,
		FirstID:     r.dir.FirstID,
		CgroupPath:  path.Join(r.dir.CgroupParent, id),
		Arch:        runtime.GOARCH,
		Args:        command.Args,
		Env:         command.Env,
		Binds:       append(binds, command.Binds...),
	})
	if err != nil {
		return 0, err
	}
	if err := r.noteMountPoints(spec.Mounts); err != nil {
		return 0, err
	}
	return r.client.Run(ctx, ctr.Task{
		ID:     id,
		Spec:   spec,
		Rootfs: []mount.Mount{{Type: "bind", Source: r.merged, Options: []string{"bind", "rw"}}},
		Labels: r.dir.Labels(kind),
	}, output)
}

// noteMountPoints records the paths that the runtime is about to create.
func (r *Root) noteMountPoints(mounts []specs.Mount) error {
	root, err := os.OpenRoot(r.merged)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, m := range mounts {
		for name := strings.TrimPrefix(m.Destination, "/"); name != "."; name = path.Dir(name) {
			if _, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
				r.mountPoints = append(r.mountPoints, name)
			}
		}
	}
	return nil
}

func (r *Root) removeMountPoints() error {
	if r.merged == "" {
		return nil
	}
	root, err := os.OpenRoot(r.merged)
	if err != nil {
		return err
	}
	defer root.Close()
	slices.Sort(r.mountPoints)
	for _, name := range slices.Backward(r.mountPoints) {
		_ = root.Remove(name) // A folder stays if a command put something in it.
	}
	return nil
}

// Tail keeps the end of a command's output.
type Tail struct{ text []byte }

func (t *Tail) Write(p []byte) (int, error) {
	const keep = 2048
	t.text = append(t.text, p...)
	if extra := len(t.text) - keep; extra > 0 {
		// A line that is cut could show half a URL, which Redact would not know.
		_, rest, _ := strings.Cut(string(t.text[extra:]), "\n")
		t.text = []byte(rest)
	}
	return len(p), nil
}

func (t *Tail) String() string {
	return mirrors.Redact(strings.ToValidUTF8(strings.TrimSpace(string(t.text)), "\uFFFD"))
}
