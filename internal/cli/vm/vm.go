// Package vm reaches ctrbox inside a Colima or Lima virtual machine, through their own command lines.
//
// Both run a command through a login shell, pass it no variable and no signal, and Colima turns
// every failure into exit code 1. So settings go as arguments, and closing the input stops the command.
package vm

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/sys/programs"
)

// The tools that run a machine.
const (
	Colima = "colima"
	Lima   = "lima"
)

// brewPath is searched too, since Claude Desktop starts servers without the user's PATH.
const brewPath = "/opt/homebrew/bin:/opt/local/bin"

var nameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Machine names a Colima profile or a Lima instance. Remember stores it under these fields' names.
type Machine struct {
	Tool, Name string
	// Home, if set, is the tool's folder: COLIMA_HOME or LIMA_HOME.
	Home string `json:",omitempty"`
	// LimaHome, if set, is the LIMA_HOME in which Colima keeps its machines.
	LimaHome string `json:",omitempty"`
}

func (m Machine) String() string { return m.Tool + ":" + m.Name }

// Parse reads "colima", "colima:PROFILE", "lima" or "lima:INSTANCE".
func Parse(text string) (Machine, error) {
	tool, name, _ := strings.Cut(strings.TrimSpace(text), ":")
	m := Machine{Tool: strings.TrimSuffix(strings.ToLower(tool), "ctl"), Name: cmp.Or(name, "default")}
	if m.Tool != Colima && m.Tool != Lima || !nameForm.MatchString(m.Name) {
		return m, fault.New(fault.InvalidArgument, "%q names no virtual machine; write colima:PROFILE or lima:INSTANCE", text)
	}
	return m, nil
}

// AtSocket returns the machine whose containerd is forwarded to this address. The socket is not used: a task's streams cannot cross it.
func AtSocket(address string) (Machine, bool) {
	path := strings.TrimPrefix(strings.TrimSpace(address), "unix://")
	if rest, found := strings.CutPrefix(path, "~/"); found {
		path = filepath.Join(os.Getenv("HOME"), rest)
	}
	if !filepath.IsAbs(path) {
		return Machine{}, false
	}
	folder := filepath.Dir(path)
	m := Machine{Tool: Colima}
	if filepath.Base(folder) == "sock" {
		m.Tool, folder = Lima, filepath.Dir(folder)
	}
	m.Name, m.Home = filepath.Base(folder), filepath.Dir(folder)
	_, unmarked := os.Stat(filepath.Join(folder, m.Tool+".yaml"))
	isHome := strings.TrimPrefix(filepath.Base(m.Home), ".") == m.Tool || m.Home == filepath.Clean(os.Getenv(m.homeVariable()))
	return m, (isHome || unmarked == nil) && nameForm.MatchString(m.Name)
}

func (m Machine) homeVariable() string { return strings.ToUpper(m.Tool) + "_HOME" }

func (m Machine) program() string {
	if m.Tool == Lima {
		return "limactl"
	}
	return "colima"
}

// tool returns a command of the machine's tool. Colima looks for limactl in PATH.
func (m Machine) tool(ctx context.Context, args ...string) (*exec.Cmd, error) {
	search := os.Getenv("PATH") + ":" + brewPath + ":" + programs.SearchPath()
	for _, folder := range filepath.SplitList(search) {
		if path, err := exec.LookPath(filepath.Join(folder, m.program())); err == nil && filepath.IsAbs(path) {
			command := exec.CommandContext(ctx, path, args...)
			command.Env = append(os.Environ(), "PATH="+strings.TrimPrefix(search, ":"))
			if m.Home != "" {
				command.Env = append(command.Env, m.homeVariable()+"="+m.Home)
			}
			if m.LimaHome != "" {
				command.Env = append(command.Env, "LIMA_HOME="+m.LimaHome)
			}
			return command, nil
		}
	}
	return nil, fault.Wrap(exec.ErrNotFound, fault.Unavailable,
		"sandboxes need a Linux virtual machine, and %s is not installed; run `brew install %s`, then `ctrbox setup`", m.program(), m.Tool)
}

// asUser returns a command that runs in the machine. Both tools quote each argument for its shell.
func (m Machine) asUser(ctx context.Context, args ...string) (*exec.Cmd, error) {
	enter := []string{"ssh", "--profile", m.Name, "--"}
	if m.Tool == Lima {
		enter = []string{"shell", "--workdir", "/", m.Name}
	}
	return m.tool(ctx, append(enter, args...)...)
}

func (m Machine) asRoot(ctx context.Context, args ...string) (*exec.Cmd, error) {
	return m.asUser(ctx, append([]string{"sudo", "-n"}, args...)...)
}

// Enter runs a command as the machine's user, on this process's streams.
func (m Machine) Enter(ctx context.Context, args ...string) error {
	if err := m.checkRunning(ctx); err != nil {
		return err
	}
	command, err := m.asUser(ctx, args...)
	if err != nil {
		return err
	}
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, noTerminal(os.Stdout), os.Stderr
	return command.Run()
}

// noTerminal makes a command write to a pipe. If its output were a terminal, limactl would ask ssh for one too.
func noTerminal(output *os.File) io.Writer { return io.MultiWriter(output) }

// lastLine returns what a tool said last, which is why it failed.
func lastLine(err error) string {
	if exited, ok := errors.AsType[*exec.ExitError](err); ok && len(exited.Stderr) > 0 {
		lines := strings.Split(strings.TrimSpace(string(exited.Stderr)), "\n")
		return lines[len(lines)-1]
	}
	return err.Error()
}
