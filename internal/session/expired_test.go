package session

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
)

func newKeepingWorld(t *testing.T) *world {
	w := newWorld(t)
	w.Keep, w.Limits.RecoverDisk = 24*time.Hour, 100
	return w
}

// lapse makes a session one that expired some hours ago, and that no sweep has met.
func (w *world) lapse(s *Session, hours int) *Session {
	w.t.Helper()
	return w.must(w.change(w.t.Context(), s.ref(), func(s *Session) error {
		s.LastUsedAt, s.ExpiresAt = time.Unix(0, 0), time.Now().Add(-time.Duration(hours)*time.Hour)
		return w.save(w.t.Context(), s)
	}))
}

func (w *world) recover(name string) (*Session, error) {
	s, _, err := w.Recover(w.t.Context(), w.ref(name), 0)
	return s, err
}

// sweepLeaves sweeps, and checks which sessions are then expired, oldest first, and how many disks there are.
func (w *world) sweepLeaves(disks int, want ...*Session) {
	w.t.Helper()
	_, err := w.Sweep(w.t.Context())
	got, _ := w.ListExpired(w.t.Context(), ada)
	if err != nil || len(w.disks.IDs()) != disks || !slices.EqualFunc(got, want, func(a, b *Session) bool { return a.ID == b.ID }) {
		w.t.Fatalf("%d expired sessions and the disks %v are left: %v", len(got), w.disks.IDs(), err)
	}
}

func TestAnExpiredSessionComesBackWhole(t *testing.T) {
	for _, swept := range []bool{false, true} {
		w := newKeepingWorld(t)
		w.add("s", Record{Env: []string{"A=1"}})
		s, _, err := w.Checkpoint(t.Context(), w.ref("s"), "c")
		if s = w.lapse(w.must(s, err), 1); swept {
			w.sweepLeaves(2, s)
		}
		if _, err := w.Get(t.Context(), w.ref("s")); !fault.Is(err, fault.NotFound) || !strings.Contains(err.Error(), api.Timestamp(s.ExpiresAt)) {
			t.Errorf("got %v", err)
		}
		back := w.must(w.recover("s"))
		if back.ID != s.ID || back.Disk != s.Disk || len(back.Checkpoints) != 1 || len(back.Env) != 1 || w.host.Exists(s.Box.ID) || w.disks.Shelved(s.Disk) {
			t.Errorf("got %+v", back.Record)
		}
		w.runsWithLoss("s", false)
		w.sweepLeaves(2)
	}
}

func TestAnExpiredSessionOutlastsLaterOnesOfItsName(t *testing.T) {
	w := newKeepingWorld(t)
	first := w.lapse(w.add("s", Record{}), 2)
	second := w.lapse(w.add("s", Record{}), 1)
	w.add("s", Record{})
	if _, err := w.recover("s"); !fault.Is(err, fault.AlreadyExists) {
		t.Errorf("with the name taken: %v", err)
	}
	w.must(w.Destroy(t.Context(), w.ref(first.Name)))
	w.removing.Wait()
	w.sweepLeaves(2, first, second)
	for _, name := range []string{"s", first.ID} {
		got := w.must(w.recover(name))
		if want := map[string]string{"s": second.Disk, first.ID: first.Disk}[name]; got.Disk != want {
			t.Errorf("%s has the disk %s", name, got.Disk)
		}
		w.lapse(got, 3)
	}
	w.must(w.Destroy(t.Context(), w.ref(first.ID)))
	w.removing.Wait()
	w.sweepLeaves(1, second)
	w.lapse(w.add("s", Record{}), 1)
	w.must(w.Destroy(t.Context(), w.ref("s")))
	w.removing.Wait()
	if len(w.disks.IDs())+len(w.records.all) > 0 {
		t.Errorf("the disks %v or a record are left", w.disks.IDs())
	}
}

func TestAnExpiredSessionIsOnlyItsOwners(t *testing.T) {
	w := newKeepingWorld(t)
	s, bob := w.lapse(w.add("s", Record{}), 1), api.Caller{Owner: "bob"}
	for _, name := range []string{"s", s.ID} {
		ref, _ := ParseRef(bob, name)
		_, got := w.Get(t.Context(), ref)
		_, _, recovered := w.Recover(t.Context(), ref, 0)
		_, destroyed := w.Destroy(t.Context(), ref)
		for _, err := range []error{got, recovered, destroyed} {
			if !fault.Is(err, fault.NotFound) || strings.Contains(err.Error(), "expired at") {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
	if listed, _ := w.ListExpired(t.Context(), bob); len(listed) > 0 {
		t.Errorf("bob sees %+v", listed[0].Record)
	}
	w.sweepLeaves(1, s)
}

func TestTheOldestExpiredSessionsGoFirst(t *testing.T) {
	w := newKeepingWorld(t)
	expired := func(name string, hours int, size int) *Session {
		s := w.lapse(w.add(name, Record{}), hours)
		w.disks.sizes.Store(s.Disk, size)
		return s
	}
	expired("past its day", 25, 1)
	a, b := expired("a", 5, 10), expired("b", 4, 50)
	w.sweepLeaves(2, a, b)
	expired("over the whole budget", 3, 101)
	w.sweepLeaves(2, a, b)
	c := expired("c", 2, 45)
	w.sweepLeaves(2, b, c)
	if last := w.events[len(w.events)-1]; last.Type != audit.SessionDiscard || last.SessionID != a.ID || last.Details["reason"] != "room" {
		t.Errorf("got the event %+v", last)
	}

	// A process with other settings keeps them as long as they were promised.
	w.Keep = 0
	w.sweepLeaves(2, b, c)
	if got := w.surplus([]Record{{ID: "old", KeptUntil: time.Now().Add(-time.Second)}}); got["old"] != "age" {
		t.Errorf("got %v", got)
	}
}

func TestARefusedOrFailedRecoverLosesNothing(t *testing.T) {
	w := newKeepingWorld(t)
	s := w.lapse(w.add("s", Record{}), 1)
	w.sweepLeaves(1, s)
	w.records.refuse(io.ErrClosedPipe)
	if _, err := w.recover("s"); !errors.Is(err, io.ErrClosedPipe) || !w.disks.Shelved(s.Disk) {
		t.Errorf("a record that cannot be written gave %v", err)
	}
	w.records.refuse(nil)
	w.add("one", Record{})
	w.add("two", Record{})
	for name, want := range map[string]fault.Code{"s": fault.Busy, "one": fault.AlreadyExists, "never": fault.NotFound} {
		if _, err := w.recover(name); !fault.Is(err, want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	w.sweepLeaves(3, s)
}

func TestALostRecordLeavesTheExpiredExpiredAndTheLiveLive(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		w := newKeepingWorld(t)
		w.add("s", Record{})
		old, _, err := w.Checkpoint(t.Context(), w.ref("s"), "c")
		old = w.lapse(w.must(old, err), 1)
		live := w.add("s", Record{})
		if w.store(live, "{"); !damaged {
			_ = w.Store.remove(t.Context(), live.key())
		}
		w.sweepLeaves(3, old)
		if listed, _ := w.List(t.Context(), ada); len(listed) != 1 || listed[0].Name != "s" || listed[0].Disk != live.Disk {
			t.Errorf("got %+v", listed)
		}
	}
}
