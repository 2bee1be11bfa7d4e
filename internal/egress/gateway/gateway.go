// Package gateway keeps a proxy listening for each session that has hosts.
//
// Servers share sessions, but a session has only one proxy socket. A server that is about to use the session
// claims the socket by renaming its own over it, so that its settings apply and it learns of the refusals.
// Every other server that knows the session stands by, and takes the socket over when nobody listens.
package gateway

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"ctrbox/internal/async/retry"
	"ctrbox/internal/egress"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/sockets"
)

// checkEvery is much shorter than the time for which an agent retries a socket on which nobody listens.
const checkEvery = time.Second

// Keeper holds one server's gateways. It must be closed.
type Keeper struct {
	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex
	gateways map[string]*Gateway
}

// Gateway is one sandbox's proxy.
type Gateway struct {
	socket string
	proxy  *egress.Proxy

	mu       sync.Mutex
	listener net.Listener
	claimed  fs.FileInfo
}

// NewKeeper returns a Keeper with no gateways.
func NewKeeper() *Keeper {
	k := &Keeper{gateways: map[string]*Gateway{}}
	k.life, k.end = context.WithCancel(context.Background())
	return k
}

// StandBy returns the gateway for a socket, and makes it with makeOptions where there is none. It lasts until the socket's folder is gone.
func (k *Keeper) StandBy(socket string, makeOptions func() (egress.Options, error)) (_ *Gateway, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if g := k.gateways[socket]; g != nil || k.life.Err() != nil {
		return g, k.life.Err()
	}
	options, err := makeOptions()
	if err != nil {
		return nil, err
	}
	g := &Gateway{socket: socket}
	if g.proxy, err = egress.New(options); err != nil {
		return nil, err
	}
	k.gateways[socket] = g
	k.work.Go(func() {
		g.watch(k.life)
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.gateways, socket)
	})
	return g, nil
}

// Close ends every connection. Any other server can then take the sockets over.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.end()
	k.mu.Unlock()
	k.work.Wait()
}

func (g *Gateway) watch(ctx context.Context) {
	defer g.proxy.Close()
	for {
		if !g.ownsSocket() {
			conn, err := sockets.Dial(g.socket)
			if err == nil {
				_ = conn.Close()
			} else if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
				if errors.Is(g.Claim(), fs.ErrNotExist) {
					return
				}
			}
		}
		if !retry.Sleep(ctx, checkEvery) {
			return
		}
	}
}

func (g *Gateway) ownsSocket() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ownsSocketLocked()
}

func (g *Gateway) ownsSocketLocked() bool {
	now, err := os.Lstat(g.socket)
	return err == nil && os.SameFile(now, g.claimed)
}

// Claim makes new connections come to this server. Another server's open connections are left alone.
func (g *Gateway) Claim() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ownsSocketLocked() {
		return nil
	}
	scratch := g.socket + "." + state.RandomID(4)
	listener, err := sockets.Listen(scratch)
	if err != nil {
		return err
	}
	claimed, err := os.Lstat(scratch)
	if err == nil {
		err = os.Rename(scratch, g.socket)
	}
	if err != nil {
		return errors.Join(err, listener.Close(), os.Remove(scratch))
	}
	if g.listener != nil {
		_ = g.listener.Close()
	}
	g.listener, g.claimed = listener, claimed
	g.proxy.Start(listener)
	return nil
}

// TakeFailures returns the proxy's first few refusals and failed connections since its last call.
func (g *Gateway) TakeFailures() []egress.Event { return g.proxy.TakeFailures() }
