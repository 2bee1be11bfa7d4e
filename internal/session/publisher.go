package session

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/audit"
	"ctrbox/internal/session/ports"
	"ctrbox/internal/sys/lock"
)

// publishers holds one server's, by their locks' names. Its zero value is ready.
type publishers struct {
	mu     sync.Mutex
	closed bool
	all    map[string]*publisher
}

// of returns the publisher of a port, which runs until that is no longer exposed.
func (all *publishers) of(m *Manager, s *Session, port int) *publisher {
	all.mu.Lock()
	defer all.mu.Unlock()
	name := m.lockName("port", s.ID+" "+strconv.Itoa(port))
	if p := all.all[name]; p != nil {
		return p
	}
	p := &publisher{m: m, ref: s.ref(), port: port, lockName: name}
	p.ref.caller = api.Caller{Owner: s.Owner}
	if p.life, p.end = context.WithCancel(context.Background()); all.closed {
		p.end()
		return p
	}
	if all.all == nil {
		all.all = map[string]*publisher{}
	}
	all.all[name] = p
	go func() {
		defer all.stop(func(other *publisher) bool { return other == p })
		for {
			if _, err := p.review(p.life); errors.Is(err, errNotExposed) || fault.Is(err, fault.NotFound) || !retry.Sleep(p.life, publishEvery) {
				return
			}
		}
	}()
	return p
}

// stop returns once the chosen publishers no longer listen.
func (all *publishers) stop(chosen func(*publisher) bool) {
	var stopping []*publisher
	all.mu.Lock()
	for name, p := range all.all {
		if chosen(p) {
			p.end()
			stopping = append(stopping, p)
			delete(all.all, name)
		}
	}
	all.mu.Unlock()
	for _, p := range stopping {
		p.mu.Lock()
		p.release()
		p.mu.Unlock()
	}
}

func (all *publishers) withdraw(s *Session) {
	all.stop(func(p *publisher) bool { return p.ref.id == s.ID })
}

func (all *publishers) close() {
	all.mu.Lock()
	all.closed = true
	all.mu.Unlock()
	all.stop(func(*publisher) bool { return true })
}

// publisher listens for one exposed port, or stands by.
type publisher struct {
	m        *Manager
	ref      Ref
	port     int
	lockName string
	life     context.Context //nolint:containedctx // It also ends a review that another caller has begun.
	end      context.CancelFunc
	// refused holds the uids whose refusal has been recorded.
	refused sync.Map

	mu       sync.Mutex
	unlock   func()
	listener *ports.Listener
}

// review brings the listener into line with the record, and returns what that says.
func (p *publisher) review(ctx context.Context) (ports.Exposure, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	p.mu.Lock()
	defer p.mu.Unlock()
	_, exposed, err := p.current(ctx)
	if err != nil || p.listener != nil && p.listener.Port == exposed.HostPort {
		return exposed, err
	}
	p.release()
	if p.unlock, err = p.m.Dir.Try(p.lockName); errors.Is(err, lock.ErrHeld) {
		return exposed, nil
	} else if err != nil {
		return exposed, err
	}
	// If another program has taken the address meanwhile, the port gets a new one.
	if p.listener, err = ports.Listen(exposed.HostPort, p.connect); err != nil {
		p.listener, err = ports.Listen(0, p.connect)
	}
	if err == nil && p.listener.Port != exposed.HostPort {
		exposed, err = p.record(ctx, p.listener.Port)
	}
	if err != nil {
		p.release()
	}
	return exposed, err
}

func (p *publisher) current(ctx context.Context) (*Session, ports.Exposure, error) {
	s, err := p.m.find(ctx, p.ref)
	if p.life.Err() != nil {
		err = errNotExposed
	}
	if err != nil {
		return nil, ports.Exposure{}, err
	}
	exposed, known := s.exposure(p.port)
	if !known {
		err = errNotExposed
	}
	return s, exposed, err
}

func (p *publisher) record(ctx context.Context, hostPort int) (exposed ports.Exposure, _ error) {
	_, err := p.m.change(ctx, p.ref, func(s *Session) error {
		var known bool
		if exposed, known = s.exposure(p.port); !known {
			return errNotExposed
		}
		exposed.HostPort = hostPort
		s.Ports = append(s.portsWithout(p.port), exposed)
		if err := p.m.save(ctx, s); err != nil {
			return err
		}
		p.m.Events.Record(s.Subject().Event(audit.PortExpose, audit.Details{"port": p.port, "url": exposed.URL(), "users": exposed.Users}))
		return nil
	})
	return exposed, err
}

// release needs mu held.
func (p *publisher) release() {
	p.listener.Close()
	if p.unlock != nil {
		p.unlock()
	}
	p.listener, p.unlock = nil, nil
}

// connect leads a client to the port, in whichever sandbox the session has now. That counts as a use.
func (p *publisher) connect(ctx context.Context, uid uint32) (net.Conn, error) {
	s, exposed, err := p.current(ctx)
	if err != nil {
		return nil, err
	}
	if !exposed.Admits(uid) {
		if _, recorded := p.refused.LoadOrStore(uid, true); !recorded {
			p.m.Events.Record(s.Subject().Failure(audit.SecurityViolation, audit.Warn, audit.Details{"operation": "connect", "port": p.port, "uid": uid},
				"another user of the host connected to an exposed port"))
		}
		return nil, errNotExposed
	}
	p.m.touch(s)
	return s.Box.DialLoopback(p.port)
}
