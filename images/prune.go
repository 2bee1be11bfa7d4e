package images

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	records "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"

	"ctrbox/runtimes"
)

// keepOld is how long an unfinished image waits for its build to go on. It is also how long a
// replaced image stays, for the servers that still run the older version of ctrbox.
const keepOld = 7 * 24 * time.Hour

// Prune deletes the records of old images. containerd then frees the layers that no other image, container
// or package layer uses. Every build and import ends with a Prune.
func (s *Store) Prune(ctx context.Context) error {
	all, err := s.records.List(ctx)
	if err != nil {
		return s.explain(ctx, err, "list the images")
	}
	var current []string
	for _, runtime := range runtimes.All() {
		current = append(current, s.plan(runtime).ref())
	}
	for _, ref := range outdated(all, time.Now()) {
		if !slices.Contains(current, ref) {
			err = errors.Join(err, s.deleteRecord(ctx, ref))
		}
	}
	if unlock, held := s.dir.Try(aptListsLock); held == nil {
		defer unlock()
		err = errors.Join(err, s.removeOldAptLists())
	}
	return s.explain(ctx, err, "remove old images")
}

// outdated returns the images to delete. It keeps each runtime's newest image and, for keepOld, the one before it.
func outdated(all []records.Image, now time.Time) []string {
	slices.SortFunc(all, newestFirst)
	newer := map[string][]time.Time{}
	var refs []string
	for _, record := range all {
		name, _, _ := strings.Cut(record.Name, ":")
		var old bool
		if strings.HasPrefix(name, unfinishedPrefix) {
			old = now.Sub(record.UpdatedAt) > keepOld
		} else if strings.HasPrefix(name, imagePrefix) {
			successors := newer[name]
			old = len(successors) > 1 || len(successors) == 1 && now.Sub(successors[0]) > keepOld
			newer[name] = append(successors, record.UpdatedAt)
		}
		if old {
			refs = append(refs, record.Name)
		}
	}
	return refs
}

func newestFirst(a, b records.Image) int { return b.UpdatedAt.Compare(a.UpdatedAt) }

// Remove deletes every image of a runtime: all versions, unfinished ones, and the operator's.
// Sandboxes that run on them go on.
func (s *Store) Remove(ctx context.Context, runtime *runtimes.Runtime) error {
	current, err := s.ref(runtime)
	if err != nil {
		return err
	}
	all, err := s.records.List(ctx)
	for _, record := range all {
		name, _, _ := strings.Cut(record.Name, ":")
		if record.Name == current || name == imagePrefix+runtime.Name || name == unfinishedPrefix+runtime.Name {
			err = errors.Join(err, s.deleteRecord(ctx, record.Name))
		}
	}
	return s.explain(ctx, err, "remove the "+runtime.Name+" image")
}

func (s *Store) deleteRecord(ctx context.Context, ref string) error {
	if err := s.records.Delete(ctx, ref); !errdefs.IsNotFound(err) {
		return err
	}
	return nil
}
