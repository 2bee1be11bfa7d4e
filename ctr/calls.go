package ctr

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/errdefs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"ctrbox/internal/state"
)

const (
	// callTimeout bounds every short call, also when containerd still answers other calls.
	callTimeout = 15 * time.Second
	// createTimeout allows for the shim and runc to start on a slow host.
	createTimeout = 45 * time.Second
)

func (c *Client) unary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	ctx, end, err := c.begin(ctx, timeoutOf(method))
	if err == nil {
		defer end()
		err = invoke(ctx, method, request, reply, conn, c.waitIfBack(conn, opts)...)
	}
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled {
		c.deleteLeaseLater(request)
	}
	return err
}

func (c *Client) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	var timeout time.Duration
	if strings.HasSuffix(method, ".Containers/ListStream") {
		timeout = callTimeout
	}
	ctx, end, err := c.begin(ctx, timeout)
	if err != nil {
		return nil, err
	}
	opts = append(c.waitIfBack(conn, opts), grpc.OnFinish(func(error) { end() }))
	stream, err := open(ctx, desc, conn, method, opts...)
	if err != nil {
		end()
	}
	return stream, err
}

// waitIfBack has a call wait for a containerd that listens again. gRPC would fail it until its own next attempt to connect.
func (c *Client) waitIfBack(conn *grpc.ClientConn, opts []grpc.CallOption) []grpc.CallOption {
	opts = slices.Clip(opts) // gRPC gives every call the same slice.
	if conn.GetState() != connectivity.TransientFailure {
		return opts
	}
	probe, err := net.DialTimeout("unix", c.address, time.Second)
	if err != nil {
		return opts
	}
	_ = probe.Close()
	return append(opts, grpc.WaitForReady(true))
}

// begin returns the context for a call, and a function to call once it has ended.
func (c *Client) begin(ctx context.Context, timeout time.Duration) (context.Context, func(), error) {
	ended, err := c.watchdog.admit(ctx)
	if err != nil {
		return nil, nil, err
	}
	ctx = namespaces.WithNamespace(ctx, c.namespace)
	if timeout == 0 {
		return ctx, ended, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	return ctx, func() { cancel(); ended() }, nil
}

// timeoutOf returns 0 for a call that has no bound.
func timeoutOf(method string) time.Duration {
	switch {
	case takesLong(method):
		return 0
	case strings.HasSuffix(method, ".Tasks/Create"):
		return createTimeout
	}
	return callTimeout
}

// takesLong names the calls whose time grows with a program's run or a layer's size.
func takesLong(method string) bool {
	return strings.Contains(method, ".Diff/") || strings.HasSuffix(method, "/Wait") ||
		strings.HasSuffix(method, ".Snapshots/Commit") || strings.HasSuffix(method, ".Snapshots/Usage")
}

// deleteLeaseLater queues the deletion of a lease whose create or delete request got no answer. Every
// temporary object belongs to a lease or a container, so containerd then collects the rest.
func (c *Client) deleteLeaseLater(request any) {
	var lease leases.Lease
	switch request := request.(type) {
	case *leasesapi.DeleteRequest:
		lease.ID = request.GetID()
	case *leasesapi.CreateRequest:
		if request.GetLabels()[state.LabelServer] != "" {
			lease.ID = request.GetID()
		}
	}
	if lease.ID == "" {
		return
	}
	c.unfinished.Add("lease "+lease.ID, func() error {
		if err := c.containerd.LeasesService().Delete(context.Background(), lease, leases.SynchronousDelete); !errdefs.IsNotFound(err) {
			return err
		}
		return nil
	})
}
