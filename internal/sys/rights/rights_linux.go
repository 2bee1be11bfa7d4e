package rights

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
)

// As calls do on a thread that has a user's rights to files, and none of root's.
func As(uid, gid uint32, groups []uint32, do func() error) error {
	done := make(chan error, 1)
	go func() {
		// Never unlocked, so the thread ends with this goroutine.
		runtime.LockOSThread()
		ids := make([]int, len(groups))
		for i, group := range groups {
			ids[i] = int(group)
		}
		// These three change one thread only, unlike their namesakes in package syscall.
		err := errors.Join(unix.Setgroups(ids), unix.Setfsgid(int(gid)), unix.Setfsuid(int(uid)))
		if now, _ := unix.SetfsuidRetUid(-1); err != nil || now != int(uid) {
			done <- fault.Wrap(err, fault.Unavailable, "the server cannot take on a user's rights; run it with CAP_SETUID and CAP_SETGID")
			return
		}
		done <- do()
	}()
	return <-done
}
