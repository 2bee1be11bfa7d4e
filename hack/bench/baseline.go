package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/pkg/cio"

	"ctrbox/ctr"
	"ctrbox/images"
	"ctrbox/internal/build/rootfs"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/mounts"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// baseline runs a language's programs on ctrbox's own image, but without ctrbox.
type baseline struct {
	*bench
	toolchain
	client   *ctr.Client
	dir      *state.Dir
	template sandbox.Template
	// chroot is a writable copy of the image, and folder holds the sources of a container's bind mounts.
	chroot, folder string
}

func (b *bench) baseline(bed *testbed.Bed, image string) *baseline {
	ctx, r := context.Background(), runtimes.Find(image)
	dir, err := state.Open(bed.StateDir)
	b.check(err)
	b.Cleanup(func() { b.check(dir.Close()) })
	client, err := ctr.Connect(ctx, ctr.Options{Address: bed.Address, Namespace: testbed.Namespace, RunDir: dir.Run})
	b.check(err)
	b.Cleanup(func() { _ = client.Close() })
	found, err := images.New(client, dir, images.Options{Base: images.Bootstrap}).Find(ctx, r)
	b.check(err)
	root, err := rootfs.Open(ctx, client, dir, found.Snapshot)
	b.check(err)
	b.Cleanup(func() { b.check(root.Close(ctx)) })

	base := &baseline{bench: b, toolchain: toolchains[r.Language], client: client, dir: dir}
	base.template = sandbox.Template{Runtime: r, Limits: sandbox.LimitsFor(r, oci.Standard.Limits()), ImageEnv: found.Env, Root: root}
	base.folder, err = dir.Scratch()
	b.check(err)
	base.mountChroot(root.Mounts[0])
	// Go fills its build cache, and every side reads its files once.
	for range 3 {
		base.noSandbox(b.small(r.Language))
	}
	return base
}

func (base *baseline) mountChroot(view mount.Mount) {
	base.chroot = filepath.Join(base.folder, "chroot")
	upper, work := base.chroot+"-upper", base.chroot+"-work"
	base.check(errors.Join(os.Mkdir(base.chroot, 0o755), os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755)))
	view.Options = append(slices.Clone(view.Options), "upperdir="+upper, "workdir="+work)
	base.check(view.Mount(base.chroot))
	base.check(syscall.Mount("proc", filepath.Join(base.chroot, "proc"), "proc", 0, ""))
	for name, minor := range map[string]int{"null": 3, "zero": 5, "urandom": 9} {
		base.check(syscall.Mknod(filepath.Join(base.chroot, "dev", name), syscall.S_IFCHR|0o666, 1<<8|minor))
	}
	base.Cleanup(func() { base.check(mounts.Detach(base.chroot)) })
	// A user's Go has no layered build cache, whose helper process would slow this side.
	settings, _ := filepath.Glob(filepath.Join(base.chroot, "usr/lib/go-*/go.env"))
	for _, file := range settings {
		content, err := os.ReadFile(file)
		base.check(err)
		base.check(os.WriteFile(file, bytes.ReplaceAll(content, []byte("\nGOCACHEPROG="), []byte("\n#")), 0o644))
	}
}

// noSandbox times a program as a plain process, with no limit. Writing its file is not timed.
func (base *baseline) noSandbox(p program) time.Duration {
	printed, took := base.runPlain(p.source)
	base.checkAnswer(p, printed)
	return took
}

func (base *baseline) showInWorkspace(folder, name string) {
	target := filepath.Join(base.chroot, layout.Workspace, name)
	base.check(errors.Join(os.Mkdir(target, 0o755), mounts.Bind(folder, target, true)))
}

func (base *baseline) runPlain(source string) (string, time.Duration) {
	base.check(os.WriteFile(filepath.Join(base.chroot, layout.Workspace, base.file), []byte(source), 0o644))
	return base.runCommands(layout.Workspace, nil, base.commands...)
}

// runCommands times plain processes in a folder of the image, one after the other, and returns their output.
func (base *baseline) runCommands(folder string, env []string, argvs ...[]string) (string, time.Duration) {
	var printed bytes.Buffer
	var commands []*exec.Cmd
	for _, argv := range argvs {
		commands = append(commands, &exec.Cmd{
			Path: base.lookPath(argv[0]), Args: argv, Dir: folder, Env: slices.Concat(base.template.ImageEnv, env, []string{"HOME=/root"}),
			Stdout: &printed, Stderr: &printed, SysProcAttr: &syscall.SysProcAttr{Chroot: base.chroot},
		})
	}
	began := time.Now()
	for _, command := range commands {
		if err := command.Run(); err != nil {
			base.Fatalf("%q: %v: %s", command.Args, err, &printed)
		}
	}
	return printed.String(), time.Since(began)
}

