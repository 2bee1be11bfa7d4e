package config

import (
	"math"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/egress"
)

// Packages holds the rules for installs, a builder's limits, and the cache's budget.
type Packages struct {
	Allow            []string `toml:"allow"`
	Deny             []string `toml:"deny"`
	Hosts            []string `toml:"hosts"`
	PrivateAddresses []string `toml:"private_addresses"`

	CacheSize Size     `toml:"cache_size"`
	Refresh   Duration `toml:"refresh"`

	Timeout Duration `toml:"timeout"`
	Memory  Size     `toml:"memory"`
	CPUs    float64  `toml:"cpus"`
	Pids    int64    `toml:"pids"`
	Disk    Size     `toml:"disk"`
}

func (p Packages) validate() error {
	for _, host := range p.Hosts {
		if err := egress.CheckHost(host); err != nil {
			return fault.New(fault.InvalidArgument, "the setting packages.hosts: %v", err)
		}
	}
	if _, err := egress.ParsePrivate(p.PrivateAddresses); err != nil {
		return fault.New(fault.InvalidArgument, "the setting packages.private_addresses: %v", err)
	}
	return firstBroken([]rule{
		{p.CacheSize > 0, "packages.cache_size", "be more than 0"},
		{p.Refresh.Std() >= time.Millisecond, "packages.refresh", `be a duration with its unit, like "1d"`},
		{p.Timeout.Std() >= time.Second, "packages.timeout", `be a duration with its unit, like "20m"`},
		{p.Memory >= 64<<20, "packages.memory", `be at least "64MiB", with its unit`},
		{p.CPUs >= 0.01 && !math.IsInf(p.CPUs, 0), "packages.cpus", "be at least 0.01"},
		{p.Pids >= 32, "packages.pids", "be at least 32"},
		{p.Disk >= 1<<20, "packages.disk", `be at least "1MiB", with its unit`},
	})
}
