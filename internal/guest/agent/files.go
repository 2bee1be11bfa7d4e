package agent

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
)

func handleFileOp(conn *wire.Conn, op wire.FileOp) (*wire.FileInfo, error) {
	info, err := tryFileOp(conn, op)
	return info, explainFileError(op.Path, err)
}

func tryFileOp(conn *wire.Conn, op wire.FileOp) (*wire.FileInfo, error) {
	if op.Watcher != 0 {
		return useWatcher(op)
	}
	followLast := !slices.Contains([]string{"delete", "stat", "move"}, op.Operation)
	folder, name, err := resolve(userFolders, wire.UnescapeName(op.Path), followLast)
	if err != nil {
		return nil, err
	}
	// Opened each time, since a session's disk is mounted after the agent has started.
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	switch op.Operation {
	case "read":
		return readFile(root, name, op, conn.Writer(wire.Stdout))
	case "write":
		return writeFile(root, name, op, conn.Body())
	case "list":
		return listFolder(root, name, op)
	case "stat":
		return statFile(root, name)
	case "move":
		return moveFile(root, name, op.To)
	case "watch":
		return startWatcher(root, name, op.Recursive)
	case "delete":
		return &wire.FileInfo{}, deletePath(root, name, op.Recursive)
	default:
		return nil, errors.ErrUnsupported
	}
}

// openRegular does not block on a FIFO or a device, and refuses them.
func openRegular(root *os.Root, name string, flag int) (*os.File, fs.FileInfo, error) {
	if info, err := root.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, nil, notRegular(name, info)
	}
	file, err := root.OpenFile(name, flag|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = notRegular(name, info)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

func notRegular(name string, info fs.FileInfo) error {
	if info.IsDir() {
		return syscall.EISDIR
	}
	return fault.New(fault.InvalidArgument, "%q is a FIFO, a socket or a device, not a regular file; use it from code, or delete it", name)
}

func readFile(root *os.Root, name string, op wire.FileOp, to io.Writer) (*wire.FileInfo, error) {
	file, info, err := openRegular(root, name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	read := &wire.FileInfo{Size: info.Size(), Mode: uint32(info.Mode()), Offset: op.Offset}
	if op.Line > 0 {
		if read.Offset, read.Lines, err = findLine(io.LimitReader(file, info.Size()), op.Line); err != nil {
			return nil, err
		}
	}
	_, err = io.Copy(to, io.NewSectionReader(file, read.Offset, max(0, min(op.Limit, info.Size()-read.Offset))))
	return read, err
}

// findLine returns the offset of a line. Where the text ends before it, it also returns how many lines there are.
func findLine(text io.Reader, wanted int64) (offset, lines int64, _ error) {
	reader := bufio.NewReaderSize(text, 64<<10)
	for begun := false; ; {
		part, err := reader.ReadSlice('\n')
		if len(part) > 0 && !begun {
			if lines++; lines == wanted {
				return offset, 0, nil
			}
		}
		offset, begun = offset+int64(len(part)), errors.Is(err, bufio.ErrBufferFull)
		if errors.Is(err, io.EOF) {
			return offset, lines, nil
		} else if err != nil && !begun {
			return 0, 0, err
		}
	}
}

func deletePath(root *os.Root, name string, recursive bool) error {
	if name == "." {
		return fault.New(fault.InvalidArgument, "the workspace, /tmp and HOME themselves cannot be deleted; delete what is in them, or destroy the session")
	}
	if _, err := root.Lstat(name); err != nil {
		return err
	}
	if err := checkNoMountIn(root.Name(), name); err != nil {
		return err
	}
	remove := root.Remove
	if recursive {
		remove = root.RemoveAll
	}
	if err := remove(name); errors.Is(err, syscall.EBUSY) {
		return fault.New(fault.Busy, "the project's packages are mounted in %q, so it cannot be removed; set recursive to empty it, "+
			"and install the project again to bring them back", name)
	} else if err != nil {
		return err
	}
	return syncFolder(root, path.Dir(name))
}

// checkNoMountIn refuses to delete a folder of the workspace that is, or contains, a mount from the host.
func checkNoMountIn(folder, name string) error {
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path.Join(folder, name)))
	found = slices.DeleteFunc(found, func(mount *mountinfo.Info) bool { return mount.Source == layout.PackagesDevice })
	if err == nil && len(found) > 0 {
		return fault.New(fault.InvalidArgument,
			"%q is a folder mounted from the host, so %q was not deleted; delete the files in it one by one if you mean to", found[0].Mountpoint, name)
	}
	return err
}

// lister pages through a folder in the order of its names, and stats only the entries on the page.
type lister struct {
	root *os.Root
	op   wire.FileOp
	info wire.FileInfo
}

func listFolder(root *os.Root, name string, op wire.FileOp) (*wire.FileInfo, error) {
	info, err := root.Stat(name)
	if err != nil {
		return nil, err
	}
	l := lister{root: root, op: op, info: wire.FileInfo{Mode: uint32(info.Mode())}}
	if !info.IsDir() {
		l.add(name, path.Base(name))
		return &l.info, nil
	}
	return &l.info, l.walk(name, "")
}

func (l *lister) walk(folder, prefix string) error {
	opened, err := l.root.OpenFile(folder, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	names, err := opened.Readdirnames(-1)
	if err := errors.Join(err, opened.Close()); err != nil {
		return err
	}
	slices.SortFunc(names, strings.Compare)
	for _, name := range names {
		full := path.Join(folder, name)
		l.add(full, prefix+name)
		if !l.op.Recursive || strings.Count(prefix, "/")+1 == l.op.Depth {
			continue
		}
		if l.info.More {
			break
		}
		if info, err := l.root.Lstat(full); err == nil && info.IsDir() {
			_ = l.walk(full, prefix+name+"/") // A folder that cannot be read is listed without its content.
		}
	}
	return nil
}

func (l *lister) add(full, shown string) {
	l.info.Size++
	if l.info.Size <= l.op.Offset {
		return
	}
	if int64(len(l.info.Entries)) >= l.op.Limit {
		l.info.More = true
		return
	}
	l.info.Entries = append(l.info.Entries, describeFile(l.root, full, shown, l.op.Details))
}
