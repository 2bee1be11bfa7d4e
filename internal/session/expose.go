package session

// A session's record says which of its ports are exposed, and where. For each port one server listens, and holds a lock meanwhile.
// Every other server that knows the session stands by, and takes the same address when that lock comes free.

import (
	"context"
	"errors"
	"slices"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/audit"
	"ctrbox/internal/session/ports"
)

const (
	maxExposed = 16
	// publishEvery is how soon a server notices that a port is no longer exposed, or that its publisher has gone.
	publishEvery = time.Second
)

var errNotExposed = errors.New("the port is not exposed")

func (r *Record) exposure(port int) (ports.Exposure, bool) {
	if i := slices.IndexFunc(r.Ports, func(e ports.Exposure) bool { return e.Port == port }); i >= 0 {
		return r.Ports[i], true
	}
	return ports.Exposure{Port: port}, false
}

func (r *Record) portsWithout(port int) []ports.Exposure {
	return slices.DeleteFunc(slices.Clone(r.Ports), func(e ports.Exposure) bool { return e.Port == port })
}

// Expose publishes a session's port on the host's loopback, and returns its URL. That stays the same if it is exposed already.
func (m *Manager) Expose(ctx context.Context, ref Ref, port int) (string, error) {
	s, err := m.change(ctx, ref, func(s *Session) (err error) {
		exposed, known := s.exposure(port)
		if !known && len(s.Ports) >= maxExposed {
			return fault.New(fault.Busy, "the session has %d exposed ports, which is the limit; unexpose one first", maxExposed)
		}
		caller := ref.caller
		if caller.Owner != s.Owner {
			caller = api.Caller{Owner: s.Owner}
		}
		if exposed.Users, err = m.Granter.PortUsers(caller); err != nil {
			m.Events.Record(s.Subject().Failure(audit.SecurityViolation, audit.Warn, audit.Details{"operation": "expose", "port": port}, err.Error()))
			return err
		}
		s.Ports = append(s.portsWithout(port), exposed)
		return m.save(ctx, s)
	})
	if err != nil {
		return "", err
	}
	// Another server may still hold the port's lock, and then chooses the address itself.
	for deadline := time.Now().Add(3 * publishEvery); err == nil && time.Now().Before(deadline); retry.Sleep(ctx, publishEvery/20) {
		var exposed ports.Exposure
		if exposed, err = m.publishers.of(m, s, port).review(ctx); err == nil && exposed.HostPort != 0 {
			return exposed.URL(), nil
		} else if errors.Is(err, errNotExposed) {
			err = nil
		}
	}
	return "", m.Store.explain(errors.Join(err, ctx.Err(), errNotExposed), "listen on the host's loopback")
}

// Unexpose ends a port's exposure, and its connections.
func (m *Manager) Unexpose(ctx context.Context, ref Ref, port int) error {
	s, err := m.change(ctx, ref, func(s *Session) error {
		if _, known := s.exposure(port); !known {
			return fault.New(fault.NotFound, "the port %d is not exposed; list shows those that are, by their number in the session", port)
		}
		s.Ports = s.portsWithout(port)
		return m.save(ctx, s)
	})
	if err == nil {
		m.Events.Record(s.Subject().Event(audit.PortUnexpose, audit.Details{"port": port}))
		m.publishers.stop(func(p *publisher) bool { return p.ref.id == s.ID && p.port == port })
	}
	return err
}

// standByPorts has this server publish a session's ports whenever no other does, if its own settings allow that.
func (m *Manager) standByPorts(s *Session) {
	for _, exposed := range s.Ports {
		if _, err := m.Granter.PortUsers(api.Caller{Owner: s.Owner}); err == nil {
			m.publishers.of(m, s, exposed.Port)
		}
	}
}
