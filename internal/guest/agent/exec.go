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

// begin takes a call's bodies from the connection, and hands it to its interpreter.
func (a *agent) begin(conn *wire.Conn, spec wire.Call) (*call, error) {
	a.turn.Lock()
	defer a.turn.Unlock()
	if slices.Contains(a.cancelled, spec.ID) {
		return nil, errors.New("the call was cancelled before it started")
	}
	if a.running() != nil {
		return nil, fault.New(fault.Busy, "earlier code still runs in this session; call sandbox_execute with the session and no code to wait for it, or interrupt it")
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
	next.outcome.StateLost = in.lostState()
	w, err := in.readyWorker()
	if err != nil {
		return nil, err
	}
	r := &run{agent: a, call: next, interpreter: in, worker: w, session: session, spared: a.language.forkServerPID(), endInput: func() {}}
	if input != nil {
		if r.endInput, err = w.feed(input); err != nil {
			return nil, err
		}
	}
	if session {
		w.drain()
		r.before = numbersIn("/proc")
	}
	a.replace(next)
	w.call.Store(next)
	w.send(request)
	w.used = true
	go r.supervise()
	return next, nil
}

func (a *agent) interpreterFor(spec wire.Call) *interpreter {
	switch {
	case spec.Shell:
		return a.shell
	case len(spec.BootEnv) > 0:
		return a.newInterpreter(a.boot.Driver, spec.BootEnv)
	default:
		return a.language
	}
}

// receiveInput returns nil where there is no input. A whole input is read now, so that the call can outlive its server.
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

// replace makes next the current call. What nobody collected of the last one becomes background.
func (a *agent) replace(next *call) {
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

// await answers when the call ends or wait runs out. If the server goes first, the output stays for the next one.
func (a *agent) await(conn *wire.Conn, c *call, wait time.Duration) (*wire.Outcome, error) {
	gone := conn.Watch()
	var patience <-chan time.Time
	if wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		patience = timer.C
	}
	select {
	case <-c.ended:
	case <-patience:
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
	a.turn.Lock()
	c := a.running()
	if only != nil && (c == nil || c.ID != only.ID) {
		c, a.cancelled = nil, append(a.cancelled[max(0, len(a.cancelled)+1-maxCancelled):], only.ID)
	}
	a.turn.Unlock()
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
