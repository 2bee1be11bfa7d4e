package client

import (
	"context"
	"time"
)

// Session is a handle on a named sandbox whose variables and files last between calls.
type Session struct {
	Name   string
	client *Client
}

// SessionOptions describes a new session. Only Language is needed.
type SessionOptions struct {
	Language string            `json:"language,omitempty"`
	ML       bool              `json:"ml,omitempty"`
	Packages []string          `json:"packages,omitempty"`
	Env      map[string]string `json:"env,omitempty"`
	// TTL is how long it lives unused. The default is an hour.
	TTL       time.Duration `json:"-"`
	Resources Resources     `json:"resources,omitzero"`
	Mounts    []Mount       `json:"mounts,omitempty"`
	// Network lists hosts that the operator offers, or "registries".
	Network []string `json:"network,omitempty"`
}

// SessionInfo describes a session. Its State is "active", "paused" or "stopped".
type SessionInfo struct {
	ID, Name, Language, State        string
	CreatedAt, LastUsedAt, ExpiresAt time.Time
	Packages                         []string
	Resources                        Resources
}

// Session returns a handle on a session that exists, by its name or its id.
func (c *Client) Session(name string) *Session { return &Session{name, c} }

// CreateSession makes a session.
func (c *Client) CreateSession(ctx context.Context, name string, options SessionOptions) (*Session, error) {
	_, err := c.call(ctx, "sandbox_session", struct {
		SessionOptions
		Action string `json:"action"`
		Name   string `json:"name"`
		TTL    int64  `json:"ttl,omitempty"`
	}{options, "create", name, ceil(options.TTL, time.Second)}, &struct{}{})
	if err != nil {
		return nil, err
	}
	return c.Session(name), nil
}

// Sessions lists the caller's sessions, the oldest first.
func (c *Client) Sessions(ctx context.Context) ([]SessionInfo, error) {
	var reply struct{ Data []SessionInfo }
	_, err := c.call(ctx, "sandbox_session", fields{"action": "list"}, &reply)
	return reply.Data, err
}

// Run runs code to its end. If ctx ends, the code is interrupted, and the session's variables stay.
func (s *Session) Run(ctx context.Context, code Code) (*Result, error) {
	return s.client.run(ctx, s.Name, code)
}

// Info describes the session.
func (s *Session) Info(ctx context.Context) (SessionInfo, error) {
	var reply struct{ Data SessionInfo }
	_, err := s.client.call(ctx, "sandbox_session", fields{"action": "get", "name": s.Name}, &reply)
	return reply.Data, err
}

func (s *Session) act(ctx context.Context, action string, more fields) error {
	more["action"], more["name"] = action, s.Name
	_, err := s.client.call(ctx, "sandbox_session", more, &struct{}{})
	return err
}

// Pause freezes the session's processes.
func (s *Session) Pause(ctx context.Context) error { return s.act(ctx, "pause", fields{}) }

// Resume lets them go on.
func (s *Session) Resume(ctx context.Context) error { return s.act(ctx, "resume", fields{}) }

// Reset gives the session a fresh interpreter. Its files remain.
func (s *Session) Reset(ctx context.Context) error { return s.act(ctx, "reset", fields{}) }

// Destroy ends the session, and deletes its files.
func (s *Session) Destroy(ctx context.Context) error { return s.act(ctx, "destroy", fields{}) }

// Extend moves the session's expiry.
func (s *Session) Extend(ctx context.Context, by time.Duration) error {
	return s.act(ctx, "extend", fields{"ttl": ceil(by, time.Second)})
}

// Resize changes the limits that are set.
func (s *Session) Resize(ctx context.Context, limits Resources) error {
	return s.act(ctx, "resize", fields{"resources": limits})
}

// Checkpoint saves the session's files and packages under a name.
func (s *Session) Checkpoint(ctx context.Context, name string) error {
	return s.act(ctx, "checkpoint", fields{"checkpoint": name})
}

// Restore brings a checkpoint back, with a fresh interpreter.
func (s *Session) Restore(ctx context.Context, name string) error {
	return s.act(ctx, "restore", fields{"checkpoint": name})
}

// Fork makes another session with a copy of this one's files and packages.
func (s *Session) Fork(ctx context.Context, name string) (*Session, error) {
	if err := s.act(ctx, "fork", fields{"to": name}); err != nil {
		return nil, err
	}
	return s.client.Session(name), nil
}

// Install says what to install: Packages, the Project in a folder of the workspace, or both.
type Install struct {
	Packages []string `json:"packages,omitempty"`
	Project  string   `json:"project,omitempty"`
	// Manager is "pip", "npm", "go", "cargo" or "apt". The default is the language's own.
	Manager string `json:"manager,omitempty"`
}

// Installed is the result of an install. Versions maps packages to their versions.
type Installed struct {
	Versions          map[string]string `json:"resolved"`
	Cached, StateLost bool
	Notes             []string
}

// Install adds packages to the session.
func (s *Session) Install(ctx context.Context, what Install) (result Installed, err error) {
	_, err = s.client.call(ctx, "sandbox_install", struct {
		Install
		Session string `json:"session"`
	}{what, s.Name}, &result)
	return result, err
}
