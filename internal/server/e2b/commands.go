package e2b

import (
	"cmp"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/web"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/shell"
)

// The names of piped processes begin with one of these. A command's tag follows.
const (
	commandPrefix = "e2b-command-"
	kernelPrefix  = "e2b-context-"
)

const offlineNote = "ctrbox: this sandbox reaches no package registry. The operator can offer them (network.registries), or add packages to a template.\n"

var installCommand = regexp.MustCompile(`\b(pip3?|uv|npm|yarn|pnpm|bun|cargo|go)["', ]+(install|add|i|get)\b`)

// installsInVain reports whether code calls a package manager that has nothing to fetch from.
func (c *call) installsInVain(code string) bool {
	return !c.hasRegistries() && installCommand.MatchString(code)
}

type terminalSize struct{ Size struct{ Cols, Rows int } }

type startMessage struct {
	Process struct {
		Cmd, Cwd string
		Args     []string
		Envs     map[string]string
	}
	PTY   *terminalSize
	Tag   string
	Stdin *bool
}

// command returns the process as a command for Bash. It runs no login shell, whose profile would take the packages out of PATH.
func (m startMessage) command() string {
	args := m.Process.Args
	if path.Base(m.Process.Cmd) == "bash" {
		for len(args) > 0 && args[0] == "-l" {
			args = args[1:]
		}
		if len(args) == 2 && args[0] == "-c" {
			return cmp.Or(strings.TrimSpace(args[1]), ":")
		} else if slices.Equal(args, []string{"-i", "-l"}) {
			args = args[:1]
		}
	}
	return "exec " + shell.Words(append([]string{m.Process.Cmd}, args...)...)
}

func (c *call) piped(request api.PipedRequest) (*api.PipedResult, error) {
	request.Session = c.sandbox.ID
	return web.Do(c.Exchange, request)
}

func (c *call) start(m startMessage, out *stream) (any, error) {
	request := api.PipedRequest{
		Action: "start", Name: commandPrefix + state.RandomID(4) + m.Tag, Command: m.command(), Cwd: absolute(m.Process.Cwd), Env: c.env(m.Process.Envs),
		Terminal: m.PTY != nil, NoInput: m.PTY == nil && m.Stdin != nil && !*m.Stdin,
	}
	if m.PTY != nil {
		request.Rows, request.Columns = m.PTY.Size.Rows, m.PTY.Size.Cols
	}
	if deadline, limited := c.R.Context().Deadline(); limited {
		// A start's timeout is the command's. The margin lets the client learn of the timeout, and not of an exit.
		request.Lifetime = time.Until(deadline) + 50*time.Millisecond
	}
	started, err := c.piped(request)
	if err != nil {
		return nil, err
	}
	return nil, c.follow(api.PipedProcess{PID: started.PID, Name: request.Name, Command: request.Command, Terminal: request.Terminal}, out)
}

// dataEvents sends what is written to it as one of a process's streams.
type dataEvents struct {
	out  *stream
	name string
}

func (d dataEvents) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return len(p), d.out.send(event("data", object{d.name: p}))
}

func event(kind string, content object) object { return object{"event": object{kind: content}} }

func (c *call) follow(process api.PipedProcess, out *stream) error {
	stop := out.keepAliveWith(event("keepalive", object{}))
	defer stop()
	stdout, stderr := dataEvents{out, "stdout"}, dataEvents{out, "stderr"}
	if process.Terminal {
		stdout.name, stderr.name = "pty", "pty"
	}
	ended, err := c.piped(api.PipedRequest{
		Action: "follow", Name: process.Name, Stdout: stdout, Stderr: stderr,
		Following: func() { _ = out.send(event("start", object{"pid": process.PID})) },
	})
	if err != nil {
		c.abortIfGone()
		return err
	}
	end := object{"exitCode": ended.ExitCode, "exited": true, "status": "exit status " + strconv.Itoa(ended.ExitCode)}
	if ended.ExitCode != 0 {
		end["error"] = strings.Join(append([]string{end["status"].(string) + "."}, ended.Notes...), " ")
		if c.installsInVain(process.Command) {
			_, _ = io.WriteString(stderr, offlineNote)
		}
	}
	return out.send(event("end", end))
}

