package runtimes

import (
	"sync"
)

// smallSource is the size up to which any number of sources are handled at once. Screening or preparing one takes many times its size in memory.
const smallSource = 16 << 10

var largeSource sync.Mutex

// oneAtATime waits until no other large source is being handled, unless this one is small.
func oneAtATime(source string) (done func()) {
	if len(source) <= smallSource {
		return func() {}
	}
	largeSource.Lock()
	return largeSource.Unlock
}

// Program calls Prepare, and bounds the memory that all such calls take together.
func (r *Runtime) Program(call Call) Program {
	defer oneAtATime(call.Source)()
	return r.Prepare(call)
}
