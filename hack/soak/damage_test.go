//go:build e2e

package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/protobuf/types/known/anypb"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/session"
	"ctrbox/internal/state"
)

const (
	// victim is the session whose stored files may be damaged. The callers check that their own lose nothing.
	victim = "victim"
	// victimPackage is in no caller's layer.
	victimPackage = packageCount
)

// keepDamaging runs beside the callers and the kills.
func (w *world) keepDamaging() {
	for turn, more := int(*seed%1000), true; more; turn, more = turn+1, !w.over() {
		w.damage(turn)
	}
}

// damage spoils or removes one stored file, each sort in its turn, and then has the victim removed.
func (w *world) damage(turn int) {
	id := w.bed.ID()
	w.insist("sandbox_session", testbed.Args{"action": "create", "name": victim, "language": "python"})
	// A build may never end between two kills, so once the layer has been damaged the victim may have to do without it.
	w.call(w.server(1), "sandbox_install", testbed.InstallArgs(victim, packageName(victimPackage)))
	w.insist("sandbox_file_ops", testbed.FileOp(victim, "write", "f", "content", "x"))
	w.insist("sandbox_session", testbed.Args{"action": "checkpoint", "name": victim, "checkpoint": "saved"})
	container, record := w.victimsRecord()
	targets := [][2]string{
		{"state.json", "state.json"}, {"records", ""}, {"audit files", "audit/*"}, {"layers' files", "layers/*/" + record.Packages.Language.Layer + "*"},
		{"disks", "disks/*/" + record.Disk + ".ext4"}, {"checkpoints", "disks/*/" + record.Checkpoints[0].Disk + ".ext4"},
	}
	kind, pattern := targets[turn%len(targets)][0], targets[turn%len(targets)][1]
	if kind == "layers' files" && record.Packages.Language.Layer == "" {
		kind, pattern = targets[0][0], targets[0][1]
	}
	w.count("damage to " + kind)
	paths, _ := filepath.Glob(filepath.Join(w.bed.StateDir, pattern))
	switch round := turn / len(targets); {
	case kind == "records":
		// Its checkpoint would become a session only once its server has ended, and so spoil the last count.
		_ = os.Remove(filepath.Join(filepath.Dir(testbed.DiskFiles(w.bed)[0]), record.Checkpoints[0].Disk+".ext4"))
		container.Extensions = map[string]typeurl.Any{"ctrbox.session": &anypb.Any{TypeUrl: "ctrbox.session", Value: []byte("{")}}
		w.withRecords(func(store containers.Store) error {
			_, err := store.Update(context.Background(), container, "extensions")
			return err
		})
	case len(paths) == 0:
		w.t.Errorf("there is no %s to damage", pattern)
	case round%2 == 0 || kind == "disks": // A mounted image is only removed, since spoiling it would test the kernel.
		_ = os.Remove(paths[round/2%len(paths)])
	default:
		_ = os.Truncate(paths[round/2%len(paths)], 10)
	}

	// A new process meets the damage first, and sweeps.
	testbed.Eventually(w.t, "a command works again", func() bool { return w.bed.Run(nil, "sessions").ExitCode == 0 })
	if w.bed.ID() != id {
		w.t.Errorf("the state folder's id went from %s to %s", id, w.bed.ID())
	}
	w.insist("sandbox_session", testbed.Args{"action": "destroy", "name": victim})
}

// insist repeats a call until it is answered. An earlier try may have taken effect.
func (w *world) insist(tool string, args testbed.Args) {
	testbed.Eventually(w.t, fmt.Sprint(tool, args, " is answered"), func() bool {
		reply, answered := w.call(w.server(1), tool, args)
		if answered && reply.IsError && !refused(reply, "already_exists") && !refused(reply, "not_found") {
			w.t.Errorf("%s %v: %s", tool, args, reply.Text())
		}
		return answered
	})
}

func (w *world) withRecords(use func(containers.Store) error) {
	testbed.Eventually(w.t, "containerd answers", func() bool {
		client, err := w.bed.Containerd()
		return err == nil && errors.Join(use(client.Containerd().ContainerService()), client.Close()) == nil
	})
}

func (w *world) victimsRecord() (container containers.Container, record session.Record) {
	w.withRecords(func(store containers.Store) (err error) {
		if container, err = store.Get(context.Background(), "session-"+w.bed.ID()+"-"+state.Digest(10, "root", victim)); err != nil {
			return err
		}
		return json.Unmarshal(container.Extensions["ctrbox.session"].GetValue(), &record)
	})
	return container, record
}
