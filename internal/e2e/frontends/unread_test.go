//go:build e2e

package frontends

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api"
	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/server/relay"
)

// unreadPipe returns a pipe that nobody reads, and a function that waits until it is full.
func unreadPipe(t *testing.T) (reader, writer *os.File, awaitFull func()) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer, func() {
		testbed.Eventually(t, "the pipe is full", func() bool {
			writable, err := unix.Poll([]unix.PollFd{{Fd: int32(writer.Fd()), Events: unix.POLLOUT}}, 0)
			return err == nil && writable == 0
		})
	}
}

// start starts a command, and returns its input and a function that ends it with SIGTERM and returns its exit code.
func start(t *testing.T, command *exec.Cmd) (input io.WriteCloser, terminate func() int) {
	t.Helper()
	input, err := command.StdinPipe()
	if err != nil || command.Start() != nil {
		t.Fatal("cannot start", command, err)
	}
	exited := make(chan struct{})
	go func() { _ = command.Wait(); close(exited) }()
	t.Cleanup(func() { _ = command.Process.Kill(); <-exited })
	return input, func() int {
		_ = command.Process.Signal(syscall.SIGTERM)
		testbed.Eventually(t, "SIGTERM has ended it", func() bool {
			select {
			case <-exited:
				return true
			default:
				return false
			}
		})
		return command.ProcessState.ExitCode()
	}
}

func TestSIGTERMEndsACommandWhoseOutputIsNotRead(t *testing.T) {
	const call = `{"language":"bash","code":"seq 99999","maxOutput":200000}`
	const request = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"sandbox_execute","arguments":` + call + "}}\n"
	bed := testbed.New(t)
	user := bed.Listen().User(daemonAda)
	for name, c := range map[string]struct {
		command  *exec.Cmd
		input    string
		exitCode int
	}{
		"serve":                  {bed.Command("serve"), request, 0},
		"serve through a daemon": {user.Command("serve"), request, 0},
		"run":                    {bed.Command("run", "-l", "bash", "-c", "yes"), "", 130},
		"run through a daemon":   {user.Command("run", "-l", "bash", "-c", "yes"), "", 130},
		"batch":                  {bed.Command("run", "--batch"), call + "\n", 130},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, output, awaitFull := unreadPipe(t)
			c.command.Stdout = output
			input, terminate := start(t, c.command)
			_, _ = io.WriteString(input, c.input)
			awaitFull()
			if code := terminate(); code != c.exitCode {
				t.Errorf("exit code %d", code)
			}
		})
	}
}

func TestSIGTERMEndsAServerWhoseLogIsNotRead(t *testing.T) {
	command := testbed.New(t, "LOG_LEVEL=debug").Command("serve")
	_, log, _ := unreadPipe(t)
	replies, output, _ := unreadPipe(t)
	command.Stdout, command.Stderr = output, log
	input, terminate := start(t, command)
	client := mcpclient.New(input, replies)
	filler, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", log.Fd()), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err := errors.Join(err, client.Initialize(t.Context())); err != nil {
		t.Fatal(err)
	}
	defer unix.Close(filler)
	for err == nil {
		_, err = unix.Write(filler, []byte("."))
	}
	// The server logs each call, so this one hangs.
	client.Begin("sandbox_inspect", testbed.Args{"target": "pool"})
	if _, err := client.Send("ping", nil).Await(t.Context()); err != nil {
		t.Fatal(err)
	}
	if code := terminate(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

// pipeRoute is the route to a `ctrbox relay`, as a Mac has it.
type pipeRoute struct {
	io.Reader
	io.WriteCloser
}

func (r pipeRoute) Dial(context.Context) (io.ReadWriteCloser, error) { return r, nil }
func (pipeRoute) Explain(err error) error                            { return err }

func TestSIGTERMEndsARelayWhoseClientDoesNotRead(t *testing.T) {
	command := testbed.New(t).Command("relay")
	reader, output, awaitFull := unreadPipe(t)
	command.Stdout = output
	input, terminate := start(t, command)
	silence, _, _ := unreadPipe(t)
	client := relay.NewClient(pipeRoute{io.MultiReader(io.LimitReader(reader, 4096), silence), input}, relay.Hello{})
	api.Submit(t.Context(), client, api.Caller{}, api.ExecuteRequest{Language: "bash", Code: "seq 99999", MaxOutput: new(int64(200_000))})
	awaitFull()
	if code := terminate(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestSIGTERMEndsAServerWhoseDaemonDoesNotRead(t *testing.T) {
	daemon := testbed.New(t).Listen()
	server := daemon.User(daemonAda).Serve()
	daemon.Send(syscall.SIGSTOP)
	defer daemon.Send(syscall.SIGCONT)
	server.Begin("sandbox_execute", testbed.Args{"language": "bash", "code": ":", "stdin": strings.Repeat("x", 4<<20)})
	if _, err := server.Send("ping", nil).Await(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := server.Signal(syscall.SIGTERM); err != nil {
		t.Error(err)
	}
}

// Each of these calls gets a reply of about 600 KB. Together they are well over the 128 MiB that a server keeps for a client.
// Their count is not on the disk, whose waits could use up the queued calls' patience.
const (
	largeCalls = 300
	largeCall  = `{"session":"s","code":"n += 1; open('/tmp/n', 'w').write(str(n)); print('<' * 50_000)","maxOutput":60000}`
)

func TestUnreadRepliesAreBoundedAndEachCallIsAnswered(t *testing.T) {
	bed := testbed.New(t)
	observer := bed.Serve()
	observer.Create("s", "python")
	observer.Eval("s", "n = 0; open('/tmp/n', 'w').write('0')")
	command := bed.Command("serve")
	replies, output, _ := unreadPipe(t)
	command.Stdout = output
	input, terminate := start(t, command)
	var requests strings.Builder
	for id := range largeCalls {
		fmt.Fprintf(&requests, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"sandbox_execute","arguments":%s}}`+"\n", id, largeCall)
	}
	// The calls queue behind this one, so all of them are accepted before the first large reply.
	_, _ = io.WriteString(input, `{"jsonrpc":"2.0","id":"first","method":"tools/call","params":{"name":"sandbox_execute","arguments":{"session":"s",`+
		`"code":"import os, time\nwhile not os.path.exists('go'): time.sleep(.02)"}}}`+"\n"+requests.String()+`{"jsonrpc":"2.0","id":"last","method":"ping"}`+"\n")
	lines := bufio.NewReaderSize(replies, 1<<20)
	pong, _ := lines.ReadString('\n')
	testbed.Contains(t, pong, `"id":"last"`)
	testbed.WriteText(observer, "s", "go", "")
	testbed.Eventually(t, "all calls have run", func() bool { return testbed.ReadText(observer, "s", "/tmp/n") == fmt.Sprint(largeCalls) })

	kept, dropped := 0, 0
	for range largeCalls + 1 {
		line, err := lines.ReadString('\n')
		if err != nil {
			t.Fatal(err)
		}
		if kept += len(line); strings.Contains(line, `"isError":true`) {
			dropped++
			testbed.Contains(t, line, "too_large: the call ran", `"resultType":"complete"`)
		}
	}
	if kept < 120<<20 || kept > 132<<20 || dropped == 0 {
		t.Errorf("the server kept %d MiB, and dropped %d results", kept>>20, dropped)
	}
	_, _ = fmt.Fprintf(input, `{"jsonrpc":"2.0","id":"after","method":"tools/call","params":{"name":"sandbox_execute","arguments":%s}}`+"\n", largeCall)
	if line, _ := lines.ReadString('\n'); len(line) < 500_000 || terminate() != 0 {
		t.Errorf("once the replies were read, the next one was %.300s", line)
	}
}

