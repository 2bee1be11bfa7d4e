package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/audit"
	"ctrbox/internal/engine/events"
)

// gatherTimeout is how long a replica may take before it counts as missing.
const gatherTimeout = 10 * time.Second

// itself is the caller of what replicas ask of each other on nobody's behalf.
var itself = api.Caller{Owner: api.RootOwner, Admin: true}

// eachOther calls ask for every other replica at once. It returns a note for the caller if any has failed, and else nil.
func (r *Replica) eachOther(ask func(name string, replica api.Service) error) (notes []string) {
	names, known := r.members.names()
	if !known {
		return []string{"The Kubernetes API has not answered yet, so this covers only the replica " + r.name + "."}
	}
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() {
			if ask(name, r.links.to(name)) == nil {
				names[i] = ""
			}
		})
	}
	asking.Wait()
	if missing := slices.DeleteFunc(names, func(name string) bool { return name == "" }); len(missing) > 0 {
		return []string{"These replicas did not answer, so their sessions and events are missing here: " + strings.Join(missing, ", ") + "."}
	}
	return nil
}

// askOthers returns the other replicas' answers by name, and eachOther's notes.
func askOthers[R any](ctx context.Context, r *Replica, caller api.Caller, request api.Request[R]) (map[string]*R, []string) {
	ctx, cancel := context.WithTimeout(ctx, gatherTimeout)
	defer cancel()
	var mu sync.Mutex
	answers := map[string]*R{}
	return answers, r.eachOther(func(name string, replica api.Service) error {
		answer, err := api.Do(ctx, replica, caller, request)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			answers[name] = answer
		}
		return err
	})
}

func (r *Replica) list(ctx context.Context, caller api.Caller, request api.SessionRequest) (*api.SessionResult, error) {
	byID := map[string]api.Session{}
	result, err := r.listInto(ctx, caller, request, byID)
	// A session can move from a replica that is asked late to one that was asked early. A second round finds it there.
	if err == nil && r.members.anyDraining() {
		result, err = r.listInto(ctx, caller, request, byID)
	}
	if err != nil {
		return nil, err
	}
	all := slices.AppendSeq([]api.Session{}, maps.Values(byID))
	slices.SortFunc(all, func(a, b api.Session) int {
		return cmp.Or(cmp.Compare(a.CreatedAt, b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	result.Data, result.Message = all, fmt.Sprintf("Sessions: %d.", len(all))
	return result, nil
}

// listInto asks every replica for its sessions. It returns this one's result, with the notes on the others.
func (r *Replica) listInto(ctx context.Context, caller api.Caller, request api.SessionRequest, byID map[string]api.Session) (*api.SessionResult, error) {
	result, err := api.Do(ctx, r.host, caller, request)
	if err != nil {
		return nil, err
	}
	answers, notes := askOthers(ctx, r, caller, request)
	answers[r.name], result.Notes = result, append(result.Notes, notes...)
	for replica, answer := range answers {
		sessions, _ := answer.Data.([]api.Session)
		for _, s := range sessions {
			s.Replica = replica
			byID[s.ID] = s
		}
	}
	return result, nil
}

// inspect adds up the sessions and the events. The pool, the cache and the environment are this replica's.
func (r *Replica) inspect(ctx context.Context, caller api.Caller, request api.InspectRequest) (*api.InspectResult, error) {
	result, err := api.Do(ctx, r.host, caller, request)
	if err != nil || result.Sessions == nil && result.Audit == nil {
		return result, err
	}
	answers, notes := askOthers(ctx, r, caller, request)
	for _, other := range answers {
		if result.Sessions != nil {
			result.Sessions.Add(*other.Sessions)
		}
		if result.Audit != nil {
			result.Audit.Add(*other.Audit)
		}
	}
	result.Notes = notes
	return result, nil
}

func (r *Replica) security(ctx context.Context, caller api.Caller, request api.SecurityRequest) (*api.SecurityResult, error) {
	result, err := api.Do(ctx, r.host, caller, request)
	if err != nil {
		return nil, err
	}
	answers, notes := askOthers(ctx, r, caller, request)
	for _, other := range answers {
		if result.Events = append(result.Events, other.Events...); result.Stats != nil {
			result.Stats.Add(*other.Stats)
		}
		notes = append(notes, other.Notes...)
	}
	if notes = append(notes, result.Notes...); result.Stats == nil {
		result = events.Fit(latest(result.Events, int(*cmp.Or(request.Count, new(int64)))))
	}
	result.Notes = append(result.Notes, notes...)
	return result, nil
}

func latest(all []audit.Event, count int) []audit.Event {
	slices.SortStableFunc(all, func(a, b audit.Event) int { return a.Timestamp.Compare(b.Timestamp) })
	return all[max(0, len(all)-cmp.Or(count, audit.DefaultCount)):]
}

func (r *Replica) audit(ctx context.Context, caller api.Caller, request api.AuditRequest) (*api.AuditResult, error) {
	switch {
	case request.Stats:
		result, err := api.Do(ctx, r.host, caller, request)
		if err != nil {
			return nil, err
		}
		answers, notes := askOthers(ctx, r, caller, api.AuditRequest{Query: request.Query, Stats: true})
		for _, other := range answers {
			result.Stats.Add(*other.Stats)
		}
		result.Notes = notes
		return result, nil
	case request.Sink == nil:
		return nil, api.ErrNoStream
	case request.Follow:
		return r.followAudit(ctx, caller, request)
	}
	var lines bytes.Buffer
	asked := api.AuditRequest{Query: request.Query, JSON: true, Sink: &sharedWriter{Writer: &lines}}
	if _, err := api.Do(ctx, r.host, caller, asked); err != nil {
		return nil, err
	}
	_, notes := askOthers(ctx, r, caller, asked)
	var all []audit.Event
	for line := range bytes.Lines(lines.Bytes()) {
		var event audit.Event
		if json.Unmarshal(line, &event) == nil {
			all = append(all, event)
		}
	}
	for _, event := range latest(all, request.Query.Count) {
		if events.Show(request, event) != nil {
			break
		}
	}
	return &api.AuditResult{Notes: notes}, nil
}

// followAudit passes on each replica's lines as they come.
func (r *Replica) followAudit(ctx context.Context, caller api.Caller, request api.AuditRequest) (*api.AuditResult, error) {
	ctx, stop := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	request.Sink = &sharedWriter{Writer: request.Sink}
	following.Go(func() {
		r.eachOther(func(name string, replica api.Service) error {
			if _, _ = api.Do(ctx, replica, caller, request); ctx.Err() == nil && caller.Progress != nil {
				caller.Progress("The replica " + name + " does not answer, so its events are missing from here on.")
			}
			return nil
		})
	})
	return api.Do(ctx, r.host, caller, request)
}

// sharedWriter keeps the replicas' lines apart. Each line is one write.
type sharedWriter struct {
	mu sync.Mutex
	io.Writer
}

func (w *sharedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Writer.Write(p)
}

// CancelElsewhere passes an MCP cancellation on to the other replicas.
func (r *Replica) CancelElsewhere(ctx context.Context, owner, session string, message []byte) {
	askOthers(ctx, r, api.Caller{Owner: owner}, api.CancelRequest{Session: session, Message: message})
}

// ReadElsewhere reads a page of a file that another replica has handed to an owner.
func (r *Replica) ReadElsewhere(ctx context.Context, owner string, request api.HandedRequest) *api.HandedResult {
	answers, _ := askOthers(ctx, r, api.Caller{Owner: owner}, request)
	for _, answer := range answers {
		if answer.Found {
			return answer
		}
	}
	return nil
}
