package daemon

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"ctrbox/internal/state"
	"ctrbox/internal/sys/lock"
)

// A shared server is one that root's clients start on demand, and that ends with the last of them.
// A Mac's editor windows share one in their virtual machine, where a pool for each would not fit.

// Joined is a connection to a shared server.
type Joined struct {
	conn  *net.UnixConn
	input *bufio.Reader
}

// Join connects to the shared server of that name in a run folder. If there is none, it starts argv, which must call ServeShared.
func Join(ctx context.Context, run, name string, argv []string) (*Joined, error) {
	folder := filepath.Join(run, "shared")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	unlock, err := lock.File(filepath.Join(folder, "lock")).Lock(ctx, "start")
	if err != nil {
		return nil, err
	}
	defer unlock()
	path := filepath.Join(folder, name)
	// A server that is just ending may take the connection, but does not greet.
	if joined, err := awaitGreeting(ctx, path); err == nil {
		return joined, nil
	}
	if err := startShared(path, argv); err != nil {
		return nil, err
	}
	return awaitGreeting(ctx, path)
}

func awaitGreeting(ctx context.Context, path string) (*Joined, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	joined := &Joined{conn, bufio.NewReader(conn)}
	if _, err := joined.input.Peek(1); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return joined, nil
}

// startShared listens before the server starts, so that there is nothing to wait for.
func startShared(path string, argv []string) error {
	removeEnded(filepath.Dir(path))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	handed, err := listener.File()
	if err != nil {
		return err
	}
	defer handed.Close()
	log, err := os.Create(path + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	server := exec.Command(argv[0], argv[1:]...)
	server.Dir, server.ExtraFiles, server.Stderr, server.SysProcAttr = "/", []*os.File{handed}, log, &syscall.SysProcAttr{Setsid: true}
	return server.Start()
}

// removeEnded removes the socket and the log of each server that no longer listens.
func removeEnded(folder string) {
	for _, name := range state.Names(folder) {
		if path := filepath.Join(folder, name); !strings.Contains(name, ".") && removeStale(path) == nil {
			_ = os.Remove(path + ".log")
		}
	}
}

// Carry passes a client's streams on, until the server has finished with it.
func (j *Joined) Carry(ctx context.Context, input io.Reader, output io.Writer) error {
	defer j.conn.Close()
	defer context.AfterFunc(ctx, func() { _ = j.conn.CloseWrite() })()
	go func() {
		_, _ = io.Copy(j.conn, input)
		_ = j.conn.CloseWrite()
	}()
	_, err := io.Copy(output, j.input)
	return err
}

// ServeShared serves the listener that Join has passed on, until the last client has left or ctx ends. Then it calls finish.
func ServeShared(ctx context.Context, serve func(io.ReadWriteCloser), finish func()) error {
	handed := os.NewFile(3, "listener")
	listener, err := net.FileListener(handed)
	if err = errors.Join(err, handed.Close()); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var (
		clients   sync.WaitGroup
		mu        sync.Mutex
		connected int
		// last keeps its client waiting until all is cleaned up, as a server of its own would.
		last *os.File
	)
	for {
		conn, err := listener.Accept()
		if err != nil {
			break
		}
		mu.Lock()
		connected++
		mu.Unlock()
		clients.Go(func() {
			held, _ := conn.(*net.UnixConn).File()
			serve(conn)
			mu.Lock()
			defer mu.Unlock()
			if connected--; connected == 0 {
				last, held = held, last
				_ = listener.Close()
			}
			_ = held.Close()
		})
	}
	_ = listener.Close()
	clients.Wait()
	finish()
	_ = last.Close()
	return nil
}
