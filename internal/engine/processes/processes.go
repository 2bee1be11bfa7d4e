// Package processes checks the requests of sandbox_process, and turns the agent's reports into results.
package processes

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/guest/wire"
)

const (
	defaultWait      = time.Second
	defaultUntilWait = 30 * time.Second
	// longestWait keeps a reply within the time that clients allow.
	longestWait = 50 * time.Second

	maxName = 64
	// maxCommand stays under what the kernel lets one argument have.
	maxCommand = 120 << 10
	maxInput   = 1 << 20
	maxUntil   = 1 << 10

	defaultRows, defaultColumns = 40, 120
	largestSide                 = 1000
)

// Call is a request that has been checked.
type Call struct {
	api.ProcessRequest
	// Act is done in the request's place in line, and Await afterwards, while later requests go on. Either may be nil.
	Act, Await *wire.ProcessOp
}

// Parse checks a request.
func Parse(request api.ProcessRequest) (_ *Call, err error) {
	c := &Call{ProcessRequest: request}
	if c.Action, err = params.Choice(request, "Action", request.Action); err != nil {
		return nil, err
	}
	c.Name, c.Command = strings.TrimSpace(c.Name), params.Source(c.Command)
	if err := c.checkBelonging(); err != nil {
		return nil, err
	}
	switch c.Action {
	case "expose", "unexpose":
		if c.Port < 1 || c.Port > 65535 {
			return nil, fault.New(fault.InvalidArgument, "port is %d; give the number, from 1 to 65535, on which the program listens in the session", c.Port)
		}
		fallthrough
	case "list":
		c.Act = &wire.ProcessOp{Action: "list"}
		return c, nil
	}
	if c.Await, err = c.parseRead(); err != nil {
		return nil, err
	}
	switch c.Action {
	case "start":
		err = c.parseStart()
	case "write":
		err = c.parseWrite()
	case "signal":
		err = c.parseSignal()
	}
	return c, err
}

// checkBelonging refuses a parameter that the action would drop in silence.
func (c *Call) checkBelonging() error {
	for _, parameter := range []struct {
		given         bool
		name, actions string
	}{
		{c.Command != "", "command", "start"}, {c.Cwd != "", "cwd", "start"}, {len(c.Env) > 0, "env", "start"},
		{c.Input != "", "input", "write"}, {c.Close, "close", "write"}, {c.Signal != "", "signal", "signal"}, {c.Port != 0, "port", "expose or unexpose"},
		{c.Streams != nil, "a stream", "start"},
	} {
		if parameter.given && !slices.Contains(strings.Fields(parameter.actions), c.Action) {
			return fault.New(fault.InvalidArgument, "%s goes with the action %s, not %s; send it in a call of its own", parameter.name, parameter.actions, c.Action)
		}
	}
	return nil
}

func (c *Call) parseRead() (*wire.ProcessOp, error) {
	wait := defaultWait
	if c.Until != "" {
		wait = defaultUntilWait
	}
	switch {
	case c.Name == "":
		return nil, fault.New(fault.InvalidArgument, `name is missing; give the process's name, such as "web"`)
	case len(c.Name) > maxName || strings.ContainsFunc(c.Name, unicode.IsControl):
		return nil, fault.New(fault.InvalidArgument, "a process's name has at most %d bytes, and no control character; choose another", maxName)
	case len(c.Until) > maxUntil:
		return nil, fault.New(fault.TooLarge, "until has more than %d bytes; give a short piece of the text", maxUntil)
	case c.Wait != nil && *c.Wait < 0:
		return nil, fault.New(fault.InvalidArgument, "wait is %d; give a number of milliseconds from 0 up", *c.Wait)
	case c.Wait != nil:
		wait = time.Duration(min(*c.Wait, longestWait.Milliseconds())) * time.Millisecond
	}
	return &wire.ProcessOp{Action: "read", Name: c.Name, Until: c.Until, Wait: wait, Screen: c.Screen}, nil
}

func (c *Call) parseStart() error {
	env, err := params.Env(c.Env)
	switch {
	case err != nil:
		return err
	case strings.TrimSpace(c.Command) == "":
		return fault.New(fault.InvalidArgument, `command is missing; give one for Bash, such as "npm run dev"`)
	case len(c.Command) > maxCommand || strings.ContainsRune(c.Command, 0):
		return fault.New(fault.InvalidArgument, "the command has a NUL, or more than %d KiB; write it to a file, and start that", maxCommand>>10)
	case c.Screen && !c.Terminal:
		return fault.New(fault.InvalidArgument, "only a terminal has a screen; set terminal too, or leave screen out")
	}
	c.Act = &wire.ProcessOp{Action: "start", Name: c.Name, Command: c.Command, Cwd: c.Cwd, Env: env, Terminal: c.Terminal}
	c.Act.Rows, c.Act.Columns = defaultRows, defaultColumns
	if c.Streams != nil {
		c.Act.Action, c.Act.Terminal, c.Act.Rows, c.Act.Columns = "attach", true, side(c.Rows, defaultRows), side(c.Columns, defaultColumns)
		c.Act, c.Await = nil, c.Act
	}
	return params.Path(cmp.Or(c.Cwd, "."))
}

func side(asked, usual int) int { return min(max(cmp.Or(asked, usual), 1), largestSide) }

func (c *Call) parseWrite() error {
	switch {
	case c.Rows != 0:
		c.Act, c.Await = &wire.ProcessOp{Action: "resize", Name: c.Name, Rows: side(c.Rows, 0), Columns: side(c.Columns, defaultColumns)}, nil
		return nil
	case c.Input == "" && !c.Close:
		return fault.New(fault.InvalidArgument, `input is missing; give the text to send, such as "yes\n", or set close`)
	case len(c.Input) > maxInput:
		return fault.New(fault.TooLarge, "input has more than %d MiB; send it in parts, or write it to a file", maxInput>>20)
	}
	c.Act = &wire.ProcessOp{Action: "write", Name: c.Name, Input: []byte(c.Input), Close: c.Close}
	return nil
}

func (c *Call) parseSignal() error {
	name := strings.ToUpper(cmp.Or(strings.TrimLeft(strings.TrimSpace(c.Signal), "-"), "TERM"))
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(name, "SIG"))
	if number, err := strconv.Atoi(name); err == nil && number > 0 && number <= 64 {
		signal = syscall.Signal(number)
	}
	if signal == 0 {
		return fault.New(fault.InvalidArgument, "the signal %.40q is unknown; give one such as TERM, INT, HUP or KILL", c.Signal)
	}
	c.Act = &wire.ProcessOp{Action: "signal", Name: c.Name, Signal: int(signal)}
	return nil
}
