// Package session is the whole life of a session: creating it, running code in it, reviving it, and removing it.
//
// A session is a record in containerd, a disk, and a sandbox. The sandbox can be replaced at any time.
// The files then remain, and the next reply says that the interpreter's state was lost.
//
// Any number of servers share the sessions, and any of them can be killed at any step. So a sandbox or a disk
// is made first and recorded last, and a record is marked before what it names is removed.
//
// Each session has two locks, which hold across processes. The record lock is held for any change to the record.
// The turn is held while running code or changing packages. Whoever needs both takes the turn first.
package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/state"
)

// lockPatience bounds the wait for another server's change to a record.
const lockPatience = 45 * time.Second

// Options is what a Manager works with.
type Options struct {
	Store     *Store
	Dir       *state.Dir
	Sandboxes *sandbox.Factory
	Disks     Disks
	Provider  Provider
	Granter   Granter
	Events    interface{ Record(audit.Event) }
	Limits    config.Limits
	// Keep is how long a new session's files outlast its expiry.
	Keep time.Duration
	// Serving is true in a server, and false in a command that ends soon.
	Serving bool
}

// Disks is the part of disk.Store that sessions use.
type Disks interface {
	IDs() []string
	New(_ context.Context, size int64) (id string, err error)
	Copy(ctx context.Context, from string) (id string, err error)
	Mount(ctx context.Context, id string) (folder string, err error)
	Unmount(id string) error
	Hold(id string, size int64) error
	Fits(id string, size int64) bool
	Enlarge(_ context.Context, id string, size int64) error
	Remove(id string) error
	Label(id string) []byte
	SetLabel(id string, content []byte)
	Mark(id string) error
	Marked(id string) bool
	Unmark(id string) error
	Precious(ctx context.Context, id string, makerIsDead bool) bool
	Shelve(id string, note []byte) error
	Shelved(id string) bool
	Note(id string) []byte
	Unshelve(id string) error
	HostBytes(id string) int64
	Failed(id string) bool
	ThawAbandoned(id string)
}

// Provider supplies sandboxes and package layers. Package provision implements it.
type Provider interface {
	NewSandbox(ctx context.Context, caller api.Caller, needs sandbox.Needs, disk string) (*sandbox.Sandbox, error)
	// AttachPackages returns the set without the layers that are gone.
	AttachPackages(context.Context, *sandbox.Sandbox, sandbox.Needs) (sandbox.Packages, error)
}

// Granter gives a sandbox its mounts and hosts. Package access implements it.
type Granter interface {
	Mount(api.Caller, sandbox.Needs, *sandbox.Sandbox) error
	Remount(_ api.Caller, _ sandbox.Needs, _ *sandbox.Sandbox, wanted func(sandbox.Mount) bool) []sandbox.Mount
	Withdrawn(sandbox.Needs) error
	StillOffered(sandbox.Access) sandbox.Access
	Connect(context.Context, api.Caller, sandbox.Needs, *sandbox.Sandbox) (env []string, err error)
	Claim(sandbox.Needs, *sandbox.Sandbox)
	StandBy(sandbox.Needs, *sandbox.Sandbox) error
	// PortUsers returns the uids that may connect to a caller's exposed ports, or refuses to expose any.
	PortUsers(api.Caller) ([]uint32, error)
}

// Manager is safe for concurrent use.
type Manager struct {
	Options
	cache  *cache
	saving sync.Mutex
	// unfinished holds the removals that failed, as while containerd was away.
	unfinished retry.List
	removing   sync.WaitGroup
	deadlines  deadlines
	publishers publishers
}

// NewManager returns a Manager, which must be closed.
func NewManager(options Options) (*Manager, error) {
	cache, err := openCache(options.Dir.Run)
	if err != nil {
		return nil, fault.Wrap(err, fault.Unavailable, "cannot write to %s; make room there", options.Dir.Run)
	}
	return &Manager{Options: options, cache: cache}, nil
}

