package shell

import (
	"os/exec"
	"strings"
	"testing"
)

func TestShellWordsStayText(t *testing.T) {
	texts := []string{"", "it's", "$(exit 1) `exit 1` $HOME *", "a\nb\\", "'\\''"}
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s|' `+Words(texts...)).Output()
	if want := strings.Join(texts, "|") + "|"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
