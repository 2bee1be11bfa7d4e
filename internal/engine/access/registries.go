package access

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/build/mirrors"
	"ctrbox/internal/egress"
	"ctrbox/internal/engine/access/registries"
	"ctrbox/internal/sandbox"
	"ctrbox/oci"
	"ctrbox/runtimes"
)

// registryState is what every server needs to serve a sandbox's registries. It lies in the sandbox's folder, where only
// root reads it. The authority is that sandbox's alone, and ends with it.
type registryState struct {
	Authority egress.Authority    `json:"authority"`
	Defaults  registries.Defaults `json:"defaults"`
}

func (o Offers) refuseRegistries() error {
	reason := "the operator can offer them with the setting network.registries"
	if o.Settings.Security == oci.Strict {
		reason = "the level strict never offers them, whatever the setting network.registries says"
	}
	return fault.New(fault.Blocked, "the registries are not on offer: %s. Install packages with sandbox_install", reason)
}

// prepareRegistries returns the variables for a new sandbox's tools, the mirrors on the host's loopback, and the certificate that it must trust.
func (g *Granter) prepareRegistries(ctx context.Context, caller api.Caller, needs sandbox.Needs, box *sandbox.Sandbox) (
	env, loopback []string, authority []byte, _ error,
) {
	output, err := g.DefaultRegistries(ctx, caller, needs)
	if err != nil {
		return nil, nil, nil, err
	}
	state := registryState{Defaults: registries.ParseDefaults(output)}
	if state.Authority, err = egress.NewAuthority(); err != nil {
		return nil, nil, nil, err
	}
	encoded, _ := json.Marshal(state) // Strings and bytes always encode.
	host := mirrors.ReadWithoutApt()
	return registries.Env(host, state.Defaults, box.SearchPath), host.Loopback(), state.Authority.PEM(), os.WriteFile(box.RegistriesFile(), encoded, 0o600)
}

// addRegistries lets a session's proxy serve the registries, if this server offers them.
func (g *Granter) addRegistries(options *egress.Options, box *sandbox.Sandbox) error {
	if !g.Settings.OffersRegistries() {
		options.Policy.HostsSetting += ", and the registries are no longer on offer (network.registries)"
		return nil
	}
	var state registryState
	encoded, err := os.ReadFile(box.RegistriesFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The sandbox is gone, which its gateway will notice.
	}
	if err == nil {
		err = json.Unmarshal(encoded, &state)
	}
	if err != nil {
		return err
	}
	// A registry's files may lie wherever a builder could fetch them.
	packages, host := g.Settings.Packages, mirrors.ReadWithoutApt()
	private, _ := egress.ParsePrivate(packages.PrivateAddresses) // Load has checked them.
	files := egress.Policy{
		AnyHost: len(packages.Hosts) == 0, Hosts: packages.Hosts, HostsSetting: "the setting packages.hosts",
		Private: private, PrivateSetting: "the setting packages.private_addresses",
	}
	options.Inspector = registries.NewReader(host, state.Defaults, files, runtimes.Rules{Allow: packages.Allow, Deny: packages.Deny})
	options.Authority, options.Roots = state.Authority, host.Roots()
	return nil
}
