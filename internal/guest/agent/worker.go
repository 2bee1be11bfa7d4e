package agent

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"ctrbox/internal/guest/wire"
)

// The descriptors of a driver; see docs/languages.md.
const (
	stdinFD = iota
	stdoutFD
	stderrFD
	requestFD
	eventFD
	driverFDs
)

// worker is one driver process, with its pipes.
type worker struct {
	*process
	ready chan struct{}
	// used says that the process has been given a call, so that it has state to lose.
	used bool
	// slowFilters lists the filters that a call has given up waiting for.
	slowFilters []int

	// stdin is the read end. A new write end is opened through it for each call.
	stdin                  int
	requests               *os.File
	stdout, stderr, events *pump
	call                   atomic.Pointer[call]
}

// newWorker makes the pipes, and calls start with the ends that the driver gets.
func newWorker(idle *background, start func(fds []int) (*process, error)) (*worker, error) {
	var agentEnds, driverEnds []int
	for fd := range driverFDs {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			closeAll(append(agentEnds, driverEnds...))
			return nil, err
		}
		if fd == stdinFD || fd == requestFD {
			ends[0], ends[1] = ends[1], ends[0]
		}
		agentEnds, driverEnds = append(agentEnds, ends[0]), append(driverEnds, ends[1])
	}
	_ = unix.Close(agentEnds[stdinFD])
	started, err := start(driverEnds)
	closeAll(driverEnds[stdoutFD:])
	if err != nil {
		closeAll(append(agentEnds[stdoutFD:], driverEnds[stdinFD]))
		return nil, err
	}

	_ = unix.SetNonblock(agentEnds[requestFD], true)
	w := &worker{process: started, ready: make(chan struct{}), stdin: driverEnds[stdinFD], requests: os.NewFile(uintptr(agentEnds[requestFD]), "requests")}
	route := func(kind wire.Kind) func([]byte) {
		return func(p []byte) {
			if current := w.call.Load(); current == nil || !current.output(kind, p) {
				idle.write(p)
			}
		}
	}
	w.stdout, w.stderr = startPump(agentEnds[stdoutFD], route(wire.Stdout)), startPump(agentEnds[stderrFD], route(wire.Stderr))
	w.events = startPump(agentEnds[eventFD], w.newEventParser().write)
	return w, nil
}

const (
	maxEventName = 32
	maxNoteBytes = 1024
	// maxImageBytes bounds one image, and all of a reply's together, in base64.
	maxImageBytes = 2 << 20
)

// eventParser splits a driver's events as their bytes arrive, and keeps a bounded part of each value.
type eventParser struct {
	limit  func(name string) int
	handle func(name string, value wire.Output)

	name    []byte
	inValue bool
	value   wire.Capture
}

func (e *eventParser) write(p []byte) {
	for len(p) > 0 {
		part, rest, ended := bytes.Cut(p, []byte{0})
		if !e.inValue {
			var name []byte
			name, part, e.inValue = bytes.Cut(part, []byte{' '})
			e.name = append(e.name, name[:min(len(name), maxEventName-len(e.name))]...)
			e.value.Limit = e.limit(string(e.name))
		}
		_, _ = e.value.Write(part)
		if ended {
			e.handle(string(e.name), e.value.Take())
			e.name, e.inValue = e.name[:0], false
		}
		p = rest
	}
}

func (w *worker) newEventParser() *eventParser {
	markReady := sync.OnceFunc(func() { close(w.ready) })
	return &eventParser{
		limit: func(name string) int {
			switch current := w.call.Load(); {
			case current != nil && name == "result":
				return current.MaxOutput
			case current != nil && name == "image":
				return maxImageBytes
			default:
				return maxNoteBytes
			}
		},
		handle: func(name string, value wire.Output) {
			if name == "ready" {
				markReady()
			} else if current := w.call.Load(); current != nil {
				current.event(name, value)
			}
		},
	}
}

// send never blocks. Only a small first request is sure to fit in the pipe, so any other is written in the background.
func (w *worker) send(request []byte) {
	if !w.used && len(request) <= 4096 {
		_, _ = w.requests.Write(request)
		return
	}
	go func() { _, _ = w.requests.Write(request) }()
}

// hasReadRequest reports whether the pipe for requests is empty.
func (w *worker) hasReadRequest() bool {
	var unread int
	if pipe, err := w.requests.SyscallConn(); err == nil {
		_ = pipe.Control(func(fd uintptr) { unread, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return unread == 0
}

// feed writes a call's input to the worker, followed by end of file. The returned function discards what the call did not read.
func (w *worker) feed(input io.Reader) (func(), error) {
	path := "/proc/self/fd/" + strconv.Itoa(w.stdin)
	writer, err := os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK, 0)
	var leftovers int
	if err == nil {
		leftovers, err = unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		_ = writer.Close()
		return nil, fmt.Errorf("cannot open the interpreter's standard input (%w); reset the session", err)
	}
	go func() {
		_, _ = io.Copy(writer, input)
		_ = writer.Close()
	}()
	return func() {
		_ = writer.Close()
		if unread, _ := unix.IoctlGetInt(leftovers, unix.TIOCINQ); unread > 0 {
			_, _ = unix.Read(leftovers, make([]byte, unread))
		}
		_ = unix.Close(leftovers)
	}, nil
}

func (w *worker) drain() {
	w.events.drain()
	w.stdout.drain()
	w.stderr.drain()
}

// close leaves the output pipes open: background processes may still write to them.
func (w *worker) close() {
	_ = unix.Close(w.stdin)
	_ = w.requests.Close()
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
