package e2b

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/server/web"
	"ctrbox/internal/sys/shell"
)

// The answer to /execute is a line of JSON for each event. drivers/e2b/kernel.py writes those of Python itself.

const (
	kernelStartTimeout = 30 * time.Second
	lastEvent          = `{"type":"end_of_execution"}` + "\n"
)

type executeBody struct {
	Code     string            `json:"code"`
	Context  string            `json:"context_id"`
	Language string            `json:"language"`
	Env      map[string]string `json:"env_vars"`
}

func (c *call) execute() error {
	var b executeBody
	if err := c.ReadJSON(&b); err != nil {
		return err
	}
	in, err := defaultContext(b.Language)
	if b.Context != "" {
		in, err = c.findContext(b.Context)
	}
	if err != nil {
		return err
	}
	out := &startingWriter{to: c.Exchange, start: func() { c.W.Header().Set("Content-Type", "application/x-ndjson") }}
	if in.Language == "python" {
		err = c.runInKernel(in, b, out)
	} else {
		err = c.runInSession(in, b, out)
	}
	if err != nil {
		if c.abortIfGone(); !out.started {
			return err
		}
		emitError(out, "SandboxError", web.FaultOf(err).Message, "")
	}
	_, _ = io.WriteString(out, lastEvent)
	return nil
}

func emit(out io.Writer, event object) { _ = json.NewEncoder(out).Encode(event) }

func emitError(out io.Writer, name, value, traceback string) {
	emit(out, object{"type": "error", "name": name, "value": value, "traceback": traceback})
}

// textEvents sends what is written to it as stdout or stderr, and holds back a character that is not whole yet.
type textEvents struct {
	out  io.Writer
	kind string
	rest []byte
	// end is the last part of the text.
	end []byte
}

func (t *textEvents) Write(p []byte) (int, error) {
	text := append(t.rest, p...)
	whole := len(wire.WithoutPartialEnd(text))
	if whole > 0 {
		emit(t.out, object{"type": t.kind, "text": string(text[:whole]), "timestamp": time.Now().UnixNano()})
	}
	t.rest, t.end = bytes.Clone(text[whole:]), append(t.end[max(0, len(t.end)-16<<10):], p...)
	return len(p), nil
}

// dialKernel starts a context's kernel if that does not run.
func (c *call) dialKernel(in codeContext, code string) (net.Conn, error) {
	for began, started := time.Now(), false; ; started = true {
		connected, err := web.Do(c.Exchange, api.ConnectRequest{Session: c.sandbox.ID, Port: in.Port, Python: &code})
		if err == nil {
			return connected.Conn, nil
		} else if !errors.Is(err, api.ErrNotListening) {
			return nil, err
		}
		if !started {
			command := "exec python3 " + layout.Drivers + "/e2b/kernel.py " + strconv.Itoa(in.Port)
			_, err := c.piped(api.PipedRequest{Action: "start", Name: kernelPrefix + in.ID, Command: command, Cwd: in.Cwd, Env: c.env(nil), NoInput: true})
			if err != nil && !fault.Is(err, fault.AlreadyExists) {
				return nil, err
			}
		}
		if time.Since(began) > kernelStartTimeout || !retry.Sleep(c.R.Context(), 10*time.Millisecond) {
			return nil, fault.New(fault.Unavailable, "the context's Python did not start; check the sandbox's variables and memory, or restart the context")
		}
	}
}

func (c *call) runInKernel(in codeContext, b executeBody, out io.Writer) error {
	kernel, err := c.dialKernel(in, b.Code)
	if err != nil {
		return err
	}
	defer kernel.Close()
	// The kernel interrupts the code when this connection closes.
	ctx, cancel := context.WithTimeout(c.R.Context(), c.Settings.Limits.Timeout.Std())
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = kernel.Close() })()
	emit(kernel, object{"code": b.Code, "env": b.Env})
	if c.installsInVain(b.Code) {
		_, _ = io.WriteString(&textEvents{out: out, kind: "stderr"}, offlineNote)
	}
	for events, lineStart := bufio.NewReaderSize(kernel, 64<<10), true; ; {
		part, err := events.ReadSlice('\n')
		if lineStart && string(part) == lastEvent {
			return nil
		}
		if lineStart = err == nil; err == nil || errors.Is(err, bufio.ErrBufferFull) {
			_, err = out.Write(part)
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fault.New(fault.TooLarge, "the code ran longer than %s (limits.timeout), and was interrupted", c.Settings.Limits.Timeout.Std())
		} else if err != nil {
			return fault.New(fault.Unavailable, "the context's Python ended, most likely at the sandbox's memory limit; the next code starts without its variables")
		}
	}
}

var (
	// thrown finds the error in what Node.js or Bun prints.
	thrown = regexp.MustCompile(`(?m)^(\w*(?:Error|Exception))(?: \[\w+\])?: (.*)$`)
	// plainString is a string as their REPLs print it, where that has no escapes.
	plainString = regexp.MustCompile(`^(?:'([^\\']*)'|"([^\\"]*)")$`)
)

// entering returns code that moves a new interpreter into a context's folder, or "".
func entering(in codeContext) string {
	if in.Language == "bash" {
		return `[ "$PWD" != ` + layout.Workspace + ` ] || cd ` + shell.Words(in.Cwd)
	} else if exits[in.Language] != "" {
		return `if (process.cwd() === "` + layout.Workspace + `") process.chdir(` + encode(in.Cwd) + `)`
	}
	return ""
}

func (c *call) runInSession(in codeContext, b executeBody, out io.Writer) error {
	if strings.TrimSpace(b.Code) == "" {
		return nil
	}
	if code := entering(in); code != "" {
		if _, err := web.Do(c.Exchange, in.request(c.sandbox, code)); err != nil {
			return err
		}
	}
	stderr, request := &textEvents{out: out, kind: "stderr"}, in.request(c.sandbox, b.Code)
	request.Env, request.Timeout = c.env(b.Env), new(c.Settings.Limits.Timeout.Std().Milliseconds())
	request.Streams = &api.Streams{Stdout: &textEvents{out: out, kind: "stdout"}, Stderr: stderr}
	result, err := web.Do(c.Exchange, request)
	if err != nil {
		return err
	}
	for _, image := range result.Images {
		emit(out, object{"type": "result", strings.TrimPrefix(image.MIMEType, "image/"): image.Base64})
	}
	if text := result.Result; text != "" {
		emit(out, object{"type": "result", "text": plainString.ReplaceAllString(text, "$1$2"), "is_main_result": true})
	}
	if code := *cmp.Or(result.ExitCode, new(0)); code != 0 {
		name, value := "ExitCode", strings.Join(append([]string{strconv.Itoa(code)}, result.Notes...), " ")
		if found := thrown.FindSubmatch(stderr.end); found != nil {
			name, value = string(found[1]), string(found[2])
		}
		emitError(out, name, value, string(stderr.end))
	}
	return nil
}
