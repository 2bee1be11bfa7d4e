package agent

import (
	"errors"
	"slices"
	"syscall"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

// preload replaces the fork server of a sandbox that has run no code with one that has imported more.
func (a *agent) preload(wanted wire.Preload) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.isSession() || !a.boot.Driver.Forks {
		return errors.New("the sandbox cannot preload modules")
	}
	if err := a.endProcesses(0); err != nil {
		return err
	}
	a.language.close()
	a.useEnv(nil)
	a.language.arguments = slices.Concat([]string{"--preload", wanted.Layer}, wanted.Modules)
	if _, err := a.language.readyWorker(); err != nil {
		return err
	}
	a.language.arguments, a.baseline.forkServer = nil, a.language.forkServerPID()
	a.hasLibraries.Store(len(wanted.Modules) > 0)
	a.language.forkServer.printed.drain()
	if printed, _ := a.background.take().Within(maxNoteBytes).Text(); printed != "" {
		return fault.New(fault.Unavailable, "the imports printed %q", printed)
	}
	return nil
}

// dropLibraries ends a session's fork server if it has imported libraries, along with its worker unless that is to run a call.
// Only a session's first code can use them: after that, the files that they came from may have changed. It needs the setup mutex.
func (a *agent) dropLibraries(inUse *worker) {
	if !a.hasLibraries.Swap(false) || a.language.forkServer == nil {
		return
	}
	a.language.forkServer.signal(syscall.SIGKILL)
	a.language.forkServer = nil
	if idle := a.language.worker; idle != nil && idle != inUse {
		idle.signal(syscall.SIGKILL)
		a.language.dropWorker()
	}
}

// beforeOtherCode is dropLibraries for code that runs beside the interpreters.
func (a *agent) beforeOtherCode() {
	if a.hasLibraries.Load() {
		a.setup.Lock()
		defer a.setup.Unlock()
		a.dropLibraries(nil)
	}
}
