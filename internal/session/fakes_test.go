package session

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/errdefs"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/sandboxtest"
	"ctrbox/internal/state"
	"ctrbox/runtimes"
)

var ada = api.Caller{Owner: "ada"}

// world is a Manager whose disks, sandboxes and containerd are fakes.
type world struct {
	*Manager
	t       *testing.T
	host    *sandboxtest.Host
	records *fakeRecords
	disks   *fakeDisks
	events  sandboxtest.Events

	mu sync.Mutex
	// exec answers OpExec, if it is set. asked lists the other requests to any agent.
	exec  sandboxtest.Agent
	asked []wire.Op
	// booting, if set, is called before each new sandbox.
	booting func()
	// layerGone and withdrawn are what the provider and the granter find.
	layerGone, withdrawn bool
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, host: sandboxtest.New(t), records: &fakeRecords{all: map[string]containers.Container{}}}
	w.disks = &fakeDisks{dir: w.host.Dir}
	store := &Store{containers: w.records, explain: func(err error, _ string) error { return err }, dir: w.host.Dir}
	var err error
	w.Manager, err = NewManager(Options{
		Store: store, Dir: w.host.Dir, Sandboxes: w.host.Factory, Disks: w.disks, Provider: w, Granter: fakeGranter{w: w}, Events: &w.events,
		Limits: config.Limits{Sessions: 2, Checkpoints: 1, TTL: config.Duration(2 * time.Hour), Timeout: config.Duration(time.Minute)}, Serving: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close(context.Background()) })
	return w
}

func (w *world) ref(name string) Ref {
	ref, err := ParseRef(ada, name)
	if err != nil {
		w.t.Fatal(err)
	}
	return ref
}

func (w *world) must(s *Session, err error) *Session {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
	return s
}

func (w *world) add(name string, record Record) *Session {
	w.t.Helper()
	record.Runtime, record.TTLSeconds = "bash", 3600
	return w.must(w.Create(w.t.Context(), w.ref(name), record))
}

// execute runs code as the engine does.
func (w *world) execute(ctx context.Context, name string) (sandbox.Outcome, error) {
	turn, err := w.TakeTurn(ctx, w.ref(name))
	if err != nil {
		return sandbox.Outcome{}, err
	}
	defer turn.End()
	s, err := turn.Open(ctx)
	if err != nil {
		return sandbox.Outcome{}, err
	}
	_, outcome, err := turn.Run(ctx, s, Code{Runtime: runtimes.Find("bash"), Input: runtimes.Call{Source: ":"}, Call: sandbox.Call{Timeout: time.Minute}})
	return outcome, err
}

func (w *world) onExec(agent sandboxtest.Agent) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.exec = agent
}

func (w *world) wasAsked(op wire.Op) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.asked, op)
}

func (w *world) NewSandbox(context.Context, api.Caller, sandbox.Needs, string) (*sandbox.Sandbox, error) {
	if w.booting != nil {
		w.booting()
	}
	return w.host.Start(w.Dir.NewName(), func(request wire.Request) *wire.Reply {
		w.mu.Lock()
		exec := w.exec
		w.asked = append(w.asked, request.Op)
		w.mu.Unlock()
		if request.Op == wire.OpExec && exec != nil {
			return exec(request)
		}
		return &wire.Reply{Outcome: &wire.Outcome{}, Idle: 100 * time.Hour}
	}), nil
}

func (w *world) AttachPackages(_ context.Context, _ *sandbox.Sandbox, needs sandbox.Needs) (sandbox.Packages, error) {
	if w.layerGone {
		needs.Packages.Language.Layer = ""
	}
	return needs.Packages, nil
}

type fakeGranter struct {
	Granter
	w *world
}

func (fakeGranter) Mount(api.Caller, sandbox.Needs, *sandbox.Sandbox) error { return nil }
func (fakeGranter) StillOffered(access sandbox.Access) sandbox.Access       { return access }
func (fakeGranter) Claim(sandbox.Needs, *sandbox.Sandbox)                   {}
func (fakeGranter) StandBy(sandbox.Needs, *sandbox.Sandbox) error           { return nil }

func (fakeGranter) Connect(context.Context, api.Caller, sandbox.Needs, *sandbox.Sandbox) ([]string, error) {
	return nil, nil
}

