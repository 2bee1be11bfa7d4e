package api

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"time"
)

// The requests in this file serve the HTTP APIs, whose callers are programs. They are no tools, and only replicas pass them on.

// ErrNotListening is the cause of the fault of a ConnectRequest whose port is closed.
var ErrNotListening = errors.New("the port is closed")

// MaxPipedInput bounds one write, which has to fit in a message to the agent.
const MaxPipedInput = 512 << 10

// Terms replace a session's usual lifetime, and keep a front end's own data with it.
type Terms struct {
	// Labels are merged into the session's. An empty value removes one.
	Labels map[string]string
	// Expected holds labels as the caller has read them. If any has changed since, the answer is already_exists.
	Expected map[string]string
	// ExpiresAt, if set, is when the session ends, however it is used. Its files are then deleted at once.
	// PauseAt, if set beside it, is when it is paused.
	ExpiresAt, PauseAt time.Time
}

// Load is what a session uses at one moment.
type Load struct {
	// CPUs is how many cores it keeps busy.
	CPUs                               float64
	MemoryBytes, CacheBytes, DiskBytes int64
}

// PipedRequest acts on a named process whose streams are passed on as they are, with nothing cut and nothing kept.
type PipedRequest struct {
	Session string
	// Action is "start", "follow", "write", "resize", "signal" or "list".
	Action string
	Name   string

	// Command is for Bash. A start holds its output back for a few seconds, until the first follow.
	Command, Cwd      string
	Env               map[string]string
	Terminal, NoInput bool
	Rows, Columns     int
	// Lifetime, if set, is how long the process may run, whether or not anybody follows it.
	Lifetime time.Duration

	Input  []byte
	Close  bool
	Signal int

	// A follow calls Following once it misses no more output, copies the output until the process ends, and returns its exit code.
	Following      func()    `cbor:"-"`
	Stdout, Stderr io.Writer `cbor:"-"`
}

// PipedResult answers a PipedRequest.
type PipedResult struct {
	PID, ExitCode int
	// Running answers list.
	Running []PipedProcess
	// Notes say which limit a process has hit.
	Notes []string
}

// PipedProcess describes a process. Command is the start of its command.
type PipedProcess struct {
	PID           int
	Name, Command string
	Terminal      bool
}

// TreeRequest is for the work on files that FileRequest lacks.
type TreeRequest struct {
	Session string
	// Operation is "stat", "list", "move", "watch", "changes" or "unwatch".
	Operation string
	Path, To  string
	// Depth is how many levels a list takes, and Offset where its page starts. A watch with a Depth over 1 covers every level.
	Depth   int
	Offset  int64
	Watcher int
}

// TreeResult answers a TreeRequest. More says that a list goes on.
type TreeResult struct {
	Entries []TreeEntry
	More    bool
	Watcher int
}

// TreeEntry describes a file. Its Name is relative to the folder that is listed or watched.
type TreeEntry struct {
	Name       string
	Mode       fs.FileMode
	Size       int64
	ModifiedAt time.Time
	// Target is the full path that a link leads to. Mode and Size are then the target's, if that exists.
	Target     string
	Attributes map[string]string
	// Change is "create", "write", "remove", "rename" or "chmod" in the answer to changes. ModifiedAt is zero if the file is gone.
	Change string
}

// ConnectRequest opens a connection to a port on a session's loopback.
type ConnectRequest struct {
	Session string
	Port    int
	// Python, if set, is code that the caller is about to send to an interpreter there. It is screened and audited as any other.
	Python *string
}

// ConnectResult holds a connection, which the caller must close.
type ConnectResult struct{ Conn net.Conn }
