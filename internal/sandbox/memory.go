package sandbox

import (
	"fmt"
	"os"
)

// MemoryKill says why the kernel killed one of a sandbox's processes. It is "" if none was killed. Its text is stored in records and events.
type MemoryKill string

// The limits that a process can be killed at.
const (
	OwnLimit MemoryKill = "limits.memory"
	// SharedLimit is that of all sandboxes together. It also stands for a host that has run out.
	SharedLimit MemoryKill = "limits.total_memory"
)

// killsMark, in a sandbox's folder, holds the counts that the last outcome saw. It is a symlink, which a full folder still has room for.
const killsMark = "kills-taken"

// TakeMemoryKill returns the cause of any kill that no server has taken yet.
func (s *Sandbox) TakeMemoryKill() MemoryKill {
	kills := s.cgroup.OOMKills()
	if cause, taken := s.takeKills(kills); kills > taken {
		return cause
	}
	return ""
}

// takeKills returns the cause of the latest kill, and how many kills had been taken before.
func (s *Sandbox) takeKills(kills int64) (cause MemoryKill, taken int64) {
	if kills == 0 && s.pooled {
		return "", 0 // A mark would fail its scrub.
	}
	var hitsThen int64
	hits := s.cgroup.MemoryLimitHits()
	if kills+hits > 0 {
		mark, _ := os.Readlink(s.folder.path(killsMark))
		_, _ = fmt.Sscan(mark, &taken, &hitsThen, &cause)
	}
	switch {
	case kills == taken && hits == hitsThen:
		return cause, taken
	case kills == taken:
	case hits > hitsThen:
		cause = OwnLimit
	default:
		cause = SharedLimit
	}
	_ = os.Remove(s.folder.path(killsMark))
	_ = os.Symlink(fmt.Sprintln(kills, hits, cause), s.folder.path(killsMark))
	return cause, taken
}
