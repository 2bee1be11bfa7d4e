package hostfolder

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sys/rights"
)

const maxSymlinks = 40

// resolve opens a source, which lies at or below an offer's path, with the calling thread's rights.
func resolve(offer, source string) (*os.File, error) {
	top, err := openOffer(offer)
	if err != nil {
		return nil, err
	}
	defer unix.Close(top)
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS}
	for attempt := 0; ; attempt++ {
		fd, err := unix.Openat2(top, path.Join(".", source[len(offer):]), &how)
		if err == nil {
			return os.NewFile(uintptr(fd), source), nil
		}
		// The kernel gives up on a link's ".." while anything on the host is renamed.
		if !errors.Is(err, unix.EAGAIN) || attempt == 100 {
			return nil, err
		}
	}
}

// openOffer follows only root's symlinks. Any other could be the work of a sandbox that had the folder around it.
func openOffer(offer string) (int, error) {
	current, names := unix.AT_FDCWD, append([]string{"/"}, strings.Split(offer, "/")...)
	for links := 0; len(names) > 0; {
		name := names[0]
		if names = names[1:]; name == "" {
			continue
		}
		next, err := unix.Openat(current, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		var leadsTo string
		if err == nil {
			if leadsTo, err = trustedLink(next, offer); err != nil || leadsTo != "" {
				_ = unix.Close(next)
			}
		}
		if leadsTo != "" {
			if links++; links <= maxSymlinks {
				if names = append(strings.Split(leadsTo, "/"), names...); path.IsAbs(leadsTo) {
					names[0] = "/"
				}
				continue
			}
			err = unix.ELOOP
		}
		_ = unix.Close(current)
		if err != nil {
			return -1, err
		}
		current = next
	}
	return current, nil
}

// trustedLink returns where a symlink of root's leads, and "" for what is no symlink.
func trustedLink(fd int, offer string) (string, error) {
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil || info.Mode&unix.S_IFMT != unix.S_IFLNK {
		return "", err
	}
	if info.Uid != 0 {
		return "", fault.New(fault.Blocked,
			"the offered path %q passes through a symlink that a user could change; the operator can list the folder's real path in the setting mounts", offer)
	}
	buffer := make([]byte, unix.PathMax)
	length, err := unix.Readlinkat(fd, "", buffer)
	return string(buffer[:max(length, 0)]), err
}

// access fails unless the calling thread could list a folder, and if asked, write in it.
func access(folder *os.File, writable bool) error {
	mode := uint32(unix.R_OK | unix.X_OK)
	if writable {
		mode |= unix.W_OK
	}
	return unix.Faccessat2(int(folder.Fd()), ".", mode, unix.AT_EACCESS)
}

// as calls do with a user's rights to files, and none of root's. With no user it just calls do.
func as(user *api.User, do func() error) error {
	if user == nil {
		return do()
	}
	return rights.As(user.UID, user.GID, user.Groups, do)
}

func explainResolve(err error, source string) error {
	switch {
	case fault.Known(err):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.NotFound, "there is no folder %q on the host; check the path, or make the folder", source)
	case errors.Is(err, unix.ENOTDIR):
		return fault.New(fault.InvalidArgument, "%q is not a folder; mount the folder that holds it", source)
	case errors.Is(err, unix.EXDEV):
		return fault.New(fault.Blocked,
			"%q passes through a symlink that is absolute, or leads out of the folder on offer; give the real path, which the setting mounts must list", source)
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.Blocked, "your own user lacks the permissions for %q on the host; change them, mount it read-only, or choose another folder", source)
	case errors.Is(err, unix.EROFS):
		return fault.New(fault.Blocked, "%q lies on a read-only filesystem; mount it without writable", source)
	}
	return fault.New(fault.InvalidArgument, "cannot open %.200q (%v); check the path", source, err)
}
