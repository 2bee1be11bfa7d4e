package agent

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"syscall"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
)

const (
	// A session keeps a file of this size, and deletes it when /tmp is so full that a call's source would not fit.
	reserveFile  = layout.Call + "/.reserve"
	reserveBytes = 64 << 10
	// scratchPrefix begins the name of a file until it is whole.
	scratchPrefix = ".ctrbox-"
)

// writeFile returns once the content is on disk. If it fails, the file is as it was.
func writeFile(root *os.Root, name string, op wire.FileOp, content io.Reader) (*wire.FileInfo, error) {
	if fs.FileMode(op.Mode).IsDir() {
		return &wire.FileInfo{}, root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return nil, err
	}
	write := replaceFile
	if op.Append {
		write = appendToFile
	}
	size, err := write(root, name, op, content)
	if err != nil {
		return nil, err
	}
	return &wire.FileInfo{Size: size}, syncFolder(root, path.Dir(name))
}

func replaceFile(root *os.Root, name string, op wire.FileOp, content io.Reader) (int64, error) {
	mode := fs.FileMode(op.Mode).Perm()
	if old, err := root.Stat(name); err == nil {
		if !old.Mode().IsRegular() {
			return 0, notRegular(name, old)
		}
		mode = cmp.Or(mode, old.Mode().Perm())
	}
	scratch := path.Join(path.Dir(name), scratchPrefix+strconv.FormatUint(rand.Uint64(), 36))
	file, err := root.OpenFile(scratch, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(file, content)
	if err = errors.Join(err, setUserAttributes(file, op.Attributes), file.Chmod(cmp.Or(mode, 0o644)), file.Sync(), file.Close()); err == nil {
		err = root.Rename(scratch, name)
	}
	if err != nil {
		_ = root.Remove(scratch)
	}
	return size, err
}

func appendToFile(root *os.Root, name string, _ wire.FileOp, content io.Reader) (int64, error) {
	file, before, err := openRegular(root, name, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return 0, err
	}
	added, err := io.Copy(file, content)
	if err != nil {
		_ = file.Truncate(before.Size())
	}
	return before.Size() + added, errors.Join(err, file.Sync(), file.Close())
}

func syncFolder(root *os.Root, name string) error {
	folder, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil //nolint:nilerr // A folder can be writable and not readable; the change itself has succeeded.
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// receiveFiles writes the caller's files to the workspace, and the call's own to the call folder.
func receiveFiles(conn *wire.Conn, spec wire.Call, session bool) error {
	for _, name := range spec.Files {
		if _, err := handleFileOp(conn, wire.FileOp{Operation: "write", Path: name}); err != nil {
			return err
		}
	}
	for _, name := range spec.CallFiles {
		content, err := io.ReadAll(conn.Body())
		if err != nil {
			return err
		}
		err = writeCallFile(name, content)
		if errors.Is(err, syscall.ENOSPC) && os.Remove(reserveFile) == nil {
			err = writeCallFile(name, content)
		}
		if err != nil {
			return fault.New(fault.TooLarge, "the sandbox has no room for the code (%v); send less, or delete files in /tmp", err)
		}
	}
	if session && syscall.Access(reserveFile, 0) != nil {
		_ = writeCallFile(path.Base(reserveFile), make([]byte, reserveBytes))
	}
	return nil
}

func writeCallFile(name string, content []byte) error {
	name = path.Join(layout.Call, name)
	if errors.Is(syscall.Unlink(name), syscall.EISDIR) {
		_ = removeAll(name)
	}
	// O_EXCL follows no symlink that user code may have put there.
	fd, err := syscall.Open(name, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err = file.Write(content); err != nil {
		_ = syscall.Unlink(name)
	}
	return errors.Join(err, file.Close())
}
