//go:build e2e

package soak

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/internal/e2e/testbed"
)

// sharedSession has a log to which all callers append.
const sharedSession = "shared"

func packageName(i int) string { return fmt.Sprint("soak", i) }

// cell models a value: the last one acknowledged, and those whose calls failed and may take effect at any time.
// "" is no value.
type cell struct {
	sure  string
	maybe []string
}

func (c *cell) set(value string, acknowledged bool) {
	if acknowledged {
		c.sure = value
	} else {
		c.maybe = append(c.maybe, value)
	}
}

func (c *cell) allows(value string) bool { return value == c.sure || slices.Contains(c.maybe, value) }

// model is what a caller knows of its session.
type model struct {
	files    [4]cell
	variable cell
	packages map[string]bool
	// sandbox holds the variable. Only the death of its shim may cost that, and no server's or containerd's.
	sandbox string
	// mayHaveMissedLoss says that a reply which would have reported stateLost did not arrive, or came from another call.
	mayHaveMissedLoss bool
	// mayBePaused says that a pause has failed, and may still take effect.
	mayBePaused bool
}

// caller has a Python session of its own, and sends each call to either server.
type caller struct {
	model
	world  *world
	name   string
	random *rand.Rand
	serial int
	// appended maps its lines in the shared log to whether they were acknowledged.
	appended map[string]bool
}

func newCaller(w *world, i int) *caller {
	return &caller{world: w, name: fmt.Sprint("caller", i), random: rand.New(rand.NewPCG(*seed, uint64(i)+1)), appended: map[string]bool{}}
}

func (c *caller) run() {
	var deck []func()
	for _, step := range []struct {
		weight int
		do     func()
	}{
		{20, c.oneShot}, {25, func() { c.evaluate() }}, {18, c.write}, {4, c.writeFromCode}, {14, func() { c.read(c.random.IntN(len(c.files))) }},
		{3, c.delete}, {6, c.appendToLog}, {2, c.timeOut}, {2, c.pauseAndResume}, {2, c.get}, {1, c.reset}, {1, c.replace}, {2, c.install},
		{4, c.cancel}, {3, c.serve},
	} {
		deck = append(deck, slices.Repeat([]func(){step.do}, step.weight)...)
	}
	c.create()
	for !c.world.over() {
		deck[c.random.IntN(len(deck))]()
	}
}

// finish checks all that the session should hold, once nothing is killed any more, and destroys it.
func (c *caller) finish() {
	c.persist("check the variable", c.evaluate)
	for i := range c.files {
		c.persist("read a file", func() bool { return c.read(i) })
	}
	c.act("destroy", "not_found")
}

func (c *caller) token() string {
	c.serial++
	return fmt.Sprintf("%s-%d", c.name, c.serial)
}

func (c *caller) wrong(what string, reply mcpclient.Reply) {
	c.world.t.Errorf("%s: %s: %.600s\nits variable is %+v in the sandbox %s (killed: %t)", c.name, what, reply.Text(),
		c.variable, c.sandbox, c.world.wasKilled(c.sandbox))
}

func (c *caller) call(tool string, args testbed.Args) (mcpclient.Reply, bool) {
	reply, answered := c.world.call(c.world.server(c.random.IntN(2)), tool, args)
	if c.mayBePaused && refused(reply, "paused") {
		c.act("resume", "")
		return reply, false
	}
	return reply, answered
}

func refused(reply mcpclient.Reply, code string) bool {
	return reply.IsError && strings.HasPrefix(reply.Text(), code+": ")
}

// persist repeats a step until it is answered, as service must return by itself once the kills let up.
func (c *caller) persist(what string, answered func() bool) {
	for began := time.Now(); !answered() && !c.world.t.Failed(); time.Sleep(200 * time.Millisecond) {
		if min(time.Since(began), c.world.sinceKill()) > hangAfter {
			c.world.t.Errorf("%s still cannot %s", c.name, what)
		}
	}
}

// act repeats an action until it is done, and reports whether a try failed. Only after that may it be refused with the code done.
func (c *caller) act(action, done string) (failed bool) {
	c.persist(action, func() bool {
		args := testbed.Args{"action": action, "name": c.name}
		if action == "create" {
			args["language"] = "python"
		}
		reply, answered := c.call("sandbox_session", args)
		if answered && reply.IsError && (!failed || !refused(reply, done)) {
			c.wrong(action, reply)
		}
		failed = failed || !answered
		return answered
	})
	return failed
}

func (c *caller) create() {
	c.model = model{packages: map[string]bool{}}
	c.act("create", "already_exists")
}

func (c *caller) replace() {
	c.act("destroy", "not_found")
	c.create()
}

func (c *caller) reset() {
	if c.act("reset", "") {
		c.variable.set("", false)
	}
	c.variable.set("", true)
}

func (c *caller) get() {
	reply, answered := c.call("sandbox_session", testbed.Args{"action": "get", "name": c.name})
	var got struct{ Data testbed.Session }
	if _ = json.Unmarshal(reply.Structured, &got); answered && (got.Data.Name != c.name || got.Data.State == "paused" && !c.mayBePaused) {
		c.wrong("get", reply)
	}
}

