//go:build e2e

package frontends

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestSetupAsksAboutTheRegistries(t *testing.T) {
	bed, file := testbed.New(t), filepath.Join(t.TempDir(), "config.toml")
	const own = "[network] # Ours.\nhosts = [\"example.test\"]\n"
	for _, c := range []struct{ before, flag, answer, after string }{
		{own, "--no-share", "n\n", own},
		{own, "--yes", "y\n", own},
		{own, "--no-share", "y\n", strings.Replace(own, "\n", "\nregistries = true\n", 1)},
		{"", "--registries", "", "\n[network]\nregistries = true\n"},
		{"network.registries = false\n", "--no-share", "y\n", "network.registries = false\n"},
		{"security = \"strict\"\n", "--no-share", "y\n", "security = \"strict\"\n"},
	} {
		testbed.WriteHostFile(t, file, c.before)
		output := bed.Run(strings.NewReader(c.answer), "setup", "--config", file, "--no-share", c.flag, "bash")
		if after, _ := os.ReadFile(file); output.ExitCode != 0 || string(after) != c.after {
			t.Errorf("%+v gave %+v, and the file\n%s", c, output, after)
		}
	}
	daemonFails(t, bed.Run(nil, "setup", "--config", file, "--no-share", "--registries"), "strict never offers")
	daemonFails(t, bed.WithConfig("network = {hosts = []}").Run(nil, "setup", "--no-share", "--registries"), "add registries = true there")
}
