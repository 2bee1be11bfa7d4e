package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/engine/room"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/sandbox/cgroup"
)

// inspectors fill in one target each.
var inspectors = map[string]func(*Engine, context.Context, api.Caller, *api.InspectResult) error{
	"pool":        (*Engine).inspectPool,
	"cache":       (*Engine).inspectCache,
	"sessions":    (*Engine).inspectSessions,
	"audit":       (*Engine).inspectAudit,
	"environment": (*Engine).inspectEnvironment,
}

// inspect reports on one target, or on all.
func (e *Engine) inspect(ctx context.Context, caller api.Caller, request api.InspectRequest) (*api.InspectResult, error) {
	target, err := params.Choice(request, "Target", cmp.Or(strings.TrimSpace(request.Target), "all"))
	if err != nil {
		return nil, err
	}
	result := &api.InspectResult{}
	for name, inspect := range inspectors {
		if target != name && target != "all" {
			continue
		}
		if err := inspect(e, ctx, caller, result); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (e *Engine) inspectPool(ctx context.Context, caller api.Caller, result *api.InspectResult) error {
	b, err := e.backend(ctx, caller)
	if err != nil {
		return err
	}
	if seesHost(caller) {
		result.Pool = new(b.provider.Pool.Stats())
		result.MemoryShare = float64(cgroup.Group(b.dir.CgroupParent).MemoryInUse()) / float64(room.TotalMemory(e.config))
	} else {
		result.Pool = new(b.provider.Pool.StatsOf(caller.Owner))
	}
	return nil
}

func (e *Engine) inspectSessions(ctx context.Context, caller api.Caller, result *api.InspectResult) error {
	sessions, err := e.listSessions(ctx, caller, false)
	byState, ports := map[string]int{}, 0
	for _, s := range sessions {
		ports += len(s.Ports)
		byState[s.State]++
	}
	result.Sessions = &api.SessionStats{
		Total: len(sessions), Active: byState[api.Active], Paused: byState[api.Paused], Stopped: byState[api.Stopped], ExposedPorts: ports,
	}
	return err
}

func (e *Engine) inspectAudit(_ context.Context, caller api.Caller, result *api.InspectResult) (err error) {
	result.Audit, err = e.events.Stats(caller)
	return err
}

func (e *Engine) inspectEnvironment(ctx context.Context, caller api.Caller, result *api.InspectResult) error {
	b, err := e.backend(ctx, caller)
	if err != nil {
		return err
	}
	level, limits := e.config.SandboxLimits(), e.config.Limits
	result.Environment = &api.Environment{
		Level: string(e.config.Security), Ceilings: sandbox.DescribeLimits(room.For(e.config, caller.Owner, nil).Ceiling),
		Limits: api.Limits{
			MemoryBytes: level.MemoryBytes, CPUs: level.CPUs, Pids: level.Pids, WorkspaceBytes: level.WorkspaceBytes,
			RequestBytes: int64(limits.Request), CodeBytes: int64(limits.Code), Timeout: limits.Timeout.Std().Milliseconds(),
			Packages: limits.Packages, Sessions: limits.Sessions, Queue: limits.Queue, TTL: int64(limits.TTL.Std() / time.Second),
			Checkpoints: limits.Checkpoints,
		},
	}
	e.offers.Describe(caller.Owner, result.Environment)
	result.Environment.Images, err = b.provider.DescribeImages(ctx)
	return err
}