func TestTheDaemonBoundsTheRepliesOfAStoppedClient(t *testing.T) {
	user := testbed.New(t).Listen().User(daemonAda)
	observer, stopped := user.Serve(), user.Serve()
	observer.Create("s", "python")
	observer.Eval("s", "import os, time; n = 0; open('/tmp/n', 'w').write('0')")
	stopped.Begin("sandbox_execute", testbed.Args{"session": "s", "code": "while not os.path.exists('go'): time.sleep(.02)"})
	// The daemon holds each of these results in about 400 KB.
	const calls = 400
	var pending []*mcpclient.Pending
	for range calls {
		pending = append(pending, stopped.Begin("sandbox_execute", testbed.Args{
			"session": "s", "maxOutput": 200_000, "code": "n += 1; open('/tmp/n', 'w').write(str(n)); os.write(1, b'x' * 200_000); os.write(2, b'x' * 200_000); None",
		}))
	}
	stopped.Do("sandbox_inspect", testbed.Args{"target": "pool"}, nil) // Now the daemon has all of the calls.
	_ = stopped.Process.Signal(syscall.SIGSTOP)
	defer func() { _ = stopped.Process.Signal(syscall.SIGCONT) }()
	testbed.WriteText(observer, "s", "go", "")
	testbed.Eventually(t, "all calls have run", func() bool { return testbed.ReadText(observer, "s", "/tmp/n") == fmt.Sprint(calls) })
	if ran := observer.Eval("s", "print('x' * 20_000)"); len(ran.Stdout) != 20_001 {
		t.Errorf("the owner's other client got %.300s", ran.Text())
	}
	_ = stopped.Process.Signal(syscall.SIGCONT)
	testbed.Contains(t, stopped.Finish(pending[calls-2]).Text(), "too_large: the call ran")
}
