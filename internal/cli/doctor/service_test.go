package doctor

import (
	"strings"
	"testing"
	"time"

	"ctrbox/internal/api/stored"
)

func TestToolchainsWarnsOfOldImagesAndDebiansNode(t *testing.T) {
	now := time.Now()
	for want, image := range map[string]stored.Image{
		"old: go (91 days)":    {Name: "go", Ref: "localhost/ctrbox/go:1", Created: now, Built: now.Add(-91 * 24 * time.Hour)},
		"old: rust (100 days)": {Name: "rust", Ref: "localhost/ctrbox/rust:1", Created: now.Add(-100 * 24 * time.Hour)},
		"v20.19.2 is Debian's": {Name: "javascript", Ref: "localhost/ctrbox/javascript:1", Version: "v20.19.2", Built: now},
	} {
		got := Toolchains([]stored.Image{image}, now)
		if len(got) != 1 || got[0].Status != Warning || !strings.Contains(got[0].Detail, want) || !strings.Contains(got[0].Remedy, "images update") {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
	if got := Toolchains([]stored.Image{
		{Name: "javascript", Ref: "localhost/ctrbox/javascript:1", Version: "v24.1.0", Created: now.AddDate(-1, 0, 0), Built: now},
		{Name: "javascript", Ref: "example.test/own:1", Version: "v22.0.0"},
	}, now); got != nil {
		t.Errorf("an updated image and the operator's own gave %+v", got)
	}
}
