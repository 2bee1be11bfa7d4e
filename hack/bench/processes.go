package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"ctrbox/internal/e2e/testbed"
)

// flood prints its port, and sends each client zeros until that goes.
const flood = `
import socket
listener, block = socket.create_server(("127.0.0.1", 0)), bytes(1 << 20)
print(listener.getsockname()[1], "listens", flush=True)
while True:
    with listener.accept()[0] as client:
        try:
            while True: client.sendall(block)
        except OSError: pass
`

func measureProcesses(b *bench) {
	bed := b.bed()
	server, base := serve(bed), b.baseline(bed, "python")
	server.Create("s", "python")
	server.Named("s", "start", "name", "keys", "command", "stty raw -echo; echo ready; cat", "terminal", true, "until", "ready\n", "wait", 300)
	time.Sleep(2 * refillTime)
	var echo, call samples
	for range b.times(20) {
		for range 50 {
			echo.time(func() {
				if got := server.Named("s", "write", "name", "keys", "input", "x", "until", "x"); got.Output != "x" {
					b.Fatalf("the echo is %+v", got)
				}
			})
		}
		for range 50 {
			b.sessionCall(server, "s", &call)
		}
	}
	b.compare("a keystroke's echo over a session call", "ms", echo.median(), call.median(), atMost(2))

	var inside, outside int
	_, _ = fmt.Sscan(server.Named("s", "start", "name", "flood", "command", "python3 -c '"+flood+"'", "until", "listens").Output, &inside)
	plain := &exec.Cmd{Path: base.lookPath("python3"), Args: []string{"python3", "-c", flood}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Chroot: base.chroot}}
	printed, err := plain.StdoutPipe()
	b.check(err)
	b.check(plain.Start())
	b.Cleanup(func() { _, _ = plain.Process.Kill(), plain.Wait() })
	_, _ = fmt.Fscan(bufio.NewReader(printed), &outside)
	url := server.Named("s", "expose", "port", inside).URL
	var ours, direct samples
	for range b.times(7) {
		ours, direct = append(ours, b.throughput(url)), append(direct, b.throughput(fmt.Sprint("127.0.0.1:", outside)))
	}
	b.compare("an exposed port's throughput over the host's loopback", "MB/s", ours.median(), direct.median(), atLeast(0.5))
}

// throughput reads 1 GB from an address, and returns MB a second.
func (b *bench) throughput(url string) float64 {
	conn, buffer, began, total := testbed.DialExposed(b, url), make([]byte, 1<<20), time.Now(), 0
	defer conn.Close()
	for total < 1e9 {
		n, err := conn.Read(buffer)
		b.check(err)
		total += n
	}
	return float64(total) / 1e6 / time.Since(began).Seconds()
}

func measureExport(b *bench) {
	bed := b.bed()
	server, folder := serve(bed), b.TempDir()
	original, copied := filepath.Join(folder, "big"), filepath.Join(folder, "copy")
	randomFile(b, original, 100_000_000)
	server.Create("s", "python")
	bed.Must("cp", original, "s:")
	var ours, plain samples
	for range b.times(15) {
		for _, side := range []func(){
			func() {
				ours.time(func() {
					if reply := server.Do("sandbox_file_ops", testbed.FileOp("s", "export", "big"), nil); !strings.Contains(reply.Text(), `"size":100000000,"path"`) {
						b.Fatal(reply.Text())
					}
				})
			},
			func() { plain.time(func() { b.check(exec.Command("cp", "--reflink=never", original, copied).Run()) }) },
		} {
			syscall.Sync()
			side()
			for _, made := range []string{copied, bed.Outbox()} {
				b.check(os.RemoveAll(made))
			}
		}
	}
	b.compare("exporting 100 MB over cp", "ms", ours.median(), plain.median(), atMost(2))
}
