package builder

import (
	"archive/tar"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// How an OCI layer marks a removed file, and a folder that hides its parents' files.
const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// WriteLayer writes the Root's changes as an uncompressed OCI layer.
func (r *Root) WriteLayer(w io.Writer) error {
	if err := r.Seal(); err != nil {
		return err
	}
	return writeLayer(r.changes, w)
}

func writeLayer(folder string, w io.Writer) error {
	layer := layerWriter{Writer: tar.NewWriter(w), linked: map[uint64]string{}, buffer: make([]byte, 256<<10)}
	err := walk(folder, func(source string, info fs.FileInfo) error {
		if source == folder || info.Mode()&fs.ModeSocket != 0 {
			return nil
		}
		return layer.add(strings.TrimPrefix(source, folder+"/"), source, info)
	})
	if err != nil {
		return err
	}
	return layer.Close()
}

type layerWriter struct {
	*tar.Writer
	// linked has the first name of each inode that has several.
	linked map[uint64]string
	buffer []byte
}

func (w layerWriter) add(name, source string, info fs.FileInfo) error {
	stat := info.Sys().(*syscall.Stat_t)
	if info.Mode()&fs.ModeCharDevice != 0 && stat.Rdev == 0 {
		return w.WriteHeader(&tar.Header{Name: path.Join(path.Dir(name), whiteoutPrefix+path.Base(name))})
	}
	header, err := describe(name, source, info)
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() && stat.Nlink > 1 {
		if first, ok := w.linked[stat.Ino]; ok {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else {
			w.linked[stat.Ino] = name
		}
	}
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	if info.IsDir() && isOpaque(source) {
		return w.WriteHeader(&tar.Header{Name: path.Join(name, opaqueMarker)})
	}
	if header.Size == 0 {
		return nil
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyBuffer(w, io.LimitReader(file, header.Size), w.buffer)
	return err
}

func describe(name, source string, info fs.FileInfo) (_ *tar.Header, err error) {
	var target string
	if info.Mode()&fs.ModeSymlink != 0 {
		if target, err = os.Readlink(source); err != nil {
			return nil, err
		}
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return nil, err
	}
	// The host's names for the owners mean nothing in an image.
	header.Name, header.Uname, header.Gname = name, "", ""
	if info.IsDir() {
		header.Name += "/"
	}
	return header, nil
}

func isOpaque(folder string) bool {
	var value [1]byte
	_, err := unix.Lgetxattr(folder, "trusted.overlay.opaque", value[:])
	return err == nil && value[0] == 'y'
}
