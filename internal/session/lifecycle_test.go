package session

import (
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/state"
)

func TestARefusedOrFailedCreateLeavesNothing(t *testing.T) {
	w := newWorld(t)
	w.add("one", Record{})
	w.records.refuse(io.ErrClosedPipe)
	if _, err := w.Create(t.Context(), w.ref("two"), Record{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a record that cannot be written gave %v", err)
	}
	w.records.refuse(nil)
	w.add("two", Record{})
	for name, want := range map[string]fault.Code{"one": fault.AlreadyExists, "three": fault.Busy} {
		if _, err := w.Create(t.Context(), w.ref(name), Record{}); !fault.Is(err, want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if disks, boxes := w.disks.IDs(), state.Names(w.Dir.Run+"/sandboxes"); len(disks) != 2 || len(boxes) != 2 {
		t.Errorf("two sessions have the disks %v and the sandboxes %v", disks, boxes)
	}
}

func TestASessionIsOnlyItsOwnersAndAnAdmins(t *testing.T) {
	w := newWorld(t)
	s := w.add("s", Record{})
	for _, caller := range []api.Caller{{Owner: "bob"}, {Owner: "bob", Admin: true}} {
		ref, _ := ParseRef(caller, s.ID)
		_, err := w.Get(t.Context(), ref)
		listed, _ := w.List(t.Context(), caller)
		if (err == nil) != caller.Admin || (len(listed) == 1) != caller.Admin {
			t.Errorf("%+v lists %d sessions, and gets %v", caller, len(listed), err)
		}
	}
}

func TestAnIDDoesNotNameALaterSession(t *testing.T) {
	w := newWorld(t)
	first := w.add("s", Record{})
	w.must(w.Destroy(t.Context(), w.ref("s")))
	w.removing.Wait()
	w.add("s", Record{})
	if _, err := w.Get(t.Context(), w.ref(first.ID)); !fault.Is(err, fault.NotFound) {
		t.Errorf("got %v", err)
	}
}

func TestTheSweepRemovesAnExpiredSessionUnlessItsTurnIsTaken(t *testing.T) {
	w := newWorld(t)
	kept, old := w.add("kept", Record{}), w.add("old", Record{})
	turn, _ := w.TakeTurn(t.Context(), w.ref("old"))
	w.must(w.change(t.Context(), w.ref("old"), func(s *Session) error {
		s.LastUsedAt, s.ExpiresAt = time.Unix(0, 0), time.Unix(1, 0)
		return w.save(t.Context(), s)
	}))
	if _, err := w.Sweep(t.Context()); err != nil || !w.host.Exists(old.Box.ID) {
		t.Fatalf("a session in use was swept: %v", err)
	}
	turn.End()
	held, err := w.Sweep(t.Context())
	if err != nil || !held[kept.Box.ID] || w.host.Exists(old.Box.ID) || !slices.Equal(w.disks.IDs(), []string{kept.Disk}) {
		t.Errorf("the disks %v are left: %v", w.disks.IDs(), err)
	}
	if len(w.events) != 1 || w.events[0].SessionID != old.ID || w.events[0].Details["reason"] != "expired" {
		t.Errorf("got the events %+v", w.events)
	}
}

func TestARestoreSwitchesDisksWholeOrNotAtAll(t *testing.T) {
	w := newWorld(t)
	first := w.add("s", Record{}).Disk
	s, _, err := w.Checkpoint(t.Context(), w.ref("s"), "good")
	saved := w.must(s, err).Checkpoints[0].Disk
	if _, _, err := w.Checkpoint(t.Context(), w.ref("s"), "another"); !fault.Is(err, fault.TooLarge) {
		t.Errorf("a checkpoint past the limit gave %v", err)
	}
	w.records.refuse(io.ErrClosedPipe)
	if _, err := w.Restore(t.Context(), w.ref("s"), "good"); err == nil || !slices.Equal(w.disks.IDs(), []string{first, saved}) {
		t.Errorf("a failed restore left %v: %v", w.disks.IDs(), err)
	}
	w.records.refuse(nil)
	if s = w.must(w.Restore(t.Context(), w.ref("s"), "good")); !slices.Equal(w.disks.IDs(), []string{saved, s.Disk}) {
		t.Errorf("a restore left %v", w.disks.IDs())
	}
	w.runsWithLoss("s", false)
}

func TestATurnIsAwaitedOnlyAsLongAsTheCallersPatience(t *testing.T) {
	w := newWorld(t)
	w.add("s", Record{})
	turn, _ := w.TakeTurn(t.Context(), w.ref("s"))
	defer turn.End()
	ref, _ := ParseRef(api.Caller{Owner: ada.Owner, Patience: time.Millisecond, Since: time.Now()}, "s")
	if _, err := w.TakeTurn(t.Context(), ref); !fault.Is(err, fault.Busy) {
		t.Errorf("got %v", err)
	}
}

func TestAForkToTheNameThatIsBeingCreatedDoesNotWaitForItself(t *testing.T) {
	w := newWorld(t)
	forked := make(chan error)
	w.booting = func() {
		go func() {
			_, err := w.Fork(t.Context(), w.ref("s"), w.ref("s"), ForkOptions{})
			forked <- err
		}()
		time.Sleep(50 * time.Millisecond) // It lets the fork begin first. The other order must give the same answer.
	}
	w.add("s", Record{})
	if err := <-forked; !fault.Is(err, fault.AlreadyExists) {
		t.Errorf("got %v", err)
	}
}