func (g fakeGranter) Withdrawn(needs sandbox.Needs) error {
	if g.w.withdrawn && !needs.Mounts[0].IsAbsent() {
		return fault.New(fault.Blocked, "not on offer")
	}
	return nil
}

func (g fakeGranter) Remount(_ api.Caller, needs sandbox.Needs, _ *sandbox.Sandbox, _ func(sandbox.Mount) bool) []sandbox.Mount {
	mounts := slices.Clone(needs.Mounts)
	for i := range mounts {
		mounts[i].Absent = map[bool]string{true: "not on offer"}[g.w.withdrawn]
	}
	return mounts
}

type fakeDisks struct {
	dir *state.Dir

	mu  sync.Mutex
	ids []string
	// marked holds the ids that have a mark.
	marked sync.Map
	labels sync.Map
	// notes and sizes hold what Note and HostBytes return.
	notes, sizes sync.Map
	// unmountable, if set, fails every mount.
	unmountable error
}

func (*fakeDisks) Unmount(string) error { return nil }

func (d *fakeDisks) IDs() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.ids)
}

func (d *fakeDisks) New(context.Context, int64) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ids = append(d.ids, d.dir.NewName())
	return d.ids[len(d.ids)-1], nil
}

func (d *fakeDisks) Remove(id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notes.Delete(id)
	d.ids = slices.DeleteFunc(d.ids, func(other string) bool { return other == id })
	return nil
}

func (d *fakeDisks) Copy(ctx context.Context, _ string) (string, error) {
	id, _ := d.New(ctx, 0)
	return id, d.Mark(id)
}

func (d *fakeDisks) Label(id string) []byte {
	label, _ := d.labels.LoadOrStore(id, []byte(nil))
	return label.([]byte)
}

func (d *fakeDisks) SetLabel(id string, content []byte)            { d.labels.Store(id, content) }
func (d *fakeDisks) Mount(context.Context, string) (string, error) { return "", d.unmountable }

func (d *fakeDisks) Note(id string) []byte {
	note, _ := d.notes.LoadOrStore(id, []byte(nil))
	return note.([]byte)
}

func (d *fakeDisks) HostBytes(id string) int64 {
	size, _ := d.sizes.LoadOrStore(id, 0)
	return int64(size.(int))
}

func (d *fakeDisks) Shelve(id string, note []byte) error { d.notes.Store(id, note); return nil }
func (d *fakeDisks) Shelved(id string) bool              { return d.Note(id) != nil }
func (d *fakeDisks) Unshelve(id string) error            { d.notes.Delete(id); return nil }

func (d *fakeDisks) Marked(id string) bool {
	_, marked := d.marked.Load(id)
	return marked
}

func (d *fakeDisks) Precious(_ context.Context, id string, _ bool) bool { return !d.Marked(id) }
func (d *fakeDisks) Mark(id string) error                               { d.marked.Store(id, true); return nil }
func (d *fakeDisks) Unmark(id string) error                             { d.marked.Delete(id); return nil }
func (d *fakeDisks) Hold(string, int64) error                           { return nil }
func (d *fakeDisks) Fits(string, int64) bool                            { return true }
func (d *fakeDisks) Enlarge(context.Context, string, int64) error       { return nil }
func (d *fakeDisks) Failed(string) bool                                 { return false }
func (d *fakeDisks) ThawAbandoned(string)                               {}

type fakeRecords struct {
	mu  sync.Mutex
	all map[string]containers.Container
	// refusal, if set, fails every write.
	refusal error
}

func (r *fakeRecords) refuse(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusal = err
}

func (r *fakeRecords) Get(_ context.Context, id string) (containers.Container, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if container, found := r.all[id]; found {
		return container, nil
	}
	return containers.Container{}, errdefs.ErrNotFound
}

func (r *fakeRecords) List(context.Context, ...string) ([]containers.Container, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.all)), nil
}

func (r *fakeRecords) Create(ctx context.Context, container containers.Container) (containers.Container, error) {
	return r.Update(ctx, container)
}

func (r *fakeRecords) Update(_ context.Context, container containers.Container, _ ...string) (containers.Container, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refusal == nil {
		r.all[container.ID] = container
	}
	return container, r.refusal
}

func (r *fakeRecords) Delete(_ context.Context, id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.all, id)
	return nil
}