// Close saves the last uses. The sessions go on.
func (m *Manager) Close(ctx context.Context) error {
	m.deadlines.close()
	m.removing.Wait()
	m.unfinished.Close()
	m.publishers.close()
	m.saveUses(ctx)
	return m.cache.generations.Close()
}

func (m *Manager) session(record *Record, caller api.Caller) *Session {
	m.cache.addUnsaved(record)
	return &Session{
		Record: *record, Box: m.Sandboxes.Adopt(record.Sandbox.ID, record.limits()), caller: caller,
		current: record.Sandbox.Protocol == wire.Version && record.Sandbox.Assets == m.Sandboxes.AssetsID(),
	}
}

func (m *Manager) lockName(kind, key string) string {
	return kind + " " + m.Store.namespace + " " + key
}

func (m *Manager) lockRecord(ctx context.Context, key string) (func(), error) {
	patient, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	unlock, err := m.Dir.Lock(patient, m.lockName("record", key))
	if err != nil && ctx.Err() == nil {
		return nil, fault.Wrap(err, fault.Busy, "another call is still changing this session; repeat this one")
	}
	return unlock, err
}

// find returns a session, and asks containerd only if its record may have changed.
func (m *Manager) find(ctx context.Context, ref Ref) (*Session, error) {
	if record := m.cache.get(ref.Key); record != nil && ref.means(record) {
		if s := m.session(record, ref.caller); time.Now().Before(s.ExpiresAt) {
			return s, nil
		}
	}
	return m.change(ctx, ref, func(*Session) error { return nil })
}

// Get reads a session's record afresh, and waits for no lock.
func (m *Manager) Get(ctx context.Context, ref Ref) (*Session, error) {
	record, err := m.Store.get(ctx, ref.Key)
	if err != nil {
		return nil, err
	}
	if record != nil && ref.means(record) {
		if record.damaged {
			return nil, fault.Wrap(errDamaged, fault.Unavailable,
				"the record of the session %q is damaged; list the sessions, which rebuilds it from its disk where that is possible, or destroy it", ref.Text)
		}
		if s := m.session(record, ref.caller); !s.over(ctx) {
			return s, nil
		}
	}
	return nil, m.notFound(ctx, ref, record)
}

// List returns the sessions that a caller may see, oldest first.
func (m *Manager) List(ctx context.Context, caller api.Caller) ([]*Session, error) {
	_ = m.Rescue(ctx) // The sweep reports its failures.
	return m.list(ctx, caller)
}

func (m *Manager) list(ctx context.Context, caller api.Caller) (sessions []*Session, _ error) {
	records, err := m.Store.all(ctx)
	for _, record := range records {
		if s := m.session(record, caller); s.ref().means(record) && !s.over(ctx) {
			sessions = append(sessions, s)
		}
	}
	slices.SortFunc(sessions, func(a, b *Session) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return sessions, err
}

// change calls edit with the session's latest record, under the record lock. To keep an alteration, edit calls save.
func (m *Manager) change(ctx context.Context, ref Ref, edit func(*Session) error) (*Session, error) {
	unlock, err := m.lockRecord(ctx, ref.Key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	s, err := m.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	m.cache.put(&s.Record)
	return s, edit(s)
}

// rewrite stores these sessions in place of all that a key has. Only the last may be live. It needs the record lock.
func (m *Manager) rewrite(ctx context.Context, key string, namesakes []Record) error {
	if len(namesakes) == 0 {
		return m.Store.remove(ctx, key)
	}
	last := len(namesakes) - 1
	record := namesakes[last]
	record.Earlier = namesakes[:last]
	defer m.cache.forget(key)
	return m.save(ctx, &Session{Record: record})
}

// save needs the record lock.
func (m *Manager) save(ctx context.Context, s *Session) error {
	if err := m.cache.invalidate(s.key()); err != nil {
		return fault.Wrap(err, fault.Unavailable, "cannot write to %s; make room there", m.Dir.Run)
	}
	if err := m.Store.update(ctx, &s.Record); err != nil {
		return err
	}
	m.cache.put(&s.Record)
	return nil
}
