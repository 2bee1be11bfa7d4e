package events

import (
	"context"
	"fmt"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/params"
)

// Audit writes the caller's part of the audit log, or gives its totals.
func (r *Recorder) Audit(ctx context.Context, caller api.Caller, request api.AuditRequest) (*api.AuditResult, error) {
	query := request.Query
	if query.Owner == "" {
		query.Owner = visibleOwner(caller)
	} else if err := caller.NeedAdmin("read another owner's events"); err != nil && query.Owner != caller.Owner {
		return nil, err
	}
	if request.Stats {
		stats, err := r.stats(query.Owner)
		return &api.AuditResult{Stats: stats}, err
	}
	log, err := r.open()
	if err != nil {
		return nil, err
	}
	if request.Sink == nil {
		return nil, api.ErrNoStream
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	show := func(event audit.Event) {
		if Show(request, event) != nil {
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
		return nil, Unreadable(err)
	}
	for _, event := range events {
		show(event)
	}
	return &api.AuditResult{}, nil
}

// Show writes an event as the request asks for it.
func Show(request api.AuditRequest, event audit.Event) error {
	line := event.String()
	if request.JSON {
		encoded, _ := event.JSON()
		line = string(encoded)
	}
	_, err := fmt.Fprintln(request.Sink, line)
	return err
}

// Security reads the caller's part of the audit log.
func (r *Recorder) Security(_ context.Context, caller api.Caller, request api.SecurityRequest) (*api.SecurityResult, error) {
	action, err := params.Choice(request, "Action", request.Action)
	if err != nil {
		return nil, err
	}
	count, err := params.Quantity{Name: "count", Unit: "events", Default: audit.DefaultCount, Max: 1000}.Of(request.Count)
	if err != nil {
		return nil, err
	}
	if action == "stats" {
		stats, err := r.Stats(caller)
		return &api.SecurityResult{Stats: stats}, err
	}
	query := audit.Query{Owner: visibleOwner(caller), Count: int(count), Except: audit.Housekeeping()}
	if action == "violations" {
		query.Types, query.Except = audit.Violations(), nil
	}
	log, err := r.open()
	if err != nil {
		return nil, err
	}
	events, err := log.Recent(query)
	if err != nil {
		return nil, Unreadable(err)
	}
	return Fit(events), nil
}

// Fit returns as many of the latest events as a reply holds.
func Fit(events []audit.Event) *api.SecurityResult {
	result := &api.SecurityResult{Events: append([]audit.Event{}, events...)}
	for api.ReplyBytes(result) > api.MaxReplyBytes {
		result.Events = result.Events[(len(result.Events)+7)/8:]
		result.Notes = []string{fmt.Sprintf("The %d oldest events were left out, to keep the reply small.", len(events)-len(result.Events))}
	}
	return result
}

// visibleOwner is the owner whose events a caller sees, or "" for everyone's.
func visibleOwner(caller api.Caller) string {
	if caller.Admin {
		return ""
	}
	return caller.Owner
}

// Stats returns the totals of the events that a caller sees.
func (r *Recorder) Stats(caller api.Caller) (*audit.Stats, error) {
	return r.stats(visibleOwner(caller))
}

func (r *Recorder) stats(owner string) (*audit.Stats, error) {
	log, err := r.open()
	if err != nil {
		return nil, err
	}
	stats, err := log.Stats(owner)
	if err != nil {
		return nil, Unreadable(err)
	}
	return &stats, nil
}

// Unreadable explains a failure to read the log.
func Unreadable(cause error) error {
	return fault.Wrap(cause, fault.Unavailable, "the audit log cannot be read; check the audit folder in the state folder")
}
