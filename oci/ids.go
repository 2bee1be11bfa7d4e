package oci

import (
	"hash/crc32"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// sandboxUIDs is how many user ids a sandbox has. The rest of the range stands in for their roots.
const sandboxUIDs = IDCount / 2

// uidMappings begins with the mapping of the container's root.
//
// runc makes each container a keyring, which the kernel charges to that root, with a quota of 200. Nothing in a
// sandbox runs as root or has files of root's, so sandboxes spread their roots over many host ids.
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
