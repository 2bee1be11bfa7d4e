package cli

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/cli/vm"
	"ctrbox/internal/config"
	"ctrbox/internal/server/relay"
)

const remoteTimeout = 5 * time.Second

// namedMachine returns the virtual machine that a flag or a variable selects, or nil.
func (a *app) namedMachine() (*vm.Machine, error) {
	if m, found := vm.AtSocket(a.address()); found && a.vm == "" {
		return &m, nil
	}
	name := cmp.Or(a.vm, os.Getenv("CTRBOX_VM"))
	if name == "" || name == "auto" {
		return nil, nil
	}
	m, err := vm.Parse(name)
	return new(m.InRememberedHome()), err
}

// machine returns the virtual machine in which the work is done, or nil for this host.
func (a *app) machine() (*vm.Machine, error) {
	m, err := a.namedMachine()
	if m == nil {
		m, err = vm.Remembered()
	}
	if m == nil && err == nil && a.needsMachine() {
		m = &vm.Machine{Tool: vm.Colima, Name: "default"}
	}
	return m, err
}

func (a *app) needsMachine() bool {
	return runtime.GOOS != "linux" || cmp.Or(a.vm, os.Getenv("CTRBOX_VM")) == "auto"
}

func (a *app) address() string {
	return cmp.Or(config.Given(a.flagValues())["address"], os.Getenv("CONTAINERD_ADDRESS"))
}

func (a *app) logLevel() string {
	return cmp.Or(config.Given(a.flagValues())["log_level"], os.Getenv("LOG_LEVEL"))
}

func (a *app) namedConfig() string { return cmp.Or(a.configFile, os.Getenv("CTRBOX_CONFIG")) }

// routeTo returns the route to a virtual machine. It passes all settings on, because the user is root in their own machine.
func (a *app) routeTo(m vm.Machine, args ...string) vm.Route {
	given := config.Given(a.flagValues())
	given["address"], given["log_level"] = a.address(), a.logLevel()
	if _, forwarded := vm.AtSocket(a.address()); forwarded {
		delete(given, "address")
	}
	if file := a.namedConfig(); file != "" {
		given["config"], _ = filepath.Abs(file)
	}
	route := vm.Route{Machine: m, Args: args}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if given[key] != "" {
			route.Env = append(route.Env, config.Variable(key)+"="+given[key])
		}
	}
	return route
}

// remote returns a client of the virtual machine or the daemon, or nil where this process does the work itself.
func (a *app) remote(lifetime api.Lifetime) (*relay.Client, error) {
	hello := relay.Hello{Admin: lifetime != api.Server}
	var route relay.Route
	switch m, err := a.machine(); {
	case err != nil:
		return nil, err
	case m != nil:
		route = a.routeTo(*m, "--lifetime", strconv.Itoa(int(lifetime)))
	case os.Geteuid() == 0 && os.Getenv("CTRBOX_SOCKET") == "":
		return nil, nil
	default:
		route, hello.Settings = relay.Socket(cmp.Or(os.Getenv("CTRBOX_SOCKET"), relay.DefaultSocket)), config.Given(a.flagValues())
		// These two are this process's own.
		delete(hello.Settings, "log_level")
		delete(hello.Settings, "outbox")
		if file := a.namedConfig(); file != "" && file != os.DevNull && file != config.DefaultFile {
			hello.Settings["config"] = file
		}
	}
	client := relay.NewClient(route, hello)
	a.closers = append(a.closers, client.Close)
	go func() {
		<-signalled
		// Calls end within this time, unless the other side has stopped reading. Closing ends a write that waits for it.
		time.AfterFunc(remoteTimeout, client.Close)
	}()
	return client, nil
}

// inMachine makes a command, and those below it, run in the virtual machine where there is one.
func (a *app) inMachine(command *cobra.Command) {
	for _, below := range command.Commands() {
		a.inMachine(below)
	}
	here := command.RunE
	if here == nil {
		return
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		m, err := a.machine()
		if err != nil {
			return err
		}
		if m == nil {
			return here(command, args)
		}
		return passExitCode(a.routeTo(*m).Run(command.Context(), stdout, withoutFlags(os.Args[1:], "--vm", "--address", "--config")...))
	}
}

func passExitCode(err error) error {
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitCode(max(exited.ExitCode(), 1))
	}
	return err
}

// withoutFlags drops flags that take a value, in either spelling.
func withoutFlags(args []string, flags ...string) (kept []string) {
	for i := 0; i < len(args); i++ {
		switch name, _, joined := strings.Cut(args[i], "="); {
		case !slices.Contains(flags, name):
			kept = append(kept, args[i])
		case !joined:
			i++
		}
	}
	return kept
}

func needRoot(doing string) error {
	if os.Geteuid() == 0 {
		return nil
	}
	return fault.New(fault.Blocked, "only root may %s; run this command with sudo", doing)
}
