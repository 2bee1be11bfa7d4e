package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

const maxCancelled = 64

var errServerGone = errors.New("the server has gone")

// running returns the call under way, or nil.
func (a *agent) running() *call {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.call == nil || isClosed(a.call.ended) {
		return nil
	}
	return a.call
}

func (a *agent) exec(conn *wire.Conn, request wire.Request) (*wire.Outcome, error) {
	started, err := a.begin(conn, *request.Call)
	if err != nil {
		return nil, err
	}
	if request.Call.Stream {
		// What arrives on the connection now is the call's input.
		<-started.ended
		return a.collect(started), nil
	}
	return a.await(conn, started, request.Wait)
}

// begin reads a call's bodies from the connection, and starts the call in its interpreter.
func (a *agent) begin(conn *wire.Conn, spec wire.Call) (*call, error) {
	a.setup.Lock()
	defer a.setup.Unlock()
	if slices.Contains(a.cancelled, spec.ID) {
		return nil, errors.New("the call was cancelled before it started")
	}
	if a.running() != nil {
		return nil, fault.New(fault.Busy,
			"earlier code still runs in this session; call sandbox_execute with the session and no code to wait for it, or interrupt it")
	}
	session := a.isSession()
	if err := receiveFiles(conn, spec, session); err != nil {
		return nil, err
	}
	request, err := io.ReadAll(conn.Body())
	if err != nil {
		return nil, err
	}
	input, err := receiveInput(conn, spec.Stream)
	if err != nil {
		return nil, err
	}

	next := newCall(spec, conn)
	in := a.interpreterFor(spec)
	in.followLimits(spec.LimitEnv)
	next.outcome.StateLost = in.lostState()
	w, err := in.readyWorker()
	if err != nil {
		return nil, err
	}
	r := &supervisor{
		agent: a, call: next, interpreter: in, worker: w,
		session: session, inShell: in.runs(a.boot.Shell), forkServer: a.language.forkServerPID(), endInput: func() {},
	}
	if input != nil {
		if r.endInput, err = w.feed(input); err != nil {
			return nil, err
		}
	}
	next.outcome.First = !w.used
	if session {
		a.dropLibraries(w)
		w.drain()
		r.forkServer, r.earlierPIDs = in.forkServerPID(), numberedEntries("/proc")
		// Only a third process, beside the agent and the shell, can be a filter.
		if r.inShell && len(r.earlierPIDs) > 2 {
			r.shellFiles = openFiles(w.pid)
		}
	}
	a.scoreAsRunning(w, r.earlierPIDs)
	if spec.Measure {
		r.measured = r.measure()
	}
	next.began = time.Now()
	a.setCurrentCall(next)
	w.call.Store(next)
	w.send(request)
	w.used = true
	go r.supervise()
	return next, nil
}

func (a *agent) interpreterFor(spec wire.Call) *interpreter {
	switch {
	case spec.Driver != nil:
		return a.interpreterOf(*spec.Driver)
	case len(spec.BootEnv) > 0:
		return a.newInterpreter(a.boot.Driver, spec.BootEnv)
	default:
		return a.language
	}
}

// receiveInput returns nil where there is no input. Unless it is streamed, the input is read in full now, so that the call can outlive its server.
func receiveInput(conn *wire.Conn, stream bool) (io.Reader, error) {
	if stream {
		return conn.Body(), nil
	}
	input, err := io.ReadAll(conn.Body())
	if err != nil || len(input) == 0 {
		return nil, err
	}
	return bytes.NewReader(input), nil
}

// setCurrentCall replaces the previous call. Output of that call which no server has collected becomes background output.
func (a *agent) setCurrentCall(next *call) {
	a.mu.Lock()
	last := a.call
	a.call = next
	a.mu.Unlock()
	if last == nil {
		return
	}
	missed := last.take()
	for _, output := range []wire.Output{missed.Stdout, missed.Stderr} {
		text, _ := output.Text()
		a.background.write([]byte(text))
	}
	next.outcome.StateLost = next.outcome.StateLost || missed.StateLost
	next.note(fmt.Sprintf("The call before this one ended with exit code %d. What it printed last is in background.", missed.ExitCode))
}

func (a *agent) wait(conn *wire.Conn, wait time.Duration) (*wire.Outcome, error) {
	a.mu.Lock()
	current := a.call
	a.mu.Unlock()
	if current == nil {
		return nil, fault.New(fault.InvalidArgument, "code is empty, and nothing runs in this session that could be waited for; send the code to run")
	}
	return a.await(conn, current, wait)
}

// await answers when the call ends or wait runs out. If the server disconnects first, the output is kept for the next server.
func (a *agent) await(conn *wire.Conn, c *call, wait time.Duration) (*wire.Outcome, error) {
	gone := conn.Watch()
	var expired <-chan time.Time
	if wait > 0 {
		expired = time.After(wait)
	}
	select {
	case <-c.ended:
	case <-expired:
	case <-gone:
	}
	if isClosed(gone) {
		return nil, errServerGone
	}
	return a.collect(c), nil
}

func (a *agent) collect(c *call) *wire.Outcome {
	outcome := c.take()
	if !outcome.Running {
		<-c.ended
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.session {
		outcome.Background = a.background.take()
	}
	if !outcome.Running && a.call == c {
		a.call = nil
	}
	return outcome
}

// interrupt stops the running call, if it is the one meant, and reports whether there was one. A call that is yet to arrive will not start.
func (a *agent) interrupt(only *wire.Call) bool {
	// A call that is being set up counts as running.
	a.setup.Lock()
	c := a.running()
	if only != nil && (c == nil || c.ID != only.ID) {
		c, a.cancelled = nil, append(a.cancelled[max(0, len(a.cancelled)+1-maxCancelled):], only.ID)
	}
	a.setup.Unlock()
	if c == nil {
		return false
	}
	select {
	case c.stop <- struct{}{}:
	default:
	}
	<-c.ended
	return true
}
