package api

import (
	"ctrbox/internal/api/stored"
	"ctrbox/internal/audit"
)

// InspectRequest is the input of sandbox_inspect.
type InspectRequest struct {
	Target string `json:"target,omitempty" enum:"pool,cache,sessions,audit,environment,all" help:"What to report. Default all."`
}

// InspectResult is the output of sandbox_inspect.
type InspectResult struct {
	Pool        *stored.PoolStats `json:"pool,omitempty" help:"The warm sandboxes of this server."`
	Cache       *CacheStats       `json:"cache,omitempty" help:"The package layers of this host."`
	Sessions    *SessionStats     `json:"sessions,omitempty" help:"Your sessions, by state."`
	Audit       *audit.Stats      `json:"audit,omitempty" help:"Totals of your audit events."`
	Environment *Environment      `json:"environment,omitempty" help:"The level, limits and ceilings, each language's image, and the mounts and hosts on offer."`
	Notes       []string          `json:"notes,omitempty" help:"Which replicas of a cluster are missing from the totals."`

	// MemoryShare, beside Pool for an admin, is how much of limits.total_memory the sandboxes use.
	MemoryShare float64 `json:"-" cbor:"-"`
}

// SessionStats counts sessions by state.
type SessionStats struct {
	Total  int `json:"total"`
	Active int `json:"active"`
	Paused int `json:"paused"`
	// ExposedPorts counts those of all these sessions.
	ExposedPorts int `json:"exposedPorts,omitempty"`
	Stopped      int `json:"stopped"`
}

// Add counts another replica's sessions too.
func (s *SessionStats) Add(other SessionStats) {
	s.Total += other.Total
	s.Active += other.Active
	s.Paused += other.Paused
	s.ExposedPorts += other.ExposedPorts
	s.Stopped += other.Stopped
}

// Environment describes what code finds in a sandbox.
type Environment struct {
	Level  string `json:"level"`
	Limits Limits `json:"limits"`
	// Ceilings are the most that the caller can ask for as resources. An image's own limits may be higher.
	Ceilings Resources            `json:"ceilings"`
	Images   map[string]ImageInfo `json:"images"`
	// Mounts and Network are what sessions may ask for.
	Mounts  []OfferedFolder `json:"mounts"`
	Network []string        `json:"network"`
}

// Limits are the limits in force.
type Limits struct {
	MemoryBytes    int64   `json:"memoryBytes"`
	CPUs           float64 `json:"cpus"`
	Pids           int64   `json:"pids"`
	WorkspaceBytes int64   `json:"workspaceBytes"`
	RequestBytes   int64   `json:"requestBytes"`
	CodeBytes      int64   `json:"codeBytes"`
	Timeout        int64   `json:"timeout"`
	Packages       int     `json:"packages"`
	Sessions       int     `json:"sessions"`
	Checkpoints    int     `json:"checkpoints"`
	Queue          int     `json:"queue"`
	TTL            int64   `json:"ttl"`
}

// ImageInfo describes a language's image. Its State is "ready", "building" or "missing".
type ImageInfo struct {
	State     string   `json:"state"`
	Step      string   `json:"step,omitempty"`
	Version   string   `json:"version,omitempty"`
	Libraries []string `json:"libraries,omitempty"`
	// MemoryBytes and Pids are the image's own limits, which may be above the level's.
	MemoryBytes int64 `json:"memoryBytes"`
	Pids        int64 `json:"pids"`
}

// SecurityRequest is the input of sandbox_security.
type SecurityRequest struct {
	Action string `json:"action" enum:"events,violations,stats" help:"What to report."`
	Count  *int64 `json:"count,omitempty" help:"How many of the latest events. Default 20, at most 1000."`
}

// SecurityResult is the output of sandbox_security.
type SecurityResult struct {
	Events []audit.Event `json:"events,omitzero" help:"Oldest first."`
	Stats  *audit.Stats  `json:"stats,omitempty" help:"For stats: totals of your events."`
	Notes  []string      `json:"notes,omitempty" help:"What was left out."`
}
