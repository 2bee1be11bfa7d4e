package cluster

import (
	"context"
	"io"
	"net"

	"ctrbox/internal/api"
)

// connect forwards a ConnectRequest. Its connection is the near end of a pipe, and a call carries the far end for as long as that is open.
func (l *links) connect(ctx context.Context, replica string, caller api.Caller, request api.ConnectRequest) api.Pending {
	near, far := net.Pipe()
	opened, ended := make(chan struct{}), make(chan error, 1)
	carrying, stop := context.WithCancel(context.WithoutCancel(ctx))
	pending := l.submit(carrying, replica, caller, api.TunnelRequest{Connect: request, Opened: func() { close(opened) }, Input: far, Output: far})
	go func() {
		defer stop()
		defer far.Close()
		_, err := pending()
		ended <- err
	}()
	return func() (any, error) {
		select {
		case <-opened:
		case err := <-ended:
			if err != nil {
				return nil, err
			}
		case <-ctx.Done():
			stop()
			_ = near.Close()
			return nil, ctx.Err()
		}
		return &api.ConnectResult{Conn: near}, nil
	}
}

// tunnel is the other end of connect.
func tunnel(ctx context.Context, request api.TunnelRequest, connecting api.Pending) api.Pending {
	return func() (any, error) {
		result, err := connecting()
		if err != nil {
			return nil, err
		}
		conn := result.(*api.ConnectResult).Conn
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		request.Opened()
		go func() {
			_, _ = io.Copy(conn, request.Input)
			_ = conn.Close()
		}()
		_, _ = io.Copy(request.Output, conn)
		return &api.Done{}, nil
	}
}
