package wire

import (
	"time"

	"ctrbox/internal/api/fault"
)

// Version changes with any change that an older agent would misread. A session whose agent speaks
// another version restarts, as after a reboot.
const Version = 1

// Boot is the agent's one argument, as JSON.
type Boot struct {
	// Driver runs the sandbox's language, and is booted at once. Shell is how the agent knows bash among the drivers.
	Driver, Shell Driver
	// NoSetID makes the agent add the seccomp filter that oci.Policy.NoSetID needs.
	NoSetID bool `json:",omitempty"`
}

// Driver says how to start an interpreter; see docs/languages.md.
type Driver struct {
	Argv       []string
	Env        []string `json:",omitempty"`
	Forks      bool     `json:",omitempty"`
	Stateless  bool     `json:",omitempty"`
	BootOption string   `json:",omitempty"`
}

// Op is what a request asks for.
type Op string

// The operations.
const (
	// OpExec runs a call. Its bodies: each of Files, each of CallFiles, the driver's request, the standard input.
	OpExec Op = "exec"
	// OpWait waits for a session's running call, and returns its new output.
	OpWait Op = "wait"
	// OpInterrupt stops the running call, or only the one with Call's id, and waits for its end. A call with that id can no longer start.
	OpInterrupt Op = "interrupt"
	// OpScrub removes all that a one-shot call left, and boots the next interpreter.
	OpScrub Op = "scrub"
	// OpPreload replaces the fork server of a sandbox that has run no code with one that has imported more.
	OpPreload Op = "preload"
	// OpKeep makes the sandbox a session's: it outlives its server, and its interpreters get Env.
	OpKeep Op = "keep"
	// OpForward opens a loopback port that leads to the server's proxy, and one for each of Loopback.
	OpForward Op = "forward"
	// OpReset ends every process of a session but the named ones, and boots a fresh interpreter.
	OpReset Op = "reset"
	// OpFile works on the workspace. A write has one body; a read sends Stdout frames.
	OpFile Op = "file"
	// OpCommand runs a program beside a session's interpreters, or waits for the one with the same id.
	OpCommand Op = "command"
	// OpProcess acts on a session's named processes.
	OpProcess Op = "process"
	// OpExport sends files in Stdout frames.
	OpExport Op = "export"
	// OpStatus says how long the sandbox has been idle. In the pool it fails unless an interpreter waits.
	OpStatus Op = "status"
)

// Request begins an exchange.
type Request struct {
	Version  int
	Op       Op
	Call     *Call      `json:",omitempty"`
	File     *FileOp    `json:",omitempty"`
	Command  *Command   `json:",omitempty"`
	Process  *ProcessOp `json:",omitempty"`
	Export   *Export    `json:",omitempty"`
	Preload  *Preload   `json:",omitempty"`
	Env      []string   `json:",omitempty"`
	Loopback []string   `json:",omitempty"`
	// Wait, if set, is how long OpExec, OpWait and OpCommand wait before they answer that the call goes on.
	Wait time.Duration `json:",omitempty"`
	// Again asks to keep the connection for the next request, which must not come before the reply.
	Again bool `json:",omitempty"`
}

// Call is one piece of code to run.
type Call struct {
	ID string
	// Driver, if set, chooses the interpreter. A session keeps one for each driver.
	Driver *Driver `json:",omitempty"`
	// BootEnv makes a one-shot start a fresh interpreter with these variables.
	BootEnv []string `json:",omitempty"`
	// LimitEnv holds the variables that a resize has changed. Interpreters that start from now on get them.
	LimitEnv  []string `json:",omitempty"`
	Files     []string `json:",omitempty"`
	CallFiles []string `json:",omitempty"`
	Timeout   time.Duration
	// CompileTimeout, if set, holds until the driver's event "compiled". Timeout starts only then.
	CompileTimeout time.Duration `json:",omitempty"`
	MaxOutput      int
	// Stream passes input and output through as they come.
	Stream bool `json:",omitempty"`
	// Measure asks for the outcome's Usage.
	Measure bool `json:",omitempty"`
	// Before holds the counters at the call's start. Every Outcome repeats them, since another server may collect it.
	Before Counters
}

