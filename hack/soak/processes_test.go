//go:build e2e

package soak

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"ctrbox/internal/e2e/testbed"
)

// greeter answers each connection with a token, and repeats its input.
const greeter = `exec python3 -c '
import socket, sys, threading
listener = socket.create_server(("127.0.0.1", 8000))
def greet():
    while True:
        with listener.accept()[0] as client: client.sendall(b"%s")
threading.Thread(target=greet, daemon=True).start()
print("ready")
for line in sys.stdin: print("got", line)'`

// serve starts a process, exposes its port, uses both, and ends them. A step may fail for a kill, but none may give a wrong answer.
func (c *caller) serve() {
	// The evaluation finds the sandbox, which a process would otherwise revive unseen.
	if !c.evaluate() {
		return
	}
	token := c.token()
	act := func(action string, more ...any) (got testbed.Process, ok bool) {
		reply, answered := c.call("sandbox_process", testbed.ProcessArgs(c.name, action, more...))
		lost := c.sandbox == "" || c.world.wasKilled(c.sandbox)
		if _ = json.Unmarshal(reply.Structured, &got); answered && reply.IsError && (!lost || !refused(reply, "not_found")) {
			c.wrong("a process's "+action, reply)
		}
		c.mayHaveMissedLoss = c.mayHaveMissedLoss || lost
		return got, answered && !reply.IsError && !lost
	}
	defer c.persist("end a process", func() bool {
		reply, answered := c.call("sandbox_process", testbed.ProcessArgs(c.name, "signal", "name", token, "signal", "KILL", "wait", 30_000))
		return answered && (refused(reply, "not_found") || strings.Contains(reply.Text(), `"running":false`))
	})
	started, ok := act("start", "name", token, "command", fmt.Sprintf(greeter, token), "until", "ready", "wait", 50_000)
	if !ok {
		return
	}
	if exposed, ok := act("expose", "port", 8000); ok {
		c.visit(exposed.URL, token)
		// Some ports stay exposed until their session is destroyed.
		if c.random.IntN(4) > 0 {
			act("unexpose", "port", 8000)
		}
	}
	if echoed, ok := act("write", "name", token, "input", token+"\n", "until", "got "+token, "wait", 50_000); ok && (!started.Running || !echoed.Running) {
		c.world.t.Errorf("%s: its process has ended: %+v, then %+v", c.name, started, echoed)
	}
}

// visit reads from an exposed port. Its server may just have been killed.
func (c *caller) visit(url, token string) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	if greeting, _ := io.ReadAll(conn); string(greeting) == token {
		c.world.count("reached a port")
	} else if len(greeting) > 0 {
		c.world.t.Errorf("%s: its port answered %q, not %q", c.name, greeting, token)
	}
}
