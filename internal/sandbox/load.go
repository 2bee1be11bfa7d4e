package sandbox

import (
	"time"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api"
)

// Load returns what a session's sandbox uses. It takes a tenth of a second, to see how busy that is.
func (s *Sandbox) Load() *api.Load {
	before, began := s.cgroup.CPUTime(), time.Now()
	time.Sleep(100 * time.Millisecond)
	var disk unix.Statfs_t
	_ = unix.Statfs(s.folder.path("workspace"), &disk)
	return &api.Load{
		CPUs:        float64(s.cgroup.CPUTime()-before) / float64(time.Since(began)),
		MemoryBytes: s.cgroup.MemoryInUse(), CacheBytes: s.cgroup.CacheBytes(), DiskBytes: int64(disk.Blocks-disk.Bfree) * disk.Bsize,
	}
}
