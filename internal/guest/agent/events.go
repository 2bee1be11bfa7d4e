package agent

import (
	"bytes"

	"ctrbox/internal/guest/wire"
)

const (
	maxEventName = 32
	maxNoteBytes = 1024
	// maxImageBytes bounds one image, and all of a reply's together, in base64.
	maxImageBytes = 2 << 20
)

// eventParser splits a driver's events as their bytes arrive, and keeps a bounded part of each value.
type eventParser struct {
	limit  func(name string) int
	handle func(name string, value wire.Output)

	name    []byte
	inValue bool
	value   wire.Capture
}

func (e *eventParser) write(p []byte) {
	for len(p) > 0 {
		part, rest, ended := bytes.Cut(p, []byte{0})
		if !e.inValue {
			var name []byte
			name, part, e.inValue = bytes.Cut(part, []byte{' '})
			e.name = append(e.name, name[:min(len(name), maxEventName-len(e.name))]...)
			e.value.Limit = e.limit(string(e.name))
		}
		_, _ = e.value.Write(part)
		if ended {
			e.handle(string(e.name), e.value.Take())
			e.name, e.inValue = e.name[:0], false
		}
		p = rest
	}
}
