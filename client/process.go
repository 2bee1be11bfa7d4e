package client

import (
	"context"
	"time"
)

// Process is a handle on a named program that runs beside a session's calls.
type Process struct {
	Name    string
	session *Session
}

// Command describes a process. Line is a command for Bash.
type Command struct {
	Line, Cwd string
	Env       map[string]string
	// Terminal gives it a real one.
	Terminal bool
}

// Await says when an action returns: once the text Until appears, the process ends, or the time For has passed.
// The zero value waits for a second. With Until the default is 30 seconds, and no action waits longer than 50.
type Await struct {
	Until string
	For   time.Duration
}

// Output is what a process has printed since the last action, on both streams. ExitCode counts once Running is false.
type Output struct {
	Text     string `json:"output"`
	Running  bool
	ExitCode int
	Notes    []string
}

// Process returns a handle on a process that has been started.
func (s *Session) Process(name string) *Process { return &Process{name, s} }

// Start starts a process under a name.
func (s *Session) Start(ctx context.Context, name string, command Command, await Await) (*Process, Output, error) {
	p := s.Process(name)
	output, err := p.act(ctx, "start", await, fields{"command": command.Line, "cwd": command.Cwd, "env": command.Env, "terminal": command.Terminal})
	return p, output, err
}

func (p *Process) act(ctx context.Context, action string, await Await, more fields) (output Output, err error) {
	more["session"], more["name"], more["action"], more["until"] = p.session.Name, p.Name, action, await.Until
	if await.For != 0 {
		more["wait"] = ceil(await.For, time.Millisecond)
	}
	_, err = p.session.client.call(ctx, "sandbox_process", more, &output)
	return output, err
}

// Read returns more of the output.
func (p *Process) Read(ctx context.Context, await Await) (Output, error) {
	return p.act(ctx, "read", await, fields{})
}

// Write sends input, and then reads.
func (p *Process) Write(ctx context.Context, input string, await Await) (Output, error) {
	return p.act(ctx, "write", await, fields{"input": input})
}

// CloseInput ends the input, and then reads.
func (p *Process) CloseInput(ctx context.Context, await Await) (Output, error) {
	return p.act(ctx, "write", await, fields{"close": true})
}

// Signal sends a signal such as "TERM" to the process and its children, and then reads.
func (p *Process) Signal(ctx context.Context, signal string, await Await) (Output, error) {
	return p.act(ctx, "signal", await, fields{"signal": signal})
}

// Expose publishes one of the session's ports on the loopback of the daemon's host, and returns its URL.
func (s *Session) Expose(ctx context.Context, port int) (string, error) {
	var reply struct{ URL string }
	_, err := s.client.call(ctx, "sandbox_process", fields{"session": s.Name, "action": "expose", "port": port}, &reply)
	return reply.URL, err
}
