package api

// SessionRequest is the input of sandbox_session.
type SessionRequest struct {
	Action string `json:"action" enum:"create,get,list,pause,resume,extend,destroy,interrupt,reset,checkpoint,restore,fork,resize,recover" help:"What to do."`

	Name     string            `json:"name,omitempty" help:"The session's name or id. Every action but list needs it."`
	Language string            `json:"language,omitempty" enum:"{languages}" help:"For create."`
	TTL      *int64            `json:"ttl,omitempty" help:"Seconds. For create: how long the session lives unused. For extend: how much to add. Default 3600."`
	ML       bool              `json:"ml,omitempty" help:"For create: use the Python ML image."`
	Packages []string          `json:"packages,omitempty" help:"For create: packages to install, as sandbox_install takes them."`
	Env      map[string]string `json:"env,omitempty" help:"For create: environment variables for all calls."`
	Mounts   []Mount           `json:"mounts,omitempty" help:"For create and fork: host folders to show in /workspace. See sandbox_inspect."`
	Network  []string          `json:"network,omitempty" help:"For create and fork: host names that code may reach, or registries. See sandbox_inspect."`

	Resources Resources `json:"resources,omitzero" help:"For create, fork and resize: limits, like {\"memory\": \"2GiB\", \"disk\": \"5GiB\"}."`

	Checkpoint string `json:"checkpoint,omitempty" help:"For checkpoint and restore: its name. For fork: copy this checkpoint, and not the present files."`
	To         string `json:"to,omitempty" help:"For fork: the new session's name."`
	Expired    bool   `json:"expired,omitempty" help:"For list: those that can be recovered."`

	// Template, for create, names one of the operator's, in place of a language and packages.
	Template string `json:"-" cbor:"template,omitempty" relay:"replicas"`
	// Terms, if set, apply to the session that create or fork makes. For extend they replace TTL.
	Terms *Terms `json:"-" cbor:"terms,omitempty" relay:"replicas"`
	// Measure has get fill in the session's Load.
	Measure bool `json:"-" cbor:"measure,omitempty" relay:"replicas"`
}

// Registries stands for the host's package registries in a session's network.
const Registries = "registries"

// SessionResult is the output of sandbox_session.
type SessionResult struct {
	Success bool   `json:"success"`
	Message string `json:"message"`
	// Data is a *Session, or a []Session for list.
	Data      any      `json:"data,omitempty" help:"A session, or for list an array of them."`
	StateLost bool     `json:"stateLost,omitempty" help:"For resize: the interpreter had to restart; the files remain."`
	Notes     []string `json:"notes,omitempty" help:"Set if the call could not be audited, or a replica is missing from a list."`
}

// The states of a session.
const (
	Active  = "active"
	Paused  = "paused"
	Stopped = "stopped"
	// Damaged is only listed: the session's record cannot be read.
	Damaged = "damaged"
	// Expired is only listed, and only on request.
	Expired = "expired"
)

// Session describes one session.
type Session struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Language   string `json:"language"`
	State      string `json:"state"`
	CreatedAt  string `json:"createdAt"`
	LastUsedAt string `json:"lastUsedAt"`
	ExpiresAt  string `json:"expiresAt"`
	// KeptUntil is set for an expired session.
	KeptUntil string `json:"keptUntil,omitempty"`
	ML        bool   `json:"ml,omitempty"`
	// Multi says that it has moved to the image with every language.
	Multi bool `json:"multi,omitempty"`
	// Packages are the specs that were installed, after "apt:" or the like unless the manager is the language's own. A project is "project:" and its folder.
	Packages    []string       `json:"packages,omitempty"`
	Mounts      []SessionMount `json:"mounts,omitempty"`
	Network     []string       `json:"network,omitempty"`
	Ports       []Port         `json:"ports,omitempty"`
	Checkpoints []Checkpoint   `json:"checkpoints,omitempty"`
	Resources   Resources      `json:"resources,omitzero"`
	// Owner is set for an admin.
	Owner string `json:"owner,omitempty"`
	// Replica is set in a cluster's lists.
	Replica string `json:"replica,omitempty"`

	Template string `json:"-" cbor:"template,omitempty"`
	Terms    Terms  `json:"-" cbor:"terms,omitzero"`
	Load     *Load  `json:"-" cbor:"load,omitempty"`
}

// Checkpoint describes a saved state of a session's files and packages.
type Checkpoint struct {
	Name      string `json:"name"`
	CreatedAt string `json:"createdAt"`
}
