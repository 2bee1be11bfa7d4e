// Package ctr finds or starts containerd, and runs containers on it.
//
// It uses only containerd's core calls, so every version from 1.6 on works. A container and its task have
// one id. Whoever calls Start must call Remove, which can be repeated and works at any stage.
package ctr

import (
	"cmp"
	"context"
	"net"
	"os"
	"strings"
	"time"

	versionapi "github.com/containerd/containerd/api/services/version/v1"
	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/defaults"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/api/stored"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/state"
)

const (
	// Snapshotter is the one that all images, layers and containers use.
	Snapshotter = "overlayfs"
	// Private is the address that chooses ctrbox's own containerd even where the system has one.
	Private = "private"
)

// Options says which containerd to use.
type Options struct {
	// Address is a socket's path, or Private. Empty means the containerd that this state folder has used before.
	// A new state folder takes the system's if that is running, and else a private one.
	Address string
	// Namespace holds every object; the default is "ctrbox".
	Namespace string
	// StateDir and RunDir hold the private containerd's data, and its sockets and mounts. RunDir defaults to the one that
	// ctrbox would use, and so does StateDir unless Address is a socket's path.
	StateDir, RunDir string
}

// Client is a connection that comes back by itself after containerd restarts.
type Client struct {
	containerd *containerd.Client
	address    string
	namespace  string
	runDir     string
	daemon     *daemon // nil unless containerd is the private one
	watchdog   watchdog
	// unfinished holds the removals that containerd did not answer.
	unfinished retry.List
}

// Connect reaches containerd, starting the private containerd where that is the one to use.
func Connect(ctx context.Context, options Options) (*Client, error) {
	if options.StateDir == "" && (options.Address == "" || options.Address == Private) {
		options.StateDir = stored.DefaultStateDir
	}
	if options.RunDir == "" && options.StateDir != "" {
		var err error
		if options.StateDir, options.RunDir, err = state.Folders(options.StateDir); err != nil {
			return nil, fault.Wrap(err, fault.Unavailable, "cannot make the state folder (%v); run as root, or choose another", err)
		}
	}
	c := &Client{address: strings.TrimPrefix(options.Address, "unix://"), namespace: cmp.Or(options.Namespace, "ctrbox"), runDir: options.RunDir}
	private := &daemon{stateDir: options.StateDir, runDir: options.RunDir}
	if c.address == "" {
		var err error
		if c.address, err = chooseAddress(ctx, private); err != nil {
			return nil, err
		}
	}
	if c.address == Private {
		c.daemon, c.address = private, private.socket()
		if err := private.ensure(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.dial(); err != nil {
		return nil, err
	}
	if _, err := c.Version(ctx); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Client) dial() error {
	conn, err := grpc.NewClient("passthrough:///containerd",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(c.dialSocket),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: callTimeout,
		}),
		grpc.WithDefaultCallOptions(
			grpc.MaxCallRecvMsgSize(defaults.DefaultMaxRecvMsgSize), grpc.MaxCallSendMsgSize(defaults.DefaultMaxSendMsgSize)),
		// The private containerd is on its way back as soon as it is missed, so calls wait for it until the watchdog gives up.
		grpc.WithDefaultCallOptions(grpc.WaitForReady(c.daemon != nil)),
		grpc.WithUnaryInterceptor(c.unary),
		grpc.WithStreamInterceptor(c.stream))
	if err != nil {
		return err
	}
	c.watchdog.probe = func(ctx context.Context) error {
		_, err := versionapi.NewVersionClient(conn).Version(ctx, &emptypb.Empty{})
		return err
	}
	c.containerd, err = containerd.NewWithConn(conn, containerd.WithDefaultNamespace(c.namespace), containerd.WithDefaultRuntime(runtimeName))
	return err
}

// dialSocket runs for each new connection, which makes it the place to revive a private containerd that died.
func (c *Client) dialSocket(ctx context.Context, _ string) (net.Conn, error) {
	if c.daemon != nil {
		if err := c.daemon.ensure(ctx); err != nil {
			return nil, err
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.address)
	if err == nil {
		c.watchdog.connected(conn)
	}
	return conn, err
}

// Containerd returns the underlying client. Its calls are bound to the namespace.
func (c *Client) Containerd() *containerd.Client { return c.containerd }

// Address returns the path of containerd's socket.
func (c *Client) Address() string { return c.address }

// Namespace returns the namespace that holds every object.
func (c *Client) Namespace() string { return c.namespace }

// IsPrivate reports whether containerd is ctrbox's own.
func (c *Client) IsPrivate() bool { return c.daemon != nil }

// Version asks containerd for its version, and so shows that it answers.
func (c *Client) Version(ctx context.Context) (string, error) {
	version, err := c.containerd.Version(ctx)
	if err == nil {
		return version.Version, nil
	}
	if _, missing := os.Stat(c.address); missing != nil && c.daemon == nil {
		return "", fault.Wrap(err, fault.Unavailable,
			"there is no containerd socket at %s; start containerd, or unset --address and CONTAINERD_ADDRESS to let ctrbox start its own", c.address)
	}
	return "", c.Explain(err, "reach containerd")
}

// Close ends the connection. The private containerd goes on, for other servers and for sessions.
func (c *Client) Close() error {
	c.unfinished.Close()
	c.watchdog.close()
	return c.containerd.Close()
}

// StopDaemon closes the client, and stops containerd if it is the private one.
func (c *Client) StopDaemon(ctx context.Context) error {
	_ = c.Close()
	if c.daemon == nil {
		return nil
	}
	return c.daemon.stop(ctx)
}

func isListening(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	return err == nil && conn.Close() == nil
}
