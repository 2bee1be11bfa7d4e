package api

import (
	"io"
	"time"
)

// ExecuteRequest is the input of sandbox_execute.
type ExecuteRequest struct {
	Language string `json:"language,omitempty" enum:"{languages}" help:"Required without a session. With one: any; its own by default."`
	Code     string `json:"code,omitempty" help:"The source. Leave it out, with a session, to wait again for code that is still running."`
	Session  string `json:"session,omitempty" help:"A session's name or id. Without it the call is one-shot, and nothing is kept."`
	Timeout  *int64 `json:"timeout,omitempty" help:"Milliseconds for compiling and running. Default 30000."`
	Wait     *int64 `json:"wait,omitempty" help:"In a session: milliseconds to wait before answering with running, while the code goes on. Default 50000."`
	ML       bool   `json:"ml,omitempty" help:"Use the Python image that has numpy, pandas, matplotlib, scikit-learn, torch and more."`

	Packages  []string          `json:"packages,omitempty" help:"Packages to install first, as sandbox_install takes them. They are cached."`
	Stdin     string            `json:"stdin,omitempty" help:"The program's standard input."`
	Env       map[string]string `json:"env,omitempty" help:"Environment variables for this call."`
	Files     map[string]string `json:"files,omitempty" help:"Text files, by path, to write to /workspace first."`
	MaxOutput *int64            `json:"maxOutput,omitempty" help:"Bytes kept of each stream and of result. Default 24576, at most 262144."`
	Resources Resources         `json:"resources,omitzero" help:"Other limits for a one-shot, like {\"memory\": \"2GiB\"}. No disk."`
	Mounts    []Mount           `json:"mounts,omitempty" help:"For a one-shot: the user's folders, as in sandbox_session."`
	Outputs   Paths             `json:"outputs,omitempty" help:"Paths or globs of files to hand to the user afterwards."`
	Usage     bool              `json:"usage,omitempty" help:"Report CPU time and peak memory."`
	Optimize  bool              `json:"optimize,omitempty" help:"Build Rust with optimisation: slower to compile, faster to run."`

	// Args are the program's arguments.
	Args []string `json:"-" cbor:"args"`
	// Handover takes the files for the user; see HandoverTerms.
	Handover io.Writer `json:"-"`
	// Streams, if set, passes raw bytes as they come, and the call is answered only when it ends.
	Streams *Streams `json:"-" cbor:"streams"`
	// Context, if set, names one of several interpreters of the language in a session.
	Context string `json:"-" cbor:"context,omitempty" relay:"replicas"`
	// CompileTimeout, if set, is for compiling, in milliseconds. Timeout is then for running alone.
	CompileTimeout *int64 `json:"-" cbor:"compileTimeout,omitempty" relay:"replicas"`
	// Fetch names files whose content a one-shot's result is to have.
	Fetch []string `json:"-" cbor:"fetch,omitempty" relay:"replicas"`
	// Tested is source among Files that Code only runs. It is screened and audited in Code's place.
	Tested string `json:"-" cbor:"tested,omitempty" relay:"replicas"`
}

// Streams are a caller's own input and output. Without Stdin, the request's is used. Without Stdout and Stderr, the result has them.
type Streams struct {
	Stdin          io.Reader `cbor:"-"`
	Stdout, Stderr io.Writer `cbor:"-"`
}

// ExecuteResult is the output of sandbox_execute.
type ExecuteResult struct {
	Stdout        string       `json:"stdout"`
	Stderr        string       `json:"stderr"`
	ExitCode      *int         `json:"exitCode,omitempty" help:"Absent while running."`
	Duration      float64      `json:"duration" help:"Milliseconds for the whole call."`
	Result        string       `json:"result,omitempty" help:"The last expression's value, as the language's REPL prints it."`
	Running       bool         `json:"running,omitempty" help:"The code goes on; the streams hold its output since the last reply."`
	Background    string       `json:"background,omitempty" help:"What the session printed between calls."`
	CompileFailed bool         `json:"compileFailed,omitempty" help:"The source did not compile or parse."`
	TimedOut      bool         `json:"timedOut,omitempty" help:"The timeout stopped the code; exitCode is 124."`
	OOMKilled     bool         `json:"oomKilled,omitempty" help:"The memory limit stopped the code; exitCode is 137."`
	Truncated     *Truncated   `json:"truncated,omitempty" help:"The streams' true sizes in bytes, where one was cut."`
	StateLost     bool         `json:"stateLost,omitempty" help:"The session's interpreter had to restart; its files remain."`
	Notes         []string     `json:"notes,omitempty" help:"Which limit was hit, and what to do next."`
	Files         []HandedFile `json:"files,omitempty" help:"What was handed to the user."`
	Usage         *Usage       `json:"usage,omitempty" help:"This call's CPU time in milliseconds, and its peak memory in bytes."`
	ImageCount    int          `json:"images,omitempty" cbor:"imageCount" help:"How many image blocks come with the reply."`

	Images []Image `json:"-" cbor:"images"`
	// Phases is set beside a request's CompileTimeout, and Fetched holds those of its Fetch that exist.
	Phases  *Phases           `json:"-" cbor:"phases,omitempty"`
	Fetched map[string][]byte `json:"-" cbor:"fetched,omitempty"`
}

// Phases says how long a call compiled and ran. Compiles is for a compiled language, and Started says that its program was built.
type Phases struct {
	Compiles, Started bool
	Compile, Run      time.Duration
}

// Usage is what one call has used.
type Usage struct {
	CPUTime    float64 `json:"cpuTime"`
	PeakMemory int64   `json:"peakMemory"`
}

// Truncated gives the true sizes of a call's streams.
type Truncated struct {
	Stdout int64 `json:"stdout"`
	Stderr int64 `json:"stderr"`
}
