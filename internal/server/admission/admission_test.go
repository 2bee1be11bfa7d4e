package admission

import (
	"errors"
	"strconv"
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

func TestAllOwnersTogetherAreBounded(t *testing.T) {
	settings := config.Default()
	g, largest := New(settings), int64(settings.Limits.Request)
	var leave func()
	for i := range ownersInMemory * requestsInMemory {
		var err error
		if leave, err = g.Enter(strconv.Itoa(i/2), largest); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := g.Enter("0", largest); !fault.Is(err, fault.Busy) {
		t.Errorf("a large request to a full server got %v", err)
	}
	if _, err := g.Enter("0", 0); err != nil {
		t.Errorf("a small request got %v", err)
	}
	leave()
	if _, err := g.Enter("0", largest); err != nil {
		t.Errorf("once there was room, a large request got %v", err)
	}
	if _, err := g.Enter("new", largest); err != nil {
		t.Errorf("an owner's only request got %v", err)
	}
}

func TestAClientThatDoesNotReadCostsOthersNoResult(t *testing.T) {
	const reply = 900_000
	g := New(config.Default())
	stopped, sibling, stranger := g.NewBacklog("ada"), g.NewBacklog("ada"), g.NewBacklog("bob")
	stopped.Add(maxUnread)
	stranger.Add(maxUnread / 2)
	if err := stopped.CheckRoom(reply); !fault.Is(err, fault.TooLarge) {
		t.Errorf("a full backlog gave %v", err)
	}
	if err := errors.Join(stopped.CheckRoom(100), sibling.CheckRoom(reply), stranger.CheckRoom(reply)); err != nil {
		t.Error(err)
	}
	stopped.Add(-reply)
	if err := stopped.CheckRoom(reply); err != nil {
		t.Errorf("after a reply was read: %v", err)
	}
}
