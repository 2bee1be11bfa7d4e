package images

import (
	"reflect"
	"slices"
	"testing"
	"time"

	records "github.com/containerd/containerd/v2/core/images"

	"ctrbox/runtimes"
)

func TestWhatChangesAKey(t *testing.T) {
	cases := map[string]struct {
		change                 func(*runtimes.Runtime, *Options)
		apt, script, wholeKeys bool
	}{
		"Title":     {func(r *runtimes.Runtime, _ *Options) { r.Recipe.Steps[0].Title = "x" }, false, false, false},
		"Apt":       {func(r *runtimes.Runtime, _ *Options) { r.Recipe.Steps[0].Apt = []string{"x"} }, true, true, true},
		"Backports": {func(r *runtimes.Runtime, _ *Options) { r.Recipe.Steps[0].Backports = []string{"x"} }, true, true, true},
		"Npm":       {func(r *runtimes.Runtime, _ *Options) { r.Recipe.Steps[1].Npm = map[string]string{"a": "x"} }, false, true, true},
		"Wheel":     {func(r *runtimes.Runtime, _ *Options) { r.Recipe.Steps[1].Wheel = "x" }, false, true, true},
		"Script":    {func(r *runtimes.Runtime, _ *Options) { r.Recipe.Steps[1].Script = "x" }, false, true, true},
		"Env":       {func(r *runtimes.Runtime, _ *Options) { r.Recipe.Env = []string{"A=x"} }, false, true, true},
		"Version":   {func(r *runtimes.Runtime, _ *Options) { r.Version = []string{"x"} }, false, false, true},
		"Base":      {func(_ *runtimes.Runtime, o *Options) { o.Base = "x" }, true, true, true},
		"Bootstrap": {func(_ *runtimes.Runtime, o *Options) { o.Base = Bootstrap }, false, false, false},
	}
	for field := range reflect.TypeFor[runtimes.Step]().Fields() {
		if _, ok := cases[field.Name]; !ok {
			t.Errorf("say whether Step.%s changes a key", field.Name)
		}
	}
	planWith := func(change func(*runtimes.Runtime, *Options)) plan {
		var s Store
		r := &runtimes.Runtime{Name: "r", Recipe: runtimes.Recipe{Steps: []runtimes.Step{{Apt: []string{"a"}}, {Script: "s"}}}}
		change(r, &s.options)
		return s.plan(r)
	}
	before := planWith(func(*runtimes.Runtime, *Options) {})
	for name, c := range cases {
		after := planWith(c.change)
		got := []bool{after.stages[2].key != before.stages[2].key, after.stages[3].key != before.stages[3].key, after.key != before.key}
		if want := []bool{c.apt, c.script, c.wholeKeys}; !slices.Equal(got, want) {
			t.Errorf("%s changes the keys of the apt step, the script and the image: %v, want %v", name, got, want)
		}
	}
}

func TestOutdated(t *testing.T) {
	now := time.Now()
	var all []records.Image
	for ref, days := range map[string]int{
		imagePrefix + "a:new": 1, imagePrefix + "a:before": 30, imagePrefix + "a:oldest": 31,
		imagePrefix + "b:settled": 8, imagePrefix + "b:before": 9,
		unfinishedPrefix + "a:recent": 6, unfinishedPrefix + "a:abandoned": 10,
		"localhost/operator:1": 50, "localhost/operator:2": 51, "localhost/operator:3": 52,
	} {
		all = append(all, records.Image{Name: ref, UpdatedAt: now.AddDate(0, 0, -days)})
	}
	wantList(t, "outdated", outdated(all, now), imagePrefix+"b:before", unfinishedPrefix+"a:abandoned", imagePrefix+"a:oldest")
}

func wantList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}
