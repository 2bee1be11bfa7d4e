// Command example runs Python in a hardened container with ctrbox's exported packages alone: no MCP, no pool, no agent.
//
//	make && go build -o bin/ ./hack/example && sudo bin/example 'print(6 * 7)'
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"ctrbox/ctr"
	"ctrbox/images"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: example PYTHON-CODE")
		os.Exit(2)
	}
	code, err := run(context.Background(), ctr.Options{StateDir: "/var/lib/ctrbox"}, os.Args[1], os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "example:", err)
		code = 125
	}
	os.Exit(code)
}

func run(ctx context.Context, where ctr.Options, source string, output io.Writer) (code int, err error) {
	client, err := ctr.Connect(ctx, where)
	if err != nil {
		return 0, err
	}
	defer client.Close()

	store, closeStore, err := images.Open(client, where.StateDir, images.Options{})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, closeStore()) }()
	python := runtimes.Find("python")
	image, err := store.Ensure(ctx, python, func(step string) { fmt.Fprintln(os.Stderr, step) })
	if err != nil {
		return 0, err
	}

	// The lease keeps the view from containerd's garbage collector until the run is over.
	ctx, release, err := client.Containerd().WithLease(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, release(ctx)) }()
	id := "example-" + rand.Text()
	root, err := client.Containerd().SnapshotService(ctr.Snapshotter).View(ctx, id, image.Snapshot)
	if err != nil {
		return 0, err
	}

	spec, err := oci.Spec(oci.Policy{
		Limits: oci.Strict.Limits(), FirstID: 0x7100_0000, CgroupPath: "/ctrbox/" + id, Arch: runtime.GOARCH,
		Args: []string{"python3", "-c", source}, Env: image.Env, Syscalls: python.Syscalls,
	})
	if err != nil {
		return 0, err
	}
	return client.Run(ctx, ctr.Task{ID: id, Spec: spec, Rootfs: root}, output)
}
