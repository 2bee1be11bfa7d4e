package client

import (
	"context"
	"time"
)

// Code is a program to run. Only Source is needed, and outside a session its Language.
type Code struct {
	Language string `json:"language,omitempty"`
	Source   string `json:"code"`
	// ML uses the Python image with the scientific libraries.
	ML       bool     `json:"ml,omitempty"`
	Packages []string `json:"packages,omitempty"`
	Stdin    string   `json:"stdin,omitempty"`
	// Files are text files to write first, by path.
	Files map[string]string `json:"files,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	// Timeout is for compiling and running. The default is 30 seconds.
	Timeout time.Duration `json:"-"`
	// MaxOutput is how many bytes of each stream are kept.
	MaxOutput int `json:"maxOutput,omitempty"`
	// Optimize builds Rust with optimisation.
	Optimize bool `json:"optimize,omitempty"`
	// Resources and Mounts are for a call outside a session.
	Resources Resources `json:"resources,omitzero"`
	Mounts    []Mount   `json:"mounts,omitempty"`
}

// Resources are a sandbox's limits. Each is optional, and a size is text such as "2GiB".
type Resources struct {
	Memory string  `json:"memory,omitempty"`
	CPUs   float64 `json:"cpus,omitempty"`
	Pids   int     `json:"pids,omitempty"`
	Disk   string  `json:"disk,omitempty"`
}

// Mount shows one of the host's folders that the operator offers at Target in the workspace.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target,omitempty"`
	Writable bool   `json:"writable,omitempty"`
}

// Result is what code has done.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
	// Value is that of the last expression, as the language's REPL prints it.
	Value  string  `json:"result"`
	Images []Image `json:"-"`
	// Truncated says that a stream was cut to MaxOutput.
	Truncated                          bool `json:"-"`
	CompileFailed, TimedOut, OOMKilled bool
	// StateLost says that a session's interpreter had to restart. Its files remain.
	StateLost bool
	// Notes say which limit was hit, and what to do next.
	Notes []string
}

// Image is a picture that code has shown.
type Image struct {
	MIMEType string
	Data     []byte
}

// Run runs code in a clean sandbox, of which nothing is kept. If ctx ends, the code is stopped.
func (c *Client) Run(ctx context.Context, code Code) (*Result, error) { return c.run(ctx, "", code) }

func (c *Client) run(ctx context.Context, session string, code Code) (*Result, error) {
	var arguments any = struct {
		Code
		Session string `json:"session,omitempty"`
		Timeout int64  `json:"timeout,omitempty"`
	}{code, session, ceil(code.Timeout, time.Millisecond)}
	// A session answers after 50 seconds with the output so far, and is then asked for more.
	for sofar := (Result{}); ; arguments = (fields{"session": session}) {
		var reply struct {
			Result
			Running bool
			Sizes   any `json:"truncated"`
		}
		images, err := c.call(ctx, "sandbox_execute", arguments, &reply)
		if err != nil {
			return nil, err
		}
		part := reply.Result
		part.Stdout, part.Stderr, part.Images = sofar.Stdout+part.Stdout, sofar.Stderr+part.Stderr, append(sofar.Images, images...)
		part.Truncated, part.StateLost = sofar.Truncated || reply.Sizes != nil, sofar.StateLost || part.StateLost
		if sofar = part; !reply.Running {
			return &sofar, nil
		}
	}
}

// ceil keeps a short duration from becoming 0, which would mean the default.
func ceil(d, unit time.Duration) int64 { return int64((d + unit - 1) / unit) }
