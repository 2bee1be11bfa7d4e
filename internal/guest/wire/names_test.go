package wire

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEscapeName(f *testing.F) {
	for _, name := range []string{
		"plain.txt", "żółw", "caf\xe9", "\xef\xbf", "pr\uFFFDface", "\uFFFDxE9", "\uFFFDx2F", "\xe9xE9", "\uFFFDxE\xe9", "\xc3\uFFFDxA9",
	} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		escaped := EscapeName(name)
		if !utf8.ValidString(escaped) || UnescapeName(escaped) != name {
			t.Errorf("%q becomes %q, and then %q", name, escaped, UnescapeName(escaped))
		}
		if utf8.ValidString(name) && !strings.Contains(name, escapeMark) && escaped != name {
			t.Errorf("the valid name %q becomes %q", name, escaped)
		}
		if strings.Count(UnescapeName(name), "/") != strings.Count(name, "/") {
			t.Errorf("%q gains a slash", name)
		}
	})
}
