package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"ctrbox/internal/guest/layout"
)

// scrub leaves the sandbox as it was before its first call. Any error means that it must be replaced.
func (a *agent) scrub() error {
	a.setup.Lock()
	defer a.setup.Unlock()
	if a.isSession() || a.running() != nil {
		return errors.New("the sandbox is in use")
	}
	if err := a.endProcesses(a.baseline.forkServer); err != nil {
		return err
	}
	if a.language.forkServerPID() != a.baseline.forkServer {
		return errors.New("the fork server has ended")
	}
	if last := a.language.worker; last != nil {
		// Its fork server has reaped it, and may not have said so yet.
		a.reaper.await(last.process)
		last.drain()
	}
	a.language.dropWorker()
	for _, folder := range []string{layout.Workspace, layout.Home, layout.Tmp, layout.Shm, layout.Call, layout.Mqueue} {
		if err := emptyFolder(folder); err != nil {
			return err
		}
	}
	if err := removeSysVObjects(); err != nil {
		return err
	}
	if err := a.baseline.check(); err != nil {
		return err
	}
	a.mu.Lock()
	a.call = nil
	a.mu.Unlock()
	a.background.discard()
	_, err := a.language.readyWorker()
	return err
}

// emptyFolder removes all that is in a folder, and resets the folder's timestamps, which a call may have set.
func emptyFolder(folder string) error {
	names, err := namesIn(folder)
	if err != nil {
		return fmt.Errorf("list %s: %w", folder, err)
	}
	for _, name := range names {
		if err := removeAll(filepath.Join(folder, name)); err != nil {
			return err
		}
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, folder, nil, 0)
}

// removeAll also removes folders that their owner has made unreadable.
func removeAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

func removeSysVObjects() error {
	for kind, remove := range map[string]func(id uintptr) unix.Errno{
		"shm": func(id uintptr) unix.Errno { return ipcControl(unix.SYS_SHMCTL, id, unix.IPC_RMID, 0) },
		"msg": func(id uintptr) unix.Errno { return ipcControl(unix.SYS_MSGCTL, id, unix.IPC_RMID, 0) },
		"sem": func(id uintptr) unix.Errno { return ipcControl(unix.SYS_SEMCTL, id, 0, unix.IPC_RMID) },
	} {
		table, err := os.ReadFile("/proc/sysvipc/" + kind)
		if errors.Is(err, fs.ErrNotExist) {
			return nil // This kernel has no System V IPC.
		}
		if err != nil {
			return err
		}
		_, rows, _ := bytes.Cut(table, []byte("\n"))
		for row := range bytes.Lines(rows) {
			id, err := strconv.Atoi(string(bytes.Fields(row)[1]))
			if err != nil {
				return err
			}
			if errno := remove(uintptr(id)); errno != 0 {
				return fmt.Errorf("remove %s %d: %w", kind, id, errno)
			}
		}
	}
	return nil
}

func ipcControl(call, first, second, third uintptr) unix.Errno {
	_, _, errno := unix.Syscall(call, first, second, third)
	return errno
}
