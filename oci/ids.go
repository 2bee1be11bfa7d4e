package oci

import (
	"hash/crc32"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// sandboxUIDs is how many user ids a sandbox has. The other half of the range supplies each sandbox's uid 0.
const sandboxUIDs = IDCount / 2

// uidMappings returns the container's uid map, with the entry for uid 0 first.
//
// Each sandbox maps its uid 0 to a different host uid. runc makes a keyring for each container, and the kernel allows
// 200 for each user, so sharing one uid would cap a host at 200 sandboxes. Nothing in a sandbox runs as uid 0.
func uidMappings(p Policy) []specs.LinuxIDMapping {
	if p.Role == SystemBuilder {
		return wholeRange(p)
	}
	root := p.FirstID + sandboxUIDs + crc32.ChecksumIEEE([]byte(p.CgroupPath))%(IDCount-sandboxUIDs)
	return []specs.LinuxIDMapping{{HostID: root, Size: 1}, {ContainerID: 1, HostID: p.FirstID + 1, Size: sandboxUIDs - 1}}
}

func wholeRange(p Policy) []specs.LinuxIDMapping {
	return []specs.LinuxIDMapping{{HostID: p.FirstID, Size: IDCount}}
}
