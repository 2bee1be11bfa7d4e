package sandbox

import (
	"encoding/json"
	"slices"
	"testing"

	"ctrbox/runtimes"
)

func TestASetOfTheFirstReleaseTakesMoreEcosystems(t *testing.T) {
	var old Packages
	if err := json.Unmarshal([]byte(`{"language": {"specs": ["six"], "layer": "a"}, "system": {"specs": ["jq"], "layer": "b"}}`), &old); err != nil {
		t.Fatal(err)
	}
	own := runtimes.Find("python")
	first := old.With(own, own.ForManager("npm"), Installed{Specs: []string{"zod"}, Layer: "c", Project: &runtimes.Project{Folder: "web"}})
	second := first.With(own, own.ForManager("cargo"), Installed{Specs: []string{"itoa"}})
	if want := []string{"six", "cargo:itoa", "npm:zod", "npm:project:web", "apt:jq"}; !slices.Equal(second.Names(), want) {
		t.Errorf("got %v", second.Names())
	}
	// A checkpoint may hold the earlier set.
	if !slices.Equal(second.Layers(), []string{"a", "c"}) || len(first.Others) != 1 || second.Of(own, own).Layer != "a" {
		t.Errorf("got %+v after %+v", second, first)
	}
}
