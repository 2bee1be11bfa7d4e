// Package layout names what every sandbox looks like from within: its user and its folders.
package layout

// The one user of a sandbox.
const (
	UID      = 1000
	GID      = 1000
	User     = "sandbox"
	Hostname = "sandbox"
)

// Writable folders. They share one size-limited tmpfs, until a session's disk covers Workspace and Home.
const (
	Workspace = "/workspace"
	// WorkspaceAlias shows the workspace a second time, where programs written for E2B expect their files.
	WorkspaceAlias = "/home/user"
	Home           = "/home/sandbox"
	Tmp            = "/tmp"
	Shm            = "/dev/shm"
	// Call holds a call's source and what is compiled from it.
	Call = "/ctrbox/call"
)

// Read-only folders that the server fills.
const (
	// Bin holds the agent, and below it the drivers.
	Bin     = "/ctrbox/bin"
	Agent   = Bin + "/ctrbox-agent"
	Drivers = Bin + "/drivers"
	// Host holds the sockets on which the server listens.
	Host        = "/ctrbox/host"
	BootSocket  = Host + "/boot.sock"
	ProxySocket = Host + "/proxy.sock"
	// Authorities holds the certificates that the host trusts, in a session that has hosts.
	Authorities = Host + "/ca.crt"
)

const (
	// Packages is empty and read-only until package layers are attached. It is then an overlay, and what is written there is the sandbox's own.
	Packages = "/ctrbox/packages"
	// PackagesDevice is the source of that overlay in the table of mounts, and of its folders that are mounted in the workspace.
	PackagesDevice = "ctrbox-packages"
)

// RegistriesVariable is set in a session that reaches the registries. The drivers read it.
const RegistriesVariable = "CTRBOX_REGISTRIES"

// Mqueue lists the sandbox's POSIX message queues.
const Mqueue = "/dev/mqueue"
