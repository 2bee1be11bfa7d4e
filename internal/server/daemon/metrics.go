package daemon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/server/admission"
)

// metricsPage is Prometheus's text format. No label's value comes from a caller.
type metricsPage struct{ strings.Builder }

func (p *metricsPage) describe(name, kind, help string) {
	fmt.Fprintf(p, "# HELP ctrbox_%s %s\n# TYPE ctrbox_%[1]s %[3]s\n", name, help, kind)
}

func (p *metricsPage) single(name, kind, help string, value any) {
	p.describe(name, kind, help)
	fmt.Fprintf(p, "ctrbox_%s %v\n", name, value)
}

func gauges[Key ~string](p *metricsPage, name, label, help string, values map[Key]int) {
	p.describe(name, "gauge", help)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(p, "ctrbox_%s{%s=%q} %d\n", name, label, key, values[key])
	}
}

func (p *metricsPage) addUsage(usage admission.Usage) {
	p.single("requests_running", "gauge", "Requests that run or wait.", usage.Running)
	p.single("requests_busy_total", "counter", "Requests refused because their owner had too many under way.", usage.Refused)
	p.describe("request_seconds", "summary", "The time that answered requests took.")
	fmt.Fprintf(p, "ctrbox_request_seconds_sum %v\nctrbox_request_seconds_count %d\n", usage.Time.Seconds(), usage.Answered)
}

func (p *metricsPage) addInspection(ctx context.Context, service api.Service, caller api.Caller) {
	found, err := api.Do(ctx, service, caller, api.InspectRequest{Target: "all"})
	const upHelp = "Whether containerd and the state folder answer."
	if err != nil {
		p.single("up", "gauge", upHelp, 0)
		return
	}
	p.single("up", "gauge", upHelp, 1)
	pool, sessions := found.Pool, found.Sessions
	gauges(p, "pool_sandboxes", "state", "Sandboxes in the pool.", map[string]int{"available": pool.Available, "in_use": pool.InUse})
	p.single("pool_hits_total", "counter", "Calls that found a sandbox ready.", pool.Hits)
	p.single("pool_misses_total", "counter", "Calls that waited for a sandbox.", pool.Misses)
	p.single("pool_unhealthy_total", "counter", "Sandboxes replaced after a failed check or scrub.", pool.Unhealthy)
	if caller.Admin {
		p.single("memory_share", "gauge", "The share of limits.total_memory that sandboxes use.", found.MemoryShare)
	}
	gauges(p, "sessions", "state", "Sessions.", map[string]int{api.Active: sessions.Active, api.Paused: sessions.Paused, api.Stopped: sessions.Stopped})
	gauges(p, "audit_events", "type", "Events in the audit log.", found.Audit.EventsByType)
}
