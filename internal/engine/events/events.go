// Package events writes the engine's events to the audit log, and decides what happens when it cannot.
//
// At level strict nothing is done unrecorded, so the work is refused. At the other levels the work goes on,
// and the reply carries LostNote.
package events

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/sandbox/seccomp"
	"ctrbox/oci"
)

// LostNote tells a caller that an event of their call was not written.
const LostNote = "The audit log cannot be written, so this call was not recorded. Tell the operator."

// ErrUnrecorded refuses work at level strict.
var ErrUnrecorded = fault.New(fault.Unavailable,
	"the audit log cannot be written, and level strict does nothing unrecorded; make room in the state folder's audit folder")

// Recorder is safe for concurrent use.
type Recorder struct {
	enabled, strict bool
	open            func() (*audit.Log, error)
	log             *zap.Logger

	// failing is set while the latest event could not be written.
	failing atomic.Bool
	// lost maps an owner to an *atomic.Int64, which counts their events that were not written.
	lost sync.Map
	// users maps the id of each sandbox of this server to the audit.Subject that used it last.
	users sync.Map
}

// NewRecorder returns a Recorder, which calls open whenever it needs the audit log.
func NewRecorder(settings *config.Config, log *zap.Logger, open func() (*audit.Log, error)) *Recorder {
	return &Recorder{enabled: settings.Audit.Enabled, strict: settings.Security == oci.Strict, open: open, log: log}
}

// Record writes an event about something that has happened.
func (r *Recorder) Record(event audit.Event) { _ = r.RecordFirst(event) }

// RecordFirst writes an event about work that is still to come. If it returns an error, the work must not be done.
func (r *Recorder) RecordFirst(event audit.Event) error {
	if !r.enabled {
		return nil
	}
	failed, refusal := r.try(func(log *audit.Log) error { return log.Write(event) })
	if failed {
		count, _ := r.lost.LoadOrStore(event.Owner, new(atomic.Int64))
		count.(*atomic.Int64).Add(1)
	}
	return refusal
}

// Require goes before work whose event comes only afterwards. If it returns an error, the work must not be done.
func (r *Recorder) Require() (refusal error) {
	if r.strict {
		_, refusal = r.try((*audit.Log).Reserve)
	}
	return refusal
}

// try logs only the first of a run of failures.
func (r *Recorder) try(write func(*audit.Log) error) (failed bool, refusal error) {
	log, unopened := r.open()
	err := unopened
	if err == nil {
		err = write(log)
	}
	if failedBefore := r.failing.Swap(err != nil); err != nil && !failedBefore {
		r.log.Error("the audit log cannot be written", zap.Error(err))
	}
	if err != nil && r.strict {
		refusal = cmp.Or(unopened, ErrUnrecorded)
	}
	return err != nil, refusal
}

// Lost counts an owner's events that could not be written.
func (r *Recorder) Lost(owner string) int64 {
	if count, found := r.lost.Load(owner); found {
		return count.(*atomic.Int64).Load()
	}
	return 0
}

// SandboxAcquired records that a sandbox has left the pool. Its later events belong to who.
func (r *Recorder) SandboxAcquired(who audit.Subject, details audit.Details) {
	r.users.Store(who.Sandbox, who)
	r.Record(who.Event(audit.PoolAcquire, details))
}

// userOf returns root for a sandbox that nobody has used.
func (r *Recorder) userOf(id string) audit.Subject {
	if who, found := r.users.Load(id); found {
		return who.(audit.Subject)
	}
	return audit.Subject{Owner: api.RootOwner, Sandbox: id}
}

// SandboxStarted is part of sandbox.Observer.
func (r *Recorder) SandboxStarted(id, language string, took time.Duration) {
	event := audit.Subject{Owner: api.RootOwner, Language: language, Sandbox: id}.Event(audit.ContainerCreate, nil)
	event.Duration = api.Milliseconds(took)
	r.Record(event)
}

// SandboxRemoved is part of sandbox.Observer.
func (r *Recorder) SandboxRemoved(id string) {
	r.Record(r.userOf(id).Event(audit.ContainerDestroy, nil))
	// The last count of its denied system calls is still to come.
	time.AfterFunc(5*time.Second, func() { r.users.Delete(id) })
}

// SyscallDenied is part of sandbox.Observer.
func (r *Recorder) SyscallDenied(v seccomp.Violation) {
	r.Record(r.userOf(v.Sandbox).Failure(audit.SecurityViolation, audit.Critical,
		audit.Details{"syscall": v.Syscall, "count": v.Count}, "the system call "+v.Syscall+" was denied"))
}