type processMessage struct {
	Process struct {
		PID int
		Tag string
	}
	PTY    terminalSize
	Input  processInput
	Signal string
}

type processInput struct{ Stdin, PTY []byte }

func tagOf(process api.PipedProcess) string { return process.Name[len(commandPrefix)+8:] }

func (c *call) commands() ([]api.PipedProcess, error) {
	listed, err := c.piped(api.PipedRequest{Action: "list"})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(listed.Running, func(p api.PipedProcess) bool {
		return !strings.HasPrefix(p.Name, commandPrefix) || len(p.Name) < len(commandPrefix)+8
	}), nil
}

func (c *call) findProcess(m processMessage) (api.PipedProcess, error) {
	running, err := c.commands()
	for _, process := range running {
		if process.PID == m.Process.PID || m.Process.Tag != "" && tagOf(process) == m.Process.Tag {
			return process, nil
		}
	}
	return api.PipedProcess{}, cmp.Or(err, fault.New(fault.NotFound, "the process was not found; list the commands to see which run"))
}

// onProcess does requests on the process that a message names.
func (c *call) onProcess(m processMessage, requests ...api.PipedRequest) (any, error) {
	process, err := c.findProcess(m)
	if err != nil {
		return nil, err
	}
	return object{}, c.onNamed(process.Name, requests)
}

func (c *call) onNamed(name string, requests []api.PipedRequest) (err error) {
	for _, request := range requests {
		if request.Name = name; err == nil {
			_, err = c.piped(request)
		}
	}
	return err
}

func (c *call) connectToProcess(m processMessage, out *stream) (any, error) {
	process, err := c.findProcess(m)
	if err != nil {
		return nil, err
	}
	return nil, c.follow(process, out)
}

func (c *call) listProcesses(struct{}, *stream) (any, error) {
	running, err := c.commands()
	described := []object{}
	for _, process := range running {
		one := object{"pid": process.PID, "config": object{"cmd": "/bin/bash", "args": []string{"-l", "-c", process.Command}}}
		if tag := tagOf(process); tag != "" {
			one["tag"] = tag
		}
		described = append(described, one)
	}
	return object{"processes": described}, err
}

func (c *call) resize(m processMessage, _ *stream) (any, error) {
	return c.onProcess(m, api.PipedRequest{Action: "resize", Rows: m.PTY.Size.Rows, Columns: m.PTY.Size.Cols})
}

func (c *call) sendInput(m processMessage, _ *stream) (any, error) {
	var writes []api.PipedRequest
	for part := range slices.Chunk(append(m.Input.Stdin, m.Input.PTY...), api.MaxPipedInput) {
		writes = append(writes, api.PipedRequest{Action: "write", Input: part})
	}
	return c.onProcess(m, writes...)
}

func (c *call) streamInput(first struct{ Start processMessage }, out *stream) (any, error) {
	for m := first.Start; ; {
		text, err := c.nextEnvelope()
		if errors.Is(err, io.EOF) {
			return object{}, nil
		}
		var next struct{ Data processMessage }
		if err = cmp.Or(err, web.Decode(text, &next)); err == nil {
			m.Input = next.Data.Input
			_, err = c.sendInput(m, out)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *call) closeInput(m processMessage, _ *stream) (any, error) {
	return c.onProcess(m, api.PipedRequest{Action: "write", Close: true})
}

func (c *call) signal(m processMessage, _ *stream) (any, error) {
	signal := map[string]syscall.Signal{"SIGNAL_SIGTERM": syscall.SIGTERM, "SIGNAL_SIGKILL": syscall.SIGKILL}[m.Signal]
	if signal == 0 {
		return nil, fault.New(fault.InvalidArgument, "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL")
	}
	if signal == syscall.SIGKILL {
		return c.onProcess(m, killAndWait...)
	}
	return c.onProcess(m, api.PipedRequest{Action: "signal", Signal: int(signal)})
}

// killAndWait leaves a process gone, as the next request expects it to be.
var killAndWait = []api.PipedRequest{
	{Action: "signal", Signal: int(syscall.SIGKILL)},
	{Action: "follow", Stdout: io.Discard, Stderr: io.Discard, Following: func() {}},
}
