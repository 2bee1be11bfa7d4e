package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/engine/params"
	"ctrbox/internal/session"
)

func (c sessionCall) create(ctx context.Context) (*session.Session, string, error) {
	r, badLanguage := params.Runtime(c.Language, c.ML)
	template, known := c.e.config.AllTemplates()[c.Template]
	everyLanguage := false
	if known {
		r, everyLanguage = template.Runtime()
		c.Packages, badLanguage = template.Packages, nil
	} else if c.Template != "" {
		badLanguage = fault.New(fault.NotFound, "the template %.80q was not found; this server has %s, and the operator can add more to the setting templates",
			c.Template, strings.Join(slices.Sorted(maps.Keys(c.e.config.AllTemplates())), ", "))
	}
	ttl, badTTL := params.TTL(c.e.config.Limits, c.TTL)
	env, badEnv := params.Env(c.Env)
	err := cmp.Or(badLanguage, badTTL, badEnv)
	if err != nil {
		return nil, "", err
	}
	record := session.Record{Owner: c.caller.Owner, Runtime: r.Name, Template: c.Template, Env: env, TTLSeconds: ttl}
	record.Packages.Multi = everyLanguage
	if err := c.b.sessions.Apply(&record, c.Terms); err != nil {
		return nil, "", err
	}
	usualDisk := cmp.Or(int64(template.Disk), c.e.config.SandboxLimits().WorkspaceBytes)
	if record.Resources, err = c.grant(record.Needs(), usualDisk); err != nil {
		return nil, "", err
	}
	record.DiskBytes = cmp.Or(record.Resources.WorkspaceBytes, usualDisk)
	if record.Access, err = c.e.offers.Check(c.caller, c.Mounts, c.Network); err != nil {
		return nil, "", err
	}
	// A build takes long, and nothing should be locked meanwhile.
	if err := c.b.provider.EnsureImage(ctx, c.caller, record.Needs().Host()); err != nil {
		return nil, "", err
	}
	added, err := c.e.firstPackages(ctx, c.caller, record.Needs(), c.Packages)
	if err != nil {
		return nil, "", err
	}
	defer added.Release()
	record.Packages = added.Set
	if record.Fixed {
		// The time that building has taken is not the caller's.
		waited := time.Since(c.caller.Since)
		if record.PauseAt.IsZero() {
			record.ExpiresAt = record.ExpiresAt.Add(waited)
		} else {
			record.PauseAt = record.PauseAt.Add(waited)
		}
	}
	s, err := c.b.sessions.Create(ctx, c.ref, record)
	c.b.disks.Refill()
	return s, "is ready. Pass its name as session to sandbox_execute.", err
}

// ownTTL returns 0 if the call gives none.
func (c sessionCall) ownTTL() (int64, error) {
	if c.TTL == nil {
		return 0, nil
	}
	return params.TTL(c.e.config.Limits, c.TTL)
}

func (c sessionCall) get(ctx context.Context) (*session.Session, string, error) {
	s, err := c.b.sessions.Get(ctx, c.ref)
	if err != nil {
		return nil, "", err
	}
	return s, "is " + s.State() + ".", nil
}

func (c sessionCall) pause(ctx context.Context) (*session.Session, string, error) {
	s, err := c.b.sessions.SetPaused(ctx, c.ref, true)
	return s, "is paused. It still expires; resume it to go on.", err
}

func (c sessionCall) resume(ctx context.Context) (*session.Session, string, error) {
	s, err := c.b.sessions.SetPaused(ctx, c.ref, false)
	return s, "is active.", err
}

func (c sessionCall) extend(ctx context.Context) (*session.Session, string, error) {
	if c.Terms != nil {
		s, err := c.b.sessions.SetTerms(ctx, c.ref, c.Terms)
		return s, "has new terms.", err
	}
	seconds, err := params.TTL(c.e.config.Limits, c.TTL)
	if err != nil {
		return nil, "", err
	}
	s, err := c.b.sessions.Extend(ctx, c.ref, time.Duration(seconds)*time.Second)
	return s, fmt.Sprintf("expires %d seconds later.", seconds), err
}

