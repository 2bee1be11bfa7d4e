package sandbox

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"

	"ctrbox/internal/guest/layout"
	"ctrbox/internal/sandbox/cover"
	"ctrbox/internal/sys/mounts"
)

// These lie at the top of a sandbox's folder.
const (
	// diskLink leads to a session's mounted disk.
	diskLink = "disk"
	// writesFolder lies on that disk instead, if there is one.
	writesFolder = "package-writes"
	// coversFile lists the attached layers' covers. It stays once there have been any.
	coversFile = "covers.json"
	// packagesMark is there while the attached layers may not be those on record.
	packagesMark = "packages-in-doubt"
	// commandMark is there until a command's outcome has been collected.
	commandMark = "command-pending"
)

func (s *Sandbox) has(name string) bool { return syscall.Access(s.folder.path(name), 0) == nil }

func (s *Sandbox) writes() writes {
	if s.has(diskLink) {
		return writes(s.folder.path(diskLink + "/" + writesFolder))
	}
	return s.writesInMemory()
}

func (s *Sandbox) writesInMemory() writes { return writes(s.folder.path(writesFolder)) }

func (s *Sandbox) user() (uid, gid int) {
	return int(s.factory.dir.FirstID) + layout.UID, int(s.factory.dir.FirstID) + layout.GID
}

// AttachPackages shows layers as the packages folder, in place of any others. The first one that has a file supplies it.
// The sandbox can write there, and the layers stay as they are. Their covers wait for Cover.
func (s *Sandbox) AttachPackages(layers ...Layer) error {
	var covers []cover.Cover
	for _, layer := range layers {
		if layer.Project != "" {
			listed, err := cover.Read(layer.Folder, layer.Project)
			if err != nil {
				return err
			}
			covers = append(covers, listed...)
		}
	}
	if err := s.DetachPackages(); err != nil || len(layers) == 0 {
		return err
	}
	uid, gid := s.user()
	w := s.writes()
	err := w.prepare(layers, uid, gid)
	// A session whose disk is full must still start, or nobody could make room.
	if errors.Is(err, syscall.ENOSPC) && w != s.writesInMemory() {
		w = s.writesInMemory()
		err = w.prepare(layers, uid, gid)
	}
	if err == nil {
		err = w.mount(layers, s.folder.path("packages"))
	}
	if err != nil || len(covers) == 0 {
		return err
	}
	return s.withCovers(os.O_CREATE, func(list *os.File, site cover.Site) error {
		return errors.Join(cover.Prepare(site), json.NewEncoder(list).Encode(covers))
	})
}

// DetachPackages leaves the packages folder empty, and takes the covers off. What the sandbox wrote there is kept.
func (s *Sandbox) DetachPackages() error {
	err := s.withCovers(0, func(list *os.File, site cover.Site) error { return errors.Join(list.Truncate(0), cover.Remove(site)) })
	return errors.Join(err, mounts.Detach(s.folder.path("packages")))
}

// Cover mounts the attached layers' folders in the workspace, where they are missing. The host's folders must be mounted first.
// It must precede each use of a session, since code and the user both change the workspace.
func (s *Sandbox) Cover() error {
	return s.withCovers(0, func(list *os.File, site cover.Site) error {
		var covers []cover.Cover
		_ = json.NewDecoder(list).Decode(&covers) // It is empty while no layer has any.
		return cover.Apply(site, covers)
	})
}

// withCovers calls work with the list of covers, locked against other servers, unless there is no list or no sandbox.
func (s *Sandbox) withCovers(flag int, work func(list *os.File, site cover.Site) error) error {
	list, err := os.OpenFile(s.folder.path(coversFile), os.O_RDWR|flag, 0o600)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer list.Close()
	if err := syscall.Flock(int(list.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	site := cover.Site{Host: s.folder.path("host")}
	site.UID, site.GID = s.user()
	site.Processes, _ = s.cgroup.Processes()
	if err := work(list, site); !errors.Is(err, cover.ErrGone) {
		return err
	}
	return nil
}

// ForgetWrites has the next AttachPackages drop what the sandbox wrote over a layer. If there may be any, PackagesInDoubt is then true.
// While a command is pending it does nothing, as those writes may be a project's build.
func (s *Sandbox) ForgetWrites(layer string) error {
	w := s.writes()
	if s.has(commandMark) || !w.mayCover(layer) {
		return nil
	}
	return errors.Join(s.doubtPackages(), w.forget(layer))
}

func (s *Sandbox) doubtPackages() error {
	if err := os.WriteFile(s.folder.path(packagesMark), nil, 0o600); !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	return nil
}

// SwitchPackages runs change, which attaches a layer and records that. Unless it succeeds, PackagesInDoubt
// is true from then on, for every server.
func (s *Sandbox) SwitchPackages(change func() error) error {
	if err := s.doubtPackages(); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	_ = os.Remove(s.folder.path(packagesMark))
	return nil
}

// PackagesInDoubt reports that a SwitchPackages has failed, or that its server was killed.
func (s *Sandbox) PackagesInDoubt() bool { return s.has(packagesMark) }
