package vm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"runtime"
	"strconv"
	"strings"

	"ctrbox/internal/api/fault"
)

// Status is a line of `colima list --json` or `limactl list --json`. That of a machine that does not exist is empty.
type Status struct {
	Name   string  `json:"name"`
	State  string  `json:"status"`
	Arch   string  `json:"arch"`
	Memory float64 `json:"memory"`
}

// Exists reports whether the machine was ever created.
func (s Status) Exists() bool { return s.Name != "" }

// Running reports whether the machine takes commands.
func (s Status) Running() bool { return s.State == "Running" }

func (m Machine) list(ctx context.Context) (all []Status, _ error) {
	command, err := m.tool(ctx, "list", "--json")
	if err != nil {
		return nil, err
	}
	output, err := command.Output()
	for lines := json.NewDecoder(bytes.NewReader(output)); err == nil && lines.More(); {
		all = append(all, Status{})
		err = lines.Decode(&all[len(all)-1])
	}
	if err != nil {
		return nil, fault.New(fault.Unavailable, "`%s list --json` failed (%s); repair or upgrade %s", m.program(), lastLine(err), m.Tool)
	}
	return all, nil
}

// Status asks the machine's tool.
func (m Machine) Status(ctx context.Context) (Status, error) {
	all, err := m.list(ctx)
	for _, status := range all {
		if status.Name == m.Name {
			return status, nil
		}
	}
	return Status{}, err
}

func (m Machine) checkRunning(ctx context.Context) error {
	switch status, err := m.Status(ctx); {
	case err != nil || status.Running():
		return err
	case !status.Exists():
		return fault.New(fault.Unavailable, "there is no virtual machine %s; run `ctrbox setup`", m)
	default:
		return fault.New(fault.Unavailable,
			"the virtual machine %s is %s; run `%s`, or `ctrbox setup`", m, strings.ToLower(status.State), m.StartLine(status, ""))
	}
}

// GoodMemory is in GiB, and leaves room for the ML image and a Rust build. Colima's default is 2.
const GoodMemory = 4

// startArgs leave a machine that exists as it is.
// A new one has rootful containerd, and can write in shared, or else in the folder that a later set-up suggests.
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
	// Lima's mounts must not overlap, and its default one is the whole home, read-only. It reads this list as CSV.
	mount := `--mount-only="` + strings.ReplaceAll(cmp.Or(shared, "~/ctrbox"), `"`, `""`) + `:w"`
	return []string{"start", "--tty=false", "--name=" + m.Name, "--containerd=system", "--cpus=" + cpus, "--memory=" + memory, mount}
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
