package session

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/sandbox"
)

// runsWithLoss fails the test unless the next call succeeds, and says that state was lost exactly if it should.
func (w *world) runsWithLoss(name string, want bool) {
	w.t.Helper()
	if outcome, err := w.execute(w.t.Context(), name); err != nil || outcome.StateLost != want {
		w.t.Fatalf("got stateLost %v, not %v: %v", outcome.StateLost, want, err)
	}
}

func TestAStoppedSessionIsRevivedAndSaysSoOnce(t *testing.T) {
	w := newWorld(t)
	before := w.add("s", Record{})
	w.runsWithLoss("s", false)
	w.host.Kill(before.Box.ID)
	if state := w.must(w.Get(t.Context(), w.ref("s"))).State(); state != api.Stopped {
		t.Errorf("the session is %s", state)
	}
	// A request whose reply cannot say it leaves the loss for the next one.
	after := w.must(w.Use(t.Context(), w.ref("s"), func(s *Session) error { return s.Box.Check(t.Context()) }))
	if after.Disk != before.Disk || after.Box.ID == before.Box.ID || w.host.Exists(before.Box.ID) {
		t.Errorf("the session went from %+v to %+v", before.Record, after.Record)
	}
	w.runsWithLoss("s", true)
	w.runsWithLoss("s", false)
}

func TestCodeIsNeverRepeatedAfterItsSandboxIsLost(t *testing.T) {
	w := newWorld(t)
	s := w.add("s", Record{})
	var runs atomic.Int32
	w.onExec(func(wire.Request) *wire.Reply { runs.Add(1); return nil })
	if _, err := w.execute(t.Context(), "s"); !fault.Is(err, fault.Unavailable) || runs.Load() != 1 || w.host.Exists(s.Box.ID) {
		t.Errorf("after %d runs: %v", runs.Load(), err)
	}
	w.onExec(nil)
	w.runsWithLoss("s", true)
}

func TestADestroyDuringACallIsNamedAsTheCause(t *testing.T) {
	w := newWorld(t)
	w.add("s", Record{})
	destroyed := make(chan error, 1)
	w.onExec(func(wire.Request) *wire.Reply {
		_, err := w.Destroy(t.Context(), w.ref("s"))
		destroyed <- err
		return nil
	})
	if _, err := w.execute(t.Context(), "s"); !fault.Is(err, fault.NotFound) || !strings.Contains(err.Error(), "destroyed during this call") {
		t.Fatalf("got %v", err)
	}
	if err := <-destroyed; err != nil {
		t.Error(err)
	}
}

func TestCancellingStopsTheCodeAndDetachingDoesNot(t *testing.T) {
	for cause, stops := range map[error]bool{context.Canceled: true, api.ErrDetached: false} {
		w := newWorld(t)
		w.add("s", Record{})
		ctx, cancel := context.WithCancelCause(t.Context())
		w.onExec(func(wire.Request) *wire.Reply {
			cancel(cause)
			<-t.Context().Done()
			return nil
		})
		if _, err := w.execute(ctx, "s"); !errors.Is(err, context.Canceled) || w.wasAsked(wire.OpInterrupt) != stops {
			t.Errorf("%v: interrupted is %v: %v", cause, !stops, err)
		}
	}
}

func TestASessionWhoseLayerIsGoneStartsWithoutIt(t *testing.T) {
	w := newWorld(t)
	s := w.add("s", Record{Packages: sandbox.Packages{Language: sandbox.Installed{Specs: []string{"six"}, Layer: "key"}}})
	w.host.Kill(s.Box.ID)
	w.layerGone = true
	w.runsWithLoss("s", true)
	if got := w.must(w.Get(t.Context(), w.ref("s"))).Packages.Language; got.Layer != "" || len(got.Specs) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAServerRestartsASessionToTakeAFolderAway(t *testing.T) {
	w := newWorld(t)
	w.add("s", Record{Access: sandbox.Access{Mounts: []sandbox.Mount{{Source: "/data", Target: "data"}}}})
	w.withdrawn, w.Serving = true, false
	if _, err := w.execute(t.Context(), "s"); !fault.Is(err, fault.Blocked) {
		t.Errorf("a command got %v", err)
	}
	w.Serving = true
	w.runsWithLoss("s", true)
	w.withdrawn = false
	w.runsWithLoss("s", false)
	if mount := w.must(w.Get(t.Context(), w.ref("s"))).Mounts[0]; mount.IsAbsent() {
		t.Errorf("the folder did not come back: %+v", mount)
	}
}

func TestOnlyANewRootFilesystemRestartsASessionForPackages(t *testing.T) {
	w := newWorld(t)
	s := w.add("s", Record{})
	turn, err := w.TakeTurn(t.Context(), w.ref("s"))
	if err != nil {
		t.Fatal(err)
	}
	defer turn.End()
	set := sandbox.Packages{System: sandbox.Installed{Specs: []string{"jq"}}}
	if same := w.must(turn.SwitchPackages(t.Context(), s, set)); same.Box.ID != s.Box.ID || same.StateLost {
		t.Error("a package that the image has restarted the session")
	}
	set.Base = "snapshot"
	if other := w.must(turn.SwitchPackages(t.Context(), s, set)); other.Box.ID == s.Box.ID || !other.StateLost {
		t.Error("a new root filesystem did not restart the session")
	}
}
