package session

import (
	"slices"
	"strings"
	"time"

	"ctrbox/internal/audit"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session/ports"
	"ctrbox/internal/state"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// Record is all that containerd keeps of a session. Its JSON is a stored format.
type Record struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Owner  string `json:"owner"`
	Name   string `json:"name"`
	// Runtime is a runtime's name, and Env holds NAME=value pairs.
	Runtime  string           `json:"runtime"`
	Env      []string         `json:"env,omitempty"`
	Packages sandbox.Packages `json:"packages,omitzero"`
	sandbox.Access
	// Ports are those that are exposed. The list is replaced as a whole.
	Ports []ports.Exposure `json:"ports,omitempty"`
	// Resources is what the session has asked for. Sandbox and DiskBytes say what it has.
	Resources sandbox.Resources `json:"resources,omitzero"`
	// Template names the operator's template that it was made from. Labels are a front end's own data, and are replaced as a whole.
	Template string            `json:"template,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`

	TTLSeconds int64     `json:"ttl"`
	CreatedAt  time.Time `json:"createdAt"`
	LastUsedAt time.Time `json:"lastUsedAt"`
	ExpiresAt  time.Time `json:"expiresAt"`
	// Fixed says that using the session does not move ExpiresAt. PauseAt, if set, is when it is to be paused.
	Fixed   bool      `json:"fixed,omitempty"`
	PauseAt time.Time `json:"pauseAt,omitzero"`

	Disk      string `json:"disk"`
	DiskBytes int64  `json:"diskBytes"`
	// Checkpoints is replaced as a whole, never changed in place.
	Checkpoints []Checkpoint `json:"checkpoints,omitempty"`
	// Sandbox is the container that serves the session, and may be gone.
	Sandbox Placement `json:"sandbox"`
	// StateLost says that the interpreter was replaced, and that no call has reported it yet.
	StateLost bool `json:"stateLost,omitempty"`
	// MemoryKill, beside StateLost, says that the old sandbox had a process killed for memory.
	MemoryKill sandbox.MemoryKill `json:"memoryKill,omitempty"`
	// Destroying marks a record that is kept only until all that it names is removed.
	Destroying bool `json:"destroying,omitempty"`
	// InTransit marks a copy that is on its way between replicas.
	InTransit bool `json:"inTransit,omitempty"`

	// KeepSeconds is how long its files outlast its expiry. It is stored, since the process that finds it expired may have other settings.
	KeepSeconds *int64 `json:"keep,omitempty"`
	// KeptUntil is set once it has expired. Its sandbox is then gone, and its name is free.
	KeptUntil time.Time `json:"keptUntil,omitzero"`
	// Earlier holds the expired sessions of the same name. It is replaced as a whole.
	Earlier []Record `json:"earlier,omitempty"`

	// damaged marks a stand-in for a record that cannot be read. It names no disk and no sandbox, and is never stored.
	damaged bool
}

// Placement describes a session's sandbox.
type Placement struct {
	ID string `json:"id"`
	// Assets and Protocol tell whether the sandbox's drivers and agent are this server's own.
	Assets      string  `json:"assets"`
	Protocol    int     `json:"protocol"`
	MemoryBytes int64   `json:"memoryBytes"`
	CPUs        float64 `json:"cpus"`
	Pids        int64   `json:"pids"`
	// Env holds the variables that resizing has changed since the sandbox started. It is replaced as a whole.
	Env []string `json:"env,omitempty"`
	// Resizing says that the kernel may hold other limits than these.
	Resizing bool `json:"resizing,omitempty"`
}

// Subject is whom the session's audit events are about.
func (r *Record) Subject() audit.Subject {
	who := audit.Subject{Owner: r.Owner, Session: r.ID, Sandbox: r.Sandbox.ID}
	if runtime := runtimes.Find(r.Runtime); runtime != nil {
		who.Language = runtime.Language
	}
	return who
}

// Needs is what the session's sandbox must have.
func (r *Record) Needs() sandbox.Needs {
	return sandbox.Needs{Who: r.Subject(), Runtime: r.Runtime, Packages: r.Packages, Resources: r.Resources, Template: r.Template, Access: r.Access}
}

// projectEnv returns the variables of the session's project, less those that the session or a call sets itself.
func (r *Record) projectEnv(call []string) []string {
	env := r.Packages.ProjectEnv(runtimes.Find(r.Runtime), !r.HasNetwork())
	return slices.DeleteFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.ContainsFunc(slices.Concat(r.Env, call), func(own string) bool { return strings.HasPrefix(own, name+"=") })
	})
}

// ProcessEnv returns the variables that a named process gets beside the session's own.
func (r *Record) ProcessEnv(own []string) []string {
	return slices.Concat(r.Sandbox.Env, r.projectEnv(own), own)
}

func (r *Record) limits() oci.Limits {
	return oci.Limits{MemoryBytes: r.Sandbox.MemoryBytes, CPUs: r.Sandbox.CPUs, Pids: r.Sandbox.Pids, WorkspaceBytes: r.DiskBytes}
}

// ttl is how long the session lives unused.
func (r *Record) ttl() time.Duration { return time.Duration(r.TTLSeconds) * time.Second }

func (r *Record) key() string {
	key, _, _ := strings.Cut(r.ID, "-")
	return key
}

// complete is false for a record with a gap that would make it expire at once, or lead to the wrong files.
func (r *Record) complete() bool {
	return idForm.MatchString(r.ID) && r.Owner != "" && r.Runtime != "" && r.TTLSeconds > 0 && !r.ExpiresAt.IsZero() && state.IsName(r.Sandbox.ID) &&
		!slices.ContainsFunc(r.states(), func(kept Checkpoint) bool { return !state.IsName(kept.Disk) })
}

// usedAt notes a use, which never brings the expiry closer.
func (r *Record) usedAt(when time.Time) {
	if when.After(r.LastUsedAt) {
		r.LastUsedAt = when.UTC()
	}
	if expiry := r.LastUsedAt.Add(r.ttl()); expiry.After(r.ExpiresAt) && !r.Fixed {
		r.ExpiresAt = expiry
	}
}
