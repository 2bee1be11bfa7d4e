package engine

import (
	"time"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/audit"
	"ctrbox/internal/sandbox/seccomp"
	"ctrbox/internal/session"
	"ctrbox/runtimes"
)

type details = map[string]any

// subject is whom and what an event is about.
type subject struct{ owner, language, session, sandbox string }

func subjectOf(record *session.Record) subject {
	who := subject{owner: record.Owner, session: record.ID, sandbox: record.Sandbox.ID}
	if r := runtimes.Find(record.Runtime); r != nil {
		who.language = r.Language
	}
	return who
}

func (s subject) event(kind audit.Type, about details) audit.Event {
	return audit.Event{Type: kind, Success: true, Owner: s.owner, Language: s.language, SessionID: s.session, ContainerID: s.sandbox, Details: about}
}

// failure is an event that did not succeed. An error's text may quote a caller's paths, never their code or content.
func (s subject) failure(kind audit.Type, severity audit.Severity, about details, reason string) audit.Event {
	event := s.event(kind, about)
	event.Success, event.Severity, event.ErrorMessage = false, severity, reason
	return event
}

// record writes an event, and reports whether that worked.
func (e *Engine) record(event audit.Event) bool {
	if !e.config.Audit.Enabled {
		return true
	}
	l, err := e.openLocal()
	if err == nil {
		err = l.trail.Write(event)
	}
	if e.noteTrail(err) != nil {
		e.lostEvents.Add(1)
	}
	return err == nil
}

// noteTrail logs the first of a run of failures to write the audit log, and returns err.
func (e *Engine) noteTrail(err error) error {
	if failedBefore := e.auditFailed.Swap(err != nil); err != nil && !failedBefore {
		e.log.Error("the audit log cannot be written", zap.Error(err))
	}
	return err
}

// servedBy returns whom a sandbox serves, or last served. One that has served nobody is the server's.
func (e *Engine) servedBy(id string) subject {
	if who, ok := e.subjects.Load(id); ok {
		return who.(subject)
	}
	return subject{owner: api.RootOwner, sandbox: id}
}

func (e *Engine) sandboxStarted(id, language string, took time.Duration) {
	event := subject{owner: api.RootOwner, language: language, sandbox: id}.event(audit.ContainerCreate, nil)
	event.Duration = api.Milliseconds(took)
	e.record(event)
}

func (e *Engine) sandboxRemoved(id string) {
	e.record(e.servedBy(id).event(audit.ContainerDestroy, nil))
	// The last count of its denied calls is still to come.
	time.AfterFunc(5*time.Second, func() { e.subjects.Delete(id) })
}

func (e *Engine) violation(v seccomp.Violation) {
	e.record(e.servedBy(v.Sandbox).failure(audit.SecurityViolation, audit.Critical,
		details{"syscall": v.Syscall, "count": v.Count}, "the system call "+v.Syscall+" was denied"))
}
