// Package agent is PID 1 of a sandbox. It keeps an interpreter booted, gives it calls, bounds their
// output and time, reaps, scrubs, and works on the workspace's files.
//
// User code shares its uid. So the agent is non-dumpable, survives what kill sends, and listens on a
// socket that the server hands it and that has no name inside the sandbox.
package agent

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sys/sockets"
)

const (
	// spareThreads covers the blocking system calls that can be under way at once: a call's, and maxFileOps.
	spareThreads = 2 + maxFileOps
	maxFileOps   = 2
)

type agent struct {
	boot       wire.Boot
	reaper     *reaper
	background *background
	pristine   pristine
	fileOps    chan struct{}

	// turn is held while interpreters are started or ended, and while a call is set up.
	turn            sync.Mutex
	language, shell *interpreter
	// cancelled holds the ids of the latest interrupts that found no call. An interrupt has its own connection, so it can overtake its call.
	cancelled []string

	mu      sync.Mutex
	session bool
	call    *call // running, or ended and not collected yet
	active  time.Time
}

// Run serves until the server that made the sandbox is gone, or for ever in a session.
func Run(boot wire.Boot) error {
	if err := harden(); err != nil {
		return err
	}
	if boot.NoSetID {
		if err := sealSetID(); err != nil {
			return err
		}
	}
	a := &agent{boot: boot, reaper: startReaper(), background: newBackground(), fileOps: make(chan struct{}, maxFileOps)}
	a.useEnv(nil)
	a.markActive()
	booted := make(chan error, 1)
	go func() { booted <- a.firstBoot() }()

	lifeline, listener, err := handshake()
	if err != nil {
		return err
	}
	if err := wire.NewConn(lifeline).Send(replyFor(wire.Reply{}, <-booted)); err != nil {
		return err
	}
	// An agent that cannot accept must exit, or its server would wait for an answer.
	ended := make(chan error, 2)
	go func() { ended <- a.accept(listener) }()
	go func() {
		if _, _ = io.Copy(io.Discard, lifeline); !a.isSession() {
			ended <- nil
		}
	}()
	return <-ended
}

func harden() error {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(50)
	// Caught, not ignored: children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1))
	reserveThreads(spareThreads)
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// reserveThreads makes threads ahead of need. Go dies when it cannot make one, as in a full pids cgroup, and never ends idle ones.
func reserveThreads(count int) {
	var pinned sync.WaitGroup
	pinned.Add(count)
	for range count {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			pinned.Done()
			pinned.Wait()
		}()
	}
}

func (a *agent) firstBoot() (err error) {
	if err := a.language.startForkServer(); err != nil {
		return err
	}
	if a.pristine, err = notePristine(a.language.forkServerPID()); err != nil {
		return err
	}
	_, err = a.language.readyWorker()
	return err
}

// handshake dials the server, before any user code has run, and gets a listener and a log from it.
func handshake() (*net.UnixConn, net.Listener, error) {
	lifeline, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: layout.BootSocket, Net: "unix"})
	if err != nil {
		return nil, nil, err
	}
	fds, err := sockets.ReceiveDescriptors(lifeline, 2)
	if err != nil {
		return nil, nil, err
	}
	socket := os.NewFile(uintptr(fds[0]), "listener")
	listener, err := net.FileListener(socket)
	return lifeline, listener, errors.Join(err, socket.Close(), unix.Dup3(fds[1], 2, 0), unix.Close(fds[1]))
}

func (a *agent) accept(listener net.Listener) error {
	for {
		socket, err := listener.Accept()
		if err != nil {
			return err
		}
		go a.serve(socket)
	}
}

func (a *agent) serve(socket net.Conn) {
	defer socket.Close()
	// A process outside the sandbox has no pid in here.
	if peer, err := sockets.Peer(socket); err != nil || peer.Pid != 0 {
		return
	}
	conn := wire.NewConn(socket)
	for again := true; again; {
		var request wire.Request
		if conn.Receive(&request, nil, nil) != nil {
			return
		}
		if request.Version != wire.Version {
			_ = conn.Send(wire.Reply{Version: wire.Version})
			return
		}
		reply := replyFor(a.handle(conn, request))
		// A refusal may have left bodies unread.
		reply.Again = request.Again && reply.Fault == nil
		again = conn.Send(reply) == nil && reply.Again
	}
}

func (a *agent) handle(conn *wire.Conn, request wire.Request) (reply wire.Reply, err error) {
	switch request.Op {
	case wire.OpExec:
		reply.Outcome, err = a.exec(conn, request)
	case wire.OpWait:
		reply.Outcome, err = a.wait(conn, request.Wait)
	case wire.OpInterrupt:
		reply.Interrupted = a.interrupt(request.Call)
	case wire.OpScrub:
		err = a.scrub()
	case wire.OpKeep:
		err = a.keep(request.Env)
	case wire.OpForward:
		reply.Port, err = startForwarding(request.Loopback)
	case wire.OpReset:
		err = a.reset()
	case wire.OpFile:
		a.fileOps <- struct{}{}
		reply.File, err = workOnFile(conn, *request.File)
		<-a.fileOps
		a.markActive()
	case wire.OpStatus:
		reply.Idle = a.idle()
		if !a.isSession() {
			err = a.checkWarm()
		}
	default:
		err = fmt.Errorf("unknown operation %q", request.Op)
	}
	return reply, err
}

func replyFor(reply wire.Reply, err error) wire.Reply {
	reply.Version = wire.Version
	if err != nil && !errors.As(err, &reply.Fault) {
		reply.Fault = &fault.Error{Code: fault.Unavailable, Message: err.Error()}
	}
	return reply
}

func (a *agent) checkWarm() error {
	a.turn.Lock()
	defer a.turn.Unlock()
	if !a.language.alive() {
		return errors.New("the interpreter has exited")
	}
	return nil
}
