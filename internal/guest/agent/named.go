package agent

// A named process runs beside a session's calls. It leads a Unix session of its own, by which the agent knows
// all that it starts, and spares them when it interrupts a call or resets the interpreters.

import (
	"errors"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/terminal"
	"ctrbox/internal/guest/wire"
)

const (
	maxNamed = 64
	// maxTerminals bounds the memory of their screens.
	maxTerminals    = 16
	maxShownCommand = 200
)

// namedProcesses holds the processes that run, and those that have ended and not yet made room for others.
type namedProcesses struct {
	mu  sync.Mutex
	all []*namedProcess
}

func (n *namedProcesses) list() []*namedProcess {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.all)
}

// sessions returns the ids of the Unix sessions that may have members.
func (n *namedProcesses) sessions() (ids []int) {
	for _, p := range n.list() {
		if p.alive() || len(p.members()) > 0 {
			ids = append(ids, p.pid)
		}
	}
	return ids
}

func (n *namedProcesses) find(name string) (*namedProcess, error) {
	var names []string
	for _, p := range n.list() {
		if p.name == name {
			return p, nil
		}
		names = append(names, p.name)
	}
	if names == nil {
		return nil, fault.New(fault.NotFound, "the session has no process %q, nor any other; start it. A restart of the sandbox ends all processes", name)
	}
	return nil, fault.New(fault.NotFound, "the session has no process %q; start it, or use one of %s", name, strings.Join(names, ", "))
}

// add calls start if there is room. The new process replaces an ended one of its name, or else at the limit the oldest that has ended.
func (n *namedProcesses) add(op wire.ProcessOp, start func() (*namedProcess, error)) (*namedProcess, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	over := func(p *namedProcess) bool { return !p.alive() && len(p.members()) == 0 }
	replaced := slices.IndexFunc(n.all, func(p *namedProcess) bool { return p.name == op.Name })
	if replaced >= 0 && !over(n.all[replaced]) {
		return nil, fault.New(fault.AlreadyExists, "the process %q, or one that it started, still runs; signal it first, or choose another name", op.Name)
	}
	kind, limit, rivals := "named processes", maxNamed, n.all
	withTerminal := slices.DeleteFunc(slices.Clone(n.all), func(p *namedProcess) bool { return !p.terminal })
	if op.Terminal && len(withTerminal) >= maxTerminals {
		kind, limit, rivals = "terminals", maxTerminals, withTerminal
	}
	if len(rivals) >= limit && (replaced < 0 || !slices.Contains(rivals, n.all[replaced])) {
		oldest := slices.IndexFunc(rivals, over)
		if oldest < 0 {
			return nil, fault.New(fault.Busy, "the session has %d %s running, which is the limit; signal one, or start several from one command", limit, kind)
		}
		n.remove(rivals[oldest].name)
	}
	p, err := start()
	if err == nil {
		n.remove(op.Name)
		n.all = append(n.all, p)
	}
	return p, err
}

// remove needs mu held.
func (n *namedProcesses) remove(name string) {
	n.all = slices.DeleteFunc(n.all, func(p *namedProcess) bool {
		if p.name == name {
			p.release()
		}
		return p.name == name
	})
}

func (a *agent) handleProcessOp(conn *wire.Conn, op wire.ProcessOp) (*wire.ProcessReport, error) {
	switch op.Action {
	case "list":
		return a.listNamed(), nil
	case "start", "attach":
		p, err := a.startNamed(op)
		if err != nil {
			return nil, err
		}
		if op.Action == "attach" {
			return p.attach(conn, a.markActive), nil
		}
		return &wire.ProcessReport{Process: p.describe()}, nil
	}
	p, err := a.named.find(op.Name)
	if err != nil {
		return nil, err
	}
	report := &wire.ProcessReport{Process: p.describe(), Mark: p.printed()}
	switch op.Action {
	case "read":
		return p.read(op, conn.Watch())
	case "follow":
		return p.follow(conn)
	case "write":
		err = p.write(op.Input, op.Close)
	case "resize":
		// A screen keeps its size.
		if p.terminal && p.screen == nil {
			_ = terminal.Resize(p.input, op.Rows, op.Columns)
		}
	default:
		p.signalAll(syscall.Signal(op.Signal))
	}
	return report, err
}

func (a *agent) listNamed() *wire.ProcessReport {
	report := &wire.ProcessReport{}
	for _, p := range a.named.list() {
		report.All = append(report.All, p.describe())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	report.Ports = listeningPorts(func(port int, _ string) bool { return !slices.Contains(a.relayPorts, port) })
	return report
}

func (a *agent) startNamed(op wire.ProcessOp) (*namedProcess, error) {
	folder := path.Join(layout.Workspace, op.Cwd)
	if rest, inHome := strings.CutPrefix(op.Cwd+"/", "~/"); inHome {
		folder = path.Join(layout.Home, rest)
	} else if path.IsAbs(op.Cwd) {
		folder = op.Cwd
	}
	if err := unix.Access(folder+"/.", unix.X_OK); err != nil {
		return nil, fault.New(fault.InvalidArgument, "cwd %q is no folder that can be entered (%v); make it first, or choose another", op.Cwd, err)
	}
	// Into a pipe, Python would hold its output back.
	env := withVariables(os.Environ(), []string{"PYTHONUNBUFFERED=1", "PWD=" + folder})
	if op.Terminal {
		env = withVariables(slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "TQDM_") }), []string{"TERM=" + terminal.Kind})
	}
	a.setup.Lock()
	defer a.setup.Unlock()
	env = withVariables(env, slices.Concat(a.env, op.Env))
	p, err := a.named.add(op, func() (*namedProcess, error) {
		shell, err := exec.LookPath("bash")
		if err != nil {
			return nil, err
		}
		return newNamedProcess(op, func(fds []int) (*process, error) {
			return a.reaper.spawnWith(shell, []string{"bash", "-c", "--", op.Command}, fds,
				syscall.ProcAttr{Dir: folder, Env: env, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: op.Terminal}})
		})
	})
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return nil, fault.New(fault.Busy, "the sandbox is at its limit of processes and threads (pids); signal some, or resize the session")
	case errors.Is(err, syscall.ENOSPC):
		return nil, fault.New(fault.Busy, "the sandbox has no terminal left; end a program that holds some")
	}
	return p, err
}
