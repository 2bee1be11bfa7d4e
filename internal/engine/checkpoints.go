package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/session"
)

const (
	// forkOrderPatience bounds a fork's wait for earlier requests to its new name.
	forkOrderPatience = 2 * time.Second
	// forkHoldLimit parts two clients' forks that each hold the other's session.
	forkHoldLimit = 30 * time.Second
)

func (b *backend) checkpointSession(ctx context.Context, ref session.Ref, request api.SessionRequest) (*session.Session, string, error) {
	s, replaced, err := b.sessions.Checkpoint(ctx, ref, request.Checkpoint, b.config.Limits.Checkpoints)
	sentence := fmt.Sprintf("has saved its files and packages as the checkpoint %q", strings.TrimSpace(request.Checkpoint))
	if replaced {
		sentence += ", in place of the earlier one"
	}
	return s, sentence + ". Variables and mounted folders are not part of it.", err
}

func (b *backend) restoreSession(ctx context.Context, ref session.Ref, request api.SessionRequest) (*session.Session, string, error) {
	endTurn, err := b.sessions.TakeTurn(ctx, ref, callerOf(ctx).Patience)
	if err != nil {
		return nil, "", err
	}
	defer endTurn()
	s, err := b.sessions.Restore(ctx, ref, request.Checkpoint)
	if err != nil {
		return s, "", err
	}
	// This reply reports the loss. If that is not stored, it is only reported twice.
	_, _ = b.setStateLost(ctx, s, false)
	return s, fmt.Sprintf("has the files and packages of the checkpoint %q again. "+
		"Variables and mounted folders are not part of it: the interpreter is fresh, and mounted folders are as they were just now.",
		strings.TrimSpace(request.Checkpoint)), nil
}

// holdForkName keeps the requests that follow a fork, and name the new session, behind it.
func (e *Engine) holdForkName(ctx context.Context, request api.SessionRequest) (release func()) {
	from, _ := session.ParseRef(callerOf(ctx), request.Name)
	to, err := session.ParseRef(callerOf(ctx), request.To)
	if err != nil || to.Is(from) {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, forkOrderPatience)
	defer cancel()
	leave, err := e.lanes.Enter(ctx, to, session.Exclusive, func() {})
	if err != nil {
		return func() {}
	}
	limit := time.AfterFunc(forkHoldLimit, leave)
	return func() { limit.Stop(); leave() }
}

func (b *backend) forkSession(ctx context.Context, ref session.Ref, request api.SessionRequest) (*session.Session, string, error) {
	if strings.TrimSpace(request.To) == "" {
		return nil, "", fault.New(fault.InvalidArgument, `to is missing; give the new session's name, such as "attempt-2"`)
	}
	to, err := session.ParseRef(callerOf(ctx), request.To)
	if err != nil {
		return nil, "", err
	}
	reach, err := b.reachFor(ctx, request.Mounts, request.Network)
	if err != nil {
		return nil, "", err
	}
	s, err := b.sessions.Fork(ctx, ref, to, request.Checkpoint, func(record *session.Record) (err error) {
		if request.Network == nil {
			reach.Hosts = b.stillOffered(record.Hosts)
		}
		record.Reach = reach
		if request.TTL != nil {
			record.TTLSeconds, err = ttlOf(b.config, request.TTL)
		}
		return err
	})
	return s, fmt.Sprintf("is ready, with a copy of the files and packages of %q. Variables and mounted folders are not part of it.", ref.Text), err
}

func describeCheckpoints(saved []session.Checkpoint) []api.Checkpoint {
	var described []api.Checkpoint
	for _, checkpoint := range saved {
		described = append(described, api.Checkpoint{Name: checkpoint.Name, CreatedAt: api.Timestamp(checkpoint.CreatedAt)})
	}
	return described
}

// sessionDetails is what the event of an action says of it.
func sessionDetails(action string, s *session.Session, ref session.Ref, request api.SessionRequest) details {
	about := details{"name": s.Name}
	if name := strings.TrimSpace(request.Checkpoint); name != "" {
		about["checkpoint"] = name
	}
	if action == "create" || action == "fork" {
		addReach(about, s.Reach)
	}
	if action == "fork" {
		about["from"] = ref.Text
	}
	return about
}
