package snapshots

import (
	"reflect"
	"slices"
	"testing"

	"ctrbox/images"
	"ctrbox/internal/api/fault"
	"ctrbox/runtimes"
)

var python = runtimes.Find("python")

func planOf(t *testing.T, change func(*Request)) plan {
	t.Helper()
	request := Request{
		Runtime: python, Installer: python.Installer, Image: images.Image{Digest: "sha256:a"},
		Packages: []string{"six", "typing-extensions"}, Held: []Package{{Name: "a", Version: "1"}, {Name: "b", Version: "2"}},
	}
	change(&request)
	p, err := new(Store).plan(request)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// Each field of Request must say whether it is part of a layer's key. All that are listed are part of its pointer.
func TestKeys(t *testing.T) {
	changes := map[string]struct {
		change func(*Request)
		inKey  bool
	}{
		"Runtime":   {func(r *Request) { r.Runtime = runtimes.Find("ml") }, true},
		"Installer": {func(r *Request) { r.Installer = runtimes.SystemInstaller() }, true},
		"Image":     {func(r *Request) { r.Image.Digest = "sha256:b" }, true},
		"Base":      {func(r *Request) { r.Base = "other" }, true},
		"Packages":  {func(r *Request) { r.Packages = []string{"six"} }, false},
		"Held":      {func(r *Request) { r.Held = nil }, false},
		"Manifests": {func(r *Request) { r.Manifests = &runtimes.Manifests{Files: map[string][]byte{"a": nil}} }, true},
	}
	base, resolved := planOf(t, func(*Request) {}), resolution{lines: []string{"six 1"}}
	for field := range reflect.TypeFor[Request]().Fields() {
		if field.Name == "Earlier" {
			continue // It changes how the layer is built, and not what it holds.
		}
		test, known := changes[field.Name]
		if !known {
			t.Fatalf("decide whether Request.%s is part of the key", field.Name)
		}
		other := planOf(t, test.change)
		if other.pointer == base.pointer || (other.key(resolved) != base.key(resolved)) != test.inKey {
			t.Errorf("a change of %s has the wrong effect", field.Name)
		}
		if doubtful := (resolution{lines: resolved.lines, ranCode: true}); other.key(doubtful) == base.key(doubtful) {
			t.Errorf("after package code ran, a change of %s keeps the key", field.Name)
		}
	}
	respelt := planOf(t, func(r *Request) {
		r.Packages, r.Held = []string{"Typing_Extensions", "SIX", "six"}, []Package{{Name: "b", Version: "2"}, {Name: "a", Version: "1"}}
	})
	if respelt.pointer != base.pointer {
		t.Error("order, case or a repeat changed the pointer")
	}
}

func TestMerge(t *testing.T) {
	for _, test := range []struct{ set, added, want []string }{
		{[]string{"b==1"}, []string{"A"}, []string{"a", "b==1"}},
		{[]string{"b==1"}, []string{"b==2"}, []string{"b==2"}},
		{[]string{"b[x]==1"}, []string{"b"}, []string{"b[x]==1"}},
		{nil, []string{"b", "b==1", "b"}, []string{"b==1"}},
		{nil, []string{"b==1", "b==2"}, nil},
		{nil, []string{"-r"}, nil},
	} {
		got, err := Merge(python.Installer, test.set, test.added)
		if !slices.Equal(got, test.want) || fault.Is(err, fault.InvalidArgument) != (test.want == nil) {
			t.Errorf("%v and %v gave %v, %v", test.set, test.added, got, err)
		}
	}
}

func TestRules(t *testing.T) {
	for _, test := range []struct {
		language, name string
		allow, deny    []string
		blocked        bool
	}{
		{"python", "typing-extensions", nil, []string{"Typing_Extensions"}, true},
		{"python", "nvidia-cublas", nil, []string{"NVIDIA_*"}, true},
		{"python", "sixty", nil, []string{"six"}, false},
		{"python", "six", []string{"*"}, []string{"six"}, true},
		{"javascript", "lodash-get", []string{"lodash.get"}, nil, true},
		{"javascript", "@types/node", []string{"@types/*"}, nil, false},
		{"go", "example.org/a/b", []string{"example.org/*"}, nil, false},
		{"go", "example.org.evil.test/a", []string{"example.org/*"}, nil, true},
	} {
		store := &Store{options: Options{Allow: test.allow, Deny: test.deny}}
		err := store.checkResolved(runtimes.Find(test.language).Installer, []Package{{Name: test.name}})
		if fault.Is(err, fault.Blocked) != test.blocked {
			t.Errorf("%+v gave %v", test, err)
		}
	}
}

func TestParseResolved(t *testing.T) {
	got, valid := parseResolved("b 2 extra\n\na  1 image\na 1 image\n")
	if !valid || got.redundant || !slices.Equal(got.packages, []Package{{Name: "b", Version: "2"}, {Name: "a", Version: "1"}}) || !slices.IsSorted(got.lines) {
		t.Errorf("got %+v", got)
	}
	if got, _ := parseResolved("a 1 image\n"); !got.redundant {
		t.Error("a set that the image supplies is not redundant")
	}
	for _, text := range []string{"a\n", "a \x1b[0m\n"} {
		if _, valid := parseResolved(text); valid {
			t.Errorf("%q is valid", text)
		}
	}
}
