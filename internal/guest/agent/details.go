package agent

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

// maxAttributeBytes bounds the extended attributes that are shown of one file, so that a page of entries fits in a message.
const maxAttributeBytes = 1 << 10

// describeFile returns an entry whose mode is fs.ModeIrregular if the file is gone.
func describeFile(root *os.Root, name, shown string, details bool) wire.Entry {
	entry := wire.Entry{Name: wire.EscapeName(shown), Mode: uint32(fs.ModeIrregular)}
	info, err := root.Lstat(name)
	if err != nil {
		return entry
	}
	if full := path.Join(root.Name(), name); details && info.Mode().Type() == fs.ModeSymlink {
		target, _ := root.Readlink(name)
		if folder, resolved, err := resolve(userFolders, full, true); err == nil {
			target = path.Join(folder, resolved)
			if found, err := os.Lstat(target); err == nil {
				info = found
			}
		}
		entry.Target = wire.EscapeName(target)
	} else if details {
		entry.Attributes = userAttributes(full)
	}
	entry.Mode, entry.Size, entry.ModifiedAt = uint32(info.Mode()), info.Size(), info.ModTime().UnixMilli()
	return entry
}

func userAttributes(file string) map[string]string {
	var names, value [maxAttributeBytes]byte
	size, _ := unix.Llistxattr(file, names[:])
	found, left := map[string]string{}, len(value)
	for name := range strings.SplitSeq(string(names[:max(size, 0)]), "\x00") {
		if short, isUsers := strings.CutPrefix(name, "user."); isUsers && left > 0 {
			if n, err := unix.Lgetxattr(file, name, value[:left]); err == nil {
				found[short], left = string(value[:n]), left-n
			}
		}
	}
	return found
}

func setUserAttributes(file *os.File, attributes map[string]string) error {
	size := 0
	for name, value := range attributes {
		if size += len("user.") + len(name) + len(value) + 1; size > maxAttributeBytes {
			return fault.New(fault.TooLarge, "a file's metadata has more than %d bytes; keep it in a file of its own", maxAttributeBytes)
		}
		if err := unix.Fsetxattr(int(file.Fd()), "user."+name, []byte(value), 0); err != nil {
			return err
		}
	}
	return nil
}

func statFile(root *os.Root, name string) (*wire.FileInfo, error) {
	if _, err := root.Lstat(name); err != nil {
		return nil, err
	}
	return &wire.FileInfo{Entries: []wire.Entry{describeFile(root, name, "", true)}}, nil
}

// moveFile makes the folders that the new path needs.
func moveFile(root *os.Root, name, to string) (*wire.FileInfo, error) {
	folder, target, err := resolve(userFolders, wire.UnescapeName(to), false)
	if err != nil {
		return nil, err
	}
	if folder != root.Name() {
		return nil, fault.New(fault.InvalidArgument, "%s and %s are different filesystems; move the file with the command mv", root.Name(), folder)
	}
	if _, err := root.Lstat(name); err != nil {
		return nil, err
	}
	if err := root.MkdirAll(path.Dir(target), 0o755); err != nil {
		return nil, err
	}
	if err := root.Rename(name, target); err != nil {
		return nil, err
	}
	if err := syncFolder(root, path.Dir(target)); err != nil {
		return nil, err
	}
	return statFile(root, target)
}
