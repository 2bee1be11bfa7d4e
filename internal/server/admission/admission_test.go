package admission

import (
	"errors"
	"testing"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
)

func TestOneOwnerCannotTakeAllTheRoom(t *testing.T) {
	settings := config.Default()
	g, largest := New(settings), int64(settings.Limits.Request)
	var leaving []func()
	enter := func(owner string, bytes int64) error {
		leave, err := g.Enter(owner, bytes)
		if err == nil {
			leaving = append(leaving, leave)
		}
		return err
	}
	for range requestsInMemory {
		if err := enter("ada", largest); err != nil {
			t.Fatal(err)
		}
	}
	if err := enter("ada", largest); !fault.Is(err, fault.Busy) {
		t.Errorf("one more large request got %v", err)
	}
	for enter("ada", 10) == nil {
	}
	if usage := g.Usage("ada"); usage.Running <= settings.Limits.Queue || usage.Refused != 2 {
		t.Errorf("the owner's usage is %+v", usage)
	}
	if err := enter("bob", largest); err != nil {
		t.Errorf("another owner got %v", err)
	}

	if g.Drain(0) || !errors.Is(enter("bob", 10), ErrClosed) {
		t.Error("a drain must wait for requests, and admit none")
	}
	for _, leave := range leaving {
		leave()
	}
	if !g.Drain(time.Minute) || g.Usage("").Answered != len(leaving) {
		t.Errorf("after the drain: %+v", g.Usage(""))
	}
}
