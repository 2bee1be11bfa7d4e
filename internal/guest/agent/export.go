package agent

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
)

// shipment collects the files of one export.
type shipment struct {
	wire.ExportReport
	// sizes has the files' absolute paths.
	sizes map[string]int64
	limit int64
}

// export sends nothing unless it has found all files, and they are within the limit.
func export(request wire.Export, to io.Writer) (*wire.ExportReport, error) {
	s := &shipment{sizes: map[string]int64{}, limit: request.Limit}
	var matches []string
	for _, pattern := range request.Patterns {
		found, err := expand(wire.UnescapeName(pattern))
		if err != nil {
			return nil, explainFileError(pattern, err)
		}
		if matches = append(matches, found...); found == nil {
			s.Unmatched = listed(s.Unmatched, pattern)
		}
	}
	// Names start below the folder that holds all matches.
	top := "/"
	for i, match := range matches {
		if err := s.add(match); err != nil {
			return nil, err
		}
		if i == 0 {
			top = path.Dir(match)
		}
		for !within(path.Dir(match), top) {
			top = path.Dir(top)
		}
		s.Matches = listed(s.Matches, shownPath(match))
	}
	names := map[string]string{}
	for file := range s.sizes {
		names[strings.TrimPrefix(file[len(top):], "/")] = file
	}
	for _, file := range request.Shown {
		if file = path.Clean(wire.UnescapeName(file)); path.Dir(file) == layout.Tmp {
			defer syscall.Unlink(file) //nolint:errcheck // It may be gone.
			if err := s.add(file); err != nil {
				return nil, err
			}
			if _, added := s.sizes[file]; added {
				names[path.Base(file)] = file
			}
		}
	}
	return &s.ExportReport, s.send(names, to)
}

// expand returns the absolute paths that a path or a glob names. "**" stands for any folders.
func expand(pattern string) (found []string, _ error) {
	folder, name, err := resolve(userFolders, pattern, false)
	if err != nil {
		return nil, err
	}
	full := path.Join(folder, name)
	if _, err := os.Lstat(full); err == nil {
		return []string{full}, nil
	}
	parts := strings.Split(full, "/")
	first := slices.IndexFunc(parts, func(part string) bool { return strings.ContainsAny(part, "*?[") })
	if first < 0 {
		return nil, nil
	}
	_ = filepath.WalkDir(strings.Join(parts[:first], "/"), func(file string, entry fs.DirEntry, err error) error {
		whole, may := matchParts(parts, strings.Split(file, "/"))
		if whole && err == nil {
			found = append(found, file)
		}
		if len(found) > wire.MaxParcels {
			return fs.SkipAll
		} else if err == nil && entry.IsDir() && (whole || !may) {
			return fs.SkipDir
		}
		return nil
	})
	return found, nil
}

// matchParts reports whether a path matches a pattern, and whether a path below it may. As in a shell, a wildcard passes over hidden names.
func matchParts(pattern, name []string) (whole, below bool) {
	switch {
	case len(name) == 0:
		return len(pattern) == 0, len(pattern) > 0
	case len(pattern) == 0:
		return false, false
	case pattern[0] == "**":
		if whole, below = matchParts(pattern[1:], name); whole || strings.HasPrefix(name[0], ".") {
			return whole, below
		}
		whole, deeper := matchParts(pattern, name[1:])
		return whole || len(pattern) == 1, below || deeper
	}
	matched, _ := path.Match(pattern[0], name[0])
	if pattern[0] != name[0] && (!matched || strings.HasPrefix(name[0], ".") && !strings.HasPrefix(pattern[0], ".")) {
		return false, false
	}
	return matchParts(pattern[1:], name[1:])
}

// add takes a file, or all below a folder, and follows no link.
func (s *shipment) add(top string) error {
	return filepath.Walk(top, func(file string, info fs.FileInfo, err error) error {
		_, known := s.sizes[file]
		switch {
		case known || err == nil && info.IsDir():
		case err != nil || !info.Mode().IsRegular() || unix.Access(file, unix.R_OK) != nil:
			s.Skipped = listed(s.Skipped, shownPath(file))
		case s.Files == wire.MaxParcels:
			return fault.New(fault.TooLarge, "there are more than %d files to hand over; pack them into an archive, or name fewer", wire.MaxParcels)
		case info.Size() > s.limit-s.Bytes:
			return fault.New(fault.TooLarge, "with %q the files have more than %d MiB, which is the limit for handing over; compress them, or name fewer",
				shownPath(file), s.limit>>20)
		default:
			s.sizes[file], s.Files, s.Bytes = info.Size(), s.Files+1, s.Bytes+info.Size()
		}
		return nil
	})
}

// send takes the files by the names that they are to have.
func (s *shipment) send(files map[string]string, to io.Writer) error {
	if len(files) == 0 {
		return nil
	}
	lines, buffer := json.NewEncoder(to), make([]byte, 256<<10)
	s.Files, s.Bytes = int64(len(files)), 0
	for _, file := range files {
		s.Bytes += s.sizes[file]
	}
	err := lines.Encode(s.Shipment)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err == nil {
			err = lines.Encode(wire.Parcel{Name: wire.EscapeName(name), Size: s.sizes[files[name]]})
		}
		if err == nil {
			err = sendFile(files[name], s.sizes[files[name]], to, buffer)
		}
	}
	return err
}

func sendFile(name string, size int64, to io.Writer, buffer []byte) error {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer file.Close()
		var sent int64
		if sent, err = io.CopyBuffer(to, io.NewSectionReader(file, 0, size), buffer); err == nil && sent < size {
			err = errors.New("it has shrunk")
		}
	}
	if err != nil {
		return fault.New(fault.Busy, "%q changed while it was handed over (%v); repeat this once it is complete", shownPath(name), err)
	}
	return nil
}

// writtenFiles returns the first few files in a one-shot's workspace that the caller has not sent.
func writtenFiles(sent []string) (written []string) {
	if names, _ := namesIn(layout.Workspace); len(names) == 0 {
		return nil
	}
	var workspace syscall.Stat_t
	_ = syscall.Stat(layout.Workspace, &workspace)
	source, _ := os.Stat(layout.Call + "/main.py")
	looked := 0
	_ = filepath.Walk(layout.Workspace, func(file string, info fs.FileInfo, err error) error {
		if looked++; err != nil || len(written) == wire.MaxListed || looked > 200 {
			return fs.SkipAll
		}
		isSent := func(name string) bool {
			return path.Join(layout.Workspace, strings.TrimPrefix(name, layout.Workspace+"/")) == wire.EscapeName(file)
		}
		byProduct := info.Name()[0] == '.' || slices.Contains([]string{"__pycache__", "node_modules", "target"}, info.Name())
		// The Python driver may have put a copy of the source here.
		isSource := source != nil && info.Name() == source.Name() && info.Size() == source.Size()
		switch {
		case info.IsDir() && (byProduct || info.Sys().(*syscall.Stat_t).Dev != workspace.Dev):
			return fs.SkipDir
		case info.Mode().IsRegular() && !byProduct && !isSource && !slices.ContainsFunc(sent, isSent):
			written = append(written, shownPath(file))
		}
		return nil
	})
	return written
}

// shownPath is a path as a caller would give it.
func shownPath(file string) string {
	return wire.EscapeName(strings.TrimPrefix(file, layout.Workspace+"/"))
}

func listed(paths []string, one string) []string {
	if len(paths) == wire.MaxListed {
		return paths
	}
	return append(paths, one)
}
