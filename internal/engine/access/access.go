// Package access lets a sandbox use the host's folders and reach hosts on the network, within what the operator offers.
//
// Offers checks what a caller asks for, by names alone. A Granter then gives it to a sandbox. The offers
// are applied again at each start and each use of a session, since the operator may have changed them.
package access

import (
	"context"

	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/audit"
	"ctrbox/internal/config"
	"ctrbox/internal/egress/gateway"
	"ctrbox/internal/sandbox"
	"ctrbox/internal/state"
)

// Recorder takes audit events.
type Recorder interface{ Record(audit.Event) }

// Offers are the folders and hosts in this server's settings.
type Offers struct {
	Settings *config.Config
	Events   Recorder
}

// Check returns the access that a caller asks for, or refuses it.
func (o Offers) Check(caller api.Caller, mounts []api.Mount, hosts []string) (access sandbox.Access, err error) {
	if access.Mounts, err = o.checkMounts(caller.Owner, mounts); err == nil {
		access.Hosts, access.Registries, err = o.checkHosts(hosts)
	}
	if len(mounts) > 0 {
		access.User = caller.User
	}
	return access, o.recordRefusal(audit.Subject{Owner: caller.Owner}, err)
}

func (o Offers) recordRefusal(who audit.Subject, err error) error {
	if fault.Is(err, fault.Blocked) {
		o.Events.Record(who.Failure(audit.SecurityViolation, audit.Warn, audit.Details{"operation": "reach"}, err.Error()))
	}
	return err
}

// Describe fills in what an owner's sessions may ask for.
func (o Offers) Describe(owner string, environment *api.Environment) {
	offered := sandbox.Access{Hosts: o.Settings.Network.Hosts, Registries: o.Settings.OffersRegistries()}
	environment.Mounts, environment.Network = []api.OfferedFolder{}, append([]string{}, offered.Network()...)
	for _, offer := range o.Settings.MountsFor(owner) {
		environment.Mounts = append(environment.Mounts, api.OfferedFolder{Source: offer.Path, Writable: offer.Writable})
	}
}

// Granter gives sandboxes their access.
type Granter struct {
	Offers
	Dir *state.Dir
	// ContainerdSocket may lie in no mount.
	ContainerdSocket string
	Gateways         *gateway.Keeper
	Log              *zap.Logger
	// DefaultRegistries asks the tools of a session's image. Package provision implements it.
	DefaultRegistries func(context.Context, api.Caller, sandbox.Needs) (string, error)
}

// Notes tell a call in a session which mounts it lacked, and which of its connections failed.
func (g *Granter) Notes(needs sandbox.Needs, box *sandbox.Sandbox) (notes []string) {
	for _, mount := range needs.DescribeMounts() {
		if mount.Absent != "" {
			notes = append(notes, "The host's folder is not mounted at "+mount.Target+" now: "+mount.Absent+".")
		}
	}
	return append(notes, g.connectionNotes(needs, box)...)
}
