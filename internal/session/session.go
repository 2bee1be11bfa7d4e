package session

import (
	"context"
	"time"

	"ctrbox/ctr"
	"ctrbox/internal/api"
	"ctrbox/internal/sandbox"
)

// Session is a record as it was when a caller read it, and a handle on its sandbox.
type Session struct {
	Record
	Box *sandbox.Sandbox
	// Uncovered says why the project's packages could not be mounted in the workspace for this use.
	Uncovered error

	caller api.Caller
	// current is false for a sandbox of another version of ctrbox.
	current bool
}

// ref names this session, and no later one of its name.
func (s *Session) ref() Ref { return Ref{Text: s.Name, Key: s.key(), id: s.ID, caller: s.caller} }

// State is one of api's states.
func (s *Session) State() string {
	switch status := s.Box.Status(); {
	case s.damaged:
		return api.Damaged
	case s.isKept():
		return api.Expired
	case status == ctr.Stopped || !s.current:
		return api.Stopped
	case status == ctr.Paused:
		return api.Paused
	default:
		return api.Active
	}
}

// over reports a session that is expired or half destroyed.
func (s *Session) over(ctx context.Context) bool {
	if ended := s.Destroying || s.isKept(); ended || s.Fixed || time.Now().Before(s.ExpiresAt) {
		return ended || time.Now().After(s.ExpiresAt)
	}
	s.catchUp(ctx)
	return time.Now().After(s.ExpiresAt)
}

// catchUp asks the agent, which knows of uses that the record does not: a call that still runs, or one whose server died.
func (s *Session) catchUp(ctx context.Context) {
	if s.Box.Status() == ctr.Running {
		if idle, err := s.Box.Activity(context.WithoutCancel(ctx)); err == nil {
			s.usedAt(time.Now().Add(-max(idle, 0)))
		}
	}
}

// Describe returns the session as its caller may see it.
func (s *Session) Describe() api.Session {
	described := api.Session{
		ID: s.ID, Name: s.Name, Language: s.Subject().Language, State: s.State(), ML: s.Runtime == "ml", Packages: s.Packages.Names(),
		CreatedAt: api.Timestamp(s.CreatedAt), LastUsedAt: api.Timestamp(s.LastUsedAt), ExpiresAt: api.Timestamp(s.ExpiresAt),
		Mounts: s.DescribeMounts(), Network: s.Network(), Multi: s.Packages.Multi,
		Template: s.Template, Terms: api.Terms{Labels: s.Labels, ExpiresAt: s.ExpiresAt, PauseAt: s.PauseAt},
	}
	if !s.damaged {
		described.Resources = sandbox.DescribeLimits(s.limits())
	}
	if s.isKept() {
		described.KeptUntil = api.Timestamp(s.KeptUntil)
	}
	for _, saved := range s.Checkpoints {
		described.Checkpoints = append(described.Checkpoints, api.Checkpoint{Name: saved.Name, CreatedAt: api.Timestamp(saved.CreatedAt)})
	}
	for _, exposed := range s.Ports {
		if !s.isKept() {
			described.Ports = append(described.Ports, api.Port{Port: exposed.Port, URL: exposed.URL()})
		}
	}
	if s.caller.Admin {
		described.Owner = s.Owner
	}
	return described
}
