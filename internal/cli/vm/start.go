package vm

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"strings"

	"ctrbox/internal/api/fault"
)

// GoodMemory is in GiB, and leaves room for the ML image and a Rust build. Colima's default is 2.
const GoodMemory = 4

// startArgs leave a machine that exists as it is. A new one has rootful containerd, and shared, if set, is writable in it.
func (m Machine) startArgs(status Status, shared string) []string {
	cpus, memory := strconv.Itoa(min(4, runtime.NumCPU())), strconv.Itoa(GoodMemory)
	switch {
	case m.Tool == Colima && status.Exists():
		return []string{"start", "--profile", m.Name}
	case m.Tool == Colima:
		return []string{"start", "--profile", m.Name, "--runtime", "containerd", "--cpu", cpus, "--memory", memory}
	case status.Exists():
		return []string{"start", m.Name}
	}
	args := []string{"start", "--tty=false", "--name=" + m.Name, "--containerd=system", "--cpus=" + cpus, "--memory=" + memory}
	if shared != "" {
		args = append(args, "--mount="+shared+":w")
	}
	return append(args, "template://default")
}

// StartLine is the command that Start runs, for a person to read.
func (m Machine) StartLine(status Status, shared string) string {
	return m.program() + " " + strings.Join(m.startArgs(status, shared), " ")
}

// Start starts the machine, and creates it if need be.
func (m Machine) Start(ctx context.Context, status Status, shared string) error {
	command, err := m.tool(ctx, m.startArgs(status, shared)...)
	if err != nil {
		return err
	}
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	if err := command.Run(); err != nil {
		return fault.New(fault.Unavailable, "`%s` failed (%v); mend what it reports above, then run `ctrbox setup` again", m.StartLine(status, shared), err)
	}
	return nil
}
