package sandbox

import (
	"context"
	"os"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

// commandPoll is how long the agent holds each answer. It bounds how late RunCommand notices the end of its context.
const commandPoll = 500 * time.Millisecond

// RunCommand runs a program beside a session's interpreters, or joins the one with the same id, and waits for its end.
// If ctx ends, the program goes on.
func (s *Sandbox) RunCommand(ctx context.Context, command wire.Command) (Outcome, error) {
	command.Before = s.counters()
	_ = os.WriteFile(s.folder.path(commandMark), nil, 0o600) // A full /tmp must not stop the command.
	request := wire.Request{Op: wire.OpCommand, Command: &command, Wait: commandPoll}
	for deadline := time.Now().Add(command.Timeout + Grace); time.Now().Before(deadline); {
		// A deadline that cut an exchange short would mean a lost sandbox.
		asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), BootTime)
		outcome, err := s.outcome(asking, exchange{request: request}, command.Before)
		cancel()
		if err != nil || !outcome.Running {
			_ = os.Remove(s.folder.path(commandMark))
			return outcome, err
		}
		if ctx.Err() != nil {
			return outcome, ctx.Err()
		}
	}
	return Outcome{}, fault.New(fault.Unavailable, "a command in the session does not end; reset the session")
}
