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

// killsMark, in a sandbox's folder, holds the counts at the last kill that a server has taken. It is a symlink, which a full folder still has room for.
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
func (s *Sandbox) takeKills(kills int64) (_ MemoryKill, taken int64) {
	if kills == 0 {
		return "", 0
	}
	var hitsThen int64
	mark, _ := os.Readlink(s.folder.path(killsMark))
	var cause MemoryKill
	if _, _ = fmt.Sscan(mark, &taken, &hitsThen, &cause); kills == taken {
		return cause, taken
	}
	cause = SharedLimit
	hits := s.cgroup.MemoryLimitHits()
	if hits > hitsThen {
		cause = OwnLimit
	}
	_ = os.Remove(s.folder.path(killsMark))
	_ = os.Symlink(fmt.Sprintln(kills, hits, cause), s.folder.path(killsMark))
	return cause, taken
}
