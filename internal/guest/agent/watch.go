package agent

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

const (
	maxWatchers = 16
	watchMask   = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW
)

// watchers are read only on request. Until then the kernel queues their events, so a change is seen by the very next request.
var watchers = struct {
	sync.Mutex
	all  map[int]*watcher
	last int
}{all: map[int]*watcher{}}

// watcher reports the changes below the folder top, in the user's folder base.
type watcher struct {
	fd        int
	base, top string
	recursive bool
	// folders maps each of inotify's watches to its path below top.
	folders map[int32]string
	pending []change
}

type change struct{ name, kind string }

func startWatcher(root *os.Root, name string, recursive bool) (*wire.FileInfo, error) {
	if info, err := root.Stat(name); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fault.New(fault.InvalidArgument, "%q is not a folder; watch the folder that holds it", name)
	}
	watchers.Lock()
	defer watchers.Unlock()
	if len(watchers.all) >= maxWatchers {
		return nil, fault.New(fault.Busy, "the session has %d watchers, which is the limit; stop one first", maxWatchers)
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	w := &watcher{fd: fd, base: root.Name(), top: name, recursive: recursive, folders: map[int32]string{}}
	if err := w.add(root, ".", false); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	watchers.last++
	watchers.all[watchers.last] = w
	return &wire.FileInfo{Watcher: watchers.last}, nil
}

// add watches a folder. If that is new, what it holds already is reported too.
func (w *watcher) add(root *os.Root, folder string, isNew bool) error {
	id, err := unix.InotifyAddWatch(w.fd, path.Join(w.base, w.top, folder), watchMask)
	if errors.Is(err, syscall.ENOSPC) {
		return fault.New(fault.TooLarge, "there are too many folders to watch; watch one that holds fewer")
	} else if err != nil {
		return nil //nolint:nilerr // It has gone again, or cannot be read.
	}
	if w.folders[int32(id)] = folder; !w.recursive {
		return nil
	}
	entries, _ := fs.ReadDir(root.FS(), path.Join(w.top, folder))
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		if isNew {
			w.pending = append(w.pending, change{name, "create"})
		}
		if entry.IsDir() {
			err = errors.Join(err, w.add(root, name, isNew))
		} else if isNew {
			w.pending = append(w.pending, change{name, "write"})
		}
	}
	return err
}

// useWatcher does the operations "changes" and "unwatch".
func useWatcher(op wire.FileOp) (*wire.FileInfo, error) {
	watchers.Lock()
	defer watchers.Unlock()
	w := watchers.all[op.Watcher]
	if w == nil {
		return nil, fault.New(fault.NotFound, "there is no such watcher; start another")
	}
	if op.Operation == "unwatch" {
		delete(watchers.all, op.Watcher)
		return &wire.FileInfo{}, unix.Close(w.fd)
	}
	root, err := os.OpenRoot(w.base)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := w.readEvents(root, int(op.Limit)); err != nil {
		return nil, err
	}
	info, count := &wire.FileInfo{}, min(len(w.pending), int(op.Limit))
	for _, one := range w.pending[:count] {
		entry := describeFile(root, path.Join(w.top, one.name), one.name, true)
		entry.Change = one.kind
		info.Entries = append(info.Entries, entry)
	}
	w.pending, info.More = w.pending[count:], count == int(op.Limit)
	return info, nil
}

func (w *watcher) readEvents(root *os.Root, enough int) (err error) {
	// ownWrite is the cookie of a rename by replaceFile, whose scratch file stands for the one that it becomes.
	var ownWrite uint32
	for buffer := make([]byte, 16<<10); len(w.pending) < enough || ownWrite != 0; {
		n, _ := unix.Read(w.fd, buffer)
		if n <= 0 {
			break
		}
		for rest := buffer[:n]; len(rest) > 0; {
			var event unix.InotifyEvent
			_, _ = binary.Decode(rest, binary.NativeEndian, &event)
			base := string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:][:event.Len], "\x00"))
			rest = rest[unix.SizeofInotifyEvent+event.Len:]
			switch name := path.Join(w.folders[event.Wd], base); {
			case event.Mask&unix.IN_Q_OVERFLOW != 0:
				err = fault.New(fault.TooLarge, "more files have changed than the watcher can hold, so some changes are lost; ask for them more often")
			case event.Mask&unix.IN_IGNORED != 0:
				delete(w.folders, event.Wd)
			case strings.HasPrefix(base, scratchPrefix):
				ownWrite = event.Cookie
			case event.Cookie != 0 && event.Cookie == ownWrite:
				w.pending, ownWrite = append(w.pending, change{name, "create"}, change{name, "chmod"}, change{name, "write"}), 0
			case base != "":
				w.pending = append(w.pending, change{name, changeKind(event.Mask)})
				if w.recursive && event.Mask&unix.IN_ISDIR != 0 && changeKind(event.Mask) == "create" {
					err = errors.Join(err, w.add(root, name, true))
				}
			}
		}
	}
	return err
}

func changeKind(mask uint32) string {
	switch {
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		return "create"
	case mask&unix.IN_MODIFY != 0:
		return "write"
	case mask&unix.IN_DELETE != 0:
		return "remove"
	case mask&unix.IN_MOVED_FROM != 0:
		return "rename"
	}
	return "chmod"
}
