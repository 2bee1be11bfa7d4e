// Package session keeps sessions: a record in containerd, a disk, and a sandbox that can be replaced.
//
// Any number of servers share them, and any of those can be killed at any step. So a sandbox or a disk
// is made first and recorded last, and a record is marked before what it names is removed. Whatever no
// record names, and no live server made, is swept.
//
// Two locks, across processes, belong to each session. The record's is held for any change, and the
// turn for running code. Whoever needs both takes the turn first.
package session

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ctrbox/ctr"
	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session/disk"
	"ctrbox/internal/state"
)

// lockPatience bounds the wait for another server's change to a record.
const lockPatience = 45 * time.Second

// Options is what a Manager works with.
type Options struct {
	Client    *ctr.Client
	Dir       *state.Dir
	Sandboxes *sandbox.Factory
	Disks     *disk.Store
	// Limit caps the sessions of one owner.
	Limit int
	// Boot returns a sandbox for a record that has never run code. The Manager closes it.
	Boot func(context.Context, *Record) (*sandbox.Sandbox, error)
	// Furnish completes that sandbox once it has its disk, and returns variables for its interpreters. It may change the record.
	Furnish func(context.Context, *Record, *sandbox.Sandbox) ([]string, error)
	// Review sees a session before each use, and returns the one to use.
	Review func(context.Context, *Session) (*Session, error)
	// Expired hears of each session that is destroyed for its age.
	Expired func(*Record)
}

// Manager is safe for concurrent use.
type Manager struct {
	options Options
	dir     *state.Dir
	records records
	cache   *cache
	saving  sync.Mutex
	// unfinished holds what containerd's absence has cut short.
	unfinished retry.List
}

// Session is a record as it was when read, and a handle on its sandbox.
type Session struct {
	Record
	Box *sandbox.Sandbox
	// current is false for a sandbox of another version of ctrbox.
	current bool
}

// NewManager returns a Manager, which must be closed.
func NewManager(options Options) (*Manager, error) {
	cache, err := openCache(options.Dir.Run)
	if err != nil {
		return nil, fault.Wrap(err, fault.Unavailable, "cannot write to %s; make room there", options.Dir.Run)
	}
	return &Manager{options: options, dir: options.Dir, records: records{options.Client, options.Dir}, cache: cache}, nil
}

// Close saves the last uses. The sessions go on.
func (m *Manager) Close(ctx context.Context) error {
	m.unfinished.Close()
	m.saveUses(ctx)
	return m.cache.generations.Close()
}

// State is one of api's states.
func (s *Session) State() string {
	switch status := s.Box.Status(); {
	case status == ctr.Stopped || !s.current:
		return api.Stopped
	case status == ctr.Paused:
		return api.Paused
	default:
		return api.Active
	}
}

func (m *Manager) session(record *Record) *Session {
	m.cache.addUnsaved(record)
	return &Session{
		Record: *record, Box: m.options.Sandboxes.Adopt(record.Sandbox.ID, record.limits()),
		current: record.Sandbox.speaksOurProtocol() && record.Sandbox.Assets == m.options.Sandboxes.AssetsID(),
	}
}

func (m *Manager) lockName(kind, key string) string {
	return kind + " " + m.options.Client.Namespace() + " " + key
}

func (m *Manager) lockRecord(ctx context.Context, key string) (func(), error) {
	patient, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	unlock, err := m.dir.Lock(patient, m.lockName("record", key))
	if err != nil && ctx.Err() == nil {
		return nil, fault.Wrap(err, fault.Busy, "another call is still changing this session; repeat this one")
	}
	return unlock, err
}

// TakeTurn waits until no other server runs code in the session. The returned function ends the turn.
func (m *Manager) TakeTurn(ctx context.Context, ref Ref, patience time.Duration) (func(), error) {
	// Nobody can hold up, or wait on, a session that is not theirs.
	if _, err := m.Find(ctx, ref); err != nil {
		return nil, err
	}
	turn, next := m.lockName("turn", ref.key), m.lockName("next", ref.key)
	if !m.dir.Held(next) {
		if end, err := m.dir.Try(turn); err == nil {
			return end, nil
		}
	}
	// The other server may be stopped, or run code for an hour.
	waiting := ctx
	if patience > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	// Whoever holds next gets the next turn, or a server with calls in line would never let another in.
	end, err := m.dir.Lock(waiting, next)
	if err == nil {
		defer end()
		end, err = m.dir.Lock(waiting, turn)
	}
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		return nil, fault.New(fault.Busy, "another client's code still runs in the session %q; repeat this call, or interrupt the session", ref.Text)
	}
	return end, err
}

