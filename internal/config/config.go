// Package config holds the operator's settings. A flag wins over a variable, which wins over the TOML file.
//
// Each key of the file has a variable: CTRBOX_, then its table and its name in capitals, as in
// CTRBOX_LIMITS_MEMORY. docs/configuration.md lists them all.
package config

import (
	"cmp"
	"runtime"
	"strings"
	"time"

	"ctrbox/internal/api/stored"
	"ctrbox/internal/api/version"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// Config is every setting. Load validates it.
type Config struct {
	Security  oci.Level `toml:"security"`
	Address   string    `toml:"address"`
	Namespace string    `toml:"namespace"`
	StateDir  string    `toml:"state_dir"`
	LogLevel  string    `toml:"log_level"`
	// Outbox is the folder for the files that are handed to the user. It may begin with "~/", and is empty by default.
	Outbox string `toml:"outbox"`
	// DenySyscalls and Patterns add to what the level denies.
	DenySyscalls []string  `toml:"deny_syscalls"`
	Patterns     []Pattern `toml:"patterns"`

	Limits Limits `toml:"limits"`
	Pool   Pool   `toml:"pool"`
	Images Images `toml:"images"`
	Audit  Audit  `toml:"audit"`
	Server Server `toml:"server"`

	Cluster Cluster `toml:"cluster"`

	// Mounts and Network are what a session may ask to reach outside its sandbox.
	Mounts   []Mount  `toml:"mounts"`
	Network  Network  `toml:"network"`
	Packages Packages `toml:"packages"`

	Languages map[string]runtimes.Definition `toml:"languages"`
	Templates map[string]Template            `toml:"templates"`
}

// Limits caps sandboxes and requests.
type Limits struct {
	// These four default to the level's.
	Memory    Size    `toml:"memory"`
	CPUs      float64 `toml:"cpus"`
	Pids      int64   `toml:"pids"`
	Workspace Size    `toml:"workspace"`
	// These four are the ceilings of what a call can ask for. Package room has their defaults.
	MaxMemory    Size    `toml:"max_memory"`
	MaxCPUs      float64 `toml:"max_cpus"`
	MaxPids      int64   `toml:"max_pids"`
	MaxWorkspace Size    `toml:"max_workspace"`
	// TotalMemory caps all sandboxes together. It defaults to most of the host's.
	TotalMemory Size `toml:"total_memory"`

	Request  Size     `toml:"request"`
	Code     Size     `toml:"code"`
	Timeout  Duration `toml:"timeout"`
	Packages int      `toml:"packages"`
	Sessions int      `toml:"sessions"`
	Queue    int      `toml:"queue"`
	TTL      Duration `toml:"ttl"`
	// Checkpoints caps those of one session.
	Checkpoints int `toml:"checkpoints"`
	// RecoverFor is how long an expired session's files are kept, and RecoverDisk caps all such files together.
	RecoverFor  Duration `toml:"recover_for"`
	RecoverDisk Size     `toml:"recover_disk"`
	// Outbox caps the files in a user's outbox together.
	Outbox Size `toml:"outbox"`
}

// Pool shapes the warm pool.
type Pool struct {
	// Min is how many unused sandboxes each language keeps ready, unless MinByLanguage says otherwise.
	Min           int            `toml:"min"`
	MinByLanguage map[string]int `toml:"min_by_language"`
	Max           int            `toml:"max"`
	Idle          Duration       `toml:"idle"`
	CheckEvery    Duration       `toml:"check_every"`
	Reuse         bool           `toml:"reuse"`
	MaxUses       int            `toml:"max_uses"`
	MaxAge        Duration       `toml:"max_age"`
	// Disks is how many empty workspace disks wait for new sessions.
	Disks int `toml:"disks"`
	// WarmMemory bounds the sandboxes that have imported libraries ahead. WarmLibraries adds modules to those that they may import.
	WarmMemory    Size     `toml:"warm_memory"`
	WarmLibraries []string `toml:"warm_libraries"`

	minIsSet bool
}

// FollowsUse reports whether Min holds only for the languages that are called, as it does unless the operator sets it.
func (p Pool) FollowsUse() bool { return !p.minIsSet }

// Images holds the operator's own images.
type Images struct {
	Base string `toml:"base"`
	// Prebuilt is a registry's folder of images, or "none". PrebuiltFrom gives its default.
	Prebuilt string `toml:"prebuilt"`
	// Use maps a language, or "ml", to an image that replaces its recipe.
	Use map[string]string `toml:"use"`
}

// PrebuiltFrom returns where to look for an image before building it, or "". The release's own images are for those who have chosen no base.
func (i Images) PrebuiltFrom() string {
	switch {
	case i.Prebuilt == "none":
		return ""
	case i.Prebuilt == "" && i.Base == "":
		return version.Images
	}
	return strings.TrimSuffix(i.Prebuilt, "/")
}

// Server shapes `ctrbox serve --listen`.
type Server struct {
	// Group, a name or a number, may use the unix socket.
	Group string `toml:"group"`
	// Drain is how long a server that is told to stop waits for the calls under way.
	Drain Duration `toml:"drain"`

	// Tokens is a folder with a file for each token. It replaces those of `ctrbox token add`.
	Tokens string `toml:"tokens"`

	TLSCert string `toml:"tls_cert"`
	TLSKey  string `toml:"tls_key"`
	// PlainHTTP allows HTTP without TLS on an address that is not loopback.
	PlainHTTP bool `toml:"plain_http"`
	// Hosts adds to the names under which the server may be addressed. Origins lists the web pages that may call it.
	Hosts   []string `toml:"hosts"`
	Origins []string `toml:"origins"`
	// ReadTimeout is how long a request's headers may take, and each MiB of its body.
	ReadTimeout Duration `toml:"read_timeout"`
	// FilesSize caps the files that have been handed to one token's holder, and FilesFor is how long they are kept.
	FilesSize Size     `toml:"files_size"`
	FilesFor  Duration `toml:"files_for"`
	// PortUsers are the host's users who may connect to the ports that tokens expose. Without any, tokens expose none.
	PortUsers []string `toml:"port_users"`
	// APIs lists what the HTTP listeners serve beside MCP.
	APIs []string `toml:"apis"`
}

// Audit bounds the audit log.
type Audit struct {
	Enabled  bool     `toml:"enabled"`
	FileSize Size     `toml:"file_size"`
	MaxAge   Duration `toml:"max_age"`
}

const day = 24 * time.Hour

// Default returns the settings of an empty file.
func Default() *Config {
	return &Config{
		Security: oci.Standard, Namespace: "ctrbox", StateDir: stored.DefaultStateDir, LogLevel: "info",
		Limits: Limits{
			Request: 64 << 20, Code: 4 << 20, Timeout: Duration(time.Hour), Sessions: 256, Queue: 1024, TTL: Duration(30 * day),
			Checkpoints: 10,
			Packages:    200,
			RecoverFor:  Duration(day), RecoverDisk: 10 << 30, Outbox: 10 << 30,
		},
		Pool: Pool{
			Min: 1, Max: 64, Idle: Duration(5 * time.Minute), CheckEvery: Duration(30 * time.Second),
			Reuse: true, MaxUses: 1000, MaxAge: Duration(15 * time.Minute), Disks: 2, WarmMemory: 1 << 30,
		},
		Packages: Packages{
			CacheSize: stored.LayerBudget, Refresh: Duration(stored.LayerRefresh), Timeout: Duration(stored.InstallTimeout),
			Memory: stored.InstallMemory, CPUs: float64(runtime.NumCPU()), Pids: stored.InstallPids, Disk: stored.InstallDisk,
		},
		Server:  Server{Group: "ctrbox", Drain: Duration(20 * time.Second), ReadTimeout: Duration(10 * time.Second), FilesSize: 1 << 30, FilesFor: Duration(day)},
		Cluster: Cluster{Port: 8766, Account: "/var/run/secrets/kubernetes.io/serviceaccount"},
		Audit:   Audit{Enabled: true, FileSize: 4 << 20, MaxAge: Duration(30 * day)},
	}
}

// SandboxLimits returns the level's limits, with the operator's overrides.
func (c *Config) SandboxLimits() oci.Limits {
	level := c.Security.Limits()
	return oci.Limits{
		MemoryBytes:    cmp.Or(int64(c.Limits.Memory), level.MemoryBytes),
		CPUs:           cmp.Or(c.Limits.CPUs, level.CPUs),
		Pids:           cmp.Or(c.Limits.Pids, level.Pids),
		WorkspaceBytes: cmp.Or(int64(c.Limits.Workspace), level.WorkspaceBytes),
	}
}

// KeepsExpiredFor returns how long an expired session can be recovered. That is never at strict.
func (c *Config) KeepsExpiredFor() time.Duration {
	if c.Security == oci.Strict || c.Limits.RecoverDisk == 0 {
		return 0
	}
	return c.Limits.RecoverFor.Std()
}

// Reuses reports whether a sandbox may serve more than one call.
func (c *Config) Reuses() bool { return c.Pool.Reuse && c.Security != oci.Strict }
