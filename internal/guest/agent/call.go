package agent

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"ctrbox/internal/guest/wire"
)

const (
	maxNotes  = 16
	maxImages = 8
)

// call is one piece of code under way, and what it has produced since the last reply.
type call struct {
	wire.Call
	// stream, if set, takes the output in place of the captures.
	stream *wire.Conn
	// done carries the exit code of the driver's "done" event. stop asks for an interrupt. ended is closed once the outcome is final.
	done  chan int
	stop  chan struct{}
	ended chan struct{}
	// compiled carries the event of that name.
	compiled chan struct{}
	began    time.Time

	mu             sync.Mutex
	stdout, stderr wire.Capture
	outcome        wire.Outcome
	imageBytes     int
}

func newCall(spec wire.Call, conn *wire.Conn) *call {
	c := &call{
		Call: spec, done: make(chan int, 1), stop: make(chan struct{}, 1), ended: make(chan struct{}),
		compiled: make(chan struct{}, 1),
		stdout:   wire.Capture{Limit: spec.MaxOutput}, stderr: wire.Capture{Limit: spec.MaxOutput},
		outcome: wire.Outcome{Running: true, Timeout: spec.Timeout, Before: spec.Before},
	}
	if spec.Stream {
		c.stream = conn
	}
	return c
}

// output records what the code printed. It returns false if the call is already over.
func (c *call) output(kind wire.Kind, p []byte) bool {
	if c.stream != nil {
		_, _ = c.stream.Writer(kind).Write(p)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.outcome.Running {
		return false
	}
	// A streamed call is captured too: the server derives its notes from the end of the standard error.
	if kind == wire.Stdout {
		_, _ = c.stdout.Write(p)
	} else {
		_, _ = c.stderr.Write(p)
	}
	return true
}

func (c *call) event(name string, value wire.Output) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch name {
	case "result":
		c.outcome.Value = value
	case "note":
		text, _ := value.Text()
		c.note(text)
	case "image":
		if value.Cut() || len(c.outcome.Images) == maxImages || c.imageBytes+len(value.Head) > maxImageBytes {
			c.note("Some images were left out, to keep the reply small. Show fewer at once, or save them as files.")
			return
		}
		c.imageBytes += len(value.Head)
		c.outcome.Images = append(c.outcome.Images, string(value.Head))
	case "file":
		if len(c.outcome.Shown) == maxImages {
			c.note("Some pages were left out. Show fewer at once, or save them as files and name those in outputs.")
			return
		}
		c.outcome.Shown = append(c.outcome.Shown, wire.EscapeName(string(value.Head)))
	case "compiled":
		if c.outcome.CompiledAfter == 0 {
			c.outcome.CompiledAfter = time.Since(c.began)
			c.compiled <- struct{}{}
		}
	case "compile-failed":
		c.outcome.CompileFailed = true
	case "done":
		code, _ := strconv.Atoi(string(value.Head))
		select {
		case c.done <- code & 0xff:
		default:
		}
	}
}

// note adds a note unless it is a repeat. The caller holds mu.
func (c *call) note(text string) {
	if len(c.outcome.Notes) < maxNotes && !slices.Contains(c.outcome.Notes, text) {
		c.outcome.Notes = append(c.outcome.Notes, text)
	}
}

func (c *call) update(change func(*wire.Outcome)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.outcome)
}

func (c *call) markInterrupted() {
	c.update(func(outcome *wire.Outcome) { outcome.Interrupted = true })
}

// take returns and clears what the call has produced since the last take.
func (c *call) take() *wire.Outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.outcome
	if taken.Running {
		taken.Stdout, taken.Stderr = c.stdout.TakeFullRunes(), c.stderr.TakeFullRunes()
		taken.TimedOut, taken.Interrupted = false, false
	} else {
		taken.Stdout, taken.Stderr = c.stdout.Take(), c.stderr.Take()
	}
	c.outcome.Value, c.outcome.Notes, c.outcome.Images, c.outcome.StateLost, c.imageBytes = wire.Output{}, nil, nil, false, 0
	c.outcome.Shown = nil
	return &taken
}

const maxBackgroundBytes = 8 << 10

// background keeps the start and the end of what is printed outside any call.
type background struct {
	mu      sync.Mutex
	capture wire.Capture
}

func (b *background) write(p []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, _ = b.capture.Write(p)
}

func (b *background) take() wire.Output {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.capture.TakeFullRunes()
}

func (b *background) discard() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.capture.Take()
}