// Find returns a session, and asks containerd only if its record may have changed.
func (m *Manager) Find(ctx context.Context, ref Ref) (*Session, error) {
	if record := m.cache.get(ref.key); record != nil && ref.means(record) {
		if s := m.session(record); time.Now().Before(s.ExpiresAt) {
			return s, nil
		}
	}
	return m.Change(ctx, ref, func(*Session) error { return nil })
}

// Get reads a session's record afresh, and waits for no lock.
func (m *Manager) Get(ctx context.Context, ref Ref) (*Session, error) {
	record, err := m.records.get(ctx, ref.key)
	if err != nil {
		return nil, err
	}
	if record == nil || !ref.means(record) {
		return nil, ref.notFound()
	}
	s := m.session(record)
	if m.over(ctx, s) {
		return nil, ref.notFound()
	}
	return s, nil
}

// List returns an owner's sessions, or with "" everyone's, oldest first.
func (m *Manager) List(ctx context.Context, owner string) ([]*Session, error) {
	records, err := m.records.all(ctx)
	if err != nil {
		return nil, err
	}
	var sessions []*Session
	for _, record := range records {
		if s := m.session(record); (owner == "" || s.Owner == owner) && !m.over(ctx, s) {
			sessions = append(sessions, s)
		}
	}
	slices.SortFunc(sessions, func(a, b *Session) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return sessions, nil
}

// over reports a session that is expired or half destroyed. The agent knows of uses that the record does not:
// a call that still runs, or one whose server died.
func (m *Manager) over(ctx context.Context, s *Session) bool {
	if s.Destroying || time.Now().Before(s.ExpiresAt) {
		return s.Destroying
	}
	if s.Box.Status() == ctr.Running {
		if idle, err := s.Box.Activity(context.WithoutCancel(ctx)); err == nil {
			s.usedAt(time.Now().Add(-max(idle, 0)))
		}
	}
	return time.Now().After(s.ExpiresAt)
}

// Change calls change with the session's latest record, under its lock. To alter the record, change calls Save.
func (m *Manager) Change(ctx context.Context, ref Ref, change func(*Session) error) (*Session, error) {
	unlock, err := m.lockRecord(ctx, ref.key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	s, err := m.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	m.cache.put(&s.Record)
	return s, change(s)
}

// Save stores a session's record. Only a function that Change has called may use it.
func (m *Manager) Save(ctx context.Context, s *Session) error {
	if err := m.cache.invalidate(s.key()); err != nil {
		return fault.Wrap(err, fault.Unavailable, "cannot write to %s; make room there", m.dir.Run)
	}
	if err := m.records.update(ctx, &s.Record); err != nil {
		return err
	}
	m.cache.put(&s.Record)
	return nil
}

// Open returns a session whose sandbox can take a request, and notes the use. One that has stopped is started again.
// The sandbox may still turn out to be gone: then Revive it.
func (m *Manager) Open(ctx context.Context, ref Ref) (*Session, error) {
	s, err := m.Find(ctx, ref)
	if err == nil && (!s.current || m.needsRemount(s)) {
		s, err = m.Revive(ctx, ref)
	}
	if err != nil {
		return nil, err
	}
	if s.Box.Paused() && s.State() == api.Paused {
		return nil, fault.New(fault.Paused, "the session %q is paused; resume it with sandbox_session first", s.Name)
	}
	if s, err = m.options.Review(ctx, s); err != nil {
		return nil, err
	}
	m.Touch(s)
	return s, nil
}

// Revive starts a session again if it has stopped.
func (m *Manager) Revive(ctx context.Context, ref Ref) (*Session, error) {
	return m.Change(ctx, ref, func(s *Session) error {
		if s.State() != api.Stopped && !m.needsRemount(s) {
			return nil
		}
		return m.Restart(ctx, s)
	})
}

// needsRemount reports a disk that stopped taking writes when the state disk was full, now that there is room again.
func (m *Manager) needsRemount(s *Session) bool {
	return m.options.Disks.Failed(s.Disk) && m.dir.CheckSpace(0) == nil
}

// Use opens a session for use. If the sandbox turns out to have stopped before use did anything, it is revived, and use repeated.
func (m *Manager) Use(ctx context.Context, ref Ref, use func(*Session) error) (*Session, error) {
	s, err := m.Open(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err = use(s); errors.Is(err, sandbox.ErrUnreachable) {
		if s, err = m.Revive(ctx, ref); err != nil {
			return nil, err
		}
		err = use(s)
	}
	m.Touch(s)
	return s, err
}