func (c sessionCall) destroy(ctx context.Context) (*session.Session, string, error) {
	s, err := c.b.sessions.Destroy(ctx, c.ref)
	if err == nil && len(s.Earlier) > 0 {
		return s, "is destroyed, with its files. An expired session of that name is still kept: recover it, or destroy again to delete it.", nil
	}
	if err == nil && len(s.Mounts) > 0 {
		return s, "is destroyed, with its files. The folders that it had mounted stay as they are.", nil
	}
	return s, "is destroyed, with its files.", err
}

func (c sessionCall) recover(ctx context.Context) (*session.Session, string, error) {
	if c.e.config.KeepsExpiredFor() == 0 {
		return nil, "", fault.New(fault.Blocked, "this server recovers no sessions: its level is strict, or limits.recover_for or limits.recover_disk is 0; "+
			"create the session again")
	}
	ttl, err := c.ownTTL()
	if err != nil {
		return nil, "", err
	}
	s, withdrawn, err := c.b.sessions.Recover(ctx, c.ref, ttl)
	if err != nil {
		return nil, "", err
	}
	sentence := "is back, with its files and packages. Its variables and processes are gone."
	if len(withdrawn) > 0 {
		sentence += " No longer on offer, and left out of its network: " + strings.Join(withdrawn, ", ") + "."
	}
	return s, strings.Join(append([]string{sentence}, c.b.granter.Notes(s.Needs(), s.Box)...), " "), nil
}

func (c sessionCall) interrupt(ctx context.Context) (*session.Session, string, error) {
	s, interrupted, err := c.b.sessions.Interrupt(ctx, c.ref)
	if !interrupted {
		return s, "was running no code.", err
	}
	return s, "was interrupted. Unless a call was waiting for it, sandbox_execute with no code returns the rest of its output.", err
}

func (c sessionCall) reset(ctx context.Context) (*session.Session, string, error) {
	s, err := c.b.sessions.Reset(ctx, c.ref)
	return s, "has a fresh interpreter. Its files and packages remain.", err
}

func (c sessionCall) checkpoint(ctx context.Context) (*session.Session, string, error) {
	s, replaced, err := c.b.sessions.Checkpoint(ctx, c.ref, c.Checkpoint)
	sentence := fmt.Sprintf("has saved its files and packages as the checkpoint %q", strings.TrimSpace(c.Checkpoint))
	if replaced {
		sentence += ", in place of the earlier one"
	}
	return s, sentence + ". Variables and mounted folders are not part of it.", err
}

func (c sessionCall) restore(ctx context.Context) (*session.Session, string, error) {
	s, err := c.b.sessions.Restore(ctx, c.ref, c.Checkpoint)
	return s, fmt.Sprintf("has the files and packages of the checkpoint %q again. Variables and mounted folders are not part of it: "+
		"the interpreter is fresh, and mounted folders are as they were just now.", strings.TrimSpace(c.Checkpoint)), err
}

func (c sessionCall) fork(ctx context.Context) (*session.Session, string, error) {
	if strings.TrimSpace(c.To) == "" {
		return nil, "", fault.New(fault.InvalidArgument, `to is missing; give the new session's name, such as "attempt-2"`)
	}
	options := session.ForkOptions{Checkpoint: c.Checkpoint, InheritHosts: c.Network == nil, Terms: c.Terms}
	to, err := session.ParseRef(c.caller, c.To)
	if err == nil {
		options.Access, err = c.e.offers.Check(c.caller, c.Mounts, c.Network)
	}
	if err == nil {
		options.Resources, err = c.grantToFork(ctx)
	}
	if err == nil {
		options.TTLSeconds, err = c.ownTTL()
	}
	if err != nil {
		return nil, "", err
	}
	s, err := c.b.sessions.Fork(ctx, c.ref, to, options)
	return s, fmt.Sprintf("is ready, with a copy of the files and packages of %q. Variables and mounted folders are not part of it.", c.ref.Text), err
}
