// Package sandboxtest gives unit tests sandboxes that need neither root nor containerd. Each has a scripted agent on a real socket.
package sandboxtest

import (
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"ctrbox/internal/audit"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/lock"
	"ctrbox/internal/sys/sockets"
	"ctrbox/oci"
)

// Agent answers one request, whose bodies have been read. A nil reply hangs up, as an agent does that dies.
type Agent func(wire.Request) *wire.Reply

// Host is one server's state folder and sandboxes.
type Host struct {
	Dir     *state.Dir
	Factory *sandbox.Factory

	t         testing.TB
	listeners sync.Map
}

// New returns a Host in a temporary folder.
func New(t testing.TB) *Host {
	t.Helper()
	folder := t.TempDir()
	h := &Host{t: t, Dir: &state.Dir{
		File: lock.File(filepath.Join(folder, "locks")), Path: folder, Run: folder,
		ID: "test", Server: state.RandomID(5), CgroupParent: "/ctrbox/none-" + state.RandomID(5),
	}}
	alive, err := h.Dir.Try("server " + h.Dir.Server)
	if err == nil {
		h.Factory, err = sandbox.NewFactory(containers{host: h}, h.Dir, filepath.Join(folder, "assets", "current"), unobserved{})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for id := range h.listeners.Range {
			h.Kill(id.(string))
		}
		_ = h.Factory.Close()
		alive()
	})
	return h
}

func (h *Host) folder(id string) string { return filepath.Join(h.Dir.Run, "sandboxes", id) }

// Start returns a running sandbox with the given id.
func (h *Host) Start(id string, agent Agent) *sandbox.Sandbox {
	if err := os.MkdirAll(h.folder(id), 0o700); err != nil {
		h.t.Fatal(err)
	}
	listener, err := sockets.Listen(filepath.Join(h.folder(id), "agent.sock"))
	if err != nil {
		h.t.Fatal(err)
	}
	h.listeners.Store(id, listener)
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go serve(socket, agent)
		}
	}()
	return h.Factory.Adopt(id, oci.Limits{})
}

// Kill ends a sandbox's agent behind the server's back.
func (h *Host) Kill(id string) {
	if listener, found := h.listeners.LoadAndDelete(id); found {
		_ = listener.(io.Closer).Close()
	}
}

// Exists reports whether a sandbox has been started and not removed.
func (h *Host) Exists(id string) bool {
	_, err := os.Stat(h.folder(id))
	return err == nil
}

func serve(socket net.Conn, agent Agent) {
	defer socket.Close()
	conn := wire.NewConn(socket)
	var request wire.Request
	if conn.Receive(&request, nil, nil) != nil {
		return
	}
	if request.Op == wire.OpExec {
		for range len(request.Call.Files) + len(request.Call.CallFiles) + 2 {
			_, _ = io.Copy(io.Discard, conn.Body())
		}
	}
	if reply := agent(request); reply != nil {
		reply.Version = cmp.Or(reply.Version, wire.Version)
		_ = conn.Send(reply)
	}
}

type containers struct {
	sandbox.Containers
	host *Host
}

func (c containers) Remove(_ context.Context, id string) error {
	c.host.Kill(id)
	return os.RemoveAll(c.host.folder(id))
}

type unobserved struct{ sandbox.Observer }

func (unobserved) SandboxRemoved(string) {}

// Events collects audit events.
type Events []audit.Event

// Record adds an event.
func (e *Events) Record(event audit.Event) { *e = append(*e, event) }
