package ctr

import (
	"context"
	"net"
	"path/filepath"
	"testing"

	versionapi "github.com/containerd/containerd/api/services/version/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/protobuf/types/known/emptypb"
)

type versionOnly struct {
	versionapi.UnimplementedVersionServer
}

func (versionOnly) Version(context.Context, *emptypb.Empty) (*versionapi.VersionResponse, error) {
	return &versionapi.VersionResponse{Version: "2.0.0"}, nil
}

func TestTheFirstCallAfterARestartSucceeds(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	start := func() *grpc.Server {
		listener, err := net.Listen("unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		versionapi.RegisterVersionServer(server, versionOnly{})
		go server.Serve(listener) //nolint:errcheck // It ends with Stop.
		return server
	}
	first := start()
	client, err := Connect(t.Context(), Options{Address: socket})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	first.Stop()
	for conn := client.containerd.Conn().(*grpc.ClientConn); conn.GetState() != connectivity.TransientFailure; {
		if _, err := client.Version(t.Context()); err == nil {
			t.Fatal("a containerd that has stopped answered")
		}
	}
	defer start().Stop()
	if _, err := client.Version(t.Context()); err != nil {
		t.Error(err)
	}
}
