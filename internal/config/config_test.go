package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func loadText(t *testing.T, toml string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(toml), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, nil)
}

func TestValuesWorkAsPeopleWriteThem(t *testing.T) {
	t.Setenv("CTRBOX_POOL_REUSE", "No")
	t.Setenv("CTRBOX_DENY_SYSCALLS", "mknod, mknodat")
	t.Setenv("LOG_LEVEL", "WARNING")
	c, err := loadText(t, "\uFEFFsecurity = 'Strict'\r\n[limits]\r\nmemory = '1.5 GB'\r\nworkspace = 1_073_741_824\r\n"+
		"code = '2Mi'\r\ncpus = 2\r\nttl = '7d'\r\n[images.use]\r\nPy = 'a/b'\r\n")
	if err != nil {
		t.Fatal(err)
	}
	limits := c.SandboxLimits()
	if limits.MemoryBytes != 1536<<20 || limits.WorkspaceBytes != 1<<30 || limits.CPUs != 2 || limits.Pids != 64 || c.Limits.Code != 2<<20 ||
		c.Limits.TTL.Std() != 7*24*time.Hour || c.Images.Use["python"] != "a/b" || c.Pool.Reuse || len(c.DenySyscalls) != 2 || c.LogLevel != "warn" {
		t.Errorf("%+v", c)
	}
}

func TestMistakesNameTheirSetting(t *testing.T) {
	for toml, want := range map[string]string{
		"\n[limits]\nmemroy = '1g'":                     `line 3: there is no setting "limits.memroy"`,
		"[limits]\nmemory = 512":                        "limits.memory",
		"[limits]\nmemory = 'lots'":                     "not a size",
		"[limits]\ntimeout = 30000":                     "unit",
		"[limits]\ncpus = -1":                           "limits.cpus",
		"[limits]\ncpus = '2'":                          "line 2: the value has the wrong type",
		"security = strict":                             "line 1",
		"[pool.min_by_language]\ncobol = 1":             `"cobol"`,
		"security = 'strict'\n[audit]\nenabled = false": "audit.enabled",
		"[[patterns]]\nlanguage = 'cobol'\nmatch = 'x'": "cobol",
	} {
		if _, err := loadText(t, toml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", toml, err)
		}
	}
	t.Setenv("CTRBOX_LIMITS_PIDS", "many")
	if _, err := loadText(t, ""); err == nil || !strings.Contains(err.Error(), "CTRBOX_LIMITS_PIDS") {
		t.Error(err)
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for key := range fields(reflect.ValueOf(Default()).Elem(), "") {
		if !strings.Contains(string(page), "`"+key+"`") {
			t.Errorf("docs/configuration.md lacks `%s`", key)
		}
	}
}
