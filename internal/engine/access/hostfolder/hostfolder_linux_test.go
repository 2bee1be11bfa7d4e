package hostfolder

import (
	"testing"
)

func TestSources(t *testing.T) {
	offers := Offers{{Path: "/srv/data"}, {Path: "/Users/ada/ctrbox"}}
	for text, want := range map[string]string{
		"/srv/data/": "/srv/data", "/srv/data/a/../b": "/srv/data/b", "~/ctrbox/in": "/Users/ada/ctrbox/in",
		"~/.ssh": "", "~/ctrbox/../.ssh": "", "data": "", "": "", "/srv/data\x00": "",
	} {
		if got, err := offers.Source(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestTargets(t *testing.T) {
	for text, want := range map[string]string{
		"": "data", "./in/": "in", "/workspace/x/y": "x/y", "v1..2": "v1..2", "takenover": "takenover",
		".": "", "/workspace": "", "/tmp": "", "a/../..": "", "/workspace/../etc": "", "taken": "", "taken/here/below": "",
	} {
		if got, err := Target(text, "/srv/data", []string{"taken/here"}); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}
