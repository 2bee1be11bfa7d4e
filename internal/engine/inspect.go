package engine

import (
	"cmp"
	"context"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

// inspectors fill in one target each.
var inspectors = map[string]func(*Engine, context.Context, *api.InspectResult) error{
	"pool":        (*Engine).inspectPool,
	"cache":       (*Engine).inspectCache,
	"sessions":    (*Engine).inspectSessions,
	"audit":       (*Engine).inspectAudit,
	"environment": (*Engine).inspectEnvironment,
}

// Inspect reports on one target, or on all.
func (e *Engine) Inspect(ctx context.Context, request api.InspectRequest) (*api.InspectResult, error) {
	arrived(ctx)()
	target, err := choice("target", cmp.Or(strings.TrimSpace(request.Target), "all"), api.Choices(request, "Target")...)
	if err != nil {
		return nil, err
	}
	result := &api.InspectResult{}
	for name, inspect := range inspectors {
		if target != name && target != "all" {
			continue
		}
		if err := inspect(e, ctx, result); err != nil {
			return nil, e.answer(ctx, err)
		}
	}
	return result, nil
}

func (e *Engine) inspectPool(ctx context.Context, result *api.InspectResult) error {
	b, err := e.backend(ctx)
	if err != nil {
		return err
	}
	if caller := callerOf(ctx); seesHost(caller) {
		result.Pool = new(b.pool.Stats())
	} else {
		result.Pool = new(b.pool.StatsOf(caller.Owner))
	}
	return nil
}

func (e *Engine) inspectSessions(ctx context.Context, result *api.InspectResult) error {
	sessions, err := e.listSessions(ctx)
	byState := map[string]int{}
	for _, s := range sessions {
		byState[s.State]++
	}
	result.Sessions = &api.SessionStats{Total: len(sessions), Active: byState[api.Active], Paused: byState[api.Paused], Stopped: byState[api.Stopped]}
	return err
}

func (e *Engine) inspectAudit(ctx context.Context, result *api.InspectResult) (err error) {
	result.Audit, err = e.auditStats(ctx)
	return err
}

func (e *Engine) inspectEnvironment(ctx context.Context, result *api.InspectResult) error {
	b, err := e.backend(ctx)
	if err != nil {
		return err
	}
	level, limits := e.config.SandboxLimits(), e.config.Limits
	result.Environment = &api.Environment{
		Level: string(e.config.Security), Images: map[string]api.ImageInfo{},
		Limits: api.Limits{
			MemoryBytes: level.MemoryBytes, CPUs: level.CPUs, Pids: level.Pids, WorkspaceBytes: level.WorkspaceBytes,
			RequestBytes: int64(limits.Request), CodeBytes: int64(limits.Code), Timeout: limits.Timeout.Std().Milliseconds(),
			Packages: limits.Packages, Sessions: limits.Sessions, Queue: limits.Queue, TTL: int64(limits.TTL.Std() / time.Second),
			Checkpoints: limits.Checkpoints,
		},
	}
	e.describeOffers(callerOf(ctx).Owner, result.Environment)
	for _, r := range runtimes.All() {
		own := sandbox.LimitsFor(r, level)
		info := api.ImageInfo{State: "missing", MemoryBytes: own.MemoryBytes, Pids: own.Pids}
		if e.config.Images.Use[r.Name] == "" {
			info.Libraries = r.Libraries
		}
		image, err := b.images.Find(ctx, r)
		if step, building := b.preparing.Step(r.Name); err == nil {
			info.State, info.Version = "ready", image.Version
		} else if !fault.Is(err, fault.NotFound) {
			return err
		} else if building {
			info.State, info.Step = "building", step
		}
		result.Environment.Images[r.Name] = info
	}
	return nil
}
