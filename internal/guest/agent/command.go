package agent

import (
	"syscall"
	"time"

	"ctrbox/internal/guest/wire"
)

// command is a program that runs beside a session's interpreters, and touches neither their state nor their output.
type command struct {
	*call
	pid int
}

// runCommand starts a command, unless one with its id has yet to be collected, and waits for it. Any other is killed.
func (a *agent) runCommand(conn *wire.Conn, spec wire.Command, wait time.Duration) (*wire.Outcome, error) {
	current, err := a.joinCommand(spec)
	if err != nil {
		return nil, err
	}
	defer a.markActive()
	select {
	case <-current.ended:
	case <-time.After(wait):
		return &wire.Outcome{Running: true}, nil
	case <-conn.Watch():
		return nil, errServerGone
	}
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.command == current {
		a.command = nil
	}
	return current.take(), nil
}

func (a *agent) joinCommand(spec wire.Command) (*command, error) {
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.command != nil && a.command.ID == spec.ID {
		return a.command, nil
	}
	if a.command != nil && !isClosed(a.command.ended) {
		_ = syscall.Kill(-a.command.pid, syscall.SIGKILL)
	}
	in := a.newInterpreter(wire.Driver{Argv: spec.Argv}, spec.Env)
	started := &command{call: newCall(wire.Call{ID: spec.ID, Timeout: spec.Timeout, MaxOutput: spec.MaxOutput, Before: spec.Before}, nil)}
	// The shell waits for a line on descriptor 3, so that the program prints nothing before the worker has its call.
	in.driver.Argv = append([]string{"/bin/sh", "-c", `read -r _ <&3 && exec "$@" 3<&- 4>&-`, "sh"}, spec.Argv...)
	w, err := newWorker(a.background, in.spawn)
	if err != nil {
		return nil, in.bootFailure(err)
	}
	setOOMScore(runningOOMScore, w.pid)
	w.call.Store(started.call)
	w.send([]byte("\n"))
	started.pid, a.command = w.pid, started
	go started.supervise(w)
	return started, nil
}

func (c *command) supervise(w *worker) {
	limit := time.AfterFunc(c.Timeout, func() { _ = syscall.Kill(-c.pid, syscall.SIGKILL) })
	<-w.exited
	timedOut := !limit.Stop()
	w.drain()
	w.close()
	c.update(func(outcome *wire.Outcome) {
		outcome.Running, outcome.ExitCode, outcome.TimedOut = false, w.code, timedOut
	})
	close(c.ended)
}
