//go:build e2e

package images

import (
	"os"
	"testing"
	"time"

	"ctrbox/internal/api/fault"
)

func TestUpdateRunsEachStepOnceAndKeepsTheImageIfItFails(t *testing.T) {
	// Other tests count on the shared namespace's common step, so this one works on a copy.
	shared, s := sharedStore(t), emptyStore(t, Options{Base: Bootstrap})
	archive, err := os.Create(t.TempDir() + "/plain.tar")
	check(t, err)
	defer archive.Close()
	check(t, shared.Export(t.Context(), archive, recipe("plain")))
	_, err = archive.Seek(0, 0)
	check(t, err)
	_, err = s.Import(t.Context(), archive)
	check(t, err)

	const stamp = "date +%s%N >/stamp"
	first, second := recipe("first", stamp), recipe("second", stamp, `[ -z "${GONOSUMDB##*fail*}" ] && exit 3; true`)
	t.Setenv("GONOSUMDB", "example.test")
	old, _ := ensure(t, s, second)
	since, changed := time.Now(), s.Changed()
	var steps []string
	record := func(step string) { steps = append(steps, step) }
	fresh, err := s.Update(t.Context(), first, since, record)
	check(t, err)
	wantList(t, "steps", steps, "Everyday tools (2/3)", stamp+" (3/3)")
	if !old.Built.Before(since) || fresh.Built.Before(since) || !s.Changed().After(changed) {
		t.Errorf("built at %v and then at %v, in an update of %v", old.Built, fresh.Built, since)
	}

	t.Setenv("GONOSUMDB", "fail.test") // A step sees the host's registry settings.
	_, err = s.Update(t.Context(), second, since, record)
	wantFault(t, err, fault.Unavailable, "ctrbox images update", "unchanged")
	if kept, _ := ensure(t, s, second); kept.Digest != old.Digest {
		t.Error("a failed update replaced the image")
	}

	t.Setenv("GONOSUMDB", "example.test")
	steps = nil
	updated, err := s.Update(t.Context(), second, since, record)
	check(t, err)
	stampOf := func(image Image) string { return readFile(t, mountImage(t, s, image), "stamp") }
	if len(steps) != 1 || updated.Ref != old.Ref || stampOf(updated) != stampOf(fresh) {
		t.Errorf("want the first image's new steps, and one more, got %q", steps)
	}
}
