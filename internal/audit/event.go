// Package audit keeps the trail of what ran and what was denied, as JSON lines in a folder that servers share.
//
// The folder holds numbered segments. Writers append to the newest under its file lock, and seal it when it is
// full or its day ends. An index holds running totals, and says which segments hold which kinds of event. It is
// only a summary of the segments, so any process may bring it up to date. docs/audit.md describes the format.
package audit

import (
	"slices"
	"time"
)

// Version is the format of the events that this package writes.
const Version = 1

// Type says what an event records.
type Type string

// The types of event.
const (
	ExecuteStart   Type = "EXECUTE_START"
	ExecuteEnd     Type = "EXECUTE_END"
	ExecuteError   Type = "EXECUTE_ERROR"
	ExecuteTimeout Type = "EXECUTE_TIMEOUT"
	ExecuteBlocked Type = "EXECUTE_BLOCKED"

	SessionCreate     Type = "SESSION_CREATE"
	SessionDestroy    Type = "SESSION_DESTROY"
	SessionPause      Type = "SESSION_PAUSE"
	SessionResume     Type = "SESSION_RESUME"
	SessionExtend     Type = "SESSION_EXTEND"
	SessionInterrupt  Type = "SESSION_INTERRUPT"
	SessionReset      Type = "SESSION_RESET"
	SessionCheckpoint Type = "SESSION_CHECKPOINT"
	SessionRestore    Type = "SESSION_RESTORE"
	SessionFork       Type = "SESSION_FORK"
	SessionResize     Type = "SESSION_RESIZE"
	SessionRecover    Type = "SESSION_RECOVER"
	SessionDiscard    Type = "SESSION_DISCARD"
	SessionMove       Type = "SESSION_MOVE"
	SessionTransfer   Type = "SESSION_TRANSFER"

	PackageInstall        Type = "PACKAGE_INSTALL"
	PackageInstallBlocked Type = "PACKAGE_INSTALL_BLOCKED"

	FileRead   Type = "FILE_READ"
	FileWrite  Type = "FILE_WRITE"
	FileDelete Type = "FILE_DELETE"
	FileExport Type = "FILE_EXPORT"

	ProcessStart  Type = "PROCESS_START"
	ProcessInput  Type = "PROCESS_INPUT"
	ProcessSignal Type = "PROCESS_SIGNAL"
	PortExpose    Type = "PORT_EXPOSE"
	PortUnexpose  Type = "PORT_UNEXPOSE"

	NetworkConnect Type = "NETWORK_CONNECT"
	NetworkBlocked Type = "NETWORK_BLOCKED"

	ContainerCreate  Type = "CONTAINER_CREATE"
	ContainerDestroy Type = "CONTAINER_DESTROY"
	PoolAcquire      Type = "POOL_ACQUIRE"
	PoolRelease      Type = "POOL_RELEASE"

	SecurityViolation Type = "SECURITY_VIOLATION"
)

// Violations returns the types that record something denied.
func Violations() []Type {
	return []Type{SecurityViolation, ExecuteBlocked, PackageInstallBlocked, NetworkBlocked}
}

// Types returns every type.
func Types() []Type {
	return []Type{
		ExecuteStart, ExecuteEnd, ExecuteError, ExecuteTimeout, ExecuteBlocked,
		SessionCreate, SessionDestroy, SessionPause, SessionResume, SessionExtend,
		SessionInterrupt, SessionReset, SessionCheckpoint, SessionRestore, SessionFork, SessionResize, SessionRecover, SessionDiscard,
		SessionMove, SessionTransfer, PackageInstall, PackageInstallBlocked, FileRead, FileWrite, FileDelete, NetworkConnect, NetworkBlocked,
		FileExport, ProcessStart, ProcessInput, ProcessSignal, PortExpose, PortUnexpose,
		ContainerCreate, ContainerDestroy, PoolAcquire, PoolRelease, SecurityViolation,
	}
}

// Housekeeping returns the types that record the server's own work on containers and the pool.
func Housekeeping() []Type {
	return []Type{ContainerCreate, ContainerDestroy, PoolAcquire, PoolRelease}
}

// Severity says how much attention an event deserves.
type Severity string

// The severities, least first.
const (
	Info     Severity = "INFO"
	Warn     Severity = "WARN"
	Error    Severity = "ERROR"
	Critical Severity = "CRITICAL"
)

// rank orders severities. An unknown one comes before them all.
func (s Severity) rank() int { return slices.Index([]Severity{Info, Warn, Error, Critical}, s) }

// Event is one line of the log. It never holds code, a file's content or a variable's value.
type Event struct {
	// Write sets Version, Timestamp and ID.
	Version   int       `json:"version"`
	Timestamp time.Time `json:"timestamp"`
	ID        string    `json:"eventId"`

	Type Type `json:"eventType"`
	// Severity defaults to Info.
	Severity    Severity `json:"severity"`
	Success     bool     `json:"success"`
	Owner       string   `json:"owner"`
	Language    string   `json:"language,omitempty"`
	SessionID   string   `json:"sessionId,omitempty"`
	ContainerID string   `json:"containerId,omitempty"`
	// Duration is in milliseconds.
	Duration     float64        `json:"duration,omitempty"`
	ErrorMessage string         `json:"errorMessage,omitempty"`
	Details      map[string]any `json:"details"`
}

// Details is what an event says beyond its fixed fields.
type Details = map[string]any

// Subject is whom and what an event is about. Only Owner is always set.
type Subject struct{ Owner, Language, Session, Sandbox string }

// Event returns the event of something that succeeded.
func (s Subject) Event(kind Type, details Details) Event {
	return Event{Type: kind, Success: true, Owner: s.Owner, Language: s.Language, SessionID: s.Session, ContainerID: s.Sandbox, Details: details}
}

// Failure returns the event of something that failed. The reason may quote a caller's paths, but never their code or a file's content.
func (s Subject) Failure(kind Type, severity Severity, details Details, reason string) Event {
	event := s.Event(kind, details)
	event.Success, event.Severity, event.ErrorMessage = false, severity, reason
	return event
}