// Preload names the Modules to import after the standard library's common ones, and the attached Layer, if any.
type Preload struct {
	Layer   string
	Modules []string
}

// Command is a program of ctrbox's own. Env is added to the sandbox's variables, which lack the session's.
type Command struct {
	ID        string
	Argv, Env []string
	Timeout   time.Duration
	MaxOutput int
	Before    Counters
}

// Counters count how often a sandbox has hit its limits.
type Counters struct{ OOMKills, RefusedForks int64 }

// Reply ends an exchange.
type Reply struct {
	Version int
	Fault   *fault.Error   `json:",omitempty"`
	Outcome *Outcome       `json:",omitempty"`
	File    *FileInfo      `json:",omitempty"`
	Process *ProcessReport `json:",omitempty"`
	Export  *ExportReport  `json:",omitempty"`
	// Again says that the connection takes another request.
	Again bool `json:",omitempty"`
	// Port answers OpForward.
	Port int `json:",omitempty"`
	// Interrupted says that OpInterrupt found a call to stop.
	Interrupted bool `json:",omitempty"`
	// Idle answers OpStatus: the time since a call or a file operation ended, or 0 while a call runs.
	Idle time.Duration `json:",omitempty"`
}

// Outcome is what a call has done since the last reply.
type Outcome struct {
	Stdout, Stderr, Value, Background Output `json:",omitzero"`

	Notes []string `json:",omitempty"`
	// Images are in base64.
	Images []string `json:",omitempty"`
	// Shown are the paths of files that the driver has made for the user. Written are the first few that a one-shot has left in its workspace.
	Shown, Written []string `json:",omitempty"`
	// Serving lists the ports on which the call listened when it timed out.
	Serving  []int  `json:",omitempty"`
	Usage    *Usage `json:",omitempty"`
	ExitCode int
	Timeout  time.Duration
	Before   Counters
	// Took is the whole call's time, and CompiledAfter the part until the event "compiled", if that came.
	Took, CompiledAfter time.Duration `json:",omitempty"`

	Running, CompileFailed, TimedOut, Interrupted, StateLost bool `json:",omitempty"`
	// First says that the interpreter had run no call before.
	First bool `json:",omitempty"`
}

// Usage is what one call has used.
type Usage struct {
	CPUTime   time.Duration
	PeakBytes int64
}

// FileOp is one operation on the sandbox's files.
type FileOp struct {
	// Operation is "read", "write", "list", "delete", "stat", "move", "watch", "changes" or "unwatch".
	Operation string
	// Path, like an Entry's Name, is escaped as by EscapeName.
	Path string
	// Offset and Limit count bytes for a read, and entries for a list.
	Offset, Limit     int64
	Append, Recursive bool
	// Line, if set, makes a read start at that line, from 1, in place of Offset.
	Line int64 `json:",omitempty"`
	// Mode, if set, replaces the permissions of a written file. With fs.ModeDir, a write makes a folder.
	Mode uint32
	// Attributes become a written file's extended attributes, after "user.".
	Attributes map[string]string `json:",omitempty"`
	// To is where a move goes.
	To string `json:",omitempty"`
	// Depth, if set, bounds the levels of a recursive list. Details asks for each entry's Target and Attributes.
	Depth   int  `json:",omitempty"`
	Details bool `json:",omitempty"`
	// Watcher is what a watch has answered.
	Watcher int `json:",omitempty"`
}

// FileInfo answers a FileOp.
type FileInfo struct {
	// Size is the file's bytes, or the number of entries that were listed or passed over.
	Size    int64
	Mode    uint32
	Entries []Entry `json:",omitempty"`
	// Offset is where a read by Line has started. Lines is set if the file ends before that, and counts its lines.
	Offset, Lines int64 `json:",omitempty"`
	// More says that a list goes on past Entries.
	More    bool `json:",omitempty"`
	Watcher int  `json:",omitempty"`
}

// Entry is one name in a folder.
type Entry struct {
	Name       string
	Mode       uint32
	Size       int64
	ModifiedAt int64 // Unix milliseconds
	// Target is where a link leads. Change says what a watcher has seen.
	Target, Change string            `json:",omitempty"`
	Attributes     map[string]string `json:",omitempty"`
}
