package engine

import (
	"context"
	"fmt"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
)

// Audit writes the caller's part of the audit log, or gives its totals.
func (e *Engine) Audit(ctx context.Context, request api.AuditRequest) (*api.AuditResult, error) {
	caller, query := callerOf(ctx), request.Query
	arrived(ctx)()
	if query.Owner == "" {
		query.Owner = visibleOwner(caller)
	} else if err := needAdmin(ctx, "read another owner's events"); err != nil && query.Owner != caller.Owner {
		return nil, err
	}
	trail, err := e.trail()
	if err != nil {
		return nil, err
	}
	if request.Stats {
		stats, err := trail.Stats(query.Owner)
		if err != nil {
			return nil, e.answer(ctx, unreadableTrail(err))
		}
		return &api.AuditResult{Stats: &stats}, nil
	}
	if request.Sink == nil {
		return nil, errNoStream
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	show := func(event audit.Event) {
		line := event.String()
		if request.JSON {
			encoded, _ := event.JSON()
			line = string(encoded)
		}
		if _, err := fmt.Fprintln(request.Sink, line); err != nil {
			stop()
		}
	}
	var events []audit.Event
	if request.Follow {
		err = trail.Follow(reading, query, show)
	} else {
		events, err = trail.Recent(query)
	}
	if err != nil {
		return nil, e.answer(ctx, unreadableTrail(err))
	}
	for _, event := range events {
		show(event)
	}
	return &api.AuditResult{}, nil
}

// Security reads the caller's part of the audit log.
func (e *Engine) Security(ctx context.Context, request api.SecurityRequest) (*api.SecurityResult, error) {
	caller := callerOf(ctx)
	arrived(ctx)()
	action, err := choice("action", request.Action, api.Choices(request, "Action")...)
	if err != nil {
		return nil, err
	}
	count, err := quantity{"count", "events", audit.DefaultCount, 1000, ""}.of(request.Count)
	if err != nil {
		return nil, err
	}
	if action == "stats" {
		stats, err := e.auditStats(ctx)
		return &api.SecurityResult{Stats: stats}, e.answer(ctx, err)
	}
	query := audit.Query{Owner: visibleOwner(caller), Count: int(count), Except: audit.Housekeeping()}
	if action == "violations" {
		query.Types, query.Except = audit.Violations(), nil
	}
	trail, err := e.trail()
	if err != nil {
		return nil, err
	}
	events, err := trail.Recent(query)
	if err != nil {
		return nil, e.answer(ctx, unreadableTrail(err))
	}
	result := &api.SecurityResult{Events: append([]audit.Event{}, events...)}
	for api.ReplyBytes(result) > api.MaxReplyBytes {
		result.Events = result.Events[(len(result.Events)+7)/8:]
		result.Notes = []string{fmt.Sprintf("The %d oldest events were left out, to keep the reply small.", len(events)-len(result.Events))}
	}
	return result, nil
}

// trail returns the audit log, with every owner's events.
func (e *Engine) trail() (*audit.Log, error) {
	l, err := e.openLocal()
	if err != nil {
		return nil, err
	}
	return l.trail, nil
}

func (e *Engine) auditStats(ctx context.Context) (*audit.Stats, error) {
	trail, err := e.trail()
	if err != nil {
		return nil, err
	}
	stats, err := trail.Stats(visibleOwner(callerOf(ctx)))
	if err != nil {
		return nil, unreadableTrail(err)
	}
	return &stats, nil
}

func unreadableTrail(cause error) error {
	return fault.Wrap(cause, fault.Unavailable, "the audit log cannot be read; check the audit folder in the state folder")
}
