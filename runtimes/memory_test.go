package runtimes

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestLargeSourcesArePreparedOneAtATimeAndHoldUpNoSmallOne(t *testing.T) {
	var large atomic.Int32
	small := &Runtime{Prepare: func(Call) Program { return Program{} }}
	r := &Runtime{Prepare: func(Call) Program {
		if large.Add(1) > 1 {
			t.Error("two large sources are handled at once")
		}
		defer large.Add(-1)
		time.Sleep(time.Millisecond)
		return small.Program(Call{Source: "1"})
	}}
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { r.Program(Call{Source: strings.Repeat("a;", smallSource)}) })
	}
	calls.Wait()
}
