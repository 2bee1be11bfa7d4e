package cgroup

import (
	"math"

	"ctrbox/internal/sys/host"
)

// container is the top of the hierarchy. Under cgroup v2 it has a limit only in a container with its own cgroup namespace.
const container Group = "/"

// ContainerLimit is the memory limit of the container that ctrbox runs in. Without one it is the largest number.
func ContainerLimit() int64 {
	if !Unified() {
		return math.MaxInt64
	}
	if limit := host.Number(container.memoryLimitFile(), ""); limit > 0 {
		return limit
	}
	return math.MaxInt64
}

// ContainerMemoryLeft is MemoryLeft for that container.
func ContainerMemoryLeft() int64 {
	if !Unified() {
		return math.MaxInt64
	}
	return container.MemoryLeft()
}
