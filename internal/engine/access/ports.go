package access

import (
	"os/user"
	"strconv"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sys/rights"
	"ctrbox/oci"
)

// PortUsers returns the uids that may connect to a caller's exposed ports, beside root, or refuses to expose any.
func (o Offers) PortUsers(caller api.Caller) (uids []uint32, _ error) {
	allowed := o.Settings.Server.PortUsers
	switch sudoer, throughSudo := rights.SudoUser(); {
	case o.Settings.Security == oci.Strict:
		return nil, fault.New(fault.Blocked, "the security level strict exposes no port; reach it from code in the session")
	case caller.User != nil:
		return []uint32{caller.User.UID}, nil
	case caller.Owner == api.RootOwner && throughSudo:
		return []uint32{sudoer}, nil
	case !api.IsTokenOwner(caller.Owner):
		return nil, nil
	case len(allowed) == 0:
		return nil, fault.New(fault.Blocked,
			"a token's holder cannot expose a port, unless the operator names who may connect (server.port_users); reach it from code in the session")
	}
	for _, name := range allowed {
		if known, err := user.Lookup(name); err == nil {
			name = known.Uid
		}
		uid, err := strconv.ParseUint(name, 10, 32)
		if err != nil {
			return nil, fault.New(fault.Unavailable, "the setting server.port_users names %q, who is no user of this host; have the operator correct it", name)
		}
		uids = append(uids, uint32(uid))
	}
	return uids, nil
}
