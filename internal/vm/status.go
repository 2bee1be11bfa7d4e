package vm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"ctrbox/internal/fault"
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
		return fault.New(fault.Unavailable, "the virtual machine %s is %s; run `%s`, or `ctrbox setup`", m, strings.ToLower(status.State), m.StartLine(status, ""))
	}
}

// Find chooses among the machines that exist, Colima's before Lima's: one that runs, the default one first. Else it names one to start.
func Find(ctx context.Context) (Machine, error) {
	var installed, running []Machine
	var firstErr error
	for _, m := range []Machine{{Tool: Colima, Name: "default"}, {Tool: Lima, Name: "ctrbox"}} {
		all, err := m.list(ctx)
		if errors.Is(err, exec.ErrNotFound) {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		if err != nil {
			return m, err
		}
		installed = append(installed, m)
		for _, status := range all {
			if status.Running() && status.Name == m.Name {
				return m, nil
			}
			if status.Running() {
				running = append(running, Machine{Tool: m.Tool, Name: status.Name})
			}
		}
	}
	if choices := append(running, installed...); len(choices) > 0 {
		return choices[0], nil
	}
	return Machine{}, firstErr
}

// choiceFile does not follow XDG_CONFIG_HOME, which MCP clients do not pass on.
func choiceFile() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(home, "/"), ".config", "ctrbox", "vm.json")
}

// Remember makes this the machine that later commands use.
func (m Machine) Remember() error {
	m.Home = cmp.Or(m.Home, os.Getenv(m.homeVariable()))
	content, _ := json.Marshal(m)
	err := os.MkdirAll(filepath.Dir(choiceFile()), 0o755)
	if err == nil {
		err = os.WriteFile(choiceFile(), content, 0o644)
	}
	if err != nil {
		return fault.New(fault.Unavailable, "cannot note the virtual machine (%v); set CTRBOX_VM=%s instead", err, m)
	}
	return nil
}

// Remembered returns the machine that `ctrbox setup` last prepared, or nil.
func Remembered() (*Machine, error) {
	content, err := os.ReadFile(choiceFile())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	var m Machine
	if err == nil {
		err = json.Unmarshal(content, &m)
	}
	if err == nil {
		_, err = Parse(m.String())
	}
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "cannot read %s (%v); delete it, and run `ctrbox setup`", choiceFile(), err)
	}
	return &m, nil
}
