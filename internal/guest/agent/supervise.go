package agent

import (
	"cmp"
	"syscall"
	"time"

	"ctrbox/internal/guest/wire"
)

const (
	interruptEvery = 250 * time.Millisecond
	interruptGrace = 2 * time.Second
	// startDelay is what a driver gets between reading a request and starting its code.
	startDelay = 5 * time.Millisecond
	// A session's timeout is counted in ticks. A very late tick means that the session was paused, and that time does not count.
	timeoutTick  = 250 * time.Millisecond
	pausedAfter  = 2 * timeoutTick
	exitTimedOut = 124
	exitStopped  = 130
)

// supervisor watches one call until it ends, and stops it on a timeout or an interrupt.
type supervisor struct {
	agent       *agent
	call        *call
	interpreter *interpreter
	worker      *worker
	session     bool
	// inShell is set where the interpreter is bash. shellFiles lists what a session's bash had open when the call began.
	inShell    bool
	shellFiles []string
	// forkServer is a pid, or 0. earlierPIDs lists the processes that a session had when the call began.
	forkServer  int
	earlierPIDs []int
	endInput    func()
	timeLeft    time.Duration
	// measured, if set, ends the measuring of the call.
	measured func() *wire.Usage
}

func (r *supervisor) supervise() {
	began := time.Now()
	code, over := r.awaitEnd()
	if over {
		r.awaitFilters(time.Now().Add(min(filterTimeout, r.timeLeft)))
	} else {
		if r.session {
			r.awaitStart(began.Add(interruptEvery))
		}
		r.stop()
	}
	r.worker.drain()
	r.endInput()
	var usage *wire.Usage
	if r.measured != nil {
		usage = r.measured()
	}
	var written []string
	if !r.session {
		written = writtenFiles(r.call.Files)
	}
	if r.session && r.interpreter.driver.Stateless {
		r.killWorker()
	}
	exited := !r.worker.alive()
	r.call.update(func(outcome *wire.Outcome) {
		switch {
		case outcome.TimedOut:
			code = exitTimedOut
		case outcome.Interrupted:
			code = exitStopped
		}
		outcome.ExitCode, outcome.Running, outcome.Usage, outcome.Written = code, false, usage, written
		outcome.Took = time.Since(r.call.began)
		outcome.StateLost = outcome.StateLost || r.session && exited && !r.interpreter.driver.Stateless
	})
	r.worker.call.Store(nil)
	if exited {
		r.worker.used = false // The loss is reported now, and not again by the next call.
	}
	if len(r.call.BootEnv) > 0 {
		r.worker.close()
	}
	r.agent.markActive()
	close(r.call.ended)
	if r.session {
		r.agent.idleTimer.Reset(idleAfter)
	}
	if r.session && exited {
		r.agent.warm(r.interpreter)
	}
}

// awaitEnd returns the exit code, or false once the call has to be stopped.
func (r *supervisor) awaitEnd() (int, bool) {
	for r.timeLeft = cmp.Or(r.call.CompileTimeout, r.call.Timeout); r.timeLeft > 0; {
		began := time.Now()
		select {
		case code := <-r.call.done:
			return code, true
		case <-r.worker.exited:
			return r.exitCode(), true
		case <-r.call.compiled:
			if r.call.CompileTimeout > 0 {
				r.timeLeft, began = r.call.Timeout, time.Now()
			}
		case <-r.call.stop:
			r.call.markInterrupted()
			return 0, false
		case <-time.After(min(r.timeLeft, timeoutTick)):
		}
		spent := time.Since(began)
		if r.session {
			spent = min(spent, pausedAfter)
		}
		r.timeLeft -= spent
	}
	serving := portsOf(r.ownProcesses())
	r.call.update(func(outcome *wire.Outcome) { outcome.TimedOut, outcome.Serving = true, serving })
	return 0, false
}

// exitCode returns the code of the driver's "done" event, or else the exit status of its process.
func (r *supervisor) exitCode() int {
	r.worker.events.drain()
	select {
	case code := <-r.call.done:
		return code
	default:
		return r.worker.code
	}
}

// awaitStart holds back the interrupt of a call that has only just begun. A driver ignores SIGINT until
// the code runs, and short code would reach its end before the signal is repeated.
func (r *supervisor) awaitStart(deadline time.Time) {
	for read := false; !read && time.Now().Before(deadline); {
		read = r.worker.hasReadRequest()
		time.Sleep(startDelay)
	}
}

// stop kills every process of a one-shot. In a session it interrupts the interpreter, and kills it only if the call does not end.
func (r *supervisor) stop() {
	if !r.session {
		killAllBut(r.forkServer)
		return
	}
	defer r.killCallProcesses()
	if len(r.call.done) > 0 {
		return // A signal now could hit the next call.
	}
	for range interruptGrace / interruptEvery {
		r.worker.signal(syscall.SIGINT)
		r.killCallProcesses()
		select {
		case <-r.call.done:
			return
		case <-r.worker.exited:
			return
		case <-time.After(interruptEvery):
		}
	}
	r.killWorker()
}

// ownProcesses lists the worker, and all that the call has started.
func (r *supervisor) ownProcesses() []int {
	return append(r.agent.callProcesses(append([]int{1, r.forkServer, r.worker.pid}, r.earlierPIDs...), r.worker.pid), r.worker.pid)
}

func (r *supervisor) killCallProcesses() {
	killAll(func() []int { return r.agent.callProcesses(r.earlierPIDs, r.worker.pid) })
}

// killWorker kills the worker if it still runs, and waits for its exit.
func (r *supervisor) killWorker() {
	r.worker.signal(syscall.SIGKILL)
	if r.forkServer != 0 {
		_ = syscall.Kill(r.forkServer, syscall.SIGCONT) // A stopped fork server would never report the exit.
	}
	r.agent.reaper.await(r.worker.process)
}
