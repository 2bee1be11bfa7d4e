// Package snapshots installs each set of packages once on a host, as a containerd snapshot.
//
// A layer's key is the SHA-256 of its runtime, its image, its resolved versions and any project's manifests.
// A pointer maps a request to the layer that answered it, so that a repeated request asks no registry.
// A language's layer is mounted on a sandbox's packages folder. A system layer is built on the image, and replaces it as the root filesystem.
//
// An index in the state folder lets a look-up do without containerd. Each layer holds a file with
// its own key, which shows that the index still agrees with containerd.
//
// Store.Ensure and Store.Open return a Hold, which keeps the layer from eviction until its Release, or
// until the process dies. What must keep a layer for longer reports it through Options.Kept.
//
// Open returns a Store. The text of its errors begins with a class, such as "not_found: " or "install_failed: ".
package snapshots

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"runtime"
	"time"

	"go.uber.org/zap"

	"ctrbox/ctr"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/api/stored"
	"ctrbox/internal/async/jobs"
	"ctrbox/internal/state"
	"ctrbox/oci"
)

// Options holds the operator's choices. A zero number stands for that of Defaults.
type Options struct {
	// Bin is a host folder that any user can reach and read. It holds the program ctrbox-agent, and the
	// files of runtimes.Drivers in a folder "drivers". No layer can be built without it.
	Bin string
	// Kept returns the keys of the layers that sessions need, whether or not they run.
	Kept func(ctx context.Context) ([]string, error)

	// Limits caps a builder. Its WorkspaceBytes is the disk space for downloads and the layer together.
	Limits oci.Limits
	// Timeout bounds the phases of one install together.
	Timeout time.Duration
	// BudgetBytes is the size past which the least recently used layers are evicted.
	BudgetBytes int64
	// Refresh is the age at which an unpinned request is resolved again.
	Refresh time.Duration

	// Allow, unless it is empty, and Deny list packages' names, in which "*" stands for any text.
	Allow, Deny []string
	// Hosts, unless it is empty, lists the hosts that a builder may reach besides the configured mirrors.
	Hosts []string
	// Private lists private addresses that a builder may reach besides its registries'.
	Private []netip.Prefix

	Log *zap.Logger
}

// Defaults returns the numbers that apply where Options has none.
func Defaults() Options {
	return Options{
		Limits: oci.Limits{
			MemoryBytes: stored.InstallMemory, CPUs: float64(runtime.NumCPU()), Pids: stored.InstallPids, WorkspaceBytes: stored.InstallDisk,
		},
		Timeout: stored.InstallTimeout, BudgetBytes: stored.LayerBudget, Refresh: stored.LayerRefresh,
	}
}

// Layer is one installed set of packages: its Key, the Resolved versions, and its Snapshot and Folder.
type Layer = stored.Layer

// Package is one member of a resolved set: a Name and a Version.
type Package = stored.Package

// Hold is a layer that cannot be evicted.
type Hold struct {
	Layer
	// Cached says that nothing had to be built.
	Cached  bool
	release func()
}

// Release ends the hold. It can be repeated, and does nothing on a nil or zero Hold.
func (h *Hold) Release() {
	if h != nil && h.release != nil {
		h.release()
	}
}

// maxBuilders bounds the installs that one process runs at a time.
const maxBuilders = 4

// Store keeps the layers of one containerd namespace. It is safe for concurrent use.
type Store struct {
	client   *ctr.Client
	dir      *state.Dir
	options  Options
	index    index
	builders chan struct{}
	installs *jobs.Group[*Hold]
}

// Open returns a Store on a state folder, and a function that closes both. It needs root,
// and does not talk to containerd.
//
// The client's namespace should not be one that ctrbox uses: this Store would evict the layers of its sessions.
func Open(client *ctr.Client, stateDir string, options Options) (*Store, func() error, error) {
	dir, err := state.Open(stateDir)
	if err != nil {
		return nil, nil, err
	}
	s := New(client, dir, options)
	return s, func() error {
		s.Close()
		return dir.Close()
	}, nil
}

