package snapshots

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"ctrbox/ctr"
	"ctrbox/internal/build/builder"
	"ctrbox/internal/build/rootfs"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/oci"
)

// installation holds the folders, the snapshot and the proxy of one install. Each of its phases runs in a
// container of its own. It shares no downloads with another install.
type installation struct {
	store *Store
	plan  plan
	// timeLeft is what remains of the time limit.
	timeLeft time.Duration

	scratch string
	// callFolder is the host's side of /ctrbox/call, which keeps its files from phase to phase.
	callFolder string
	// layer becomes the result. A system installer runs inside it. Any other runs on root, and sees layer as its packages folder.
	layer *builder.Root
	root  *rootfs.Root
	binds []oci.Bind
	proxy *builderProxy
	// earlier is the layer that this one may start from, or nil.
	earlier *Hold
}

// newInstallation needs a context with a lease.
func (s *Store) newInstallation(ctx context.Context, p plan) (_ *installation, err error) {
	inst := &installation{store: s, plan: p, timeLeft: s.options.Timeout}
	defer func() {
		if err != nil {
			err = errors.Join(err, inst.close(ctx))
		}
	}()
	if inst.scratch, err = s.dir.Scratch(); err != nil {
		return nil, err
	}
	// Only the containers' uid 0 may enter, because the host's users must reach neither the files nor the proxy.
	if err := errors.Join(os.Chown(inst.scratch, 0, int(s.dir.FirstID)), os.Chmod(inst.scratch, 0o710)); err != nil {
		return nil, err
	}
	if p.Installer.System {
		if inst.layer, err = builder.Open(ctx, s.client, s.dir, p.Image.Snapshot); err == nil {
			inst.callFolder = inst.layer.CallFolder()
		}
	} else {
		err = inst.prepareSandbox(ctx)
	}
	if err != nil {
		return nil, err
	}
	if inst.proxy, err = s.startProxy(ctx, p, filepath.Join(inst.scratch, "host"), nil); err != nil {
		return nil, err
	}
	files := map[string]string{"held": ""}
	if len(p.held) > 0 {
		files["held"] = strings.Join(p.held, "\n") + "\n"
	}
	// Cargo looks for this file in every folder above the working one.
	if config := inst.proxy.settings.CargoConfig(); config != "" {
		files[".cargo/config.toml"] = config
	}
	return inst, writeFiles(inst.callFolder, files)
}

// prepareSandbox sets up the builder of a language's layer: a read-only root filesystem, and folders on disk for the sandbox's user.
func (inst *installation) prepareSandbox(ctx context.Context) (err error) {
	s := inst.store
	if inst.root, err = rootfs.Open(ctx, s.client, s.dir, cmp.Or(inst.plan.Base, inst.plan.Image.Snapshot)); err != nil {
		return err
	}
	if inst.layer, err = builder.Open(ctx, s.client, s.dir, ""); err != nil {
		return err
	}
	for _, target := range []string{layout.Tmp, layout.Shm, layout.Home, layout.Call, layout.Packages} {
		folder := filepath.Join(inst.scratch, path.Base(target))
		if err := os.Mkdir(folder, 0o755); err != nil {
			return err
		}
		// The container's uid 0 makes its mounts, and cannot enter containerd's own folders. So the layer is bound here first.
		if target == layout.Packages {
			if err := mounts.Bind(inst.layer.Changes(), folder, false); err != nil {
				return err
			}
		}
		if err := errors.Join(os.Chown(folder, int(s.dir.FirstID)+layout.UID, int(s.dir.FirstID)+layout.GID), os.Chmod(folder, 0o755)); err != nil {
			return err
		}
		inst.binds = append(inst.binds, oci.Bind{Source: folder, Target: target})
	}
	inst.callFolder = filepath.Join(inst.scratch, path.Base(layout.Call))
	return inst.openEarlier(ctx)
}

func (inst *installation) packagesFolder() string {
	return filepath.Join(inst.scratch, path.Base(layout.Packages))
}

// writeFiles writes files that any user can read, whatever the umask.
func writeFiles(folder string, files map[string]string) error {
	for name, text := range files {
		file := filepath.Join(folder, name)
		if err := errors.Join(state.MakeFolder(filepath.Dir(file)), os.WriteFile(file, []byte(text), 0o644), os.Chmod(file, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// execute runs a phase's container. The build phase is offline: it sees neither the proxy nor the host's settings.
func (inst *installation) execute(ctx context.Context, name phase, output io.Writer) (int, error) {
	s, p := inst.store, inst.plan
	binds := slices.Concat(inst.binds, inst.earlierBinds(name), []oci.Bind{{Source: s.options.Bin, Target: layout.Bin, ReadOnly: true}})
	env := slices.Concat([]string{"LANG=C.UTF-8"}, p.Image.Env, []string{"HOME=" + layout.Home})
	args := []string{layout.Agent, "forward"}
	if name != phaseBuild {
		binds = append(binds, oci.Bind{Source: inst.proxy.folder, Target: layout.Host, ReadOnly: true})
		env, args = append(env, inst.proxy.env()...), append(args, inst.proxy.loopback...)
	}
	args = slices.Concat(args, []string{"--", "sh", path.Join(layout.Drivers, p.script()), string(name)})
	if name != phaseLocate {
		args = append(args, p.Packages...)
	}
	if p.Installer.System {
		env = append(env, "HOME="+layout.Tmp)
		return inst.layer.Run(ctx, builder.Command{Args: args, Env: builder.MergeEnv(env), Limits: s.options.Limits, Binds: binds}, output)
	}
	id := s.dir.NewName()
	spec, err := oci.Spec(oci.Policy{
		Role: oci.Sandbox, Limits: s.options.Limits, FirstID: s.dir.FirstID, CgroupPath: path.Join(s.dir.CgroupParent, id),
		Arch: runtime.GOARCH, Args: args, Env: builder.MergeEnv(env), Binds: binds, Syscalls: p.Runtime.Syscalls,
	})
	if err != nil {
		return 0, err
	}
	// A mirror on the host's loopback may have any port, and gets the same one here.
	spec.Linux.Sysctl["net.ipv4.ip_unprivileged_port_start"] = "0"
	return s.client.Run(ctx, ctr.Task{ID: id, Spec: spec, Rootfs: inst.root.Mounts, Snapshot: inst.root.View, Labels: s.dir.Labels("build")}, output)
}

// usage is the disk space that the install takes.
func (inst *installation) usage() int64 {
	if inst.plan.Installer.System {
		return diskUsage(append(inst.layer.ScratchFolders(), inst.layer.Changes())...)
	}
	folders := []string{inst.layer.Changes()}
	for _, bind := range inst.binds {
		if bind.Target != layout.Packages {
			folders = append(folders, bind.Source)
		}
	}
	return diskUsage(folders...)
}

// close discards all that was not committed.
func (inst *installation) close(ctx context.Context) error {
	var errs []error
	if inst.proxy != nil {
		errs = append(errs, inst.proxy.Close())
	}
	if inst.scratch != "" {
		errs = append(errs, mounts.RemoveTree(inst.scratch))
	}
	inst.dropEarlier()
	if inst.layer != nil {
		errs = append(errs, inst.layer.Close())
	}
	if inst.root != nil {
		errs = append(errs, inst.root.Close(ctx))
	}
	return errors.Join(errs...)
}
