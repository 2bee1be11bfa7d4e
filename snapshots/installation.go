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
	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/build/rootfs"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/oci"
)

// shop is the place where one install's phases run, each in a container of its own. It shares
// nothing with another install, not even downloads.
type shop struct {
	store *Store
	plan  plan
	// left is what remains of the time limit.
	left time.Duration

	scratch string
	// call is the host's side of the folder that lasts through the phases.
	call string
	// layer becomes the result. A system installer runs in it; any other in root, and sees it as the packages folder.
	layer *builder.Root
	root  *rootfs.Root
	binds []oci.Bind
	gate  *gate
}

// openShop needs a context with a lease.
func (s *Store) openShop(ctx context.Context, p plan) (_ *shop, err error) {
	sh := &shop{store: s, plan: p, left: s.options.Timeout}
	defer func() {
		if err != nil {
			err = errors.Join(err, sh.close(ctx))
		}
	}()
	if sh.scratch, err = s.dir.Scratch(); err != nil {
		return nil, err
	}
	// Only the containers' root may pass, as the host's users must reach neither the files nor the proxy.
	if err := errors.Join(os.Chown(sh.scratch, 0, int(s.dir.FirstID)), os.Chmod(sh.scratch, 0o710)); err != nil {
		return nil, err
	}
	if p.Installer.System {
		if sh.layer, err = builder.Open(ctx, s.client, s.dir, p.Image.Snapshot); err == nil {
			sh.call = sh.layer.CallFolder()
		}
	} else {
		err = sh.furnish(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.readSettings.Do(func() { s.settings = mirrors.Read(ctx) })
	if sh.gate, err = s.openGate(p, filepath.Join(sh.scratch, "host")); err != nil {
		return nil, err
	}
	files := map[string]string{"held": ""}
	if len(p.held) > 0 {
		files["held"] = strings.Join(p.held, "\n") + "\n"
	}
	// Cargo looks for this file in every folder above the working one.
	if config := sh.gate.settings.CargoConfig(); config != "" {
		files[".cargo/config.toml"] = config
	}
	return sh, writeFiles(sh.call, files)
}

// furnish sets up the hardened builder: a read-only root, and folders on disk for the sandbox's user.
func (sh *shop) furnish(ctx context.Context) (err error) {
	s := sh.store
	if sh.root, err = rootfs.Open(ctx, s.client, s.dir, cmp.Or(sh.plan.Base, sh.plan.Image.Snapshot)); err != nil {
		return err
	}
	if sh.layer, err = builder.Open(ctx, s.client, s.dir, ""); err != nil {
		return err
	}
	for _, target := range []string{layout.Tmp, layout.Shm, layout.Home, layout.Call, layout.Packages} {
		folder := filepath.Join(sh.scratch, path.Base(target))
		if err := os.Mkdir(folder, 0o755); err != nil {
			return err
		}
		// containerd's own folders are closed to the container's root, who makes its mounts.
		if target == layout.Packages {
			if err := mounts.Bind(sh.layer.Changes(), folder, false); err != nil {
				return err
			}
		}
		if err := errors.Join(os.Chown(folder, int(s.dir.FirstID)+layout.UID, int(s.dir.FirstID)+layout.GID), os.Chmod(folder, 0o755)); err != nil {
			return err
		}
		sh.binds = append(sh.binds, oci.Bind{Source: folder, Target: target})
	}
	sh.call = filepath.Join(sh.scratch, path.Base(layout.Call))
	return nil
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

// execute runs a phase's container. Only one that is online sees the proxy and the host's settings.
func (sh *shop) execute(ctx context.Context, name phase, output io.Writer) (int, error) {
	s, p := sh.store, sh.plan
	binds := append(slices.Clone(sh.binds), oci.Bind{Source: s.options.Bin, Target: layout.Bin, ReadOnly: true})
	env := slices.Concat([]string{"LANG=C.UTF-8"}, p.Image.Env, []string{"HOME=" + layout.Home})
	args := []string{layout.Agent, "forward"}
	if name != phaseBuild {
		binds = append(binds, oci.Bind{Source: sh.gate.folder, Target: layout.Host, ReadOnly: true})
		env, args = append(env, sh.gate.env()...), append(args, sh.gate.loopback...)
	}
	args = slices.Concat(args, []string{"--", "sh", path.Join(layout.Drivers, p.Installer.Script), string(name)}, p.Packages)
	if p.Installer.System {
		env = append(env, "HOME="+layout.Tmp)
		return sh.layer.Run(ctx, builder.Command{Args: args, Env: lastOfEach(env), Limits: s.options.Limits, Binds: binds}, output)
	}
	id := s.dir.NewName()
	spec, err := oci.Spec(oci.Policy{
		Role: oci.Sandbox, Limits: s.options.Limits, FirstID: s.dir.FirstID, CgroupPath: path.Join(s.dir.CgroupParent, id),
		Arch: runtime.GOARCH, Args: args, Env: lastOfEach(env), Binds: binds, Syscalls: p.Runtime.Syscalls,
	})
	if err != nil {
		return 0, err
	}
	// A mirror on the host's loopback may have any port, and gets the same one here.
	spec.Linux.Sysctl["net.ipv4.ip_unprivileged_port_start"] = "0"
	return s.client.Run(ctx, ctr.Task{ID: id, Spec: spec, Rootfs: sh.root.Mounts, Snapshot: sh.root.View, Labels: s.dir.Labels("build")}, output)
}

// lastOfEach drops the NAME=value pairs that a later one overrides.
func lastOfEach(env []string) (kept []string) {
	seen := map[string]bool{}
	for _, pair := range slices.Backward(env) {
		if name, _, _ := strings.Cut(pair, "="); !seen[name] {
			seen[name], kept = true, append(kept, pair)
		}
	}
	return kept
}

// usage is the disk space that the install takes.
func (sh *shop) usage() int64 {
	if sh.plan.Installer.System {
		return diskUsage(append(sh.layer.ScratchFolders(), sh.layer.Changes())...)
	}
	return diskUsage(sh.scratch)
}

// close discards all that was not committed.
func (sh *shop) close(ctx context.Context) error {
	var errs []error
	if sh.gate != nil {
		errs = append(errs, sh.gate.proxy.Close())
	}
	if sh.scratch != "" {
		errs = append(errs, mounts.RemoveTree(sh.scratch))
	}
	if sh.layer != nil {
		errs = append(errs, sh.layer.Close())
	}
	if sh.root != nil {
		errs = append(errs, sh.root.Close(ctx))
	}
	return errors.Join(errs...)
}