// New is for ctrbox itself, which has the state folder open already, and must Close the Store. Other programs use Open.
func New(client *ctr.Client, dir *state.Dir, options Options) *Store {
	defaults := Defaults()
	options.Limits = oci.Limits{
		MemoryBytes:    cmp.Or(options.Limits.MemoryBytes, defaults.Limits.MemoryBytes),
		CPUs:           cmp.Or(options.Limits.CPUs, defaults.Limits.CPUs),
		Pids:           cmp.Or(options.Limits.Pids, defaults.Limits.Pids),
		WorkspaceBytes: cmp.Or(options.Limits.WorkspaceBytes, defaults.Limits.WorkspaceBytes),
	}
	options.Timeout = cmp.Or(options.Timeout, defaults.Timeout)
	options.BudgetBytes = cmp.Or(options.BudgetBytes, defaults.BudgetBytes)
	options.Refresh = cmp.Or(options.Refresh, defaults.Refresh)
	options.Log = cmp.Or(options.Log, zap.NewNop())
	s := &Store{
		client: client, dir: dir, options: options, index: index(filepath.Join(dir.Path, "layers", client.Namespace())),
		builders: make(chan struct{}, maxBuilders), installs: jobs.NewGroup[*Hold](),
	}
	s.installs.Share, s.installs.Release = s.holdAgain, (*Hold).Release
	return s
}

// Close stops the installs that still run, and waits until they have left nothing.
func (s *Store) Close() { s.installs.Close() }

// Ensure returns the layer for a request, and builds it first where needed. progress, if not nil,
// is told of each step. If ctx ends, the build goes on, and a repeat of the request joins it.
func (s *Store) Ensure(ctx context.Context, request Request, progress func(step string)) (*Hold, error) {
	p, err := s.plan(request)
	if err != nil {
		return nil, err
	}
	hold, fresh := s.lookUp(ctx, p)
	if !fresh {
		hold.Release()
		hold, err = s.installs.Do(ctx, p.pointer, progress, func(ctx context.Context, step func(string)) (*Hold, error) {
			hold, err := s.refresh(ctx, p, step)
			return hold, s.explain(ctx, err, "install packages")
		})
		if err != nil {
			return nil, err
		}
	}
	// The rules may have changed since the layer was built.
	if err := s.checkResolved(p.Installer, hold.Resolved); err != nil {
		hold.Release()
		return nil, err
	}
	s.index.use(hold.Key)
	return hold, nil
}

// holdAgain gives each caller that waited for an install a hold of its own.
func (s *Store) holdAgain(ctx context.Context, first *Hold) (*Hold, error) {
	hold, err := s.Open(ctx, first.Key)
	if err == nil {
		hold.Cached = first.Cached
	}
	return hold, err
}

// lookUp returns the layer that a request points to, if any. fresh says that it needs no new resolution.
func (s *Store) lookUp(ctx context.Context, p plan) (_ *Hold, fresh bool) {
	key, set, err := s.index.pointer(p.pointer)
	if err != nil {
		return nil, false
	}
	hold, err := s.Open(ctx, key)
	return hold, err == nil && (p.pinned || time.Since(set) < s.options.Refresh)
}

// Open holds the layer with the given key, or returns an error of the class not_found.
func (s *Store) Open(ctx context.Context, key string) (*Hold, error) {
	release, err := s.dir.Share(ctx, s.lockName("use", key))
	if err != nil {
		return nil, err
	}
	layer, err := s.index.layer(key)
	if err != nil || !hasKeyFile(layer) {
		release()
		return nil, fault.Wrap(err, fault.NotFound, "the package layer %.12s is gone; install its packages again", key)
	}
	if err := s.giveToSandboxes(layer); err != nil {
		release()
		return nil, err
	}
	return &Hold{Layer: layer, Cached: true, release: release}, nil
}

func (s *Store) lockName(purpose, key string) string {
	return "layer " + purpose + " " + s.client.Namespace() + " " + key
}

// explain turns any error but a cancellation into one with a class and a remedy.
func (s *Store) explain(ctx context.Context, err error, doing string) error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return s.client.Explain(err, doing)
}
