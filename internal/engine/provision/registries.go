package provision

import (
	"context"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sandbox"
	"ctrbox/runtimes"
)

// DefaultRegistries returns what the driver default-registries.sh prints on a session's image.
// The answer decides which hosts the session reaches. So it comes from a new sandbox, without the session's files, variables or packages.
func (p *Provider) DefaultRegistries(ctx context.Context, caller api.Caller, needs sandbox.Needs) (string, error) {
	set, err := p.withImage(ctx, caller, needs.Host(), sandbox.Packages{Image: needs.Packages.Image, Multi: needs.Packages.Multi})
	if err != nil {
		return "", err
	}
	if known, ok := p.defaultRegistries.Load(set.Root()); ok {
		return known.(string), nil
	}
	lease, err := p.acquire(ctx, caller, sandbox.Needs{Who: needs.Who, Runtime: needs.Runtime, Packages: set}, request{fresh: true})
	if err != nil {
		return "", err
	}
	defer lease.Discard()
	bash := runtimes.Find("bash")
	program := bash.Prepare(runtimes.Call{Source: "sh " + layout.Drivers + "/default-registries.sh"})
	call := sandbox.Call{ID: p.Dir.NewName(), Program: program, Driver: &bash.Driver, Timeout: 30 * time.Second, MaxOutput: 16 << 10}
	outcome, err := lease.Item.Run(ctx, call)
	if err != nil || outcome.ExitCode != 0 {
		return "", fault.Wrap(err, fault.Unavailable, "the image's package managers did not say which registries they use; repeat the call")
	}
	p.defaultRegistries.Store(set.Root(), string(outcome.Stdout.Head))
	return string(outcome.Stdout.Head), nil
}