func (base *baseline) lookPath(name string) string {
	for _, folder := range []string{"/usr/local/bin/", "/usr/bin/"} {
		if _, err := os.Lstat(base.chroot + folder + name); err == nil && !strings.Contains(name, "/") {
			return folder + name
		}
	}
	return name
}

// task is a container with a sandbox's spec that runs argv in the workspace. Its home folder, with Go's cache, is kept between runs.
func (base *baseline) task(argv []string) ctr.Task {
	id := base.dir.NewName()
	assets, err := sandbox.Assets(base.dir)
	base.check(err)
	policy := base.template.Policy(sandbox.Site{FirstID: base.dir.FirstID, CgroupPath: base.dir.CgroupParent + "/" + id, Folder: base.folder, Assets: assets})
	policy.Args, policy.Arch = argv, runtime.GOARCH
	for _, bind := range policy.Binds[1:] {
		base.check(errors.Join(os.MkdirAll(bind.Source, 0o777), os.Chmod(bind.Source, 0o777)))
	}
	spec, err := oci.Spec(policy)
	base.check(err)
	spec.Process.Cwd = layout.Workspace
	return ctr.Task{ID: id, Spec: spec, Rootfs: base.template.Root.Mounts, Labels: base.dir.Labels("bench")}
}

// argv runs the toolchain's commands as one.
func (base *baseline) argv() []string {
	if len(base.commands) == 1 {
		return base.commands[0]
	}
	var steps []string
	for _, command := range base.commands {
		steps = append(steps, strings.Join(command, " "))
	}
	return []string{"sh", "-c", strings.Join(steps, " && ")}
}

func (base *baseline) place(p program) {
	base.check(os.WriteFile(filepath.Join(base.folder, "workspace", base.file), []byte(p.source), 0o644))
}

// awaitFile waits until a container has made a file in its workspace.
func (base *baseline) awaitFile(name string) {
	testbed.Eventually(base, "a container has started", func() bool { return os.Remove(filepath.Join(base.folder, "workspace", name)) == nil })
}

// stampedOutput is a buffer that records the time of its last write.
type stampedOutput struct {
	text []byte
	last time.Time
}

func (s *stampedOutput) Write(p []byte) (int, error) {
	s.text, s.last = append(s.text, p...), time.Now()
	return len(p), nil
}

// newContainer times a program in a container of its own, up to its answer. Removing the container is not timed.
func (base *baseline) newContainer(p program) time.Duration {
	return base.timeContainer(base.argv(), p)
}

// containerStart times a container that only prints.
func (base *baseline) containerStart() time.Duration {
	return base.timeContainer([]string{"echo"}, program{answer: "\n"})
}

func (base *baseline) timeContainer(argv []string, p program) time.Duration {
	task := base.task(argv)
	base.place(p)
	var printed stampedOutput
	began := time.Now()
	_, err := base.client.Run(context.Background(), task, &printed)
	base.check(err)
	base.checkAnswer(p, string(printed.text))
	return printed.last.Sub(began)
}

// startIdle starts a container that only waits, and returns its id.
func (base *baseline) startIdle() string {
	// Its first process reaps orphans, as the agent does.
	task := base.task([]string{"bash", "-c", "sleep infinity & wait"})
	_, err := base.client.Start(context.Background(), task)
	base.check(err)
	base.Cleanup(func() { base.check(base.client.Remove(context.Background(), task.ID)) })
	return task.ID
}

func (base *baseline) loadTask(id string) containerd.Task {
	container, err := base.client.Containerd().LoadContainer(context.Background(), id)
	base.check(err)
	task, err := container.Task(context.Background(), nil)
	base.check(err)
	return task
}

// taskExec times a program as a further process of a running container, up to its exit.
func (base *baseline) taskExec(in containerd.Task, p program) time.Duration {
	ctx, process := context.Background(), base.task(base.argv())
	base.place(p)
	var printed bytes.Buffer
	began := time.Now()
	started, err := in.Exec(ctx, process.ID, process.Spec.Process, cio.NewCreator(cio.WithStreams(nil, &printed, io.Discard), cio.WithFIFODir(base.folder)))
	base.check(err)
	exited, err := started.Wait(ctx)
	base.check(errors.Join(err, started.Start(ctx)))
	<-exited
	took := time.Since(began)
	_, err = started.Delete(ctx)
	base.check(err)
	base.checkAnswer(p, printed.String())
	return took
}
