package session

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/types/known/anypb"
)

// store replaces a session's stored record with other bytes.
func (w *world) store(s *Session, content string) {
	container, _ := w.records.Get(w.t.Context(), w.Store.containerID(s.key()))
	container.Extensions = map[string]typeurl.Any{extension: &anypb.Any{Value: []byte(content)}}
	_, _ = w.records.Update(w.t.Context(), container)
	w.cache.forget(s.key())
}

func TestARecordWithAnyGapIsRebuiltAndItsDiskKept(t *testing.T) {
	for _, gap := range []string{`"id"`, `"owner"`, `"runtime"`, `"ttl"`, `"expiresAt"`, `"disk"`, `"sandbox"`, `}`} {
		w := newWorld(t)
		s := w.add("s", Record{Env: []string{"A=1"}})
		whole, _ := json.Marshal(s.Record)
		w.store(s, strings.Replace(string(whole), gap, `"other"`, 1))
		if _, err := w.Get(t.Context(), w.ref("s")); !errors.Is(err, errDamaged) {
			t.Errorf("without %s: got %v", gap, err)
		}
		if _, err := w.Sweep(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := w.must(w.Get(t.Context(), w.ref("s"))); got.Disk != s.Disk || !slices.Equal(got.Env, s.Env) || time.Until(got.ExpiresAt) < 1000*time.Hour {
			t.Errorf("without %s: got %+v", gap, got.Record)
		}
		w.runsWithLoss("s", true)
	}
}

func TestARescuedDiskDoesNotDisplaceANewSessionOfItsName(t *testing.T) {
	w := newWorld(t)
	old := w.add("s", Record{})
	_ = w.Store.remove(t.Context(), old.key())
	fresh := w.add("s", Record{})
	listed, err := w.List(t.Context(), ada)
	if err != nil || len(listed) != 2 || listed[0].ID != fresh.ID || listed[1].Name != "rescued-"+old.Disk || listed[1].Disk != old.Disk {
		t.Errorf("got %+v: %v", listed, err)
	}
}

func TestOnlyADeadServersDisposableDiskIsRemoved(t *testing.T) {
	w := newWorld(t)
	s := w.add("s", Record{})
	const dead = "0123456789-1"
	live, _ := w.disks.Copy(t.Context(), s.Disk)
	w.disks.ids = append(w.disks.ids, dead)
	_, _ = w.disks.Mark(dead), w.disks.Mark(s.Disk)
	if _, err := w.Sweep(t.Context()); err != nil || !slices.Equal(w.disks.IDs(), []string{s.Disk, live}) || w.disks.Marked(s.Disk) {
		t.Errorf("the disks %v are left: %v", w.disks.IDs(), err)
	}
}

func TestARestoreThatFailsAsTheRecordIsLostKeepsThePresentDisk(t *testing.T) {
	w := newWorld(t)
	present := w.add("s", Record{})
	s, _, err := w.Checkpoint(t.Context(), w.ref("s"), "saved")
	saved := w.must(s, err).Checkpoints[0].Disk
	w.booting = func() {
		_ = w.Store.remove(t.Context(), present.key())
		w.records.refuse(io.ErrClosedPipe)
	}
	if _, err := w.Restore(t.Context(), w.ref("s"), "saved"); err == nil {
		t.Fatal("the restore did not fail")
	}
	if !slices.Equal(w.disks.IDs(), []string{present.Disk, saved}) || w.disks.Marked(present.Disk) {
		t.Errorf("the disks %v are left", w.disks.IDs())
	}
}

func TestADiskThatCannotBeMountedNowIsLeftForLater(t *testing.T) {
	w := newWorld(t)
	s := w.add("s", Record{})
	w.store(s, "{")
	w.disks.unmountable = io.ErrClosedPipe
	if _, err := w.Destroy(t.Context(), w.ref("s")); !errors.Is(err, io.ErrClosedPipe) || len(w.records.all) != 1 {
		t.Errorf("there are %d records: %v", len(w.records.all), err)
	}
	w.disks.unmountable = nil
	w.must(w.Destroy(t.Context(), w.ref("s")))
	w.removing.Wait()
	if len(w.disks.IDs())+len(w.records.all) > 0 || w.host.Exists(s.Box.ID) {
		t.Errorf("the disks %v, a record or the sandbox are left", w.disks.IDs())
	}
}
