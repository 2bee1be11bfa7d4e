package runtimes

import (
	"strings"
	"testing"
)

func TestEveryLanguageIsDescribed(t *testing.T) {
	for _, r := range Languages() {
		for word, want := range map[string]string{"{all}": r.wording.title, "{any}": r.wording.title, "{installers}": r.wording.installer} {
			if got := Describe(word); want == "" || !strings.Contains(got, want) {
				t.Errorf("%s is %q, which leaves out %s: set its wording", word, got, r.Name)
			}
		}
	}
	if got := list([]string{"Go"}, " and "); got != "Go" {
		t.Errorf("a list of one is %q", got)
	}
}

func TestInstallersAnswerToTheirUsualNames(t *testing.T) {
	known := map[string]string{"python": "uv pip pip3", "javascript": "npm bun", "typescript": "npm bun", "go": "go", "rust": "cargo", "bash": "apt apt-get"}
	for language, own := range known {
		for _, name := range strings.Fields("uv pip pip3 npm bun go cargo apt apt-get conda") {
			want := strings.Contains(" "+own+" ", " "+name+" ")
			if got := Find(language).Installer.AnswersTo(" " + strings.ToUpper(name)); got != want {
				t.Errorf("the installer of %s answers to %s: %v, want %v", language, name, got, want)
			}
		}
	}
}
