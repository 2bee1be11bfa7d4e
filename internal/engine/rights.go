package engine

import (
	"context"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

// needAdmin refuses what changes the host for all its callers.
func needAdmin(ctx context.Context, doing string) error {
	if callerOf(ctx).Admin {
		return nil
	}
	return fault.New(fault.Blocked, "only root may %s; run this command with sudo", doing)
}

// seesHost reports whether a caller may know what others make of the pool and the cache.
func seesHost(caller api.Caller) bool { return caller.Admin || caller.Owner == api.RootOwner }

// visibleOwner is the owner whose sessions and events a caller sees, or "" for everyone's.
func visibleOwner(caller api.Caller) string {
	if caller.Admin {
		return ""
	}
	return caller.Owner
}
