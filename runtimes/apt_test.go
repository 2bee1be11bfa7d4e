package runtimes

import "testing"

func TestParseDebianPackage(t *testing.T) {
	for spec, want := range map[string]Requirement{
		" JQ ":            {Name: "jq", Spec: "jq"},
		"g++":             {Name: "g++", Spec: "g++"},
		"vim=2:9.1~RC1-2": {Name: "vim", Spec: "vim=2:9.1~RC1-2", Pinned: true},
		"":                {}, "-y": {}, "jq-": {}, "jq=1-": {}, "./a.deb": {}, "a.deb": {}, "jq/sid": {},
		"lib*": {}, "?essential": {}, "a b": {}, "jq\nbc": {},
	} {
		if got, err := parseDebianPackage(spec); got != want || (err == nil) != (want != Requirement{}) {
			t.Errorf("%q gave %+v, %v", spec, got, err)
		}
	}
}