func (c *caller) pauseAndResume() {
	failed := c.act("pause", "")
	// A paused session whose shim dies is stopped, and starts again.
	reply, answered := c.world.call(c.world.server(c.random.IntN(2)), "sandbox_execute", testbed.Args{"session": c.name, "code": "1"})
	if answered && !refused(reply, "paused") && !reply.Execution().StateLost {
		c.wrong("code in a paused session", reply)
	}
	c.mayHaveMissedLoss = c.mayHaveMissedLoss || !refused(reply, "paused")
	c.mayBePaused = c.mayBePaused || failed
	c.act("resume", "")
}

func (c *caller) oneShot() {
	token := c.token()
	args := testbed.Args{"language": "bash", "code": "ls /tmp; touch /tmp/left; echo " + token}
	if c.random.IntN(2) == 0 {
		args = testbed.Args{"language": "python", "code": fmt.Sprintf("import os; print(*os.listdir(), %q); open('left', 'w').close()", token)}
	}
	if reply, answered := c.call("sandbox_execute", args); answered && (reply.Execution().Stdout != token+"\n" || reply.Execution().ExitCode != 0) {
		c.wrong("the one-shot "+token, reply)
	}
}

// execute runs code in the session, for a step that does not look at the variable.
func (c *caller) execute(args testbed.Args) (mcpclient.Execution, bool) {
	args["session"] = c.name
	reply, answered := c.call("sandbox_execute", args)
	c.mayHaveMissedLoss = c.mayHaveMissedLoss || !answered || reply.Execution().StateLost
	return reply.Execution(), answered
}

// evaluate imports the packages, and reads and sets the variable. It leaves a file by which its sandbox is found.
func (c *caller) evaluate() bool {
	token, imports := c.token(), strings.Join(append(slices.Collect(maps.Keys(c.packages)), "sys"), ", ")
	got, answered := c.execute(testbed.Args{
		"code": fmt.Sprintf("import %s\nprint(globals().get('v', ''), end=''); v = %q; open('/tmp/' + v, 'w').close(); v", imports, token),
	})
	if answered {
		lost := got.Stdout == "" && c.mayHaveMissedLoss && (c.sandbox == "" || c.world.wasKilled(c.sandbox))
		if got.ExitCode != 0 || got.Result != "'"+token+"'" || !lost && !c.variable.allows(got.Stdout) {
			c.wrong("the variable", got.Reply)
		}
		c.sandbox, c.mayHaveMissedLoss = "", false
		if found, _ := filepath.Glob(filepath.Join(c.world.bed.StateDir, "run/sandboxes/*/tmp", token)); len(found) == 1 {
			c.sandbox = filepath.Base(filepath.Dir(filepath.Dir(found[0])))
		}
	}
	c.variable.set(token, answered)
	return answered
}

func (c *caller) timeOut() {
	got, answered := c.execute(testbed.Args{"code": "import time; time.sleep(600)", "timeout": 100})
	if answered && (!got.TimedOut || got.ExitCode != 124) {
		c.wrong("a timeout", got.Reply)
	}
	// On a host with no CPU to spare, an interpreter can miss the 2 s that it has to heed an interrupt.
	if !answered || got.StateLost && got.Duration > 2000 {
		c.sandbox = ""
	}
}

func (c *caller) install() {
	name := packageName(c.random.IntN(packageCount))
	reply, answered := c.call("sandbox_install", testbed.Args{"session": c.name, "packages": []string{name}})
	var got testbed.Installation
	_ = json.Unmarshal(reply.Structured, &got)
	c.mayHaveMissedLoss = c.mayHaveMissedLoss || !answered || got.StateLost
	if !answered {
		return
	}
	if !got.Success || got.Resolved[name] != "1.0" {
		c.wrong("installing "+name, reply)
	}
	c.packages[name] = true
}

// cancel cancels a call at a random moment, from before it has been read to well after its code has begun.
func (c *caller) cancel() {
	server, token := c.world.server(c.random.IntN(2)), c.token()
	args := testbed.Args{"session": c.name, "code": fmt.Sprintf("import time; time.sleep(20); open(%q, 'w').close()", token)}
	if c.random.IntN(4) == 0 {
		args = testbed.Args{"language": "bash", "code": "sleep 600", "timeout": 600_000} // One that ran on would spoil the last count.
	}
	call := server.Begin("sandbox_execute", args)
	time.Sleep(time.Duration(c.random.IntN(1<<c.random.IntN(18))) * time.Microsecond)
	_ = call.Cancel()
	c.world.count("cancelled")
	c.mayHaveMissedLoss = true
	// This call follows the cancelled one, so it is answered only once that has stopped or run to its end.
	c.persist("follow a cancelled call", func() bool {
		reply, answered := c.world.call(server, "sandbox_execute", testbed.Args{"session": c.name, "code": fmt.Sprintf("import os; os.path.exists(%q)", token)})
		if answered && reply.Execution().Result != "False" && !refused(reply, "paused") {
			c.wrong("cancelled code ran on", reply)
		}
		// On a host with no CPU to spare, an interpreter can miss the 2 s that it has to heed an interrupt.
		if reply.Execution().StateLost && reply.Execution().Duration > 2000 || !answered {
			c.sandbox = ""
		}
		return answered || c.world.wasKilled(server)
	})
}
