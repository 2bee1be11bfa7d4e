package vm

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/server/relay"
)

// exitTimeout is how long ctrbox in the machine gets to clean up once its input has ended.
const exitTimeout = 15 * time.Second

// Route is the relay.Route to ctrbox in a machine.
type Route struct {
	Machine Machine
	// Env holds NAME=value pairs for ctrbox there, and Args the arguments of its `relay` command.
	Env, Args []string
}

func (r Route) command(ctx context.Context) (*exec.Cmd, error) {
	// This comes first, because limactl would offer to start a stopped machine, and take our input for the answer.
	if err := r.Machine.checkRunning(ctx); err != nil {
		return nil, err
	}
	command, err := r.Machine.asRoot(context.WithoutCancel(ctx), slices.Concat([]string{"env"}, r.Env, []string{guestFolder + "/ctrbox", "relay"}, r.Args)...)
	if err == nil {
		command.Stderr = os.Stderr
	}
	return command, err
}

// pipes are a command's input and output.
type pipes struct {
	io.Reader
	io.Writer
	close func() error
}

func (p pipes) Close() error { return p.close() }

// Dial starts ctrbox in the machine.
func (r Route) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	command, err := r.command(ctx)
	if err != nil {
		return nil, err
	}
	// In a group of its own, ssh outlives a Ctrl-C for long enough to carry the cancellation.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	return pipes{output, input, sync.OnceValue(func() error {
		_ = input.Close()
		defer time.AfterFunc(exitTimeout, func() { _ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }).Stop()
		return command.Wait()
	})}, nil
}

// Explain turns a failure to connect into a fault that names the remedy.
func (r Route) Explain(err error) error {
	var mismatch relay.MismatchError
	switch {
	case fault.Known(err):
		return err
	case errors.As(err, &mismatch):
		return fault.New(fault.Unavailable, "ctrbox in the virtual machine %s does not match this one: %v; run `ctrbox setup`", r.Machine, mismatch)
	}
	return fault.Wrap(err, fault.Unavailable, "ctrbox does not answer in the virtual machine %s; run `ctrbox setup`, which puts it there", r.Machine)
}

// Run runs one of ctrbox's commands in the machine, on this process's streams. A failure of that command is an *exec.ExitError.
func (r Route) Run(ctx context.Context, stdout io.Writer, args ...string) error {
	r.Args = append([]string{"--"}, args...)
	command, err := r.command(ctx)
	if err != nil {
		return err
	}
	command.Stdin = os.Stdin
	pipe, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return r.Explain(err)
	}
	defer context.AfterFunc(ctx, func() { _ = command.Process.Kill(); _ = pipe.Close() })()
	output := bufio.NewReader(pipe)
	if err := relay.AwaitGreeting(output); err != nil {
		_ = command.Process.Kill()
		_ = command.Wait()
		return r.Explain(err)
	}
	_, err = io.Copy(stdout, output)
	_ = pipe.Close()
	return cmp.Or(command.Wait(), err)
}
