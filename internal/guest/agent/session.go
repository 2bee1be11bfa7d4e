package agent

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"ctrbox/internal/guest/forward"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
)

func (a *agent) isSession() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.session
}

func (a *agent) markActive() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.active = time.Now()
}

// idle is the time since the last use. Servers ask for it because a session's record may not show that use yet.
func (a *agent) idle() time.Duration {
	if a.running() != nil {
		return 0
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Since(a.active)
}

// useEnv replaces the interpreters with new ones, not yet started, that add these variables to the sandbox's.
func (a *agent) useEnv(extra []string) {
	a.hasLibraries.Store(false)
	a.language, a.others, a.env = a.newInterpreter(a.boot.Driver, extra), nil, extra
}

// interpreterOf returns the one interpreter of a driver, which may not have started yet.
func (a *agent) interpreterOf(driver wire.Driver) *interpreter {
	if a.language.is(driver) {
		return a.language
	}
	index := slices.IndexFunc(a.others, func(in *interpreter) bool { return in.is(driver) })
	if index < 0 {
		index, a.others = len(a.others), append(a.others, a.newInterpreter(driver, a.env))
	}
	return a.others[index]
}

func (a *agent) newInterpreter(driver wire.Driver, extra []string) *interpreter {
	if _, file, _ := strings.Cut(driver.BootOption, "="); len(extra) > 0 || syscall.Access(file, 0) != nil {
		driver.BootOption = ""
	}
	return &interpreter{driver: driver, env: withVariables(os.Environ(), slices.Concat(extra, driver.Env)), reaper: a.reaper, background: a.background}
}

// withVariables returns a copy of env in which the given NAME=value pairs replace any of the same name.
func withVariables(env, variables []string) []string {
	env = slices.Clone(env)
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), variable)
	}
	return env
}

func (a *agent) becomeSession(env []string) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	a.mu.Lock()
	a.session = true
	a.mu.Unlock()
	if len(env) == 0 {
		return nil
	}
	if err := a.endProcesses(0); err != nil {
		return err
	}
	a.language.close()
	a.useEnv(env)
	go a.warm(a.language)
	return nil
}

// startForwarding returns the loopback port that leads to the server's proxy.
func (a *agent) startForwarding(loopback []string) (int, error) {
	relay := forward.NewRelay(layout.ProxySocket)
	port, err := relay.Listen(loopback)
	reserveThreads(spareThreads + relay.Threads())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.relayPorts = relay.Ports()
	return port, err
}

func (a *agent) reset() error {
	a.setup.Lock()
	defer a.setup.Unlock()
	running := a.running()
	if running != nil {
		running.markInterrupted()
	}
	if err := a.endAllButNamed(); err != nil {
		return err
	}
	if running != nil {
		<-running.ended
	}
	a.command = nil
	a.language.dropWorker()
	for _, in := range a.others {
		in.close()
	}
	a.others = nil
	a.mu.Lock()
	a.call = nil
	a.mu.Unlock()
	a.background.discard()
	go a.warm(a.language)
	return nil
}

func (a *agent) endAllButNamed() error {
	spared := a.language.forkServerPID()
	if len(a.named.sessions()) == 0 {
		// System V objects outlive their processes, and their memory may leave a new interpreter no room.
		return cmp.Or(a.endProcesses(spared), removeSysVObjects())
	}
	// Stopping all processes at once is surer, but a named shell would take that for a suspended job.
	if spared != 0 {
		defer syscall.Kill(spared, syscall.SIGCONT) //nolint:errcheck // It may have ended.
	}
	if !killAll(func() []int { return a.callProcesses([]int{1, spared}, spared) }) {
		return errUnending
	}
	for _, in := range append(a.others, a.language) {
		if in.worker != nil {
			a.reaper.await(in.worker.process)
		}
	}
	return nil
}

// warm boots an interpreter ahead of its next call. If that fails, the call tries again and reports the error.
func (a *agent) warm(in *interpreter) {
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.running() == nil && (in == a.language || slices.Contains(a.others, in)) && !in.lostState() {
		_, _ = in.readyWorker()
	}
}
