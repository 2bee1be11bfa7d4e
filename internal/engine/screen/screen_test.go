package screen

import (
	"encoding/json"
	"strings"
	"testing"

	"ctrbox/internal/config"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

func TestEachLevelRefusesNotesOrPasses(t *testing.T) {
	const (
		risky       = `{"construct":"os","line":1}`
		destructive = `{"construct":"shutil.rmtree(","line":2,"destructive":true}`
		both        = "import os\nshutil.rmtree('x')"
	)
	rules := []config.Pattern{{Language: "Python", Match: "shutil.rmtree(", Destructive: true}}
	for _, c := range []struct {
		level                           oci.Level
		runtime, source, refused, noted string
	}{
		{oci.Strict, "python", "print(1)", "null", "null"},
		{oci.Strict, "python", both, risky, "null"},
		{oci.Strict, "ml", both, risky, "null"},
		{oci.Standard, "python", "import os", "null", "[" + risky + "]"},
		{oci.Standard, "ml", both, destructive, "null"},
		{oci.Standard, "javascript", both, "null", "null"},
		{oci.Permissive, "python", "import os", "null", "null"},
		{oci.Permissive, "python", both, "null", "[" + destructive + "]"},
	} {
		screen, err := New(c.level, rules)
		if err != nil {
			t.Fatal(err)
		}
		got, err := json.Marshal(screen.Check(runtimes.Find(c.runtime), c.source))
		if want := `{"Refused":` + c.refused + `,"Noted":` + c.noted + `}`; err != nil || string(got) != want {
			t.Errorf("%s, %s %q: got %s (%v), want %s", c.level, c.runtime, c.source, got, err, want)
		}
	}
}

func TestPatternsThatCannotMatchAreRefused(t *testing.T) {
	for _, p := range []config.Pattern{{Language: "cobol", Match: "x"}, {Language: "ml", Match: "x"}, {Language: "python", Match: "# comment"}} {
		if _, err := New(oci.Strict, []config.Pattern{p}); err == nil || !strings.Contains(err.Error(), p.Language) {
			t.Errorf("%+v: got %v, want an error that names the language", p, err)
		}
	}
}
