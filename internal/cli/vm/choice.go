package vm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"ctrbox/internal/api/fault"
)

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

// colimaHome returns the folder that Colima is using, which is the first of these that exists.
// Started without the user's variables, as by an MCP client, it would create ~/.colima, and from then on see none of their machines.
func colimaHome() string {
	home, _ := os.UserHomeDir()
	for _, folder := range []string{os.Getenv("COLIMA_HOME"), home + "/.colima", cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") + "/colima"} {
		if _, err := os.Stat(folder); err == nil {
			return folder
		}
	}
	return ""
}

// InRememberedHome gives a machine that was named only by its tool and name the folders that `ctrbox setup` found for that tool.
func (m Machine) InRememberedHome() Machine {
	if known, _ := Remembered(); known != nil && known.Tool == m.Tool && os.Getenv(m.homeVariable()) == "" {
		m.Home, m.LimaHome = known.Home, known.LimaHome
	}
	return m
}

// Remember makes this the machine that later commands use. Its folders are noted too, since MCP clients pass few variables on.
func (m Machine) Remember() error {
	if m.Tool == Colima {
		m.Home, m.LimaHome = cmp.Or(m.Home, colimaHome()), cmp.Or(m.LimaHome, os.Getenv("LIMA_HOME"))
	} else {
		m.Home = cmp.Or(m.Home, os.Getenv("LIMA_HOME"))
	}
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
