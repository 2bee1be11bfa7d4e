package config

import (
	"ctrbox/internal/egress"
	"ctrbox/oci"
	"ctrbox/snapshots"
)

func defaultPackages() Packages {
	d := snapshots.Defaults()
	return Packages{
		CacheSize: Size(d.BudgetBytes), Refresh: Duration(d.Refresh), Timeout: Duration(d.Timeout),
		Memory: Size(d.Limits.MemoryBytes), CPUs: d.Limits.CPUs, Pids: d.Limits.Pids, Disk: Size(d.Limits.WorkspaceBytes),
	}
}

// Options returns the settings as the layer store takes them.
func (p Packages) Options() snapshots.Options {
	private, _ := egress.ParsePrivate(p.PrivateAddresses) // Load has checked them.
	return snapshots.Options{
		Allow: p.Allow, Deny: p.Deny, Hosts: p.Hosts, Private: private,
		BudgetBytes: int64(p.CacheSize), Refresh: p.Refresh.Std(), Timeout: p.Timeout.Std(),
		Limits: oci.Limits{MemoryBytes: int64(p.Memory), CPUs: p.CPUs, Pids: p.Pids, WorkspaceBytes: int64(p.Disk)},
	}
}
