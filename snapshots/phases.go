package snapshots

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/build/builder"
)

// phase is a step of the installers' protocol in docs/languages.md.
type phase string

const (
	phaseLocate  phase = "locate"
	phaseResolve phase = "resolve"
	phaseInspect phase = "inspect"
	phaseFetch   phase = "fetch"
	phaseBuild   phase = "build"
)

const (
	// exitNeedsCode is how the resolve phase asks for the inspect phase.
	exitNeedsCode = 75
	exitKilled    = 137

	maxResolvedBytes = 1 << 20
	// inImage ends the line of a package that the image supplies.
	inImage = "image"
	// isDirect, after the version, marks a package that a project or the caller names.
	isDirect = "direct"

	watchEvery = 250 * time.Millisecond
)

// killedChild is how installers and compilers report a process that got SIGKILL.
var killedChild = regexp.MustCompile(`SIGKILL|\bKilled\b|signal: killed`)

var errNeedsCode = errors.New("resolving needs to run package code")

// resolution is the outcome of the resolve phase.
type resolution struct {
	// lines are sorted, and may hold more than packages does.
	lines     []string
	packages  []Package
	direct    []Package
	redundant bool
	ranCode   bool
}

func (inst *installation) resolve(ctx context.Context) (resolution, error) {
	if inst.plan.Manifests != nil {
		if err := inst.admitProject(ctx); err != nil {
			return resolution{}, err
		}
	}
	err := inst.run(ctx, phaseResolve)
	ranCode := errors.Is(err, errNeedsCode)
	if ranCode {
		err = inst.run(ctx, phaseInspect)
	}
	if err != nil {
		return resolution{}, err
	}
	resolved, err := inst.readResolved()
	resolved.ranCode = ranCode
	return resolved, err
}

func (inst *installation) readResolved() (resolution, error) {
	text, err := readUntrusted(filepath.Join(inst.callFolder, "resolved"))
	resolved, valid := parseResolved(text)
	if err != nil || !valid {
		return resolution{}, fault.Wrap(err, fault.InstallFailed,
			"%s left no valid list of versions for %s; use other packages", inst.plan.Installer.Name, inst.plan.subject())
	}
	return resolved, nil
}

// readUntrusted reads a small, plain file that a builder made.
func readUntrusted(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxResolvedBytes {
		return "", errors.Join(err, fmt.Errorf("%s is no small, plain file", path))
	}
	text, err := io.ReadAll(file)
	return string(text), err
}

func parseResolved(text string) (resolution, bool) {
	r := resolution{redundant: true}
	seen := map[Package]bool{}
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		line = strings.Join(words, " ")
		if len(words) == 0 {
			continue
		}
		if len(words) < 2 || strings.ContainsFunc(line, func(c rune) bool { return c < ' ' || c > '~' }) {
			return r, false
		}
		member := Package{Name: words[0], Version: words[1]}
		if !seen[member] {
			seen[member], r.packages = true, append(r.packages, member)
		}
		if slices.Contains(words[2:], isDirect) {
			r.direct = append(r.direct, member)
		}
		r.lines = append(r.lines, line)
		r.redundant = r.redundant && len(words) == 3 && words[2] == inImage
	}
	slices.Sort(r.lines)
	r.lines = slices.Compact(r.lines)
	return r, true
}

// run runs a phase within the limits on time and disk space.
func (inst *installation) run(ctx context.Context, name phase) error {
	options := inst.store.options
	failed := func(format string, args ...any) error {
		return fault.New(fault.InstallFailed, "%s could not %s %s%s", inst.plan.Installer.Name, name, inst.plan.subject(), fmt.Sprintf(format, args...))
	}
	began := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, inst.timeLeft,
		failed(" within %s; check that the registry answers, or ask the operator to raise packages.timeout", options.Timeout))
	defer cancel()
	tooLarge := failed(" within %d MiB of disk; install less, or ask the operator to raise packages.disk", options.Limits.WorkspaceBytes>>20)
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { stop(inst.watchDisk(ctx, tooLarge)) })

	var output builder.Tail
	code, err := inst.execute(ctx, name, &output)
	stopped := context.Cause(ctx)
	stop(nil)
	watching.Wait()
	inst.timeLeft -= time.Since(began)

	reason, refused := output.String(), false
	for _, failure := range inst.proxy.TakeFailures() {
		reason, refused = reason+"\nThe proxy: "+failure.Reason, refused || failure.Refused
	}
	switch {
	case err != nil && stopped != nil:
		return stopped
	case err != nil:
		return err
	case code == 0 && inst.usage() > options.Limits.WorkspaceBytes:
		return tooLarge
	case code == 0:
		return nil
	case code == exitNeedsCode && name == phaseResolve:
		return errNeedsCode
	case code == exitKilled || killedChild.MatchString(reason):
		return failed(": a process was killed, most likely at the limit of %d MiB of memory; ask the operator to raise packages.memory\n%s",
			options.Limits.MemoryBytes>>20, reason)
	case inst.plan.Manifests != nil && refused:
		return fault.New(fault.Blocked, "the project depends on a host that is no registry; nothing was changed. "+
			"Depend on a released version or on a copy in the project, or ask the operator to add the host to packages.hosts:\n%s", reason)
	case inst.plan.Manifests != nil:
		return failed("; nothing was changed:\n%s", reason)
	}
	return failed("; nothing was changed. Correct the names and versions, or repeat the call if the registry failed:\n%s", reason)
}

// watchDisk returns once the install takes too much space, or ctx ends. Counting files is slow, so
// it does that only after the disk's free space has shrunk by enough to matter.
func (inst *installation) watchDisk(ctx context.Context, tooLarge error) error {
	free := func() int64 {
		var disk syscall.Statfs_t
		_ = syscall.Statfs(inst.scratch, &disk)
		return int64(disk.Bavail) * disk.Bsize
	}
	limit := inst.store.options.Limits.WorkspaceBytes
	for countAt := free() - limit/4; retry.Sleep(ctx, watchEvery); {
		if err := inst.store.dir.CheckSpace(0); err != nil {
			return err
		}
		if now := free(); now < countAt {
			if inst.usage() > limit {
				return tooLarge
			}
			countAt = now - limit/16
		}
	}
	return nil
}
