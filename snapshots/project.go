package snapshots

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/runtimes"
)

const (
	// manifestsFile is the file in which a project's layer holds the manifests that it was built from.
	manifestsFile = ".ctrbox-manifests"

	maxNotes     = 8
	maxNoteBytes = 1024
)

// Manifests returns what a project's layer was built from.
func (h *Hold) Manifests() (*runtimes.Manifests, error) {
	var manifests runtimes.Manifests
	text, err := os.ReadFile(filepath.Join(h.Folder, manifestsFile))
	if err == nil {
		err = json.Unmarshal(text, &manifests)
	}
	if err != nil {
		return nil, fault.Wrap(err, fault.NotFound, "the project's layer has lost its manifests; install the project again")
	}
	return &manifests, nil
}

// BuiltFrom reports whether the layer was built from these manifests. Nil stands for no project.
func (h *Hold) BuiltFrom(manifests *runtimes.Manifests) bool {
	return h.Project == manifestsDigest(manifests)
}

func manifestsDigest(manifests *runtimes.Manifests) string {
	if manifests == nil {
		return ""
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(manifests.Files)) {
		parts = append(parts, name, string(manifests.Files[name]))
	}
	return hash(parts...)
}

// admitProject narrows the builder's reach to the registries and the listed hosts, and only then gives it the manifests.
//
// Only a package manager knows its default registry, and only a registry knows where its files lie. So the locate
// phase first asks for a package of the installer's own choice, and the hosts that it reaches count as registries.
func (inst *installation) admitProject(ctx context.Context) (err error) {
	locating, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if err := inst.run(locating, phaseLocate); err != nil {
		// A private mirror need not have that package. If the registry is down, the next phase says so.
		inst.store.options.Log.Debug("the locate phase failed", zap.Error(err))
	}
	open := inst.proxy
	if err := open.Close(); err != nil {
		return err
	}
	folder := filepath.Join(inst.scratch, "project-host")
	if inst.proxy, err = inst.store.startProxy(ctx, inst.plan, folder, open.reachedOnly); err != nil {
		return err
	}
	return inst.writeManifests()
}

// writeManifests makes the builder's copy of the project, which the builder may change.
func (inst *installation) writeManifests() error {
	folder := filepath.Join(inst.callFolder, "project")
	// This fails if the name is taken, so no link of the builder's is followed.
	if err := os.Mkdir(folder, 0o755); err != nil {
		return err
	}
	for name, content := range inst.plan.Manifests.Files {
		if !fs.ValidPath(name) {
			return fault.New(fault.InvalidArgument, "the manifest %.200q lies outside the project; move it there", name)
		}
		file := filepath.Join(folder, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o644)); err != nil {
			return fault.Wrap(err, fault.InstallFailed, "the manifest %.200q cannot be copied for the builder; rename it, or free space on the host", name)
		}
	}
	first := int(inst.store.dir.FirstID)
	return filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, first+layout.UID, first+layout.GID))
	})
}

// admitFetched reads a project's resolved set again, before any package's code runs. Its fetch phase may have added
// what only the downloads show, such as a package inside another.
func (s *Store) admitFetched(inst *installation, layer *Layer) error {
	if inst.plan.Manifests == nil {
		return nil
	}
	fetched, err := inst.readResolved()
	if err != nil {
		return err
	}
	layer.Resolved, layer.Direct = fetched.packages, fetched.direct
	return s.checkResolved(inst.plan.Installer, fetched.packages)
}

// notes reads the sentences that the installer has left for the caller.
func (inst *installation) notes() (notes []string) {
	text, _ := readUntrusted(filepath.Join(inst.callFolder, "notes"))
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && len(notes) < maxNotes {
			notes = append(notes, strings.ToValidUTF8(line[:min(len(line), maxNoteBytes)], ""))
		}
	}
	return notes
}
