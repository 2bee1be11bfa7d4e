// Package agent is PID 1 of a sandbox. It keeps an interpreter booted, passes calls to it, and limits their output and time.
// It also runs a session's named processes, reaps children, cleans the sandbox after a one-shot (a "scrub"), and reads and writes its files.
//
// User code runs under the same uid as the agent. To protect itself, the agent is non-dumpable and catches all signals.
// Its listening socket comes from the server, and has no path inside the sandbox.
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
	"sync/atomic"
	"time"
	"unsafe"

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
	baseline   baseline
	fileOps    chan struct{}
	named      namedProcesses
	// hasLibraries says that the fork server has imported libraries ahead.
	hasLibraries atomic.Bool

	// setup is held while interpreters are started or ended, and while a call is set up.
	setup sync.Mutex
	// language is the sandbox's own interpreter. others holds those that a session has used beside it, and env the session's variables.
	language *interpreter
	others   []*interpreter
	env      []string
	// cancelled holds the ids of the latest interrupts that found no call. An interrupt has its own connection, so it can overtake its call.
	cancelled []string
	command   *command // running, or ended and not collected yet
	// scored is the worker that has runningOOMScore, if any. idleTimer takes that away.
	scored    *worker
	idleTimer *time.Timer

	mu      sync.Mutex
	session bool
	call    *call // running, or ended and not collected yet
	active  time.Time
	// relayPorts are those on which the agent itself listens.
	relayPorts []int
}

// Run serves requests. A pooled sandbox exits with the server that made it; a session's sandbox keeps running.
func Run(boot wire.Boot) error {
	if err := harden(); err != nil {
		return err
	}
	if boot.NoSetID {
		if err := denyOpenat2(); err != nil {
			return err
		}
	}
	a := &agent{boot: boot, reaper: startReaper(), fileOps: make(chan struct{}, maxFileOps)}
	a.background = &background{capture: wire.Capture{Limit: maxBackgroundBytes}}
	a.idleTimer = time.AfterFunc(idleAfter, a.scoreAsIdle)
	a.useEnv(nil)
	a.markActive()
	booted := make(chan error, 1)
	go func() { booted <- a.firstBoot() }()

	serverConn, listener, err := handshake()
	if err != nil {
		return err
	}
	if err := wire.NewConn(serverConn).Send(replyFor(wire.Reply{}, <-booted)); err != nil {
		return err
	}
	// An agent that cannot accept must exit, or its server would wait for an answer.
	ended := make(chan error, 2)
	go func() { ended <- a.accept(listener) }()
	go func() {
		if _, _ = io.Copy(io.Discard, serverConn); !a.isSession() {
			ended <- nil
		}
	}()
	return <-ended
}

func harden() error {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(50)
	// Signals are caught rather than ignored, because children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1))
	reserveThreads(spareThreads)
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// denyOpenat2 adds the seccomp filter that oci.Policy.NoSetID needs, since no filter can see the file mode that openat2 is given.
// It must run before any other process starts. Callers of openat2 fall back on openat.
func denyOpenat2() error {
	const compare, verdict = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	// The profile has already killed a caller of another architecture.
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: compare, K: unix.SYS_OPENAT2, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: compare, K: unix.SYS_SECCOMP, Jf: 1},
		{Code: verdict, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: verdict, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 || thread != 0 {
		return fmt.Errorf("add a seccomp filter: thread %d: %w", int(thread), errno)
	}
	return nil
}

// reserveThreads starts threads in advance, which Go then keeps. Go crashes if it cannot start one later, as in a full pids cgroup.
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
	if a.baseline, err = recordBaseline(a.language.forkServerPID()); err != nil {
		return err
	}
	_, err = a.language.readyWorker()
	return err
}

// handshake dials the server, before any user code has run, and receives the listening socket and the log's descriptor.
func handshake() (*net.UnixConn, net.Listener, error) {
	serverConn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: layout.BootSocket, Net: "unix"})
	if err != nil {
		return nil, nil, err
	}
	fds, err := sockets.ReceiveDescriptors(serverConn, 2)
	if err != nil {
		return nil, nil, err
	}
	socket := os.NewFile(uintptr(fds[0]), "listener")
	listener, err := net.FileListener(socket)
	return serverConn, listener, errors.Join(err, socket.Close(), unix.Dup3(fds[1], 2, 0), unix.Close(fds[1]))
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
	// Only the server may connect. It runs outside this pid namespace, so its pid shows as 0.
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
		// A refused request may have left bodies unread, so its connection is not reused.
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
	case wire.OpCommand:
		a.beforeOtherCode()
		reply.Outcome, err = a.runCommand(conn, *request.Command, request.Wait)
	case wire.OpInterrupt:
		reply.Interrupted = a.interrupt(request.Call)
	case wire.OpScrub:
		err = a.scrub()
	case wire.OpPreload:
		err = a.preload(*request.Preload)
	case wire.OpKeep:
		err = a.becomeSession(request.Env)
	case wire.OpForward:
		reply.Port, err = a.startForwarding(request.Loopback)
	case wire.OpProcess:
		a.beforeOtherCode()
		reply.Process, err = a.handleProcessOp(conn, *request.Process)
		a.markActive()
	case wire.OpExport:
		a.fileOps <- struct{}{}
		reply.Export, err = export(*request.Export, conn.Writer(wire.Stdout))
		<-a.fileOps
	case wire.OpReset:
		err = a.reset()
	case wire.OpFile:
		a.fileOps <- struct{}{}
		reply.File, err = handleFileOp(conn, *request.File)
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
	a.setup.Lock()
	defer a.setup.Unlock()
	if !a.language.alive() {
		return errors.New("the interpreter has exited")
	}
	return nil
}
