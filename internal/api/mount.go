package api

// Mount asks for a folder of the host in the workspace.
type Mount struct {
	Source   string `json:"source" help:"The folder's full path on the user's machine: one on offer, or one below it."`
	Target   string `json:"target,omitempty" help:"Where it appears in /workspace. Default: the source's last name."`
	Writable bool   `json:"writable,omitempty" help:"Let code change the user's real files there. Default false."`
}

// SessionMount is one of a session's mounts.
type SessionMount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable"`
	// Absent says why the folder is not mounted now.
	Absent string `json:"absent,omitempty"`
}

// OfferedFolder is a folder that sessions may mount, as they may those below it.
type OfferedFolder struct {
	Source   string `json:"source"`
	Writable bool   `json:"writable"`
}
