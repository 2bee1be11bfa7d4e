package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"ctrbox/internal/e2e/testbed"
)

func randomFile(b *bench, path string, size int) {
	content := make([]byte, size)
	rand.Read(content)
	b.check(os.WriteFile(path, content, 0o644))
}

func measureCheckpoints(b *bench) {
	const files, fileBytes = 100, 1_000_000
	bed := b.bed("CTRBOX_LIMITS_WORKSPACE=8GiB")
	server, base, folder := serve(bed), b.baseline(bed, "python"), b.TempDir()
	original, copied := filepath.Join(folder, "original"), filepath.Join(folder, "copy")
	b.check(os.Mkdir(original, 0o755))
	for n := range files {
		randomFile(b, filepath.Join(original, fmt.Sprint(n)), fileBytes)
	}
	server.Create("s", "python")
	bed.Must("cp", original+"/.", "s:")

	var checkpoint, fork, plain, container samples
	quietly := func(into *samples, work func()) {
		syscall.Sync()
		time.Sleep(refillTime)
		into.time(work)
	}
	for n := range b.times(7) {
		quietly(&checkpoint, func() { server.Act("checkpoint", "s", testbed.Args{"checkpoint": fmt.Sprint("c", n)}) })
		quietly(&fork, func() { server.Act("fork", "s", testbed.Args{"to": "fork"}) })
		if ran := server.Eval("fork", "import os; sum(map(os.path.getsize, os.listdir()))"); ran.Result != fmt.Sprint(files*fileBytes) {
			b.Fatal(ran.Text())
		}
		server.Act("destroy", "fork")
		quietly(&plain, func() {
			b.check(exec.Command("cp", "-a", original, copied).Run())
			syscall.Sync()
		})
		b.check(os.RemoveAll(copied))
		container.add(base.newContainer(b.small("python")))
	}
	b.compare("a checkpoint of 100 MB, in an 8 GiB workspace, over cp -a and sync", "ms", checkpoint.median(), plain.median(), atMost(1.5))
	b.compare("a fork of it over 1.5 times that plus a new container", "ms", fork.median(), 1.5*plain.median()+container.median(), atMost(1))
}

// measureMounts times the read alone, from inside the same program on both sides.
func measureMounts(b *bench) {
	const reading = "import time\nbuffer = bytearray(1 << 20)\nbegan = time.perf_counter()\n" +
		"with open('data/big', 'rb', buffering=0) as f:\n    total = sum(iter(lambda: f.readinto(buffer), 0))\n" +
		"assert total == 100_000_000\nprint((time.perf_counter() - began) * 1000)\n"
	folder := b.TempDir()
	randomFile(b, filepath.Join(folder, "big"), 100_000_000)
	bed := b.bed("CTRBOX_MOUNTS=" + folder)
	server, base := serve(bed), b.baseline(bed, "python")
	server.Create("s", "python", testbed.Args{"mounts": []any{testbed.Args{"source": folder, "target": "data"}}})
	base.showInWorkspace(folder, "data")

	var ours, plain samples
	add := func(into *samples, printed string) {
		var took float64
		if _, err := fmt.Sscan(printed, &took); err != nil {
			b.Fatalf("%v in %q", err, printed)
		}
		*into = append(*into, took)
	}
	for range b.times(30) {
		add(&ours, server.Eval("s", reading).Stdout)
		printed, _ := base.runPlain(reading)
		add(&plain, printed)
	}
	b.compare("reading a mounted 100 MB file over the host", "ms", ours.median(), plain.median(), atMost(1.2))
}
