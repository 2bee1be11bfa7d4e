package processes

import (
	"io"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

// ParsePiped checks a request. The call has only an Act.
func ParsePiped(request api.PipedRequest) (*Call, error) {
	c := &Call{ProcessRequest: api.ProcessRequest{
		Action: request.Action, Name: request.Name, Command: request.Command, Cwd: request.Cwd, Env: request.Env,
	}}
	c.Act = &wire.ProcessOp{Action: request.Action, Input: request.Input, Close: request.Close, Signal: request.Signal}
	switch {
	case request.Action == "start":
		if err := c.parseStart(); err != nil {
			return nil, err
		}
	case request.Action == "follow":
		c.Streams = &api.Streams{Stdout: &afterMark{request.Stdout, request.Following}, Stderr: request.Stderr}
	case len(request.Input) > api.MaxPipedInput:
		return nil, fault.New(fault.TooLarge, "the input has more than %d KiB; send it in parts", api.MaxPipedInput>>10)
	}
	c.Act.Piped, c.Act.Name, c.Act.Terminal, c.Act.NoInput = true, request.Name, request.Terminal, request.NoInput
	c.Act.Rows, c.Act.Columns, c.Act.Lifetime = side(request.Rows, defaultRows), side(request.Columns, defaultColumns), request.Lifetime
	return c, nil
}

// afterMark takes off the byte with which the agent begins to answer a follow.
type afterMark struct {
	to     io.Writer
	marked func()
}

func (w *afterMark) Write(p []byte) (int, error) {
	if w.marked == nil || len(p) == 0 {
		return w.to.Write(p)
	}
	w.marked()
	w.marked = nil
	n, err := w.to.Write(p[1:])
	return n + 1, err
}

// Piped returns the result of any action.
func Piped(report wire.ProcessReport) *api.PipedResult {
	result := &api.PipedResult{PID: report.PID, ExitCode: report.ExitCode & 0xff}
	for _, p := range report.All {
		if p.Running && p.Piped {
			result.Running = append(result.Running, api.PipedProcess{PID: p.PID, Name: p.Name, Command: p.Command, Terminal: p.Terminal})
		}
	}
	return result
}
