package engine

import (
	"context"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/session"
)

// reachFor checks the mounts and hosts that a caller asks for against the operator's settings.
func (e *Engine) reachFor(ctx context.Context, mounts []api.Mount, hosts []string) (reach session.Reach, err error) {
	caller := callerOf(ctx)
	if reach.Mounts, err = e.checkMounts(caller.Owner, mounts); err == nil {
		reach.Hosts, err = e.checkHosts(hosts)
	}
	if len(mounts) > 0 {
		reach.User = caller.User
	}
	return reach, e.auditRefusal(subject{owner: caller.Owner}, err)
}

func (e *Engine) auditRefusal(who subject, err error) error {
	if fault.Is(err, fault.Blocked) {
		e.record(who.failure(audit.SecurityViolation, audit.Warn, details{"operation": "reach"}, err.Error()))
	}
	return err
}

// checkOnlyAtStart refuses mounts and hosts where they would be passed over.
func checkOnlyAtStart(action string, request api.SessionRequest) error {
	if action != "create" && action != "fork" && len(request.Mounts)+len(request.Network) > 0 {
		return fault.New(fault.InvalidArgument, "only create and fork take mounts and network; fork the session to get its files with others")
	}
	return nil
}

// furnishSession gives a session's new sandbox its mounts and hosts, and returns the variables that they need.
func (b *backend) furnishSession(ctx context.Context, record *session.Record, box *sandbox.Sandbox) ([]string, error) {
	if err := b.mountInSession(ctx, record, box); err != nil {
		return nil, err
	}
	return b.connectHosts(ctx, record, box)
}

// reviewSession brings a running session's mounts and hosts into line with this server, before each use.
func (b *backend) reviewSession(ctx context.Context, s *session.Session) (*session.Session, error) {
	s, err := b.reviewMounts(ctx, s)
	if err == nil {
		b.claimGateway(&s.Record, s.Box)
	}
	return s, err
}

// reachNotes tell a call in a session what it lacked.
func (b *backend) reachNotes(s *session.Session) []string {
	var notes []string
	for _, mount := range s.Mounts {
		if mount.Absent != "" {
			notes = append(notes, "The host's folder is not mounted at "+shownTarget(mount)+" now: "+mount.Absent+".")
		}
	}
	return append(notes, b.gatewayNotes(s)...)
}

// noNetworkNote is for code that tried to connect, and found no route or no name server.
func (x *execution) noNetworkNote() string {
	const none = "The sandbox has no network. Pass data in with files, stdin or sandbox_file_ops."
	switch {
	case len(x.hosts) > 0:
		return "The session reaches only " + strings.Join(x.hosts, ", ") + ", and only through the proxy that HTTPS_PROXY names. Use a client that honours that variable."
	case x.hostsOnOffer:
		return none + " Or create a session with network: sandbox_inspect lists the hosts on offer."
	default:
		return none
	}
}

// addReach notes mounts and hosts in an event's details.
func addReach(about details, reach session.Reach) {
	if len(reach.Mounts) > 0 {
		about["mounts"] = describeMounts(reach.Mounts)
	}
	if len(reach.Hosts) > 0 {
		about["network"] = reach.Hosts
	}
}

// describeOffers fills in what a caller's sessions may ask for.
func (e *Engine) describeOffers(owner string, environment *api.Environment) {
	environment.Mounts, environment.Network = []api.OfferedFolder{}, append([]string{}, e.config.Network.Hosts...)
	for _, offer := range e.config.MountsFor(owner) {
		environment.Mounts = append(environment.Mounts, api.OfferedFolder{Source: offer.Path, Writable: offer.Writable})
	}
}
