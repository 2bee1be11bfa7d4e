package params

import (
	"strings"
	"testing"

	"ctrbox/internal/api"
)

func TestRefusalsNameTheRemedy(t *testing.T) {
	second := func(_ any, err error) error { return err }
	timeout := Quantity{Name: "timeout", Unit: "ms", Default: 30, Max: 10, Setting: "limits.timeout"}
	for want, err := range map[string]error{
		"language is missing; give one of python":    second(Runtime(" ", false)),
		`the language "cobol" is unknown`:            second(Runtime("cobol", false)),
		"leave ml out":                               second(Runtime("go", true)),
		"use one of read, write, list, delete":       second(Choice(api.FileRequest{}, "Operation", "move")),
		"leave it out for 10":                        second(timeout.Of(new(int64(0)))),
		"too_large: timeout is 11, and the limit is": second(timeout.Of(new(int64(11)))),
		`use a name without "="`:                     second(Env(map[string]string{"A=B": ""})),
		"pass large values in files":                 second(Env(map[string]string{"A": strings.Repeat("x", maxEnvBytes)})),
		"NUL character":                              Path("a\x00b"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLooseSpellingsAreTaken(t *testing.T) {
	if r, err := Runtime("", true); err != nil || r.Name != "ml" {
		t.Errorf("ml without a language gave %v", err)
	}
	if got, err := Choice(api.FileRequest{}, "Operation", " Read\n"); got != "read" {
		t.Errorf("got %q: %v", got, err)
	}
}

func TestSourceLosesOnlyWhatEditorsAndChatAdd(t *testing.T) {
	for given, want := range map[string]string{
		"\uFEFFa\r\nb":             "a\nb",
		"```python\nprint(1)\n```": "print(1)\n",
		"```\nunclosed":            "```\nunclosed",
		"a\r\n\x00":                "a\r\n\x00",
	} {
		if got := Source(given); got != want {
			t.Errorf("%q became %q", given, got)
		}
	}
}
