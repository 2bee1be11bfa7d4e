package config

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"

	"ctrbox/internal/api/fault"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

var (
	namespaceForm = regexp.MustCompile(`^[A-Za-z0-9]+([._-][A-Za-z0-9]+)*$`)
	moduleName    = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+)*$`)
	logLevels     = []string{"debug", "info", "warn", "error"}
)

func (c *Config) validate() (err error) {
	if c.Security, err = oci.ParseLevel(string(c.Security)); err != nil {
		return err
	}
	c.LogLevel = strings.Replace(strings.ToLower(c.LogLevel), "warning", "warn", 1)
	if err := c.defineLanguages(); err != nil {
		return err
	}
	if err := c.validatePrograms(); err != nil {
		return err
	}
	if c.Pool.MinByLanguage, err = byRuntime("pool.min_by_language", c.Pool.MinByLanguage); err != nil {
		return err
	}
	if c.Images.Use, err = byRuntime("images.use", c.Images.Use); err != nil {
		return err
	}
	if from := c.Images.PrebuiltFrom(); from != "" {
		if _, err := reference.ParseNamed(from + "/python"); err != nil {
			return fault.New(fault.InvalidArgument, "images.prebuilt is %q (%v); write it as REGISTRY/FOLDER, with no scheme and no tag, or as none", from, err)
		}
	}
	if _, err := Scanners(c.Patterns); err != nil {
		return err
	}
	sandbox, limits, pool := c.SandboxLimits(), c.Limits, c.Pool
	if err := c.validateAccess(); err != nil {
		return err
	}
	if err := cmp.Or(c.Packages.validate(), c.Cluster.complete()); err != nil {
		return err
	}
	return firstBroken([]rule{
		{slices.Contains(logLevels, c.LogLevel), "log_level", "be debug, info, warn or error"},
		{namespaceForm.MatchString(c.Namespace) && len(c.Namespace) <= 76, "namespace", "be letters and digits, joined by single dots, dashes or underscores"},
		{c.StateDir != "" && !strings.ContainsAny(c.StateDir, ",:\n"), "state_dir", "be a path without a comma or a colon, which overlay mounts cannot take"},
		{sandbox.MemoryBytes >= 32<<20, "limits.memory", `be at least "32MiB", with its unit`},
		{sandbox.CPUs >= 0.01 && !math.IsInf(sandbox.CPUs, 0), "limits.cpus", "be at least 0.01"},
		{sandbox.Pids >= 32, "limits.pids", "be at least 32, as the threads of the agent and the interpreter count too"},
		{sandbox.WorkspaceBytes >= 16<<20, "limits.workspace", `be at least "16MiB", with its unit`},
		{limits.MaxMemory == 0 || limits.MaxMemory >= 32<<20, "limits.max_memory", `be at least "32MiB", with its unit`},
		{limits.MaxCPUs >= 0, "limits.max_cpus", "be a positive number"},
		{limits.MaxPids >= 0 && limits.MaxPids <= 1<<22, "limits.max_pids", "be a positive number, up to the kernel's 4194304"},
		{limits.MaxWorkspace == 0 || limits.MaxWorkspace >= 16<<20, "limits.max_workspace", `be at least "16MiB", with its unit`},
		{limits.TotalMemory == 0 || limits.TotalMemory >= 128<<20, "limits.total_memory", `be at least "128MiB", with its unit`},
		{limits.Request >= 1<<10, "limits.request", `be at least "1KiB"`},
		{limits.Code > 0, "limits.code", "be more than 0"},
		{limits.Timeout.Std() >= time.Millisecond, "limits.timeout", `be a duration with its unit, like "1h"`},
		{limits.TTL.Std() >= time.Second, "limits.ttl", `be a duration with its unit, like "30d"`},
		{limits.RecoverDisk == 0 || limits.RecoverDisk >= 1<<20, "limits.recover_disk", `be a size with its unit, like "10GiB"`},
		{limits.Outbox == 0 || limits.Outbox >= 1<<20, "limits.outbox", `be a size with its unit, like "10GiB"`},
		{c.Server.FilesSize == 0 || c.Server.FilesSize >= 1<<20, "server.files_size", `be a size with its unit, like "1GiB"`},
		{c.Server.FilesFor.Std() >= time.Second, "server.files_for", `be a duration with its unit, like "1d"`},
		{c.Outbox == "" || strings.HasPrefix(c.Outbox, "/") || strings.HasPrefix(c.Outbox, "~/"), "outbox", `be a full path, or begin with "~/"`},
		{limits.Packages >= 0, "limits.packages", "not be negative"},
		{limits.Sessions >= 0, "limits.sessions", "not be negative"},
		{limits.Checkpoints >= 0, "limits.checkpoints", "not be negative"},
		{limits.Queue > 0, "limits.queue", "be at least 1"},
		{pool.Min >= 0, "pool.min", "not be negative"},
		{pool.Disks >= 0, "pool.disks", "not be negative"},
		{!slices.ContainsFunc(pool.WarmLibraries, func(name string) bool { return !moduleName.MatchString(name) }),
			"pool.warm_libraries", `name Python modules as they are imported, like "skimage.filters"`},
		{pool.Max > 0, "pool.max", "be at least 1"},
		{pool.MaxUses > 0, "pool.max_uses", "be at least 1"},
		{pool.Idle.Std() >= time.Millisecond, "pool.idle", `be a duration with its unit, like "5m"`},
		{pool.MaxAge.Std() >= time.Millisecond, "pool.max_age", `be a duration with its unit, like "15m"`},
		{pool.CheckEvery.Std() >= 10*time.Millisecond, "pool.check_every", `be a duration with its unit, like "30s"`},
		{c.Server.ReadTimeout.Std() >= 10*time.Millisecond, "server.read_timeout", `be a duration with its unit, like "10s"`},
		{c.Audit.MaxAge.Std() >= time.Second, "audit.max_age", `be a duration with its unit, like "30d"`},
		{c.Audit.Enabled || c.Security != oci.Strict, "audit.enabled", "be true at level strict"},
	})
}

// rule is what a setting must be, and whether it is.
type rule struct {
	holds     bool
	key, must string
}

func firstBroken(rules []rule) error {
	for _, rule := range rules {
		if !rule.holds {
			return fault.New(fault.InvalidArgument, "the setting %s (%s) must %s", rule.key, Variable(rule.key), rule.must)
		}
	}
	return nil
}

// byRuntime replaces a table's keys, which may be aliases such as "py", with the runtimes' names.
func byRuntime[V any](key string, table map[string]V) (map[string]V, error) {
	named := map[string]V{}
	for name, value := range table {
		runtime := runtimes.Find(name)
		if runtime == nil {
			return nil, fault.New(fault.InvalidArgument, "the setting %s names %q; use one of %s",
				key, name, strings.Join(runtimes.Names(runtimes.All()), ", "))
		}
		named[runtime.Name] = value
	}
	return named, nil
}

// Pattern is an operator's own pattern.
type Pattern = runtimes.Pattern

// Scanners returns, for the name of each language, a function that finds its built-in patterns and the operator's.
func Scanners(patterns []Pattern) (_ map[string]func(source string) []runtimes.Finding, err error) {
	names, extra := runtimes.Names(runtimes.Languages()), map[string][]Pattern{}
	for _, p := range patterns {
		name := strings.ToLower(p.Language)
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("pattern %q is for the unknown language %q: use one of %s", p.Match, p.Language, strings.Join(names, ", "))
		}
		extra[name] = append(extra[name], p)
	}
	scanners := map[string]func(string) []runtimes.Finding{}
	for _, name := range names {
		if scanners[name], err = runtimes.Find(name).Scanner(extra[name]...); err != nil {
			return nil, err
		}
	}
	return scanners, nil
}
