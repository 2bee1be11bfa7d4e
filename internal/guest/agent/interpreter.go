package agent

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
)

const bootTimeout = 45 * time.Second

// interpreter keeps one driver booted. The agent's setup mutex guards it.
type interpreter struct {
	driver     wire.Driver
	env        []string
	reaper     *reaper
	background *background

	// arguments follow the driver's own.
	arguments  []string
	path       string
	forkServer *forkServer
	worker     *worker
}

func (in *interpreter) runs(driver wire.Driver) bool {
	return slices.Equal(in.driver.Argv, driver.Argv)
}

// is also tells a language's contexts apart, whose drivers differ in a variable.
func (in *interpreter) is(driver wire.Driver) bool {
	return in.runs(driver) && slices.Equal(in.driver.Env, driver.Env)
}

func (in *interpreter) alive() bool { return in.worker != nil && in.worker.alive() }

// lostState reports whether the worker has died while it held the state of earlier calls.
func (in *interpreter) lostState() bool {
	return in.worker != nil && in.worker.used && !in.worker.alive() && !in.driver.Stateless
}

// followLimits gives later workers the variables that a resize has changed. It replaces a worker that has run nothing,
// since some variables, such as Node's heap size, count only at the start.
func (in *interpreter) followLimits(variables []string) {
	if !slices.ContainsFunc(variables, func(variable string) bool { return !slices.Contains(in.env, variable) }) {
		return
	}
	in.env = withVariables(in.env, variables)
	if in.alive() && !in.worker.used {
		in.worker.signal(syscall.SIGKILL)
		<-in.worker.exited
	}
}

// readyWorker returns a driver that waits for a call, and boots one if there is none.
func (in *interpreter) readyWorker() (*worker, error) {
	if in.alive() {
		return in.worker, nil
	}
	in.dropWorker()
	if err := in.startForkServer(); err != nil {
		return nil, err
	}
	start := in.spawn
	if in.driver.Forks {
		start = in.forkServer.fork
	}
	booting, err := newWorker(in.background, start)
	if err != nil {
		return nil, in.bootFailure(err)
	}
	setOOMScore(idleOOMScore, booting.pid)
	select {
	case <-booting.ready:
		in.worker = booting
		return booting, nil
	case <-booting.exited:
		err = booting.exitError()
	case <-time.After(bootTimeout):
		booting.signal(syscall.SIGKILL)
		err = errors.New("it took too long")
	}
	booting.drain()
	booting.close()
	return nil, in.bootFailure(err)
}

func (in *interpreter) bootFailure(cause error) error {
	if errors.Is(cause, syscall.EAGAIN) {
		return fault.New(fault.Busy, "the sandbox is at its limit of processes, so %s cannot start; reset the session to end them", in.driver.Argv[0])
	}
	if errors.Is(cause, errKilled) {
		return fault.New(fault.Busy,
			"%s was killed as it started, most likely at the sandbox's memory limit; repeat the call, and if this lasts, reset the session", in.driver.Argv[0])
	}
	printed, _ := in.background.take().Within(maxNoteBytes).Text()
	return fault.New(fault.Unavailable, "%s did not start in the sandbox (%s); check env, and that the image has it in its PATH",
		in.driver.Argv[0], strings.TrimSuffix(cause.Error()+": "+strings.TrimSpace(printed), ": "))
}

func (in *interpreter) spawn(fds []int) (*process, error) {
	argv := slices.Concat(in.driver.Argv, in.arguments)
	if in.path == "" {
		path, err := exec.LookPath(in.driver.Argv[0])
		if err != nil {
			return nil, err
		}
		// A package layer comes first in PATH, and may be gone by the next boot.
		if strings.HasPrefix(path, layout.Packages) {
			return in.reaper.spawn(path, argv, in.env, fds)
		}
		in.path = path
	}
	if in.driver.BootOption != "" {
		argv = slices.Insert(argv, 1, in.driver.BootOption)
	}
	return in.reaper.spawn(in.path, argv, in.env, fds)
}

func (in *interpreter) startForkServer() (err error) {
	if !in.driver.Forks || in.forkServerPID() != 0 {
		return nil
	}
	if in.forkServer, err = startForkServer(in); err != nil {
		return in.bootFailure(err)
	}
	return nil
}

// forkServerPID is 0 where no fork server runs.
func (in *interpreter) forkServerPID() int {
	if in.forkServer == nil || !in.forkServer.alive() {
		return 0
	}
	return in.forkServer.pid
}

func (in *interpreter) dropWorker() {
	if in.worker != nil {
		in.worker.close()
		in.worker = nil
	}
}

// close releases an interpreter's pipes, once its processes have ended.
func (in *interpreter) close() {
	in.dropWorker()
	in.forkServer = nil
}
