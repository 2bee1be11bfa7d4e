// Package gateway keeps a proxy listening for each session that has hosts.
//
// Servers share sessions, and a session has one socket. The server that is about to use the session
// claims it, by renaming its own socket over the old one: so its own settings apply, and it hears of
// the refusals. Every server that knows of the session stands by, and takes the socket when nobody listens.
package gateway

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"ctrbox/internal/egress"
	"ctrbox/internal/state"
	"ctrbox/internal/sys/sockets"
)

const (
	// checkEvery is well within the time for which an agent holds a connection that finds nobody listening.
	checkEvery  = time.Second
	maxFailures = 3
)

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
	failures []egress.Event
}

// NewKeeper returns a Keeper with no gateways.
func NewKeeper() *Keeper {
	k := &Keeper{gateways: map[string]*Gateway{}}
	k.life, k.end = context.WithCancel(context.Background())
	return k
}

// StandBy returns the gateway for a socket, and makes it from options where there is none. It lasts until the socket's folder is gone.
func (k *Keeper) StandBy(socket string, options func() egress.Options) (_ *Gateway, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if g := k.gateways[socket]; g != nil || k.life.Err() != nil {
		return g, k.life.Err()
	}
	g, chosen := &Gateway{socket: socket}, options()
	observe := chosen.Observe
	chosen.Observe = func(event egress.Event) {
		g.note(event)
		observe(event)
	}
	if g.proxy, err = egress.New(chosen); err != nil {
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

// Close ends every connection. The sockets are then any other server's to take.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.end()
	k.mu.Unlock()
	k.work.Wait()
}

func (g *Gateway) watch(ctx context.Context) {
	defer g.proxy.Close()
	for {
		if !g.holds() {
			conn, err := sockets.Dial(g.socket)
			if err == nil {
				_ = conn.Close()
			} else if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
				if errors.Is(g.Claim(), fs.ErrNotExist) {
					return
				}
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkEvery):
		}
	}
}

func (g *Gateway) holds() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.holdsLocked()
}

func (g *Gateway) holdsLocked() bool {
	now, err := os.Lstat(g.socket)
	return err == nil && os.SameFile(now, g.claimed)
}

// Claim makes new connections come to this server. Those that another has, it keeps.
func (g *Gateway) Claim() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holdsLocked() {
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

func (g *Gateway) note(event egress.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if event.Reason != "" && len(g.failures) < maxFailures && !slices.Contains(g.failures, event) {
		g.failures = append(g.failures, event)
	}
}

// TakeFailures returns the first few refusals and failures since the last call. Most clients show only a status.
func (g *Gateway) TakeFailures() []egress.Event {
	g.mu.Lock()
	defer g.mu.Unlock()
	failures := g.failures
	g.failures = nil
	return failures
}
