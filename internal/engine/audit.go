package engine

import (
	"context"
	"fmt"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/params"
)

// audit writes the caller's part of the audit log, or gives its totals.
func (e *Engine) audit(ctx context.Context, caller api.Caller, request api.AuditRequest) (*api.AuditResult, error) {
	query := request.Query
	if query.Owner == "" {
		query.Owner = visibleOwner(caller)
	} else if err := needAdmin(caller, "read another owner's events"); err != nil && query.Owner != caller.Owner {
		return nil, err
	}
	if request.Stats {
		stats, err := e.auditStats(query.Owner)
		return &api.AuditResult{Stats: stats}, err
	}
	log, err := e.folder.auditLog()
	if err != nil {
		return nil, err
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
		err = log.Follow(reading, query, show)
	} else {
		events, err = log.Recent(query)
	}
	if err != nil {
		return nil, unreadableLog(err)
	}
	for _, event := range events {
		show(event)
	}
	return &api.AuditResult{}, nil
}

// security reads the caller's part of the audit log.
func (e *Engine) security(_ context.Context, caller api.Caller, request api.SecurityRequest) (*api.SecurityResult, error) {
	action, err := params.Choice(request, "Action", request.Action)
	if err != nil {
		return nil, err
	}
	count, err := params.Quantity{Name: "count", Unit: "events", Default: audit.DefaultCount, Max: 1000}.Of(request.Count)
	if err != nil {
		return nil, err
	}
	if action == "stats" {
		stats, err := e.auditStats(visibleOwner(caller))
		return &api.SecurityResult{Stats: stats}, err
	}
	query := audit.Query{Owner: visibleOwner(caller), Count: int(count), Except: audit.Housekeeping()}
	if action == "violations" {
		query.Types, query.Except = audit.Violations(), nil
	}
	log, err := e.folder.auditLog()
	if err != nil {
		return nil, err
	}
	events, err := log.Recent(query)
	if err != nil {
		return nil, unreadableLog(err)
	}
	result := &api.SecurityResult{Events: append([]audit.Event{}, events...)}
	for api.ReplyBytes(result) > api.MaxReplyBytes {
		result.Events = result.Events[(len(result.Events)+7)/8:]
		result.Notes = []string{fmt.Sprintf("The %d oldest events were left out, to keep the reply small.", len(events)-len(result.Events))}
	}
	return result, nil
}

// visibleOwner is the owner whose events a caller sees, or "" for everyone's.
func visibleOwner(caller api.Caller) string {
	if caller.Admin {
		return ""
	}
	return caller.Owner
}

func (e *Engine) auditStats(owner string) (*audit.Stats, error) {
	log, err := e.folder.auditLog()
	if err != nil {
		return nil, err
	}
	stats, err := log.Stats(owner)
	if err != nil {
		return nil, unreadableLog(err)
	}
	return &stats, nil
}

func unreadableLog(cause error) error {
	return fault.Wrap(cause, fault.Unavailable, "the audit log cannot be read; check the audit folder in the state folder")
}
